"""Suppression of sensor noise, which the networks were not trained on."""

import cv2
import numpy as np

from isoface.utils.array_types import ImageArray

MAX_NOISE_STD = 9.0  # gray levels; images with less noise are not filtered
SAMPLE_ROWS, SAMPLE_COLUMNS = 24, 96


def estimate_noise_std(image: ImageArray) -> float:
    """Estimate the noise from the median absolute Haar detail of subsampled 2×2 blocks."""
    height, width = image.shape[:2]
    row_step, column_step = max(height // SAMPLE_ROWS, 2), max(width // SAMPLE_COLUMNS, 2)
    a, b, c, d = (
        image[y : height - 1 + y : row_step, x : width - 1 + x : column_step, 1].astype(np.int16)
        for y in (0, 1)
        for x in (0, 1)
    )
    # Exclude constant blocks: padding would bias the median toward 0.
    detail = np.abs(a - b - c + d)[(a != b) | (a != c)]
    return float(np.median(detail)) / (2 * 0.6745) if detail.size > a.size / 16 else 0.0


def denoise_image(image: ImageArray, noise_std: float) -> ImageArray:
    """Return `image` itself if `noise_std` is low, else a copy with a matching Gaussian blur."""
    if noise_std <= MAX_NOISE_STD:
        return image
    return cv2.GaussianBlur(image, (0, 0), 0.45 + noise_std / 50)
