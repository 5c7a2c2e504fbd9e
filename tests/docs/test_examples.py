"""Executes every Python example of the README and the docs, as written."""

import re
import subprocess
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from isoface.cli import main
from isoface.io.zmq import Client
from isoface.media.images import save_image
from support.frames import FRAME_RATE, compose_frame

ROOT = Path(__file__).parents[2]
EXAMPLES = {
    path.stem: "\n".join(blocks)
    for path in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
    if (blocks := re.findall(r"^```python\n(.*?)^```", path.read_text("utf-8"), re.M | re.S))
}


@pytest.fixture
def run_example(tmp_path, monkeypatch, eileen):
    """Runs a page's code in a directory with the images it names, and returns its variables."""
    monkeypatch.chdir(tmp_path)
    for name, image in {"ada": eileen, "ada1": eileen, "ada2": eileen[:, ::-1]}.items():
        save_image(tmp_path / f"{name}.jpg", image)

    def execute_page(page, **variables):
        exec(compile(EXAMPLES[page], f"{page}.md", "exec"), variables)
        return SimpleNamespace(**variables)

    return execute_page


@pytest.fixture
def frame(eileen):
    return compose_frame((eileen, 320, 240))


def test_every_page_with_an_example_has_a_test():
    assert [page for page in EXAMPLES if f"test_{page.lower()}_example" not in globals()] == []


def test_readme_example(run_example, frame, capsys):
    run_example("README", frame=frame, timestamp=0.0)
    assert capsys.readouterr().out.startswith("known Ada (")


def test_library_example(run_example, frame, capsys):
    run_example("library", camera=[(frame, index / FRAME_RATE) for index in range(3)])
    assert capsys.readouterr().out == "Hello, Ada\n"


def test_camera_example(run_example, frame):
    intrinsics = [560, 0, 326, 0, 556, 233, 0, 0, 1]
    info = SimpleNamespace(
        width=640, height=480, k=intrinsics, d=[0] * 5, distortion_model="plumb_bob"
    )
    variables = run_example("camera", info=info, frame=frame, timestamp=0.0)
    assert variables.camera.fy == 556
    assert 0.8 < variables.result.faces[0].position[2] < 1.3


def test_models_example(run_example):
    variables = run_example("models", crops=np.zeros((2, 112, 112, 3), np.uint8))
    assert variables.embeddings.shape == (2, 128)


def test_settings_example(run_example):
    Path("robot.toml").write_text("max_faces = 3")
    with run_example("settings").recognizer as recognizer:
        assert (recognizer.settings.max_faces, recognizer.settings.threads) == (3, 2)


def test_datasets_example(run_example, eileen):
    Path("people/ada").mkdir(parents=True)
    save_image(Path("people/ada/1.jpg"), eileen)
    assert main(["dataset", "people", "maps"]) == 0
    variables = run_example("datasets")
    shapes = [array.shape for array in (variables.texture, variables.crop, variables.shape)]
    assert shapes == [(224, 224, 4), (112, 112, 3), (468, 3)]


def test_web_example(run_example, recognizer, frame, capsys):
    run_example("web", recognizer=recognizer, frames=[frame] * 2)
    assert capsys.readouterr().out.startswith("http://")
    assert [event.kind for event in recognizer.reset()] == ["lost"]


def test_zeromq_example(run_example, frame, monkeypatch):
    class PrintedError(Exception):
        """Ends the example's endless loop, with the arguments of its first `print`."""

    def raise_printed(*arguments):
        raise PrintedError(*arguments)

    def send_frames():
        with Client() as camera:
            while not stopped.wait(0.1):
                camera.send_frame(frame, time.monotonic())

    stopped = threading.Event()
    with ExitStack() as resources:
        # Shorter than tmp_path, since a Unix socket path is limited to about 100 bytes.
        monkeypatch.setenv("XDG_DATA_HOME", resources.enter_context(tempfile.TemporaryDirectory()))
        command = [sys.executable, "-m", "isoface", "run", "--zmq"]
        server = resources.enter_context(subprocess.Popen(command, stdout=subprocess.DEVNULL))
        resources.callback(server.terminate)
        resources.enter_context(ThreadPoolExecutor(1)).submit(send_frames)
        resources.callback(stopped.set)
        with pytest.raises(PrintedError) as printed:
            run_example("zeromq", print=raise_printed)
    assert printed.value.args == ("Hello,", "Ada")
