"""Image files as a frame source."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path

from isoface.media.images import load_image
from isoface.media.sources.base import Frame, Source


class ImageSequenceSource(Source):
    """Yields the images in `paths` as frames at a constant `fps`."""

    def __init__(self, name: str, paths: Sequence[Path], fps: float) -> None:
        self.name, self.fps, self.frame_count = name, fps, len(paths)
        self._paths = paths

    def __iter__(self) -> Iterator[Frame]:
        for index, path in enumerate(self._paths):
            yield Frame(load_image(path), index / self.fps)

    def close(self) -> None:
        self._paths = []
