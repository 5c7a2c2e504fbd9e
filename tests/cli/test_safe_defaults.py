"""What a command may write, overwrite and log, and how it fails on a constrained machine."""

import os
import subprocess
import sys
from pathlib import Path

import cv2
import pytest

from isoface import Recognizer
from isoface.backends.errors import BackendError
from isoface.models import copy_sources
from isoface.settings import get_default_gallery_path

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs XDG paths and rlimits")

WITHOUT_PASSWD_ENTRY = "import pwd; pwd.getpwuid = lambda uid: {}[uid]"
MEMORY_LIMIT = "import resource; resource.setrlimit(resource.RLIMIT_AS, (1500 * 10**6,) * 2)"


def run_in_child(*arguments, setup="", environment=None):
    program = f"{setup}\nimport sys; from isoface.cli import main; sys.exit(main())"
    command = [sys.executable, "-c", program, *arguments]
    return subprocess.run(command, env=environment, capture_output=True, text=True)


def test_save_does_not_overwrite_without_force(isoface, carphone_path):
    Path("clip.mp4").write_text("a recording")
    command = ("run", carphone_path, "--seconds", 0.2, "--save", "clip.mp4")
    assert isoface(*command).failed_with("--force")
    assert Path("clip.mp4").read_text() == "a recording"
    assert isoface(*command, "--force").status == 0
    assert cv2.VideoCapture("clip.mp4").read()[0]


@pytest.mark.parametrize(("command", "file"), [("shape-model", "a.npz"), ("corrector", "a.onnx")])
def test_model_files_are_not_overwritten_without_force(isoface, image_dir, command, file):
    Path(file).write_text("a model")
    assert isoface(command, image_dir, file).failed_with("--force")
    assert Path(file).read_text() == "a model"


def test_other_pack_does_not_convert_a_gallery_in_use(isoface, image_dir, carphone_path, astronaut):
    with Recognizer(gallery=get_default_gallery_path()) as recognizer:
        recognizer.enroll("Eileen", astronaut)
        for command in (("run", carphone_path), ("enroll", "Grace", image_dir / "grace.jpg")):
            process = run_in_child(*command, "--pack", "classic")
            assert process.returncode == 1
            assert "isoface gallery reembed" in process.stderr
        assert isoface("gallery", "reembed", "--pack", "classic").failed_with("in use")
        assert recognizer.identify(astronaut)[0].name == "Eileen"
        assert isoface("gallery", "reembed", "--pack", "classic", "--force").status == 0


def test_enroll_options_keep_clear_and_force(isoface, image_dir):
    def enroll_with_options(*options):
        (report,) = isoface(
            "enroll", "Eileen", image_dir / "eileen.png", "--json", *options
        ).messages
        return report["person"]["consent"], report["person"]["expires"] is not None

    assert (
        enroll_with_options("--consent", "signed", "--expires", "2d")
        == enroll_with_options()
        == ("signed", True)
    )
    assert enroll_with_options("--clear-consent", "--expires", "never") == (None, False)
    assert isoface("enroll", "Twin", image_dir / "eileen.png").failed_with("enrolled 'Eileen'")
    assert (
        isoface("enroll", "Twin", image_dir / "eileen.png", "--force", "--expires", "2d").status
        == 0
    )
    assert isoface("gallery", "merge", "Twin", "Eileen").failed_with("expiry")
    assert isoface("gallery", "merge", "Twin", "Eileen", "--ignore-expiry").status == 0


@pytest.mark.parametrize("command", [("enroll",), ("eval", "folder")], ids=["enroll", "eval"])
def test_backend_failure_is_not_counted_as_invalid_image(isoface, image_dir, monkeypatch, command):
    def raise_backend_error(*_, **__):
        raise BackendError("The GPU failed")

    for name in ("Eileen", "Grace"):
        (directory := Path("people", name)).mkdir(parents=True)
        for file in ("1.jpg", "2.jpg"):
            (directory / file).symlink_to(image_dir / "grace.jpg")
    monkeypatch.setattr(Recognizer, "enroll", raise_backend_error)
    assert isoface(*command, "people").failed_with("The GPU failed")


@linux_only
def test_command_writes_only_isoface_files_in_a_fresh_home(image_dir, tmp_path):
    copy_sources("classic", tmp_path / "models", None)
    (home := tmp_path / "home").mkdir()
    options = ("--pack", "classic", "--models", tmp_path / "models")
    process = run_in_child(
        "enroll", "Eileen", image_dir / "eileen.png", *options, environment={"HOME": home}
    )
    assert process.returncode == 0, process.stderr
    files = [file.relative_to(home) for file in home.rglob("*") if file.is_file()]
    assert Path(".local/share/isoface/gallery.db") in files
    assert [file for file in files if "isoface" not in file.parts] == []


@pytest.mark.parametrize("package", ["isoface", "isoface_export", "isoface_calibration"])
def test_importing_any_package_disables_telemetry(package):
    program = f"import os, {package}; print(*sorted(v for v in os.environ if 'TELEMETRY' in v))"
    environment = {key: value for key, value in os.environ.items() if "TELEMETRY" not in key}
    output = subprocess.check_output([sys.executable, "-c", program], env=environment, text=True)
    assert output.split() == ["HF_HUB_DISABLE_TELEMETRY", "ORT_DISABLE_TELEMETRY"]


def test_documented_service_keeps_names_out_of_the_journal(
    isoface, image_dir, carphone, carphone_path
):
    documentation = (Path(__file__).parents[2] / "docs/jetson.md").read_text()
    assert (
        "StandardOutput=null"
        in documentation.partition("[Service]")[2].partition("[Install]")[0].split()
    )
    with Recognizer(gallery=get_default_gallery_path()) as recognizer:
        recognizer.enroll("Passenger", carphone[0])
    process = run_in_child("run", carphone_path, "--seconds", "3")
    assert "Passenger" in process.stdout
    assert "Passenger" not in process.stderr


@linux_only
@pytest.mark.parametrize(
    ("command", "status", "text"),
    [
        ("run --help", 0, "usage"),
        ("people --gallery /nonexistent/people.db", 0, ""),
        ("people", 1, "XDG_DATA_HOME"),
        ("people --config ~/isoface.toml", 1, "absolute path"),
        ("models fetch", 1, "XDG_DATA_HOME"),
        ("verify a.jpg b.jpg", 1, "XDG_"),
        ("doctor", 1, "XDG_"),
    ],
)
def test_user_without_a_home_directory_gets_no_traceback(command, status, text):
    process = run_in_child(*command.split(), setup=WITHOUT_PASSWD_ENTRY, environment={})
    assert process.returncode == status
    assert text in process.stdout + process.stderr
    assert "Traceback" not in process.stderr


@linux_only
def test_108_megapixels_under_memory_limit_succeed_or_report_out_of_memory(astronaut, tmp_path):
    cv2.imwrite(str(image_path := tmp_path / "large.jpg"), cv2.resize(astronaut, (12_000, 9_000)))
    process = run_in_child("identify", image_path, "--min-face", "200", setup=MEMORY_LIMIT)
    assert "Traceback" not in process.stderr
    assert "m away" in process.stdout or "isoface: Out of memory" in process.stderr
