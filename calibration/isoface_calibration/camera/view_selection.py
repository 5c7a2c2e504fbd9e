"""Collect distinct views of the board and measure their image coverage."""

import math
from collections.abc import Sequence

import numpy as np
from scipy.spatial.distance import cdist

from isoface import IsofaceError
from isoface.utils.array_types import ImageArray, MaskArray
from isoface_calibration.camera.board import Board, BoardView

MAX_VIEW_COUNT = 40  # more views only slow the fit
MIN_VIEW_DISTANCE = 0.03  # fraction of the image diagonal
COVERAGE_GRID_SIZE = 6  # cells per side
REGION_NAMES = [
    ["top left", "top", "top right"],
    ["left", "centre", "right"],
    ["bottom left", "bottom", "bottom right"],
]


class ViewCollector:
    def __init__(self, board: Board) -> None:
        self.board = board
        self.image_size = (0, 0)  # width and height of the images with a detection
        self.image_count = self.detection_count = 0
        self.distinct_views: list[BoardView] = []

    def add_image(self, image: ImageArray, source_name: str) -> None:
        """Detect the board in `image` and store the view, unless it is a near duplicate."""
        self.image_count += 1
        if (view := self.board.detect_corners(image)) is None:
            return
        size = image.shape[1], image.shape[0]
        if self.detection_count and size != self.image_size:
            raise IsofaceError(
                f"{source_name} has an image of {size[0]}×{size[1]} but earlier images are "
                f"{self.image_size[0]}×{self.image_size[1]}; use one size and orientation."
            )
        self.image_size, self.detection_count = size, self.detection_count + 1
        if all(
            _compute_view_distance(view, previous) > MIN_VIEW_DISTANCE * math.hypot(*size)
            for previous in self.distinct_views
        ):
            self.distinct_views.append(view)

    def select_diverse_views(self) -> list[BoardView]:
        """Select by farthest-point sampling, so that all parts of a long video contribute."""
        selected: list[BoardView] = []
        min_distances = np.full(len(self.distinct_views), np.inf)
        for _ in self.distinct_views[:MAX_VIEW_COUNT]:
            selected.append(self.distinct_views[min_distances.argmax()])
            min_distances = np.minimum(
                min_distances,
                [_compute_view_distance(selected[-1], view) for view in self.distinct_views],
            )
        return selected


def _compute_view_distance(first: BoardView, second: BoardView) -> float:
    """Return the Hausdorff distance in pixels, which needs no corner correspondences."""
    distances = cdist(first.image_points, second.image_points)
    return float(max(distances.min(axis=0).max(), distances.min(axis=1).max()))


def compute_coverage(views: Sequence[BoardView], size: tuple[int, int]) -> MaskArray:
    """Return a square mask, COVERAGE_GRID_SIZE per side, of the cells that contain a corner."""
    cells = np.zeros((COVERAGE_GRID_SIZE, COVERAGE_GRID_SIZE), bool)
    for view in views:
        x, y = (
            np.clip(view.image_points / size * COVERAGE_GRID_SIZE, 0, COVERAGE_GRID_SIZE - 1)
            .astype(int)
            .T
        )
        cells[y, x] = True
    return cells


def find_least_covered_region(cells: MaskArray) -> str:
    region_counts = cells.reshape(3, COVERAGE_GRID_SIZE // 3, 3, COVERAGE_GRID_SIZE // 3).sum(
        axis=(1, 3)
    )
    row, column = divmod(int(region_counts.argmin()), 3)
    return REGION_NAMES[row][column]
