"""OpenCV captures. A video file yields every frame, and a live source only the latest."""

from __future__ import annotations

import logging
import threading
import time
from collections.abc import Callable, Iterator

import cv2

from isoface.errors import IsofaceError
from isoface.media.images import load_image
from isoface.media.sources.base import DEFAULT_FPS, Frame, Source

log = logging.getLogger(__name__)

MIN_RETRY_SECONDS, MAX_RETRY_SECONDS = 0.1, 5.0


def _get_nominal_fps(capture: cv2.VideoCapture) -> float:
    fps = capture.get(cv2.CAP_PROP_FPS)
    return fps if 0 < fps <= 1000 else DEFAULT_FPS  # streams report 0 or their 90 kHz clock


class VideoFileSource(Source):
    """Yields every frame of a video with its presentation timestamp."""

    def __init__(self, name: str, capture: cv2.VideoCapture) -> None:
        self.name, self.fps = name, _get_nominal_fps(capture)
        self.frame_count = max(int(capture.get(cv2.CAP_PROP_FRAME_COUNT)), 0) or None
        self._capture = capture
        if capture.getBackendName() != "GSTREAMER":  # GStreamer stops when any property is set
            capture.set(cv2.CAP_PROP_ORIENTATION_AUTO, 1)  # apply phones' rotation metadata

    def __iter__(self) -> Iterator[Frame]:
        read_count, timestamp = 0, 0.0
        while (result := self._capture.read())[0]:
            reported_time = self._capture.get(cv2.CAP_PROP_POS_MSEC) / 1000
            # Raw streams, and the last frames that a decoder flushes, have no timestamp.
            timestamp = (
                reported_time
                if reported_time > timestamp or not read_count
                else timestamp + 1 / self.fps
            )
            read_count += 1
            yield Frame(load_image(result[1]), timestamp)
        if not read_count:
            raise IsofaceError(
                f"{self.name} has no frame that can be decoded; convert it to H.264."
            )
        if self.frame_count and timestamp + 1 < 0.9 * self.frame_count / self.fps:
            log.warning(
                "%s ends after %d of its %d frames.", self.name, read_count, self.frame_count
            )

    def close(self) -> None:
        self._capture.release()


class LiveSource(Source):
    """A thread reads continuously, so a slow consumer drops frames instead of adding latency."""

    is_live = True

    def __init__(
        self, name: str, capture: cv2.VideoCapture, connect: Callable[[], cv2.VideoCapture]
    ) -> None:
        self.name, self.fps = name, _get_nominal_fps(capture)
        self._connect = connect
        self._epoch = time.time() - time.monotonic()  # makes Unix timestamps monotonic
        self._latest_frame: Frame | None = None
        self._frame_available = threading.Condition()
        self._closed = threading.Event()
        self._reader_thread = threading.Thread(
            target=self._read_with_reconnect, args=(capture,), daemon=True
        )
        self._reader_thread.start()

    def __iter__(self) -> Iterator[Frame]:
        while not self._closed.is_set():
            if not self._reader_thread.is_alive() and not self._closed.is_set():
                raise IsofaceError(f"Reading {self.name} failed; run again with --verbose.")
            with self._frame_available:
                self._frame_available.wait_for(lambda: self._latest_frame is not None, timeout=0.2)
                frame, self._latest_frame = self._latest_frame, None
            if frame is not None:
                yield frame

    def close(self) -> None:
        self._closed.set()
        self._reader_thread.join(timeout=12)  # V4L2's read timeout is 10 s

    def _read_with_reconnect(self, capture: cv2.VideoCapture) -> None:
        delay = MIN_RETRY_SECONDS
        while True:
            if self._read_until_disconnect(capture):
                delay = MIN_RETRY_SECONDS
            if self._closed.is_set():
                return
            log.warning("No frames from %s; reconnecting in %.1f s.", self.name, delay)
            if self._closed.wait(delay):
                return
            delay = min(2 * delay, MAX_RETRY_SECONDS)
            capture = self._connect()

    def _read_until_disconnect(self, capture: cv2.VideoCapture) -> bool:
        """Return True if the connection delivered more than one frame before it ended."""
        read_count = 0
        try:
            while not self._closed.is_set() and (result := capture.read())[0]:
                frame = Frame(load_image(result[1]), self._epoch + time.monotonic())
                read_count += 1
                with self._frame_available:
                    self._latest_frame = frame
                    self._frame_available.notify()
        except (cv2.error, IsofaceError) as error:  # such as a webcam's corrupt JPEG
            log.warning("Invalid frame from %s: %s", self.name, " ".join(str(error).split()))
        finally:
            capture.release()
        return read_count > 1
