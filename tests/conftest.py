"""Shared face fixtures, and the isolation of tests from the user's gallery and settings."""

import os
import signal
from contextlib import ExitStack
from dataclasses import replace
from importlib.resources import files
from pathlib import Path

import cv2
import numpy as np
import pytest

from isoface import Recognizer
from isoface.media.images import load_image
from isoface.pipeline.model_bundle import ModelBundle
from isoface.settings import Settings
from isoface.types import Candidate, Face
from support.frames import crop_portrait

# These locate data, and do not change behavior.
RETAINED_VARIABLES = {"ISOFACE_DATA", "ISOFACE_MODELS"}


def pytest_configure():
    # A run in the background ignores Ctrl-C, and so would the programs that the tests interrupt.
    signal.signal(signal.SIGINT, signal.default_int_handler)


def _set_home(patch, home):
    patch.setenv("XDG_CONFIG_HOME", str(home / "config"))
    patch.setenv("XDG_DATA_HOME", str(home / "data"))


@pytest.fixture(scope="session", autouse=True)
def _hide_user_settings(tmp_path_factory):
    """Covers fixtures of a wider scope than one test. The model cache stays the user's."""
    with pytest.MonkeyPatch.context() as patch:
        for variable in set(os.environ) - RETAINED_VARIABLES:
            if variable.upper().startswith("ISOFACE_"):
                patch.delenv(variable)
        _set_home(patch, tmp_path_factory.mktemp("home"))
        yield


@pytest.fixture(autouse=True)
def _fresh_home(tmp_path_factory, monkeypatch):
    _set_home(monkeypatch, tmp_path_factory.mktemp("home"))


@pytest.fixture(scope="session")
def opencv_runs_yunet():
    """For tests that compare with OpenCV's own pipeline. isoface does not use that."""
    if tuple(map(int, cv2.__version__.split(".")[:2])) < (4, 8):
        pytest.skip("OpenCV runs the 2023 YuNet from version 4.8 on")


def _make_read_only(image):
    """Tests share these arrays, so one that draws on them must copy them first."""
    image.flags.writeable = False
    return image


@pytest.fixture(scope="session")
def data_dir():
    default_directory = Path(__file__).resolve().parents[2] / "shared" / "data"
    directory = Path(os.environ.get("ISOFACE_DATA") or default_directory)
    if not directory.is_dir():
        pytest.skip(f"no public face data at {directory}; set ISOFACE_DATA to its directory")
    return directory


@pytest.fixture(scope="session")
def astronaut():
    """Eileen Collins, (512, 512, 3) BGR."""
    return _make_read_only(load_image(files("skimage") / "data/astronaut.png"))


@pytest.fixture(scope="session")
def hopper():
    """Grace Hopper, (600, 512, 3) BGR."""
    return _make_read_only(
        load_image(files("matplotlib") / "mpl-data/sample_data/grace_hopper.jpg")
    )


@pytest.fixture(scope="session")
def carphone_path():
    """A real clip of a talking, turning head: 120 frames of 176×144 at 29.97 a second."""
    from isoface.cli.demo_assets import fetch_clip

    return fetch_clip()


@pytest.fixture(scope="session")
def carphone(carphone_path):
    from isoface.media.sources import open_source

    with open_source(carphone_path) as source:
        return [_make_read_only(frame.image) for frame in source]


@pytest.fixture
def recognizer():
    with Recognizer() as instance:
        yield instance


@pytest.fixture(scope="session")
def eileen(astronaut):
    return crop_portrait(astronaut, 224, 122, 105)


@pytest.fixture(scope="session")
def grace(hopper):
    return crop_portrait(hopper, 265, 225, 215)


@pytest.fixture(scope="session")
def rider(carphone):
    """The passenger's portrait in each frame of his clip."""
    return [crop_portrait(frame, 86, 64, 58) for frame in carphone]


@pytest.fixture(scope="module")
def models():
    with ExitStack() as resources:
        yield ModelBundle(Settings.load(), resources)


@pytest.fixture(scope="module")
def fit_face(models):
    """Fits the largest face of an image."""
    return lambda image: models.fitter.fit_landmarks(
        models.localizer.find_faces(image, 40, 1)[0].points
    )


@pytest.fixture
def make_face():
    """A known face in the middle of a 640×480 frame, with a red texture and NumPy's own scalars."""
    face = Face(
        track_id=3,
        box=(220.0, 100.0, 420.0, 310.0),
        status="known",
        name="Zoë",
        person_id="p1",
        confidence=np.float32(0.9),
        candidates=[Candidate("Zoë", np.float32(0.75))],
        reason=None,
        yaw=np.float32(10),
        pitch=0.0,
        roll=0.0,
        position=tuple(np.float32([0, 0, 1.5])),
        quality=0.8,
        landmarks=np.tile(np.float32([320, 200, 0]), (468, 1)),
        rotation=np.eye(3),
        _bgra_texture=np.tile(np.uint8([0, 0, 255, 255]), (224, 224, 1)),
    )
    return lambda **changes: replace(face, **changes)
