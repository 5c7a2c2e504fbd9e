"""Opens the sockets of the server or a client, and owns their ZeroMQ context."""

from __future__ import annotations

import os
import socket as sockets
import tempfile
from contextlib import ExitStack
from pathlib import Path
from typing import TypeAlias

import zmq
from filelock import FileLock, Timeout
from zmq.auth.thread import ThreadAuthenticator

from isoface.errors import IsofaceError
from isoface.io.zmq.address import Channel, parse_address
from isoface.io.zmq.auth import (
    CurveAuthenticator,
    SocketOptions,
    load_client_options,
    load_server_options,
)
from isoface.io.zmq.codec import MAX_MESSAGE_BYTES
from isoface.io.zmq.relay import Relay
from isoface.utils.user_paths import expand_home

Socket: TypeAlias = "zmq.Socket[bytes]"
POLL_MS = 100  # bounds how long a polling thread takes to detect shutdown
RELAYED_CHANNELS = ("commands", "frames")  # on which the server receives
COMMON_OPTIONS: SocketOptions = {
    zmq.LINGER: 0,
    zmq.MAXMSGSIZE: MAX_MESSAGE_BYTES,
    # A peer that loses power sends no FIN, so a subscriber would block forever.
    zmq.TCP_KEEPALIVE: 1,
    zmq.TCP_KEEPALIVE_IDLE: 5,
    zmq.TCP_KEEPALIVE_INTVL: 1,
}


class SocketFactory(ExitStack):
    """Sockets bind if `serve` is set, else connect. `keys` is this side's key directory."""

    def __init__(
        self, address: str | None = None, keys: str | os.PathLike[str] | None = None, *, serve: bool
    ) -> None:
        super().__init__()
        self.address = parse_address(address, has_keys=keys is not None)
        self._is_server = serve
        self._options = COMMON_OPTIONS | {zmq.IPV6: self.address.host.startswith("[")}
        key_directory = None if keys is None else expand_home(keys)
        if key_directory:
            self._options |= (
                load_server_options(key_directory) if serve else load_client_options(key_directory)
            )
        if serve and self.address.directory:
            self._lock_directory(self.address.directory)
        self._is_encrypted = key_directory is not None
        self._relayed: dict[Channel, tuple[Socket, Relay]] = {}
        self._relay_resources = self.enter_context(ExitStack())  # outlives the context's linger
        self._context = zmq.Context()
        self.callback(self._context.destroy)
        if serve and key_directory:
            authenticator = ThreadAuthenticator(self._context)
            authenticator.start()
            self.callback(authenticator.stop)
            authenticator.configure_curve_callback(
                credentials_provider=CurveAuthenticator(key_directory)
            )

    def open_socket(
        self, channel: Channel, socket_type: zmq.SocketType, options: SocketOptions
    ) -> Socket:
        """The caller must close it, so that no server socket outlives the authenticator."""
        socket, endpoint = self._context.socket(socket_type), self.address.get_endpoint(channel)
        try:
            for option, value in (self._options | options).items():
                socket.set(option, value)
            if self._is_server and channel in RELAYED_CHANNELS:
                self._bind_behind_relay(socket, channel)
            else:
                (socket.bind if self._is_server else socket.connect)(endpoint)
        except (zmq.ZMQError, OSError) as error:
            socket.close()
            cause = (error.strerror or str(error)).partition(" (")[0]
            raise IsofaceError(
                f"Cannot use {endpoint} ({cause}); choose another address."
            ) from None
        return socket

    def receive_parts(self, channel: Channel, max_parts: int) -> list[zmq.Frame]:
        """Up to `max_parts` parts of the server's next message, uncopied. The rest are freed."""
        socket, relay = self._relayed[channel]
        parts = [part := socket.recv(zmq.NOBLOCK, copy=False)]
        byte_count, part_count = len(part), 2  # with the envelope of a request
        while part.more:
            part = socket.recv(copy=False)
            byte_count, part_count = byte_count + len(part), part_count + 1
            if len(parts) < max_parts:
                parts.append(part)
        relay.record_delivery(byte_count, part_count)
        return parts

    def _bind_behind_relay(self, socket: Socket, channel: Channel) -> None:
        resources = self._relay_resources
        listener = resources.enter_context(self._create_listener(socket, channel))
        private_directory = resources.enter_context(tempfile.TemporaryDirectory(prefix="isoface-"))
        socket.bind(f"ipc://{private_directory}/{channel}")
        relay = Relay(listener, f"{private_directory}/{channel}", is_encrypted=self._is_encrypted)
        resources.callback(relay.close)
        self._relayed[channel] = socket, relay

    def _create_listener(self, socket: Socket, channel: Channel) -> sockets.socket:
        location = self.address.get_endpoint(channel).partition("://")[2]
        if self.address.directory:
            Path(location).unlink(missing_ok=True)  # stale, since this process holds the lock
            listener = sockets.create_server(location, family=sockets.AF_UNIX)
            self._relay_resources.callback(Path(location).unlink, missing_ok=True)
            return listener
        # libzmq resolves the host, which may also be "*" or the name of an interface.
        socket.bind(f"tcp://{self.address.host}:*")
        socket.unbind(resolved := socket.getsockopt_string(zmq.LAST_ENDPOINT))
        host = resolved.removeprefix("tcp://").rpartition(":")[0].strip("[]")
        listener = sockets.create_server(
            (host, int(location.rpartition(":")[2])),
            family=sockets.AF_INET6 if ":" in host else sockets.AF_INET,
            dualstack_ipv6=host == "::",
        )
        # Accepted sockets inherit these.
        listener.setsockopt(sockets.IPPROTO_TCP, sockets.TCP_NODELAY, 1)
        listener.setsockopt(sockets.SOL_SOCKET, sockets.SO_KEEPALIVE, 1)
        return listener

    def _lock_directory(self, directory: Path) -> None:
        """Without the lock, ZeroMQ would silently replace a running server's socket files."""
        directory.mkdir(0o700, parents=True, exist_ok=True)
        try:
            self.enter_context(FileLock(directory / "isoface.lock", timeout=0))
        except Timeout:
            raise IsofaceError(
                f"Another isoface process is bound to {self.address}; "
                "stop it, or choose another address."
            ) from None
