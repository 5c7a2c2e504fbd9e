import pytest

from isoface import Recognizer
from support.frames import crop_portrait, reset_recognizer
from support.web_server import ConsoleServer


@pytest.fixture(scope="session")
def _recognizers():
    """Shared recognizers, keyed by `on_request` and created on first use."""
    recognizers = {}
    yield recognizers
    for recognizer in recognizers.values():
        recognizer.close()


@pytest.fixture
def server(request, _recognizers):
    """Parametrize indirectly with True to enable the setting `on_request`."""
    on_request = getattr(request, "param", False)
    if on_request not in _recognizers:
        _recognizers[on_request] = Recognizer(threads=1, learn=False, on_request=on_request)
    recognizer = _recognizers[on_request]
    with ConsoleServer(recognizer) as console_server:
        yield console_server
    reset_recognizer(recognizer)


@pytest.fixture(scope="session")
def eileen(astronaut):
    return crop_portrait(astronaut, 225, 135, 100)


@pytest.fixture(scope="session")
def grace(hopper):
    return crop_portrait(hopper, 265, 225, 210)
