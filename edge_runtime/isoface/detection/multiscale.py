"""Face detection over image pyramids, tiles and in-plane rotations."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from isoface.detection.detectors import Detector
from isoface.detection.landmarks import PROFILE_ROI_SHIFT, estimate_roll
from isoface.geometry.transforms import Box, RotatedRoi, intersection_over_minimum, warp_roi
from isoface.utils.array_types import FloatArray, ImageArray

MIN_SCORE = 0.3  # low, because the landmark network validates each detection
SAME_FACE_OVERLAP = 0.5
LEVEL_STEP = 4.0  # scale ratio between pyramid levels; each level detects a much wider size range
CLOSE_UP_SIDE = 96  # the approximate shorter side of the last pyramid level, in pixels
LOCAL_SEARCH_SCALE, LOCAL_SEARCH_SIZE = 1.6, 160  # in ROI sides, and in pixels
PADDING = 16  # border for faces that fill the image, in pixels of the pyramid level
MAX_PADDED_SIDE = 200  # larger levels are not padded: the next level detects such faces


@dataclass(frozen=True, eq=False)
class Detection:
    score: float
    box: Box
    keypoints: FloatArray  # (5, 2) pixels: eyes, nose and mouth corners

    @property
    def roi(self) -> RotatedRoi:
        """The initial ROI for the landmark network."""
        x0, y0, x1, y1 = self.box
        left, right, _, mouth_left, mouth_right = self.keypoints
        vertical_axis = (mouth_left + mouth_right - left - right) / 2
        angle = estimate_roll((right - left).tolist(), vertical_axis.tolist())
        x, y, side = (x0 + x1) / 2, (y0 + y1) / 2, 1.38 * max(x1 - x0, y1 - y0)
        # With yaw, the keypoints are offset from the box center in the facing direction.
        cos, sin = math.cos(angle), math.sin(angle)
        center_offset = float((self.keypoints.mean(axis=0) - (x, y)) @ (cos, sin))
        shift = min(max(0.7 * center_offset, -PROFILE_ROI_SHIFT * side), PROFILE_ROI_SHIFT * side)
        return RotatedRoi(x + shift * cos, y + shift * sin, side, angle)


def downscale_image(image: ImageArray, scale: float) -> ImageArray:
    """Resize by `scale`. Repeated halving is as smooth as INTER_AREA, and several times faster."""
    size = (max(round(image.shape[1] * scale), 1), max(round(image.shape[0] * scale), 1))
    while image.shape[1] > 2 * size[0] and image.shape[0] > 2 * size[1]:
        image = cv2.resize(image, (image.shape[1] // 2, image.shape[0] // 2))
    return cv2.resize(image, size)


def compute_tile_offsets(length: int, tile_size: int, tile_overlap: int) -> Iterator[int]:
    tile_count = max(math.ceil((length - tile_overlap) / (tile_size - tile_overlap)), 1)
    return (
        round(i * max(length - tile_size, 0) / max(tile_count - 1, 1)) for i in range(tile_count)
    )


def _detect_in_level(
    detector: Detector, level: ImageArray, to_frame: FloatArray, padding: int = 0
) -> list[Detection]:
    """Detect in each tile of `level`; the (2, 3) `to_frame` maps it to frame coordinates."""
    padded = cv2.copyMakeBorder(level, padding, padding, padding, padding, cv2.BORDER_CONSTANT)
    linear, tile_size = to_frame[:, :2].T, detector.tile_size
    tile_overlap = min(tile_size // 2, 96)
    step = math.hypot(*to_frame[0, :2])
    detections = []
    for y in compute_tile_offsets(padded.shape[0], tile_size, tile_overlap):
        for x in compute_tile_offsets(padded.shape[1], tile_size, tile_overlap):
            proposals = detector.propose_faces(
                padded[y : y + tile_size, x : x + tile_size], MIN_SCORE
            )
            if not len(proposals.scores):
                continue
            shift = np.array([x - padding, y - padding]) @ linear + to_frame[:, 2]
            corners, sizes = (
                proposals.centers @ linear + shift - proposals.sizes * step / 2,
                proposals.sizes * step,
            )
            rectangles = np.hstack([corners, sizes]).tolist()
            for i in cv2.dnn.NMSBoxes(rectangles, proposals.scores.tolist(), MIN_SCORE, 0.3):
                left, top, width, height = rectangles[i]
                box = (left, top, left + width, top + height)
                detections.append(
                    Detection(
                        float(proposals.scores[i]), box, proposals.keypoints[i] @ linear + shift
                    )
                )
    return detections


def non_max_suppression(detections: list[Detection]) -> list[Detection]:
    retained: list[Detection] = []
    for detection in sorted(detections, key=lambda d: -d.score):
        if all(
            intersection_over_minimum(detection.box, previous.box) < SAME_FACE_OVERLAP
            for previous in retained
        ):
            retained.append(detection)
    return retained


def compute_pyramid_scales(detector: Detector, image: ImageArray, min_face: float) -> list[float]:
    """Return the scales that cover face heights from `min_face` pixels to the full image."""
    scales = [detector.min_face_size / min_face]
    min_scale = min(
        scales[0], min(CLOSE_UP_SIDE, detector.tile_size - 2 * PADDING) / min(image.shape[:2])
    )
    while scales[-1] >= 1.5 * min_scale:
        scales.append(max(scales[-1] / min(LEVEL_STEP, detector.tile_size / 64), min_scale))
    return scales


def detect_faces(
    detector: Detector, image: ImageArray, min_face: float, *, close_ups: bool = True
) -> list[Detection]:
    """Detect upright faces of `min_face` pixels or more, best first; `close_ups` adds levels."""
    height, width = image.shape[:2]
    level, detections = image, []
    for scale in compute_pyramid_scales(detector, image, min_face)[: None if close_ups else 1]:
        level = downscale_image(level, scale * width / level.shape[1])
        to_frame = np.array([[width / level.shape[1], 0, 0], [0, height / level.shape[0], 0]])
        is_close_up = close_ups and min(level.shape[:2]) <= MAX_PADDED_SIDE
        detections += _detect_in_level(detector, level, to_frame, PADDING if is_close_up else 0)
    return non_max_suppression(detections)


def detect_in_box(detector: Detector, image: ImageArray, box: Box, scale: float) -> list[Detection]:
    """Detect upright faces inside `box`, at a single pyramid `scale`."""
    x0, y0, x1, y1 = map(round, box)
    level = downscale_image(image[y0:y1, x0:x1], scale)
    to_frame = np.array([[(x1 - x0) / level.shape[1], 0, x0], [0, (y1 - y0) / level.shape[0], y0]])
    is_close_up = scale * min(image.shape[:2]) <= MAX_PADDED_SIDE
    return _detect_in_level(detector, level, to_frame, PADDING if is_close_up else 0)


def detect_rolled(
    detector: Detector, image: ImageArray, min_face: float, angles: Sequence[float]
) -> list[Detection]:
    """Detect faces whose roll is near one of `angles`, in degrees clockwise."""
    scale = detector.min_face_size / min_face
    level = downscale_image(image, scale)
    height, width = level.shape[:2]
    detections = []
    for angle in angles:
        cos, sin = abs(math.cos(math.radians(angle))), abs(math.sin(math.radians(angle)))
        size = (math.ceil(width * cos + height * sin), math.ceil(width * sin + height * cos))
        rotation = cv2.getRotationMatrix2D((width / 2, height / 2), angle, 1)
        rotation[:, 2] += ((size[0] - width) / 2, (size[1] - height) / 2)
        to_frame = cv2.invertAffineTransform(rotation) / scale
        detections += _detect_in_level(detector, cv2.warpAffine(level, rotation, size), to_frame)
    return non_max_suppression(detections)


def detect_mirrored(detector: Detector, image: ImageArray, min_face: float) -> list[Detection]:
    """Detect on the flipped `image`: the detector is not symmetric, especially on profiles."""
    max_x = image.shape[1] - 1
    return [
        Detection(
            detection.score,
            (
                max_x - detection.box[2],
                detection.box[1],
                max_x - detection.box[0],
                detection.box[3],
            ),
            detection.keypoints[[1, 0, 2, 4, 3]] * (-1, 1) + (max_x, 0),
        )
        for detection in detect_faces(detector, cv2.flip(image, 1), min_face)
    ]


def detect_near_roi(detector: Detector, image: ImageArray, roi: RotatedRoi) -> list[Detection]:
    """Detect faces around `roi` that have approximately its size and roll."""
    size = min(LOCAL_SEARCH_SIZE, detector.tile_size)
    to_frame = roi._replace(side=LOCAL_SEARCH_SCALE * roi.side).compute_transform(size)
    return _detect_in_level(
        detector, warp_roi(image, to_frame, size, cv2.BORDER_CONSTANT), to_frame
    )
