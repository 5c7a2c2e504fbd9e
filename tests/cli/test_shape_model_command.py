from importlib.resources import files

import numpy as np
import pytest

from isoface.media.images import save_image
from isoface_export.shape_model.builder import EXPRESSIONS, VIEWS


def test_london_set_reproduces_shipped_model(isoface, data_dir):
    (result,) = isoface("shape-model", data_dir / "london", "built.npz", "--json").messages
    shipped = dict(np.load(files("isoface.geometry") / "shape_model.npz"))
    built = dict(np.load(result["file"]))
    assert built.keys() == shipped.keys()
    for name in ("triangles", "ring_anchor", "mirror", "credit"):
        assert (built[name] == shipped[name]).all()
    # Changing only the detector shifts the mean by up to 0.13 mm and the covariances by 2.4%.
    for name, tolerance in {
        "mean": 0.2,
        "ring_offset": 0.1,
        "rigidity": 1e-4,
        "uv": 0.5 / 224,
    }.items():
        np.testing.assert_allclose(built[name], shipped[name], rtol=0, atol=tolerance)
    for name in ("identity", "expression"):
        # A fit depends only on the covariance, and not on the modes' signs or order.
        modes = [array[name].astype(float).reshape(-1, 3 * 468) for array in (built, shipped)]
        actual, expected = (array.T @ array for array in modes)
        assert np.linalg.norm(actual - expected) < 0.04 * np.linalg.norm(expected)


@pytest.mark.parametrize(
    ("person_count", "output_path", "expected_error"),
    [
        (0, "model.npz", "not the London Set"),
        (2, "model.npz", "only 2 people"),
        (3, "model.npz", "No face was found"),
        (3, "absent/model.npz", "Cannot write"),
        (3, "model.txt", ".npz"),
    ],
)
def test_invalid_input_is_reported_and_writes_no_file(
    person_count, output_path, expected_error, isoface, tmp_path
):
    for directory in (
        tmp_path / f"{expression}_{view}" for expression in EXPRESSIONS for view in VIEWS
    ):
        for person in range(person_count):
            directory.mkdir(exist_ok=True)
            save_image(directory / f"{person}_01.png", np.zeros((64, 64, 3), np.uint8))
    assert isoface("shape-model", tmp_path, output_path).failed_with(expected_error)
    assert not (tmp_path / output_path).exists()


def test_help_lists_shape_model_with_summary(isoface):
    assert "shape-model  build the 3D face model" in isoface("--help").out
