"""The client of `isoface run --zmq`."""

import base64
import math
import os
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, suppress
from datetime import datetime
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import zmq
from pydantic import TypeAdapter

from isoface.errors import IsofaceError
from isoface.io.zmq import codec
from isoface.io.zmq.address import Channel
from isoface.io.zmq.auth import SocketOptions
from isoface.io.zmq.sockets import Socket, SocketFactory
from isoface.media.images import load_image, to_image_iterable
from isoface.messages import RemoteResult
from isoface.messages.serialization import Message, make_message
from isoface.types import EnrollReport, Event, Expiry, Person
from isoface.utils.array_types import ImageArray, ImageLike

PROGRESS_POLL_SECONDS = 0.1
CANCEL_TIMEOUT_SECONDS = 1.0  # for the reply to enroll_cancel, while an exception propagates
REPLAY_INTERVAL_SECONDS = 1.0  # between replay requests, which detect missed events
MIN_REPLAY_TIMEOUT_SECONDS = 0.05  # applies even if the caller's deadline is earlier
EVENT_ADAPTER, REPORT_ADAPTER = TypeAdapter(Event), TypeAdapter(EnrollReport)
PERSON_ADAPTER, PEOPLE_ADAPTER = TypeAdapter(Person), TypeAdapter(list[Person])


