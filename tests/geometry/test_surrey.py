"""The Surrey Face Model as the shape model, with eos as an independent reference for the fit."""

import shutil
import sys

import numpy as np
import pytest

from isoface import IsofaceError, Recognizer
from isoface.geometry import mesh, surrey
from isoface.geometry.pose import rotation_to_euler
from isoface.geometry.shape_fit import ShapeFitter, fit_pose
from isoface.media.images import list_images, load_image
from support.synthetic_faces import MESH, MODEL, compute_rms

FILES = (surrey.SHAPE_FILE, surrey.EXPRESSION_FILE, surrey.MAPPING_FILE)


@pytest.fixture(scope="module")
def surrey_directory(data_dir):
    pytest.importorskip("eos", reason="the sfm extra is not installed")
    if not (data_dir / "sfm").is_dir():
        pytest.skip(f"no Surrey Face Model in {data_dir}")
    return data_dir / "sfm"


@pytest.fixture(scope="module")
def surrey_model(surrey_directory):
    return surrey.load_surrey_shape_model(surrey_directory)


def test_resampled_model_is_in_head_frame(surrey_model):
    assert (surrey_model.identity.shape, surrey_model.expression.shape) == (
        (63, 468, 3),
        (6, 468, 3),
    )
    assert 1 < compute_rms(surrey_model.mean - MODEL.mean) < 5
    assert compute_rms(surrey_model.mean[MESH.mirror_indices] * (-1, 1, 1) - surrey_model.mean) < 1
    assert (
        surrey_model.expression[:, mesh.LOWER_LIP, 1]
        - surrey_model.expression[:, mesh.UPPER_LIP, 1]
    ).max() > 5


def test_gallery_is_compatible_with_both_shape_models(
    surrey_directory, tmp_path, carphone, astronaut, hopper
):
    with Recognizer(gallery=tmp_path / "people.db") as recognizer:
        recognizer.enroll("Eileen", [astronaut])
        default_shape = recognizer.template(astronaut).shape
    with Recognizer(gallery=tmp_path / "people.db", shape_model=surrey_directory) as recognizer:
        assert compute_rms(recognizer.template(astronaut).shape - default_shape) > 0.5
        recognizer.enroll("Carl", carphone[:10:3])
        names = [recognizer.identify(image)[0].name for image in (astronaut[:, ::-1], hopper)]
        last_result = [recognizer.process(f, i / 30) for i, f in enumerate(carphone[40:70])][-1]
    assert [*names, last_result.faces[0].name] == ["Eileen", None, "Carl"]


@pytest.mark.parametrize(
    ("view", "max_yaw_error", "min_correlation"),
    [
        ("neutral_front", 3, 0.6),
        ("smiling_front", 3, 0.6),
        # The landmark network underestimates the depth of off-axis faces; eos uses only x and y.
        ("neutral_left_3quarter", 13, 0.2),
        ("smiling_right_3quarter", 13, 0.2),
    ],
)
def test_fit_matches_eos(
    view, max_yaw_error, min_correlation, surrey_directory, surrey_model, models, data_dir
):
    from common.eos_baseline import FLIP, EosFitter

    dense, fitter, eos_fitter = (
        surrey.read_surrey_model(surrey_directory),
        ShapeFitter(surrey_model),
        EosFitter(surrey_directory),
    )
    mesh_indices, dense_indices = list(dense.landmarks), list(dense.landmarks.values())
    mean, uniform_weights = (
        dense.mean[dense_indices] @ FLIP,
        np.full(len(mesh_indices), 1 / len(mesh_indices)),
    )
    frame_rotation = fit_pose(
        np.float64(surrey_model.mean[mesh_indices]), mean, uniform_weights
    ).rotation
    angles, shapes = [], []
    for image in map(load_image, list_images(data_dir / "london" / view)[:10]):
        points = models.localizer.find_faces(image, 40, 1)[0].points
        fit, eos_fit = fitter.fit_landmarks(points), eos_fitter.fit(image, points)
        angles.append(
            [rotation_to_euler(r) for r in (fit.pose.rotation, eos_fit.rotation @ frame_rotation)]
        )
        pair = np.float64(
            [fit.vertices[mesh_indices], np.array(eos_fit.mesh.vertices)[dense_indices] @ FLIP]
        )
        shapes.append(
            [fit_pose(mean, face, uniform_weights).unproject_points(face) for face in pair]
        )
    angle_errors = np.abs(np.diff(angles, axis=1)).mean(axis=(0, 1))
    shape_error = np.linalg.norm(np.diff(shapes, axis=1), axis=-1).mean()
    deviations = (shapes - np.mean(shapes, axis=0)).swapaxes(0, 1).reshape(2, -1)
    shape_correlation = np.corrcoef(deviations)[0, 1]
    print(
        f"{view}: {angle_errors.round(1)} degrees, {shape_error:.1f} mm, "
        f"correlation {shape_correlation:.2f}"
    )
    assert (angle_errors < (max_yaw_error, 5, 5)).all()
    assert shape_error < 4
    assert shape_correlation > min_correlation


def test_error_names_missing_model_file(tmp_path):
    with pytest.raises(IsofaceError, match=f"has no {surrey.SHAPE_FILE}"):
        Recognizer(shape_model=tmp_path)


def test_error_names_missing_extra(tmp_path, monkeypatch):
    for name in FILES:
        (tmp_path / name).touch()
    monkeypatch.setitem(sys.modules, "eos", None)
    with pytest.raises(IsofaceError, match=r"isoface\[sfm\]"):
        Recognizer(shape_model=tmp_path)


@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize(
    "corrupt",
    [
        lambda data: b"",
        lambda data: data[: len(data) // 2],
        lambda data: b"version https://git-lfs.github.com/spec/v1\n",
        lambda data: data[:2000] + b"\xff" * 64 + data[2064:],
    ],
    ids=["empty", "truncated", "git-lfs pointer", "overwritten"],
)
def test_corrupt_file_raises_isoface_error(name, corrupt, surrey_directory, tmp_path):
    for file_name in FILES:
        shutil.copyfile(surrey_directory / file_name, tmp_path / file_name)
    (tmp_path / name).write_bytes(corrupt((surrey_directory / name).read_bytes()))
    with pytest.raises(IsofaceError, match="is corrupt; copy its files again"):
        surrey.load_surrey_shape_model(tmp_path)
