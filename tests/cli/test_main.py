import signal
import subprocess
import sys
from importlib import metadata
from pathlib import Path

import pytest

from isoface.cli.main import BUILT_IN_COMMANDS
from isoface.cli.output import escape_control_chars, format_table
from isoface.media.sources import open_source

COMMAND = [sys.executable, "-m", "isoface"]
PLUGIN_SOURCE = '''"""Prints a greeting."""
def add_arguments(parser):
    parser.add_argument("name")
def run(args):
    print("hello", args.name)
'''


def test_help_imports_no_heavy_dependencies():
    process = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "isoface", "--help"],
        capture_output=True,
        text=True,
        check=True,
    )
    imported = {line.rpartition("|")[2].strip() for line in process.stderr.splitlines()}
    assert "isoface.cli.main" in imported
    assert not imported & {"numpy", "cv2", "pydantic", "isoface_export", "isoface_calibration"}


@pytest.mark.parametrize("name", BUILT_IN_COMMANDS)
def test_every_command_has_help_and_is_documented(name, isoface):
    assert f"usage: isoface {name}" in isoface(name, "--help").out
    doc_path = Path(__file__).parents[2] / "docs" / "commands.md"
    assert f"isoface {name}" in doc_path.read_text(encoding="utf-8")


def test_entry_point_command_is_imported_lazily(isoface, tmp_path, monkeypatch):
    (tmp_path / "hello_command.py").write_text(PLUGIN_SOURCE)
    (tmp_path / "torch_command.py").write_text("import a_library_that_is_not_installed")
    (dist_info := tmp_path / "hello-1.dist-info").mkdir()
    (dist_info / "METADATA").write_text("Name: hello\nVersion: 1\n")
    (dist_info / "entry_points.txt").write_text(
        "[isoface.commands]\nhello = hello_command\nheavy = torch_command\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    assert "hello" in isoface("--help").out
    assert "hello_command" not in sys.modules
    assert isoface("hello", "robot").out == "hello robot\n"
    assert isoface("heavy").failed_with("a_library_that_is_not_installed")


def test_help_has_summary_of_every_offline_command(isoface):
    lines = isoface("--help").out.splitlines()
    for entry_point in metadata.entry_points(group="isoface.commands"):
        [words] = [line.split() for line in lines if line.startswith(f"  {entry_point.name} ")]
        assert len(words) > 1


def test_summary_is_read_without_importing_its_package(isoface, tmp_path, monkeypatch):
    (package := tmp_path / "greetings").mkdir()
    (package / "__init__.py").write_text('"""\nhello: greet a person\n"""\nraise ImportError\n')
    (dist_info := tmp_path / "greetings-1.dist-info").mkdir()
    (dist_info / "METADATA").write_text("Name: greetings\nVersion: 1\n")
    (dist_info / "entry_points.txt").write_text(
        "[isoface.commands]\nhello = greetings.hello\nbroken = absent_package.broken\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    lines = [line.split() for line in isoface("--help").out.splitlines()]
    assert ["hello", "greet", "a", "person"] in lines
    assert ["broken"] in lines


def test_version_matches_distribution_metadata(isoface):
    assert isoface("--version").out.strip() == metadata.version("isoface")


@pytest.mark.parametrize(
    ("arguments", "expected_error"),
    [
        (["dance"], "dance"),
        (["run"], "source"),
        (["run", "0", "--threads", "many"], "'threads'"),
        (["run", "0", "--seconds", "-1"], "above 0"),
        (["run", "absent.mp4"], "absent.mp4"),
        (["run", "absent.mp4", "rtsp://admin:hunter2@camera"], "rtsp://***@camera"),
        (["people", "--config", "absent.toml"], "absent.toml"),
        (["models", "fetch", "deluxe"], "deluxe"),
        (["enroll", "Ada"], "images"),
        (["enroll", " ", "a.jpg"], "name is empty"),
        (["enroll", "Ada", "Lovelace", "a.jpg"], "quotes"),
        (["enroll", "Ada", "a.jpg", "--expires", "01/02/2090"], "YYYY-MM-DD"),
        (["enroll", "Ada", "a.jpg", "--expires", "2001-01-01"], "future"),
    ],
)
def test_usage_error_prints_one_line(arguments, expected_error, isoface):
    result = isoface(*arguments)
    assert result.failed_with(expected_error), result


def test_control_chars_are_escaped_and_wide_chars_stay_aligned():
    assert escape_control_chars("Zoë\x1b[2J\n") == r"Zoë\x1b[2J\n"
    assert format_table([("李明", "a"), ("Ada", "b")]) == ["李明  a", "Ada   b"]


def start_run(carphone_path, *options):
    """Start a run that blocks until it is read, because its output exceeds the pipe buffer."""
    command = [*COMMAND, "run", carphone_path, "--json", "--texture", *options]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def test_broken_pipe_exits_141_without_error_output(carphone_path):
    with start_run(carphone_path) as process:
        process.stdout.readline()
        process.stdout.close()
        stderr = process.stderr.read()
    assert process.returncode == 141
    assert "Error" not in stderr


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM])
def test_signal_emits_final_events_and_leaves_playable_video(
    signal_number, carphone_path, tmp_path
):
    with start_run(carphone_path, "--save", tmp_path / "out.mp4") as process:
        for _ in range(10):
            process.stdout.readline()
        process.send_signal(signal_number)
        stdout, stderr = process.stdout.read(), process.stderr.read()
    assert process.returncode == 130
    assert "Traceback" not in stderr
    assert '"lost"' in stdout.splitlines()[-1]
    with open_source(tmp_path / "out.mp4") as source:
        assert 10 <= len(list(source)) < 120
