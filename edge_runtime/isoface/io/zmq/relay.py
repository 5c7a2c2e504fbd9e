"""A relay in front of a receiving socket, which bounds the size of a multipart message.

libzmq limits each part, and buffers any number of parts until the last one arrives. The relay
reads the frame headers of ZMTP 3, the wire protocol, and forwards no more than the limit.
"""

from __future__ import annotations

import socket
import threading
from contextlib import suppress

from isoface.io.zmq.codec import MAX_MESSAGE_BYTES, MAX_PARTS

MAX_CONNECTIONS = 256
_GREETING_BYTES = 64
_MORE, _LONG, _COMMAND = 1, 2, 4  # the flags of a frame
_PART_OVERHEAD_BYTES = 256  # libzmq's memory for each part, so that empty ones count too
_LIMIT_BYTES = MAX_MESSAGE_BYTES + 2**20  # the server's own size check rejects a smaller excess
_CHUNK_BYTES = 2**20
_ENCRYPTION_OVERHEAD_BYTES = 33  # of each part, under CURVE
_DELIVERY_TIMEOUT_SECONDS = 2.0
_POLL_SECONDS = 0.1
# Ends an oversized message with more parts than the server accepts, to get an error reply.
_OVERSIZE_TAIL = bytes([_MORE, 0]) * MAX_PARTS + bytes([0, 0])


class Relay:
    """Connects each client of `listener` to the ZeroMQ socket that is bound at `target_path`."""

    def __init__(self, listener: socket.socket, target_path: str, *, is_encrypted: bool) -> None:
        self._listener, self._target_path, self._is_encrypted = listener, target_path, is_encrypted
        self._connections: list[_Connection] = []
        self._closed = threading.Event()
        listener.settimeout(_POLL_SECONDS)
        self._thread = threading.Thread(target=self._accept_connections, daemon=True)
        self._thread.start()

    def record_delivery(self, byte_count: int, part_count: int) -> None:
        """Call it for each message that the socket receives."""
        overhead = (_PART_OVERHEAD_BYTES + _ENCRYPTION_OVERHEAD_BYTES) * part_count
        if self._is_encrypted:
            for connection in self._connections:
                connection.release_bytes(byte_count + overhead)

    def close(self) -> None:
        self._closed.set()
        self._thread.join()
        self._listener.close()
        for connection in self._connections:
            connection.close()

    def _accept_connections(self) -> None:
        while not self._closed.is_set():
            try:
                client, _ = self._listener.accept()
            except TimeoutError:
                continue
            except OSError:  # such as no free file descriptor
                self._closed.wait(_POLL_SECONDS)
                continue
            connections = [connection for connection in self._connections if connection.is_alive()]
            if len(connections) < MAX_CONNECTIONS:
                connections.append(_Connection(client, self._target_path, self._is_encrypted))
            else:
                client.close()
            self._connections = connections


class _Connection:
    def __init__(self, client: socket.socket, target_path: str, is_encrypted: bool) -> None:
        self._client, self._target_path, self._is_encrypted = client, target_path, is_encrypted
        self._pending_bytes = 0  # forwarded, and not yet known to be part of a complete message
        self._released = threading.Condition()
        self._thread = threading.Thread(target=self._run_forwarding, daemon=True)
        self._thread.start()

    def is_alive(self) -> bool:
        return self._thread.is_alive()

    def close(self) -> None:
        self._thread.join(_POLL_SECONDS)  # the last reply may still be in transit
        with suppress(OSError):
            self._client.shutdown(socket.SHUT_RDWR)
        self._thread.join(_DELIVERY_TIMEOUT_SECONDS)

    def release_bytes(self, byte_count: int) -> None:
        with self._released:
            self._pending_bytes = max(self._pending_bytes - byte_count, 0)
            self._released.notify()

    def _run_forwarding(self) -> None:
        with self._client, suppress(OSError), socket.socket(socket.AF_UNIX) as target:
            target.connect(self._target_path)
            reply_thread = threading.Thread(
                target=self._forward_replies, args=[target], daemon=True
            )
            reply_thread.start()
            with suppress(OSError, EOFError):
                self._forward_requests(target)
            for endpoint in (target, self._client):
                with suppress(OSError):
                    endpoint.shutdown(socket.SHUT_RDWR)
            reply_thread.join()

    def _forward_replies(self, target: socket.socket) -> None:
        with suppress(OSError):
            while data := target.recv(2**16):
                self._client.sendall(data)
        with suppress(OSError):
            self._client.shutdown(socket.SHUT_RDWR)

    def _forward_requests(self, target: socket.socket) -> None:
        for _ in range(_GREETING_BYTES):  # bytewise: each peer waits for a partial greeting
            target.sendall(self._read_exactly(1))
        is_discarding = False
        while True:
            header = self._read_exactly(2)
            header += self._read_exactly(7) if header[0] & _LONG else b""
            size = int.from_bytes(header[1:], "big")
            if size > MAX_MESSAGE_BYTES:
                return  # as libzmq does for one oversized part
            is_last = not (self._is_encrypted or header[0] & (_MORE | _COMMAND))
            if not (is_discarding or self._acquire_bytes(size + _PART_OVERHEAD_BYTES)):
                if self._is_encrypted:
                    return  # under CURVE, the last part can be neither detected nor injected
                is_discarding = True
            self._copy_part(header, size, None if is_discarding else target)
            if is_last and is_discarding:
                target.sendall(_OVERSIZE_TAIL)
            if is_last:
                self._pending_bytes, is_discarding = 0, False
            elif header[0] & _COMMAND and not self._is_encrypted:  # such as a heartbeat
                self.release_bytes(size + _PART_OVERHEAD_BYTES)

    def _acquire_bytes(self, byte_count: int) -> bool:
        """CURVE encrypts the MORE flag, so there only a delivery shows that a message has ended."""
        timeout = _DELIVERY_TIMEOUT_SECONDS if self._is_encrypted else 0
        with self._released:
            fits = self._released.wait_for(
                lambda: self._pending_bytes + byte_count <= _LIMIT_BYTES, timeout
            )
            self._pending_bytes += byte_count if fits else 0
            return fits

    def _copy_part(self, header: bytes, size: int, target: socket.socket | None) -> None:
        if target:
            target.sendall(header)
        for start in range(0, size, _CHUNK_BYTES):
            chunk = self._read_exactly(min(size - start, _CHUNK_BYTES))
            if target:
                target.sendall(chunk)

    def _read_exactly(self, size: int) -> bytes:
        data = self._client.recv(size, socket.MSG_WAITALL)
        while len(data) < size:  # a signal can end the wait early
            if not (chunk := self._client.recv(size - len(data), socket.MSG_WAITALL)):
                raise EOFError
            data += chunk
        return data
