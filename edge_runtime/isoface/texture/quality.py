"""The six quality scores of a texture map (Danner et al., 2020, section 2.1), each 0 to 1."""

from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import cv2
import numpy as np

from isoface.geometry import mesh
from isoface.geometry.shape_model import load_topology
from isoface.texture.uv_layout import MAP_SIZE
from isoface.utils.array_types import ImageArray

DEVIATION_LIMIT = 40.0  # the paper's N, in texels
EYE_HALF_SIZE = (24, 16)  # half the width and height of an eye's patch, in texels
SEARCH_RADIUS = 14
SEARCH_STEP = 2  # eyes are searched at half resolution
MIN_EYE_CORRELATION = 0.3
MIN_EYE_ALPHA = 40
# One template per skin level: the sclera, at 140, is darker than one and brighter than the other.
SKIN_GRAY_LEVELS = (160, 70)
# Thick brows also correlate with the template, so matches are penalized per texel of offset.
_OFFSETS = np.abs(np.arange(-SEARCH_RADIUS, SEARCH_RADIUS + 1, SEARCH_STEP, dtype=np.float32))
_OFFSET_PENALTY = 0.01 * np.add.outer(_OFFSETS, _OFFSETS)


class EyeDetection(NamedTuple):
    x: float  # texels
    y: float
    correlation: float
    patch: ImageArray  # grayscale


@dataclass(frozen=True)
class TextureQuality:
    """The eye scores are None if the eye was not detected."""

    pose: float
    histogram: float
    left_eye: float | None
    right_eye: float | None
    eye_detection: float | None
    eye_histogram: float | None

    @property
    def overall(self) -> float:
        """The paper's R: the mean of the scores that are not None."""
        scores = [value for value in vars(self).values() if value is not None]
        return float(sum(scores) / len(scores))


def compute_pose_score(alpha: ImageArray) -> float:
    """Equation 1: the mean of `alpha`, divided by 255."""
    return float(cv2.mean(alpha)[0]) / 255


def compute_histogram_score(gray: ImageArray) -> float:
    """Equations 2 and 5: the mean of histogram bins 1 to 254, divided by their maximum."""
    counts = cv2.calcHist([gray], [0], None, [256], [0, 256]).ravel()[1:255]
    return float(counts.mean() / max(counts.max(), 1))


def compute_eye_position_score(
    detected: tuple[float, float], expected: tuple[float, float]
) -> float:
    """Equations 3 and 4: 1 at `expected`, falling to 0 at an L1 distance of DEVIATION_LIMIT."""
    return max(
        1 - (abs(detected[0] - expected[0]) + abs(detected[1] - expected[1])) / DEVIATION_LIMIT, 0
    )


@cache
def get_eye_positions() -> tuple[tuple[float, float], ...]:
    centers = mesh.KEYPOINT_WEIGHTS[:2] @ load_topology().uv[: mesh.VERTEX_COUNT] * MAP_SIZE
    return tuple((x, y) for x, y in centers.tolist())


@cache
def _draw_eye_template(skin_level: int) -> ImageArray:
    """Draw a synthetic eye in UV space: sclera, iris and upper lash line on `skin_level`."""
    width, height = EYE_HALF_SIZE
    eye = np.full((2 * height, 2 * width), skin_level, np.uint8)
    cv2.ellipse(eye, (width, height), (17, 7), 0, 0, 360, (140,), -1)
    cv2.ellipse(eye, (width, height), (17, 7), 0, 180, 360, (skin_level * 7 // 16,), 3)
    cv2.circle(eye, (width, height - 1), 7, (skin_level // 4,), -1)
    return cv2.GaussianBlur(eye, (0, 0), 2.5)[::SEARCH_STEP, ::SEARCH_STEP].copy()


def detect_eye(
    gray: ImageArray, alpha: ImageArray, expected: tuple[float, float]
) -> EyeDetection | None:
    """Return the best template match near `expected` in texel coordinates, or None."""
    x, y = round(expected[0]), round(expected[1])
    if alpha[y, x] < MIN_EYE_ALPHA:
        return None
    half_width, half_height = (half_size + SEARCH_RADIUS for half_size in EYE_HALF_SIZE)
    window = gray[y - half_height : y + half_height, x - half_width : x + half_width]
    downscaled = cv2.resize(window, None, fx=1 / SEARCH_STEP, fy=1 / SEARCH_STEP)
    light_response, dark_response = (
        cv2.matchTemplate(downscaled, _draw_eye_template(skin_level), cv2.TM_CCOEFF_NORMED)
        for skin_level in SKIN_GRAY_LEVELS
    )
    correlations = cv2.max(light_response, dark_response)
    peaks = cv2.compare(correlations, cv2.dilate(correlations, np.ones((3, 3))), cv2.CMP_EQ)
    column, row = cv2.minMaxLoc(correlations - _OFFSET_PENALTY, peaks)[3]
    if (best := float(correlations[row, column])) < MIN_EYE_CORRELATION:
        return None
    left, top = column * SEARCH_STEP, row * SEARCH_STEP
    patch = window[top : top + 2 * EYE_HALF_SIZE[1], left : left + 2 * EYE_HALF_SIZE[0]]
    return EyeDetection(x + left - SEARCH_RADIUS, y + top - SEARCH_RADIUS, best, patch)


def assess_quality(texture: ImageArray) -> TextureQuality:
    """Compute the quality scores of a (224, 224, 4) BGRA `texture`."""
    alpha = cv2.extractChannel(texture, 3)
    gray = cv2.cvtColor(texture, cv2.COLOR_BGRA2GRAY)
    eyes = [detect_eye(gray, alpha, position) for position in get_eye_positions()]
    left, right = (
        compute_eye_position_score(eye[:2], position) if eye else None
        for eye, position in zip(eyes, get_eye_positions(), strict=True)
    )
    detected = [eye for eye in eyes if eye]
    return TextureQuality(
        pose=compute_pose_score(alpha),
        histogram=compute_histogram_score(cv2.copyTo(gray, alpha)),
        left_eye=left,
        right_eye=right,
        eye_detection=sum(eye.correlation for eye in detected) / len(detected)
        if detected
        else None,
        eye_histogram=compute_histogram_score(np.hstack([eye.patch for eye in detected]))
        if detected
        else None,
    )
