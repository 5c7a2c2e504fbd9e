"""Multi-scale search of the full frame, distributed over frames and skipping static tiles."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from isoface.detection.detectors import Detector
from isoface.detection.multiscale import (
    Detection,
    compute_pyramid_scales,
    compute_tile_offsets,
    detect_in_box,
)
from isoface.geometry.transforms import Box
from isoface.tracking.frame_analysis import FrameContext, compute_motion_mask
from isoface.utils.array_types import ImageArray

TILE_SIZE, TILE_OVERLAP = 640, 80  # pixels of a pyramid level; one tile is one frame's work
CELL_SIZE = 5  # level pixels per pixel of a tile's thumbnail; the smallest face is 4 cells tall
MARGIN_CELLS = 8  # searched around a change
FULL_SEARCH_INTERVAL = 5  # passes between two searches of an unchanged tile


@dataclass(eq=False)
class Tile:
    scale: float
    left: int  # frame pixels
    top: int
    width: int
    height: int
    next_search_time: float = math.inf
    pass_count: int = 0
    thumbnail: ImageArray | None = None  # from the previous pass

    @property
    def box(self) -> Box:
        return self.left, self.top, self.left + self.width, self.top + self.height

    def find_changed_box(self, frame: FrameContext, face_boxes: Sequence[Box]) -> Box | None:
        """The region to search, in frame pixels. Motion inside `face_boxes` is ignored."""
        x, y, cell = self.left, self.top, CELL_SIZE / self.scale
        size = (math.ceil(self.width / cell), math.ceil(self.height / cell))
        window = frame.image[y : y + self.height, x : x + self.width]
        previous, self.pass_count = self.thumbnail, self.pass_count + 1
        self.thumbnail = cv2.cvtColor(cv2.resize(window, size), cv2.COLOR_BGR2GRAY)
        if previous is None or self.pass_count % FULL_SEARCH_INTERVAL == 0:
            return self.box
        changed = compute_motion_mask(previous, self.thumbnail, self.box, face_boxes, frame.noise)
        column, row, column_count, row_count = cv2.boundingRect(changed.view(np.uint8))
        if not column_count:
            return None
        return (
            x + max(column - MARGIN_CELLS, 0) * cell,
            y + max(row - MARGIN_CELLS, 0) * cell,
            x + min((column + column_count + MARGIN_CELLS) * cell, self.width),
            y + min((row + row_count + MARGIN_CELLS) * cell, self.height),
        )


def _compute_spans(length: int, scale: float) -> list[tuple[int, int]]:
    """The offsets and lengths of the minimum number of equal tiles that cover `length`."""
    overlap = math.ceil(TILE_OVERLAP / scale)
    count = max(math.ceil((length - overlap) / (TILE_SIZE / scale - overlap)), 1)
    if count == 1:
        return [(0, length)]
    tile = math.ceil((length - overlap) / count) + overlap
    return [(start, tile) for start in compute_tile_offsets(length, tile, overlap)]


class TiledSearch:
    """Tiles for the size of `frame`. Each is searched once per `interval` seconds, staggered."""

    def __init__(
        self, detector: Detector, frame: FrameContext, min_face: float, interval: float
    ) -> None:
        self._detector, self._interval = detector, interval
        height, width = frame.image.shape[:2]
        self._tiles = [
            Tile(scale, left, top, tile_width, tile_height)
            for scale in compute_pyramid_scales(detector, frame.image, min_face)
            for top, tile_height in _compute_spans(height, scale)
            for left, tile_width in _compute_spans(width, scale)
        ]
        for index, tile in enumerate(self._tiles):
            tile.next_search_time = frame.now + interval * (1 - index / len(self._tiles))
            tile.pass_count = index % FULL_SEARCH_INTERVAL

    def search_all_tiles(self, frame: FrameContext) -> list[Detection]:
        image, detector = frame.image, self._detector
        return [d for t in self._tiles for d in detect_in_box(detector, image, t.box, t.scale)]

    def search_scheduled_tiles(
        self, frame: FrameContext, face_boxes: Sequence[Box]
    ) -> list[Detection]:
        detections = []
        for tile in self._tiles:
            if frame.now >= tile.next_search_time:
                tile.next_search_time = max(tile.next_search_time + self._interval, frame.now)
                if box := tile.find_changed_box(frame, face_boxes):
                    detections += detect_in_box(self._detector, frame.image, box, tile.scale)
        return detections
