import tempfile
from contextlib import ExitStack, contextmanager
from functools import partial
from types import SimpleNamespace

import pytest

from isoface import Recognizer
from isoface.io.zmq import Client
from isoface.io.zmq.frame_source import ZmqFrameSource
from isoface.io.zmq.server import Server
from isoface.io.zmq.sockets import SocketFactory
from isoface.service import RecognizerService
from support.frames import compose_frame, reset_recognizer


@pytest.fixture
def socket_directory():
    """Shorter than tmp_path, since a Unix socket path is limited to about 100 bytes."""
    with tempfile.TemporaryDirectory() as name:
        yield name


@pytest.fixture
def address(socket_directory):
    return f"ipc://{socket_directory}"


@pytest.fixture(scope="module")
def _shared_recognizer():
    with Recognizer() as recognizer:
        yield recognizer


@pytest.fixture
def recognizer(_shared_recognizer):
    yield _shared_recognizer
    reset_recognizer(_shared_recognizer)


@pytest.fixture
def serve(recognizer):
    @contextmanager
    def start_server(address, keys=None, **options):
        with ExitStack() as stack:
            sockets = stack.enter_context(SocketFactory(address, keys, serve=True))
            source = stack.enter_context(ZmqFrameSource(sockets, 30))
            service = RecognizerService(recognizer, "a test")
            yield SimpleNamespace(
                server=stack.enter_context(Server(sockets, service, **options)),
                source=source,
                frames=iter(source),
                publish_result=partial(service.publish_result, image=compose_frame()),
                publish_events=service.publish_events,
            )

    return start_server


@pytest.fixture
def service(serve, address):
    with serve(address) as running_server:
        yield running_server


@pytest.fixture
def client(service, address):
    with Client(address) as zmq_client:
        yield zmq_client
