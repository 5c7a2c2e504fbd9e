"""Counts frames, and computes frame rate and latency on demand."""

from __future__ import annotations

import time
from collections import deque
from collections.abc import Callable, Mapping
from importlib import metadata
from typing import TYPE_CHECKING, NamedTuple

from isoface import messages
from isoface.messages.serialization import Message, serialize
from isoface.utils.timing import compute_ms_per_frame

if TYPE_CHECKING:
    from isoface.recognizer import Recognizer

FRAME_TIMEOUT_SECONDS = 3.0  # the camera is reported as "silent" after this long without a frame
LATENCY_WINDOW_SECONDS = 2.0  # the minimum averaging window


class MetricsSnapshot(NamedTuple):
    time: float
    frame_count: int
    stage_seconds: Mapping[str, float]


class MetricsCollector:
    def __init__(
        self,
        recognizer: Recognizer,
        source: str,
        monotonic_time: Callable[[], float] = time.monotonic,
    ) -> None:
        self.source = source
        self.source_error: str | None = None  # set by the caller: why no frames arrive, if known
        self._recognizer, self._monotonic_time = recognizer, monotonic_time
        self._version = metadata.version("isoface")
        self._frame_count = 0
        # (monotonic arrival time, frame timestamp)
        self._arrivals: deque[tuple[float, float]] = deque(maxlen=60)
        self._older_snapshot = self._newer_snapshot = self._take_snapshot()

    def record_frame(self, timestamp: float) -> None:
        self._frame_count += 1
        self._arrivals.append((self._monotonic_time(), timestamp))

    def get_health(self) -> Message:
        recognizer = self._recognizer
        current, arrivals = self._take_snapshot(), list(self._arrivals)
        if current.time - self._newer_snapshot.time >= LATENCY_WINDOW_SECONDS:
            self._older_snapshot, self._newer_snapshot = self._newer_snapshot, current
        recent_times = [
            arrival_time
            for arrival_time, _ in arrivals
            if current.time - arrival_time <= FRAME_TIMEOUT_SECONDS
        ]
        frame_rate = (
            (len(recent_times) - 1) / (recent_times[-1] - recent_times[0])
            if len(set(recent_times)) > 1
            else 0.0
        )
        return serialize(
            messages.Health,
            camera="live" if recent_times else "silent" if arrivals else "waiting",
            source=self.source,
            problem=self.source_error,
            frames=current.frame_count,
            rate=frame_rate,
            now=arrivals[-1][1] + current.time - arrivals[-1][0] if arrivals else None,
            stage_ms=compute_ms_per_frame(
                self._older_snapshot.stage_seconds,
                current.stage_seconds,
                current.frame_count - self._older_snapshot.frame_count,
            ),
            backend=recognizer.backend,
            pack=recognizer.pack.name,
            on_request=recognizer.settings.on_request,
            isoface=self._version,
        )

    def _take_snapshot(self) -> MetricsSnapshot:
        stage_seconds = self._recognizer.stage_seconds  # first: it blocks on the current frame
        return MetricsSnapshot(self._monotonic_time(), self._frame_count, stage_seconds)