class Client(AbstractContextManager["Client"]):
    """Not thread-safe: create one per thread. It reconnects automatically after a server restart.

    `keys` is the client key directory from `isoface zmq-keys`. `timeout` is seconds per command.
    """

    def __init__(
        self,
        address: str | None = None,
        *,
        keys: str | os.PathLike[str] | None = None,
        timeout: float = 30.0,
    ) -> None:
        self._sockets, self._timeout = SocketFactory(address, keys, serve=False), timeout
        self._results = self._open_socket("results", zmq.SUB, {zmq.CONFLATE: 1, zmq.SUBSCRIBE: b""})
        self._events = self._open_socket("events", zmq.SUB, {zmq.SUBSCRIBE: b""})
        self._frames = self._open_socket("frames", zmq.PUSH, {zmq.CONFLATE: 1})
        self._commands = self._sockets.open_socket("commands", zmq.REQ, {})
        self._sockets.callback(lambda: self._commands.close())
        self._run_id: str | None = None
        self._last_sequence = 0  # of the last event enqueued
        self._created_at = self._next_replay_time = time.monotonic()
        self._unread_events: deque[Message] = deque()

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._sockets.close()

    def result(self, timeout: float = math.inf) -> RemoteResult | None:
        """The latest unread result, or None if none arrives within `timeout` seconds."""
        received = _receive_message(self._results, timeout)
        return RemoteResult(**received[1]) if received else None

    def event(self, timeout: float = math.inf) -> Event | None:
        """The next event since the client's creation: each once and in order, however late.

        Raises IsofaceError if the server has evicted events; the next call resumes after the gap.
        """
        deadline = time.monotonic() + timeout
        while not self._unread_events:
            should_replay = time.monotonic() >= self._next_replay_time
            if should_replay and (self._run_id is None or not self._events.poll(0)):
                self._request_replay(
                    min(
                        max(deadline - time.monotonic(), MIN_REPLAY_TIMEOUT_SECONDS),
                        REPLAY_INTERVAL_SECONDS,
                    )
                )
                if self._unread_events:
                    break
            if received := _receive_message(
                self._events, min(deadline, self._next_replay_time) - time.monotonic()
            ):
                self._handle_event(received[1])
            elif time.monotonic() >= deadline:
                return None
        return EVENT_ADAPTER.validate_python(self._unread_events.popleft())

    def events(self) -> Iterator[Event]:
        return iter(self.event, None)

    def send_frame(self, frame: ImageArray | bytes, timestamp: float | None = None) -> None:
        """`frame` is a BGR array, or JPEG or PNG bytes. It replaces any queued frame."""
        header = make_message(
            "frame", encoding="jpeg", timestamp=None if timestamp is None else float(timestamp)
        )
        if not isinstance(frame, bytes):
            frame = load_image(frame)
            header |= {"encoding": "bgr8", "width": frame.shape[1], "height": frame.shape[0]}
        data = b"\n".join(
            [codec.encode_message(header), frame if isinstance(frame, bytes) else frame.data]
        )
        codec.check_size(len(data))
        with suppress(zmq.Again):  # the server has rejected this client's key
            self._frames.send(data, zmq.NOBLOCK, copy=False)

    def recognize(self, track_id: int) -> None:
        """With --on-request: identify the track. The name arrives in results and events."""
        self._call_command("recognize", track_id=track_id)

    def people(self) -> list[Person]:
        return PEOPLE_ADAPTER.validate_python(self._call_command("people")["people"])

    def enroll(
        self,
        name: str,
        images: ImageLike | Iterable[ImageLike],
        *,
        consent: str | None = None,
        expires: Expiry = None,
        clear_consent: bool = False,
        force: bool = False,
    ) -> EnrollReport:
        """Paths in `images` are read on the client's machine."""
        parts = [*map(_read_image_bytes, to_image_iterable(images))]
        return REPORT_ADAPTER.validate_python(
            self._call_command(
                "enroll_images",
                parts,
                **_encode_options(name, consent, expires, clear_consent, force),
            )
        )

    def enroll_track(
        self,
        name: str,
        track_id: int,
        *,
        consent: str | None = None,
        expires: Expiry = None,
        clear_consent: bool = False,
        force: bool = False,
    ) -> EnrollReport:
        options = _encode_options(name, consent, expires, clear_consent, force)
        return REPORT_ADAPTER.validate_python(
            self._call_command("enroll_track", track_id=track_id, **options)
        )

    def enroll_live(
        self,
        name: str,
        on_progress: Callable[[str, float], object],
        track_id: int | None = None,
        *,
        seconds: float = 20.0,
        consent: str | None = None,
        expires: Expiry = None,
        clear_consent: bool = False,
        force: bool = False,
    ) -> EnrollReport:
        """Calls `on_progress(hint, coverage)` until enrolled. An exception from it cancels."""
        options = _encode_options(name, consent, expires, clear_consent, force)
        reply = self._call_command("enroll_live", track_id=track_id, seconds=seconds, **options)
        while session_id := reply.get("ticket"):
            try:
                on_progress(reply["hint"], reply["coverage"])
                time.sleep(PROGRESS_POLL_SECONDS)
            except BaseException:
                self._send_request(
                    make_message("enroll_cancel", ticket=session_id), CANCEL_TIMEOUT_SECONDS
                )
                raise
            reply = self._call_command("enroll_progress", ticket=session_id)
        return REPORT_ADAPTER.validate_python(reply)

    def rename(self, old: str, new: str) -> None:
        self._call_command("rename", name=old, new_name=new)

    def merge(
        self, name: str, into: str, *, force: bool = False, ignore_expiry: bool = False
    ) -> Person:
        reply = self._call_command(
            "merge", name=name, into=into, force=force, ignore_expiry=ignore_expiry
        )
        return PERSON_ADAPTER.validate_python(reply)

    def export_person(self, name: str) -> bytes:
        """Return a zip archive. The server must run with --texture."""
        return base64.b64decode(self._call_command("export", name=name)["zip"])

    def drop_learned(self, name: str) -> None:
        self._call_command("drop_learned", name=name)

    def forget(self, name: str) -> None:
        self._call_command("forget", name=name)

    def _open_socket(
        self, channel: Channel, socket_type: zmq.SocketType, options: SocketOptions
    ) -> Socket:
        return self._sockets.enter_context(self._sockets.open_socket(channel, socket_type, options))

    def _call_command(self, command: str, images: Sequence[bytes] = (), **fields: Any) -> Message:
        reply = self._send_request(make_message(command, **fields), self._timeout, images)
        if reply is None:
            raise IsofaceError(
                f"No reply from {self._sockets.address} within {self._timeout:g} s; "
                "check that 'isoface run --zmq' is running and that the keys are valid."
            )
        return reply

    def _send_request(
        self, request: Message, timeout: float, images: Sequence[bytes] = ()
    ) -> Message | None:
        parts = [codec.encode_message(request), *images]
        codec.check_size(sum(map(len, parts)))
        reply = None
        try:
            with suppress(zmq.Again):  # the server has rejected this client's key
                self._commands.send_multipart(parts, zmq.NOBLOCK)
                reply = _receive_message(self._commands, timeout)
        finally:
            if reply is None:  # reopen, or the timed-out request would still be delivered
                self._commands.close()
                self._commands = self._sockets.open_socket("commands", zmq.REQ, {})
        if reply and reply[0] == "error":
            raise IsofaceError(reply[1]["error"])
        return reply[1] if reply else None

    def _handle_event(self, event: Message) -> None:
        last_sequence = self._last_sequence if event["run"] == self._run_id else 0
        missed_count = 0 if self._run_id is None else event["sequence"] - last_sequence - 1
        if missed_count == 0 or (missed_count > 0 and not self._request_replay(self._timeout)):
            self._enqueue_events(event["run"], event["sequence"], [event], missed_count)

    def _request_replay(self, timeout: float) -> bool:
        # Adding `timeout` allows for the request's transit time.
        max_age_seconds = time.monotonic() - self._created_at + timeout
        request = make_message(
            "events", run=self._run_id, after=self._last_sequence, within=max_age_seconds
        )
        reply = self._send_request(request, timeout)
        self._next_replay_time = time.monotonic() + REPLAY_INTERVAL_SECONDS
        if reply:
            self._enqueue_events(reply["run"], reply["last"], reply["events"], reply["missed"])
        return reply is not None

    def _enqueue_events(
        self, run_id: str, last_sequence: int, events: list[Message], missed_count: int
    ) -> None:
        self._run_id, self._last_sequence = run_id, last_sequence
        self._unread_events += events
        if missed_count:
            raise IsofaceError(
                f"{missed_count} events were evicted from the server's log; read events more often."
            )


def _receive_message(socket: Socket, timeout: float) -> tuple[str, Message] | None:
    is_ready = socket.poll(None if timeout == math.inf else max(math.ceil(1000 * timeout), 0))
    return codec.decode_message(socket.recv()) if is_ready else None


def _encode_options(
    name: str, consent: str | None, expires: Expiry, clear_consent: bool, force: bool
) -> Message:
    """A naive `expires` is interpreted in the client's time zone, not the server's."""
    return {
        "name": name,
        "consent": consent,
        "expires": expires.astimezone().isoformat() if isinstance(expires, datetime) else expires,
        "clear_consent": clear_consent,
        "force": force,
    }


def _read_image_bytes(image: ImageLike) -> bytes:
    if isinstance(image, np.ndarray):
        return cv2.imencode(".png", load_image(image))[1].tobytes()
    try:
        return image if isinstance(image, bytes) else Path(image).read_bytes()
    except OSError as error:
        raise IsofaceError(f"Cannot read the image {image!s}: {error.strerror}.") from None
