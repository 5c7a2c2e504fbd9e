"""Face image quality assessment for identification and enrollment."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from isoface.geometry.pose import ViewAngles
from isoface.types import QualityIssue
from isoface.utils.array_types import FloatArray, ImageArray

# Per metric: the minimum for identification, the minimum for enrollment, and the saturation point.
SIZE_THRESHOLDS_PIXELS = (20.0, 40.0, 56.0)
SHARPNESS_THRESHOLDS = (0.26, 0.48, 0.62)
IN_FRAME_THRESHOLDS = (0.5, 0.75, 0.9)
MIN_ENROLLMENT_CONTRAST = 4.0  # standard deviation in gray levels
_INNER_FACE_REGION = (slice(30, 102), slice(26, 86))  # of an aligned crop


def _compute_structure_tensor(gray: FloatArray, sigma: float) -> tuple[float, float, float]:
    smoothed = cv2.GaussianBlur(gray, (0, 0), sigma)
    x, y = (cv2.Sobel(smoothed, cv2.CV_32F, *order)[2:-2, 2:-2] for order in ((1, 0), (0, 1)))
    return float(np.vdot(x, x)) + 1e-6, float(np.vdot(x, y)), float(np.vdot(y, y)) + 1e-6


def compute_sharpness(gray: FloatArray) -> float:
    """Return the ratio of high- to low-frequency gradients in the most blurred direction.

    It is contrast-invariant and detects motion blur. It is the square root of the smaller
    generalized eigenvalue of the two structure tensors.
    """
    high_pass = gray - cv2.GaussianBlur(gray, (0, 0), 2.0)
    (a, b, c), (p, q, r) = (
        _compute_structure_tensor(high_pass, 0.8),
        _compute_structure_tensor(gray, 2.5),
    )
    half_trace, determinant = (a * r + c * p) / 2 - b * q, max(p * r - q * q, 1e-12)
    discriminant_root = math.sqrt(max(half_trace**2 - determinant * (a * c - b * b), 0))
    return math.sqrt(max(half_trace - discriminant_root, 0) / determinant)


def compute_quality_weight(quality: float) -> float:
    """The weight of a crop in any mean of embeddings or textures."""
    return (0.1 + quality) ** 2


@dataclass(frozen=True)
class ImageQuality:
    size: float  # pixels from forehead to chin
    sharpness: float
    contrast: float
    in_frame_fraction: float  # of the landmarks
    view: ViewAngles

    @classmethod
    def from_crop(
        cls, crop: ImageArray, size: float, in_frame_fraction: float, view: ViewAngles
    ) -> "ImageQuality":
        gray = cv2.cvtColor(crop[_INNER_FACE_REGION], cv2.COLOR_BGR2GRAY).astype(np.float32)
        return cls(size, compute_sharpness(gray), float(gray.std()), in_frame_fraction, view)

    @property
    def _metrics(self) -> tuple[tuple[float, tuple[float, float, float], QualityIssue], ...]:
        return (
            (self.size, SIZE_THRESHOLDS_PIXELS, QualityIssue.TOO_SMALL),
            (self.in_frame_fraction, IN_FRAME_THRESHOLDS, QualityIssue.OUT_OF_FRAME),
            (self.sharpness, SHARPNESS_THRESHOLDS, QualityIssue.TOO_BLURRED),
        )

    @property
    def score(self) -> float:
        """The minimum over the metrics, from 0 to 1."""
        return min(
            float(np.interp(value, thresholds, (0, 0.7, 1)))
            for value, thresholds, _ in self._metrics
        )

    @property
    def quality_issue(self) -> QualityIssue:
        """The most likely reason why this face cannot be identified or rejected."""
        return self.enrollment_issue or (
            QualityIssue.TURNED_AWAY if self.view.off_axis_angle > 35 else QualityIssue.UNCLEAR
        )

    @property
    def enrollment_issue(self) -> QualityIssue | None:
        if self.contrast < MIN_ENROLLMENT_CONTRAST:
            return QualityIssue.TOO_DARK
        return next(
            (issue for value, thresholds, issue in self._metrics if value < thresholds[1]), None
        )
