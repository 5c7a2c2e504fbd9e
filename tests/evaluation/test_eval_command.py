import json
import runpy
from pathlib import Path

import pytest

from isoface.media.images import save_image
from isoface.settings import get_default_gallery_path
from isoface_calibration.cli import subcommands
from isoface_calibration.evaluation.identification import SEQUENCE_POSES


@pytest.fixture
def people(tmp_path, astronaut, hopper):
    for name, image in (("Eileen", astronaut), ("Grace", hopper)):
        (directory := tmp_path / "people" / name).mkdir(parents=True)
        save_image(directory / "1.png", image)
        save_image(directory / "2.jpg", image[:, ::-1])
    (tmp_path / "people/Eileen/3.jpg").write_text("corrupt")
    return tmp_path / "people"


def test_directory_protocol_reports_metrics_by_group(isoface, people, tmp_path):
    (groups := tmp_path / "groups.csv").write_text("person,job\nEileen,air\nGrace,sea\n")
    options = ["--groups", groups, "--group-column", "job", "--report", tmp_path / "report"]
    result = isoface("eval", "folder", people, *options, "--json")
    metrics, by_group = result.message["figures"], result.message["groups"]
    assert (metrics["named"]["hits"], metrics["named"]["trials"]) == (1, 2)
    assert by_group["sea"] == {"strangers named": metrics["strangers named"]}
    assert metrics["strangers named"]["hits"] == 0
    assert "3.jpg" in result.message["unreadable"][0]
    assert json.loads((tmp_path / "report/folder.json").read_text()) == result.message
    plots = {path.stem for path in (tmp_path / "report").glob("*.png")}
    assert plots == {"folder-roc", "folder-det", "folder-scores", "folder-reliability"}
    assert not get_default_gallery_path().exists()


def test_poses_and_dim_do_not_create_configured_gallery(isoface, tmp_path, astronaut, monkeypatch):
    monkeypatch.setenv("ISOFACE_GALLERY", str(tmp_path / "user.db"))
    (directory := tmp_path / "set/Person01").mkdir(parents=True)
    save_image(directory / "person01146+0+0.jpg", astronaut[:256, 96:352])
    for tilt, pan in SEQUENCE_POSES:
        save_image(directory / f"person01200{tilt:+d}{pan:+d}.jpg", astronaut[:256, 96:352])
    poses = isoface("eval", "poses", directory.parent, "--report", tmp_path / "report")
    assert "21 of 21" in poses.out
    assert "The error of yaw" in poses.out
    assert (tmp_path / "report/poses-grid.png").exists()
    dim = isoface("eval", "--json", "dim", directory.parent, "--repeats", 1)
    assert dim.message["figures"]["rank-1"]["hits"] == 1
    assert not (tmp_path / "user.db").exists()


@pytest.mark.parametrize(
    ("arguments", "expected_error"),
    [
        (["folder", "nowhere"], "Cannot read the directory"),
        (["folder", ".", "--groups", "groups.csv"], "pass both"),
        (["dim", ".", "--repeats", "0"], "a positive integer"),
        ([], "PROTOCOL"),
    ],
)
def test_errors_print_one_line(isoface, arguments, expected_error):
    result = isoface("eval", *arguments)
    assert (result.status > 0, result.out, result.err.count("\n")) == (True, "", 1)
    assert expected_error in result.err


@pytest.mark.parametrize("command", [("eval", "lfw"), ("calibrate", "threshold")])
def test_missing_eval_extra_is_reported(isoface, monkeypatch, command):
    monkeypatch.setattr(subcommands, "find_spec", lambda name: None)
    assert "isoface[eval]" in isoface(*command, ".").err


def test_opencv_baseline_distinguishes_two_people(astronaut, hopper, opencv_runs_yunet):
    baseline = runpy.run_path(
        str(Path(__file__).parents[2] / "benchmarks/common/opencv_baseline.py")
    )["OpenCvBaseline"](0.1, 1.0)
    baseline.enroll("Grace", hopper)
    assert baseline.recognize_frame(hopper, embed=True) == ["Grace"]
    assert baseline.recognize_frame(hopper, embed=False) == [None]
    assert baseline.identify_sequence([hopper, 0 * hopper], 15).name == "Grace"
    unknown = baseline.identify_image(astronaut)
    assert (unknown.is_detected, unknown.name) == (True, None)
