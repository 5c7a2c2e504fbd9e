from importlib.util import find_spec

import cv2
import pytest

from isoface.media.images import save_image
from support.frames import crop_portrait

if not (find_spec("sklearn") and find_spec("matplotlib")):
    collect_ignore_glob = ["test_*.py"]


@pytest.fixture(autouse=True)
def study_cache(tmp_path, monkeypatch):
    """Redirect only the study's cache; the models stay in the user's cache."""
    monkeypatch.setattr(
        "isoface_calibration.study.stages.get_cache_directory", lambda: tmp_path / "cache"
    )
    return tmp_path / "cache" / "study"


@pytest.fixture(scope="session")
def face_images(astronaut, hopper):
    return {
        "001": crop_portrait(astronaut, 224, 122, 105),
        "002": crop_portrait(hopper, 265, 225, 215),
    }


@pytest.fixture
def london(tmp_path, face_images):
    """Two people in the London Set's layout. The probe is the reference, rotated and darkened."""
    rotation = cv2.getRotationMatrix2D((120, 120), 12, 1.1)
    for view in ("neutral_front", "smiling_front"):
        (tmp_path / "london" / view).mkdir(parents=True)
    for person, reference in face_images.items():
        save_image(tmp_path / f"london/neutral_front/{person}_03.jpg", reference)
        probe = cv2.convertScaleAbs(cv2.warpAffine(reference, rotation, (240, 240)), alpha=0.8)
        save_image(tmp_path / f"london/smiling_front/{person}_08.jpg", probe)
    return tmp_path / "london"
