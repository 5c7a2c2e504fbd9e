import pytest

from isoface import Recognizer
from support.archives import FORMAT_1
from support.frames import reset_recognizer


@pytest.fixture(scope="module")
def _shared_recognizer():
    with Recognizer(threads=1) as opened:
        yield opened


@pytest.fixture
def recognizer(_shared_recognizer):
    yield _shared_recognizer
    reset_recognizer(_shared_recognizer)


@pytest.fixture(scope="session")
def export():
    """Grace Hopper, with a consent note, an expiry and learned samples."""
    return (FORMAT_1 / "person.zip").read_bytes()
