"""The calibration board: geometry, rendering and corner detection."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import cv2
import numpy as np

from isoface import IsofaceError
from isoface.utils.array_types import FloatArray, ImageArray

MAX_SQUARES_PER_SIDE, MAX_SIDE_MM = 40, 1200
MIN_CORNER_COUNT = 10
MAX_DETECTION_SIZE = 1600  # pixels; larger images are downscaled for detection, not for refinement
aruco: Any = getattr(cv2, "aruco", None)  # its interface changed in 4.7; older builds may lack it


class BoardView(NamedTuple):
    """The corners detected in one image."""

    object_points: FloatArray  # (N, 3) millimeters, with z = 0
    image_points: FloatArray  # (N, 2)


@dataclass(frozen=True)
class Board:
    kind: str = "charuco"  # or "chessboard"
    columns: int = 10  # squares, not corners
    rows: int = 7
    square_mm: float = 25.0
    marker_fraction: float = 0.75  # of a square's side
    dictionary: str = "4X4_250"

    def __post_init__(self) -> None:
        short_side, long_side = sorted((self.columns, self.rows))
        if short_side < 4 or not 4 < long_side <= MAX_SQUARES_PER_SIDE:
            raise IsofaceError(
                f"--squares must be from 5x4 to {MAX_SQUARES_PER_SIDE}x{MAX_SQUARES_PER_SIDE}, "
                f"got {self.columns}x{self.rows}."
            )
        if self.square_mm < 1 or long_side * self.square_mm > MAX_SIDE_MM:
            raise IsofaceError(
                f"A square must be at least 1 mm and the board at most {MAX_SIDE_MM} mm; "
                f"pass --square-mm in millimeters, got {self.square_mm:g}."
            )
        if not 0.2 < self.marker_fraction < 1:
            raise IsofaceError(
                "--marker-mm must be between 20% and 100% of --square-mm, exclusive, "
                f"got {self.marker_fraction:.0%}."
            )

    def __str__(self) -> str:
        kind = "ChArUco board" if self.kind == "charuco" else self.kind
        return f"{kind} of {self.columns}x{self.rows} squares"

    @cached_property
    def corners(self) -> FloatArray:
        """(N, 3) inner corners in row-major order, in millimeters from the top left."""
        y, x = np.mgrid[1 : self.rows, 1 : self.columns].reshape(2, -1) * self.square_mm
        return np.column_stack([x, y, 0 * x]).astype(np.float32)

    @cached_property
    def _charuco(self) -> Any:
        if aruco is None:
            raise IsofaceError("This OpenCV has no ArUco module; use --board chessboard.")
        name = self.dictionary.upper().removeprefix("DICT_")
        if not hasattr(aruco, f"DICT_{name}"):
            raise IsofaceError(
                f"OpenCV has no dictionary '{name}'; pass a --dictionary such as 5X5_100."
            )
        dictionary = aruco.getPredefinedDictionary(getattr(aruco, f"DICT_{name}"))
        if len(dictionary.bytesList) < self.columns * self.rows // 2:
            raise IsofaceError(
                f"{name} has too few markers for a {self}; pass a larger --dictionary."
            )
        if hasattr(aruco, "CharucoDetector"):
            return aruco.CharucoBoard(
                (self.columns, self.rows), 1, self.marker_fraction, dictionary
            )
        return aruco.CharucoBoard_create(
            self.columns, self.rows, 1, self.marker_fraction, dictionary
        )

    def render_image(self, square_pixels: int) -> ImageArray:
        """Return a (rows × square_pixels, columns × square_pixels) gray image with no margin."""
        if self.kind == "chessboard":
            squares = (np.indices((self.rows, self.columns)).sum(0) % 2 * 255).astype(np.uint8)
            return np.asarray(squares.repeat(square_pixels, 0).repeat(square_pixels, 1))
        draw = getattr(self._charuco, "generateImage", None) or self._charuco.draw
        return np.asarray(draw((self.columns * square_pixels, self.rows * square_pixels)))

    def detect_corners(self, image: ImageArray) -> BoardView | None:
        """A chessboard must be fully visible; a ChArUco board may be partly visible."""
        gray = cv2.cvtColor(image, cv2.COLOR_BGR2GRAY)
        scale = min(MAX_DETECTION_SIZE / max(gray.shape), 1.0)
        downscaled = cv2.resize(gray, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
        detect = self._detect_chessboard if self.kind == "chessboard" else self._detect_charuco
        image_points, ids = detect(downscaled)
        if ids is None or len(ids) < MIN_CORNER_COUNT:
            return None
        object_points = self.corners[ids.ravel()]
        # Nearly collinear corners do not constrain the board's tilt.
        if np.linalg.eigvalsh(np.cov(object_points[:, :2].T))[0] < 0.2 * self.square_mm**2:
            return None
        image_points = (image_points.reshape(-1, 2) + 0.5) / scale - 0.5
        return BoardView(object_points, self._refine_corners(gray, image_points.astype(np.float32)))

    def _detect_chessboard(self, gray: ImageArray) -> tuple[Any, Any]:
        is_detected, image_points = cv2.findChessboardCornersSB(
            gray, (self.columns - 1, self.rows - 1)
        )
        return image_points, np.arange(len(self.corners)) if is_detected else None

    def _detect_charuco(self, gray: ImageArray) -> tuple[Any, Any]:
        board = self._charuco
        if hasattr(aruco, "CharucoDetector"):
            return tuple(aruco.CharucoDetector(board).detectBoard(gray)[:2])
        markers, ids, _ = aruco.detectMarkers(gray, board.dictionary)
        if ids is None:
            return None, None
        return tuple(aruco.interpolateCornersCharuco(markers, ids, gray, board)[1:])

    def _refine_corners(self, gray: ImageArray, image_points: FloatArray) -> FloatArray:
        """Refine to subpixel accuracy, which removes a 0.5 px offset between OpenCV versions."""
        distances = np.linalg.norm(image_points[:, None] - image_points, axis=2)
        square_pixels = np.median(np.sort(distances)[:, 1])
        clearance = 0.3 if self.kind == "chessboard" else (1 - self.marker_fraction) / 2
        radius = max(round(float(square_pixels * clearance)), 2)
        criteria = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 30, 0.005)
        refined = cv2.cornerSubPix(
            gray, image_points[:, None].copy(), (radius, radius), (-1, -1), criteria
        )
        return refined.reshape(-1, 2)
