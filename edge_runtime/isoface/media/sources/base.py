"""The interface of a frame source."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import NamedTuple

from isoface.geometry.camera import Camera
from isoface.utils.array_types import ImageArray

DEFAULT_FPS = 30.0


class Frame(NamedTuple):
    image: ImageArray  # (H, W, 3) BGR
    timestamp: float  # seconds: offset in a file, Unix time if live, or a bag's header stamp


class Source(ABC):
    """Yields frames in timestamp order. Use it in a `with` block, and iterate only once."""

    name: str  # with credentials redacted
    fps: float  # nominal; the timestamps are authoritative
    frame_count: int | None = None  # None if unknown
    is_live = False
    camera: Camera | None = None  # the latest frame's intrinsics, if the source provides them

    @abstractmethod
    def __iter__(self) -> Iterator[Frame]: ...

    @abstractmethod
    def close(self) -> None: ...

    def iter_frames(self, max_seconds: float) -> Iterator[Frame]:
        """Yield the frames that are less than `max_seconds` after the first one."""
        end_time = None
        for frame in self:
            end_time = frame.timestamp + max_seconds if end_time is None else end_time
            if frame.timestamp >= end_time:
                return
            yield frame

    def __enter__(self) -> Source:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
