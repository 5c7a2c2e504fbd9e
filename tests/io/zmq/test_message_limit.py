"""An oversized multipart message is stopped before libzmq has buffered it."""

import re
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest
import zmq

from isoface.io.zmq import Client
from isoface.io.zmq.auth import add_client
from isoface.io.zmq.sockets import SocketFactory

MIB = 2**20
REQUEST = b'{"version": 1, "type": "enroll_images", "name": "Ada"}'

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads memory use from /proc")


def read_peak_mib(process):
    return (
        int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())[1]) / 1024
    )


@contextmanager
def start_server(address, *options):
    command = [sys.executable, "-m", "isoface", "run", "--zmq-address", address, *options]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
        try:
            yield process
        finally:
            process.terminate()


@pytest.mark.parametrize("is_encrypted", [False, True], ids=["plain", "CURVE"])
def test_ten_large_parts_do_not_accumulate(address, tmp_path, is_encrypted):
    keys = add_client(tmp_path, "laptop") if is_encrypted else None
    parts = [REQUEST, *[bytes(60 * MIB)] * 10]
    with (
        start_server(address, *(("--zmq-keys", tmp_path) if keys else ())) as server,
        Client(address, keys=keys) as client,
        SocketFactory(address, keys, serve=False) as sockets,
    ):
        assert client.people() == []
        peak_before = read_peak_mib(server)
        for channel, socket_type in (("commands", zmq.REQ), ("frames", zmq.PUSH)):
            with sockets.open_socket(channel, socket_type, {}) as socket:
                monitor = socket.get_monitor_socket(zmq.EVENT_DISCONNECTED)
                tracker = socket.send_multipart(parts, copy=False, track=True)
                if is_encrypted:
                    assert monitor.poll(60_000)
                elif socket_type == zmq.REQ:
                    assert "fewer or smaller images" in socket.recv_json()["error"]
                else:
                    tracker.wait(60)
                monitor.close()
        assert client.people() == []
        assert read_peak_mib(server) - peak_before < 200


@pytest.mark.parametrize("is_encrypted", [False, True], ids=["plain", "CURVE"])
def test_limit_does_not_accumulate_across_messages(serve, address, tmp_path, is_encrypted):
    keys = add_client(tmp_path, "laptop") if is_encrypted else None
    with (
        serve(address, tmp_path if keys else None),
        SocketFactory(address, keys, serve=False) as sockets,
        sockets.open_socket("commands", zmq.REQ, {zmq.RCVTIMEO: 30_000}) as socket,
    ):
        for _ in range(4):
            socket.send_multipart([REQUEST, bytes(20 * MIB), bytes(20 * MIB)])
            assert "not an image" in socket.recv_json()["error"]
