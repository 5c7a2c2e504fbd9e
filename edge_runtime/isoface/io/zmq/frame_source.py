"""Frames received over ZeroMQ: a JSON header line, a newline, and the image bytes."""

import logging
import threading
import time
from collections import deque
from collections.abc import Iterator

import zmq
from pydantic import Field, StrictInt

from isoface.errors import IsofaceError
from isoface.io.zmq import codec
from isoface.io.zmq.sockets import POLL_MS, SocketFactory
from isoface.media.raw_frames import decode_compressed, decode_raw
from isoface.media.sources import Frame, Source
from isoface.utils.validation import ValidatedModel

log = logging.getLogger(__name__)

WARNING_INTERVAL_SECONDS = 5.0  # a sender's error repeats at the frame rate


class FrameHeader(ValidatedModel):
    encoding: str
    timestamp: float | None = Field(default=None, gt=-1e11, lt=1e11)  # rejects nanoseconds
    width: StrictInt = 0
    height: StrictInt = 0
    step: StrictInt | None = None
    big_endian: bool = False


def decode_frame(data: memoryview, arrival_time: float) -> Frame:
    header_line = bytes(data[: codec.MAX_JSON_BYTES]).partition(b"\n")[0]
    message_type, fields = codec.decode_message(header_line)
    if message_type != "frame":
        raise IsofaceError('The frames socket accepts only "type": "frame"; check the address.')
    header, payload = FrameHeader(**fields), data[len(header_line) + 1 :]
    if header.encoding.lower() in {"jpeg", "png"}:
        image = decode_compressed(payload)
    else:
        size = header.width, header.height
        image = decode_raw(payload, *size, header.encoding, header.step, header.big_endian)
    return Frame(image, arrival_time if header.timestamp is None else header.timestamp)


class ZmqFrameSource(Source):
    """A reader thread retains the latest message, which is decoded only when it is consumed.

    ZMQ_CONFLATE would do the same, but it does not support the multipart message that a sender
    may write by mistake.
    """

    is_live = True

    def __init__(self, sockets: SocketFactory, fps: float) -> None:
        self.name, self.fps = sockets.address.get_endpoint("frames"), fps
        self._sockets = sockets
        self._socket = sockets.open_socket("frames", zmq.PULL, {zmq.RCVHWM: 2})
        self._latest_message: deque[tuple[memoryview, float]] = deque(maxlen=1)
        self._received, self._closed = threading.Event(), threading.Event()
        self._reader_thread = threading.Thread(target=self._run_receive_loop, daemon=True)
        self._reader_thread.start()

    def __iter__(self) -> Iterator[Frame]:
        next_warning_time = 0.0
        while not self._closed.is_set():
            self._received.wait(POLL_MS / 1000)
            self._received.clear()
            if not self._latest_message:
                continue
            try:
                yield decode_frame(*self._latest_message.pop())
            except IsofaceError as error:
                if time.monotonic() >= next_warning_time:
                    log.warning("Skipped a frame: %s", error)
                    next_warning_time = time.monotonic() + WARNING_INTERVAL_SECONDS

    def close(self) -> None:
        self._closed.set()
        self._reader_thread.join()
        self._socket.close()

    def _run_receive_loop(self) -> None:
        unix_time_offset = time.time() - time.monotonic()
        while not self._closed.is_set():
            if self._socket.poll(POLL_MS):
                [first_part] = self._sockets.receive_parts("frames", 1)
                self._latest_message.append(
                    (first_part.buffer, unix_time_offset + time.monotonic())
                )
                self._received.set()
