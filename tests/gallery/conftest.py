import pytest

from isoface.gallery import Gallery
from isoface.gallery.sqlite import connection
from support.records import FakeClock


@pytest.fixture
def path(tmp_path):
    return tmp_path / "données 100% ?#" / "people.db"


@pytest.fixture
def clock():
    return FakeClock()


@pytest.fixture
def gallery(path, clock):
    with Gallery(path, "old", now=clock) as opened:
        yield opened


@pytest.fixture
def other_gallery(gallery, path, clock):
    """A second connection, which SQLite treats as it would another process."""
    with Gallery(path, "old", now=clock) as opened:
        yield opened


@pytest.fixture
def disabled_fsync(monkeypatch):
    """For tests with thousands of commits, which would otherwise be bound by disk latency."""
    monkeypatch.setattr(connection, "_PRAGMAS", connection._PRAGMAS + "PRAGMA synchronous = OFF;")
