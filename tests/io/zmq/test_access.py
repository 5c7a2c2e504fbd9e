import json
import socket
from pathlib import Path

import numpy as np
import pytest

from isoface import Event, IsofaceError, Result
from isoface.cli import main
from isoface.io.zmq import Client
from isoface.io.zmq.address import parse_address
from isoface.io.zmq.auth import add_client


@pytest.mark.parametrize("host", ["*", "0.0.0.0", "[::]", "eth0", "127.0.0.1.example"])
def test_non_loopback_address_requires_keys(host):
    with pytest.raises(IsofaceError, match="requires keys"):
        parse_address(f"tcp://{host}:5570", has_keys=False)
    assert (
        parse_address(f"tcp://{host}:5570", has_keys=True).get_endpoint("frames").endswith(":5573")
    )


@pytest.mark.parametrize("text", ["", "5570", "udp://127.0.0.1:1", "tcp://127.0.0.1:65533"])
def test_invalid_address_is_rejected(text):
    with pytest.raises(IsofaceError, match="Invalid ZeroMQ address"):
        parse_address(text, has_keys=True)


def test_second_server_cannot_bind_same_address(serve, address, client):
    with pytest.raises(IsofaceError, match="Another isoface"), serve(address):
        pass
    assert client.people() == []


def test_keys_are_private_and_never_overwritten(tmp_path, capsys):
    assert main(["zmq-keys", str(tmp_path), "laptop", "--json"]) == 0
    client_directory = Path(json.loads(capsys.readouterr().out)["folder"])
    secrets = {path: path.read_bytes() for path in tmp_path.rglob("*.key_secret")}
    assert {path.name for path in client_directory.iterdir()} == {"client.key_secret", "server.key"}
    assert [path.stat().st_mode & 0o777 for path in secrets] == [0o600] * 2
    assert [main(["zmq-keys", str(tmp_path), name]) for name in ("laptop", "../a", "b")] == [
        1,
        1,
        0,
    ]
    assert all(path.read_bytes() == original for path, original in secrets.items())
    with pytest.raises(IsofaceError, match="contains no key"):
        Client(f"ipc://{tmp_path}", keys=tmp_path)


@pytest.fixture
def tcp_address():
    """A TCP address with four consecutive free ports."""
    while True:
        with socket.socket() as a, socket.socket() as b, socket.socket() as c, socket.socket() as d:
            a.bind(("127.0.0.1", 0))
            port = a.getsockname()[1]
            try:
                for offset, next_socket in enumerate([b, c, d], 1):
                    next_socket.bind(("127.0.0.1", port + offset))
            except (OSError, OverflowError):
                continue
        return f"tcp://localhost:{port}"


def test_curve_server_accepts_only_authorized_clients(serve, tcp_address, tmp_path):
    revoked_keys = add_client(tmp_path, "revoked")
    with serve(tcp_address, tmp_path) as service:
        (tmp_path / "authorized/revoked.key").unlink()
        (tmp_path / "authorized/corrupt.key").write_text("public-key")
        with (
            Client(tcp_address, keys=add_client(tmp_path, "laptop")) as authorized_client,
            Client(tcp_address, keys=revoked_keys, timeout=0.3) as revoked_client,
            Client(tcp_address, timeout=0.3) as keyless_client,
        ):
            for unauthorized_client in (revoked_client, keyless_client):
                unauthorized_client.send_frame(np.zeros((2, 2, 3), np.uint8))
                with pytest.raises(IsofaceError, match="No reply"):
                    unauthorized_client.people()
            while authorized_client.result(0.02) is None:
                service.publish_result(Result(0, 0.0, [], [Event("appeared", 1, 0.0)]))
            for unauthorized_client in (revoked_client, keyless_client):
                assert (unauthorized_client.result(0.1), unauthorized_client.event(0.1)) == (
                    None,
                    None,
                )
            assert not service.source._latest_message
            assert authorized_client.people() == []
            assert authorized_client.event(20).track_id == 1
            authorized_client.send_frame(np.zeros((2, 2, 3), np.uint8), 5)
            assert next(service.frames).timestamp == 5


def test_host_may_be_interface_name(serve, tcp_address, tmp_path):
    keys = add_client(tmp_path, "laptop")
    with (
        serve(tcp_address.replace("localhost", "lo"), tmp_path),
        Client(tcp_address, keys=keys) as client,
    ):
        assert client.people() == []
