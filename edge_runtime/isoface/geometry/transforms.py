"""Boxes, rotated regions of interest (ROIs) and 2D similarity warps."""

import math
from typing import NamedTuple

import cv2
import numpy as np

from isoface.utils.array_types import FloatArray, ImageArray

Box = tuple[float, float, float, float]  # x0, y0, x1, y1 in pixels


def intersection_over_minimum(a: Box, b: Box) -> float:
    """Return the intersection area divided by the area of the smaller box."""
    width, height = min(a[2], b[2]) - max(a[0], b[0]), min(a[3], b[3]) - max(a[1], b[1])
    if width <= 0 or height <= 0:
        return 0.0
    return width * height / min((a[2] - a[0]) * (a[3] - a[1]), (b[2] - b[0]) * (b[3] - b[1]))


def clip_box(box: Box, image: ImageArray) -> Box:
    height, width = map(float, image.shape[:2])
    x0, x1 = (min(max(x, 0.0), width) for x in box[::2])
    y0, y1 = (min(max(y, 0.0), height) for y in box[1::2])
    return x0, y0, x1, y1


class RotatedRoi(NamedTuple):
    """A square centered at (`x`, `y`) in frame pixels, rotated clockwise by `angle` radians."""

    x: float
    y: float
    side: float
    angle: float

    def compute_transform(self, size: int) -> FloatArray:
        """Return the (2, 3) transform from a `size`×`size` crop to frame coordinates."""
        step = self.side / size
        cos, sin, half = step * math.cos(self.angle), step * math.sin(self.angle), (size - 1) / 2
        return np.array(
            [[cos, -sin, self.x - half * (cos - sin)], [sin, cos, self.y - half * (sin + cos)]],
            np.float32,
        )

    def compute_misalignment(self, roi: "RotatedRoi") -> float:
        """Return the combined shift, scale and rotation difference from `roi`, in side lengths."""
        shift = math.hypot(self.x - roi.x, self.y - roi.y) / self.side
        angle_difference = abs(math.remainder(self.angle - roi.angle, math.tau))
        return shift + 0.5 * abs(math.log(self.side / roi.side)) + 0.3 * angle_difference


def fit_similarity(source: FloatArray, target: FloatArray) -> FloatArray:
    """Fit the least-squares (2, 3) similarity transform from (N, 2) `source` to `target`."""
    source_complex, target_complex = (
        source[:, 0] + 1j * source[:, 1],
        target[:, 0] + 1j * target[:, 1],
    )
    centered = source_complex - source_complex.mean()
    gain = np.vdot(centered, target_complex) / np.vdot(centered, centered)
    shift = target_complex.mean() - gain * source_complex.mean()
    return np.array(
        [[gain.real, -gain.imag, shift.real], [gain.imag, gain.real, shift.imag]], np.float32
    )


def downscale_patch(
    image: ImageArray, x: float, y: float, radius: float, factor: int
) -> tuple[ImageArray, FloatArray]:
    """Downscale the patch around (`x`, `y`) by an integer `factor`, averaging to prevent aliasing.

    Return the patch and the (2,) frame coordinates of its first pixel's center.
    """
    height, width = image.shape[:2]
    factor_x, factor_y = min(factor, width), min(factor, height)
    x0 = min(max(int(x - radius), 0), width - factor_x)
    y0 = min(max(int(y - radius), 0), height - factor_y)
    column_count = max((min(int(x + radius), width) - x0) // factor_x, 1)
    row_count = max((min(int(y + radius), height) - y0) // factor_y, 1)
    patch = image[y0 : y0 + row_count * factor_y, x0 : x0 + column_count * factor_x]
    downscaled = cv2.resize(patch, (column_count, row_count), interpolation=cv2.INTER_AREA)
    return downscaled, np.array([x0, y0], np.float32) + (factor - 1) / 2


def warp_roi(
    image: ImageArray, to_frame: FloatArray, size: int, border_mode: int = cv2.BORDER_REPLICATE
) -> ImageArray:
    """Sample a `size`×`size` crop; the (2, 3) similarity `to_frame` maps it into `image`."""
    step = math.hypot(to_frame[0, 0], to_frame[1, 0])
    if step >= 2:
        x, y = to_frame @ (size / 2, size / 2, 1)
        image, origin = downscale_patch(image, x, y, (0.71 * size + 3) * step, int(step))
        to_frame = np.column_stack([to_frame[:, :2], to_frame[:, 2] - origin]) / int(step)
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(image, to_frame, (size, size), flags=flags, borderMode=border_mode)
