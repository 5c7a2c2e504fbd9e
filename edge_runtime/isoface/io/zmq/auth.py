"""CURVE keys, stored as ZeroMQ certificate files.

The server's key directory contains server.key_secret and authorized/NAME.key.
A client's key directory contains client.key_secret and server.key.
"""

import re
import shutil
from pathlib import Path

import zmq
from zmq.auth.certs import create_certificates, load_certificate

from isoface.errors import IsofaceError

SocketOptions = dict[zmq.SocketOption, int | bytes]


def add_client(key_directory: Path, name: str) -> Path:
    """Authorize client `name` and return its key directory. Creates the server key if missing."""
    if not re.fullmatch(r"\w[\w.-]{0,63}", name):
        raise IsofaceError(f"Invalid client name {name!r}; use letters, digits, '-' and '_'.")
    client_directory = key_directory / "clients" / name
    authorized_path = key_directory / "authorized" / f"{name}.key"
    if client_directory.exists() or authorized_path.exists():
        raise IsofaceError(
            f"{name} already has a key; delete {client_directory} and {authorized_path} first."
        )
    for directory in (
        key_directory,
        authorized_path.parent,
        client_directory.parent,
        client_directory,
    ):
        directory.mkdir(0o700, parents=True, exist_ok=True)
    if not (key_directory / "server.key_secret").exists():
        _create_key_pair(key_directory, "server")
    _create_key_pair(client_directory, "client")
    shutil.copy(key_directory / "server.key", client_directory)
    (client_directory / "client.key").rename(authorized_path)
    return client_directory


def load_server_options(key_directory: Path) -> SocketOptions:
    return {**_load_key_pair_options(key_directory / "server.key_secret"), zmq.CURVE_SERVER: 1}


def load_client_options(key_directory: Path) -> SocketOptions:
    server_key = _read_keys(key_directory / "server.key")[0]
    return {
        **_load_key_pair_options(key_directory / "client.key_secret"),
        zmq.CURVE_SERVERKEY: server_key,
    }


class CurveAuthenticator:
    """A pyzmq credentials provider that rereads the authorized keys for each connection."""

    def __init__(self, key_directory: Path) -> None:
        self._authorized_directory = key_directory / "authorized"

    def callback(self, _domain: str, key: bytes) -> bool:
        return any(_contains_key(path, key) for path in self._authorized_directory.glob("*.key"))


def _contains_key(path: Path, key: bytes) -> bool:
    try:
        return _read_keys(path)[0] == key
    except IsofaceError:  # a corrupt key file affects only its own client
        return False


def _create_key_pair(key_directory: Path, name: str) -> None:
    (key_directory / f"{name}.key_secret").touch(0o600)  # set the mode before the key is written
    create_certificates(key_directory, name)


def _load_key_pair_options(path: Path) -> SocketOptions:
    public_key, secret_key = _read_keys(path)
    return {zmq.CURVE_PUBLICKEY: public_key, zmq.CURVE_SECRETKEY: secret_key}


def _read_keys(path: Path) -> tuple[bytes, bytes]:
    try:
        public_key, secret_key = load_certificate(path)
    except (OSError, ValueError, IndexError):
        public_key, secret_key = b"", None
    if len(public_key) != 40 or (path.suffix == ".key_secret" and len(secret_key or b"") != 40):
        raise IsofaceError(f"{path} is missing or contains no key; see 'isoface zmq-keys --help'.")
    return public_key, secret_key or b""
