import math

import numpy as np
import pytest

torch = pytest.importorskip("torch", reason="training needs the train extra")

from isoface.texture.correction import Corrector, get_canonical_landmarks, make_corrector_input  # noqa: E402
from isoface_export.corrector import evaluation  # noqa: E402
from isoface_export.corrector.faces import extract_faces  # noqa: E402
from isoface_export.corrector.hourglass import compute_wing_loss  # noqa: E402
from isoface_export.corrector.trainer import export_onnx, mirror_sample, train_corrector  # noqa: E402
from isoface_export.dataset.people import collect_people  # noqa: E402


@pytest.fixture(autouse=True)
def _small_single_threaded_run(monkeypatch):
    monkeypatch.setattr(evaluation, "MIN_MAP_COUNT", 40)
    thread_count = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(thread_count)


def test_wing_loss_matches_paper_formula():
    constant = 10 - 10 * math.log(6)  # C = w − w ln(1 + w / ε)
    expected = [0, 10 * math.log(2), 10 - constant, 25 - constant]
    assert compute_wing_loss(torch.tensor([0.0, -2, 10, -25])).tolist() == pytest.approx(expected)


def test_mirror_sample_swaps_left_and_right_landmarks():
    offsets, weights = np.zeros((68, 2), np.float32), np.zeros(68)
    offsets[36], weights[36] = (3, 1), 1  # the outer corner of an eye; its mirror index is 45
    inputs, offsets, weights = mirror_sample((np.arange(4), offsets, weights))
    assert (inputs.tolist(), offsets[45].tolist(), weights.argmax()) == ([3, 2, 1, 0], [-3, 1], 45)


def test_training_reduces_error_and_onnx_export_matches(make_people, mapper, portraits, tmp_path):
    faces = extract_faces(collect_people([make_people(eileen=1, grace=1)]), mapper, 2)
    network, _ = train_corrector(faces, 70, seed=1)
    (tmp_path / "custom.onnx").write_bytes(export_onnx(network, ""))
    corrector, texture = Corrector(tmp_path / "custom.onnx"), mapper.map(portraits["grace"]).texture
    offsets = network(torch.from_numpy(make_corrector_input(texture)[None]))[0].detach().numpy()
    assert corrector.predict_landmarks(texture) == pytest.approx(
        get_canonical_landmarks() + offsets, abs=1e-3
    )
    result = evaluation.evaluate_corrector(corrector.predict_landmarks, faces)
    assert result.after < 0.9 * result.before


def test_dataset_command_uses_trained_corrector(isoface, make_people, tmp_path):
    directory, output_directory = make_people(eileen=1, grace=1), tmp_path / "set"
    process = isoface("corrector", directory, tmp_path / "custom.onnx", "--steps", 20)
    assert (process.result["people"], len(process.result["losses"])) == (1, 20)
    maps = []
    for options in ([], ["--corrector", tmp_path / "custom.onnx"]):
        isoface("dataset", directory, output_directory, "--kinds", "D", *options)
        maps.append({path.read_bytes() for path in output_directory.glob("D/*/*")})
    assert len(maps[0]) == len(maps[1]) == 2
    assert not maps[0] & maps[1]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["custom.onnx"], "Fewer than two people"),
        (["custom.pt"], "must be a .onnx file"),
        (["missing/custom.onnx"], "an existing directory"),
        (["custom.onnx", "--steps", 3], "--steps must be at least 20"),
    ],
)
def test_corrector_command_rejects_invalid_input(isoface, make_people, tmp_path, arguments, cause):
    process = isoface("corrector", make_people(grace=1), tmp_path / arguments[0], *arguments[1:])
    assert process.status == 1
    assert cause in process.err
