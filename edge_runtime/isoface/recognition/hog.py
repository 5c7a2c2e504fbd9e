"""The `classic` pack's descriptor: dense HOG with pose and illumination projected out.

If the output of `compute_descriptor` changes, increment CLASSIC_VERSION in isoface.models.pack.
"""

from functools import cache
from typing import NamedTuple

import cv2
import numpy as np

from isoface.models.pack import CLASSIC_NUISANCE_PATH
from isoface.utils.array_types import FloatArray, ImageArray

FACE_REGION = (slice(28, 108), slice(20, 92))  # brows to chin in an aligned crop
CELL_SIZE = 4
ORIENTATION_COUNT = 8
_ERODE_KERNEL, _DILATE_KERNEL = np.ones((3, 3), np.uint8), np.ones((9, 9), np.uint8)


class HogFeatures(NamedTuple):
    histograms: FloatArray  # (cells, ORIENTATION_COUNT)
    valid_fraction: FloatArray  # (cells, 1): the fraction of each cell that is not padding


class NuisanceSubspace(NamedTuple):
    """The descriptor components that are independent of identity."""

    mean: FloatArray  # (cells, ORIENTATION_COUNT)
    directions: FloatArray  # (K, D) orthonormal basis of the within-person variation

    def project_out(self, features: HogFeatures) -> FloatArray:
        """Return the (D,) descriptor. A cell of pure padding is imputed with the mean."""
        descriptor = (features.valid_fraction * (features.histograms - self.mean)).ravel()
        return np.asarray(descriptor - (self.directions @ descriptor) @ self.directions)


@cache
def _compute_pooling_weights(length: int) -> FloatArray:
    """Return (cells, length) weights that split each pixel between its two nearest cells."""
    centers = np.arange(CELL_SIZE / 2, length, CELL_SIZE) - 0.5
    weights = (1 - np.abs(np.arange(length) - centers[:, None]) / CELL_SIZE).clip(0)
    return np.asarray(weights / weights.sum(axis=1, keepdims=True), np.float32)


def _pool_cells(channels: FloatArray) -> FloatArray:
    """Average (C, H, W) `channels` per cell, giving (cells, C)."""
    channel_count, height, width = channels.shape
    return (
        np.asarray(_compute_pooling_weights(height) @ channels @ _compute_pooling_weights(width).T)
        .reshape(channel_count, -1)
        .T
    )


def compute_hog(image: ImageArray) -> HogFeatures:
    """HOG (Dalal and Triggs, 2005) with signed orientations, of a (112, 112, 3) aligned image."""
    gray = cv2.cvtColor(image, cv2.COLOR_BGR2GRAY)
    # Mask the black padding of crops and renders: its edges would inflate non-mated scores.
    padding_mask = cv2.dilate(
        cv2.erode((gray == 0).astype(np.uint8), _ERODE_KERNEL), _DILATE_KERNEL
    )
    valid_mask = 1 - padding_mask[FACE_REGION].astype(np.float32)
    smoothed = cv2.GaussianBlur(np.sqrt(gray, dtype=np.float32), (0, 0), 0.7)
    dx, dy = (cv2.Sobel(smoothed, cv2.CV_32F, *order)[FACE_REGION] for order in ((1, 0), (0, 1)))
    magnitude, angle = cv2.cartToPolar(dx, dy)
    bins = np.arange(ORIENTATION_COUNT, dtype=np.float32)[:, None, None]
    bin_distance = np.abs(angle * np.float32(ORIENTATION_COUNT / (2 * np.pi)) - bins)
    votes = (1 - np.minimum(bin_distance, ORIENTATION_COUNT - bin_distance)).clip(0) * (
        magnitude * valid_mask
    )
    valid_fraction = _pool_cells(valid_mask[None])
    sums = _pool_cells(votes) / np.maximum(valid_fraction, 0.25)
    totals = sums.sum(axis=1, keepdims=True)
    roots = np.sqrt(sums / (totals + 0.2 * totals.mean() + 1e-6))
    return HogFeatures(roots - roots.mean(axis=1, keepdims=True), valid_fraction)


@cache
def load_nuisance_subspace() -> NuisanceSubspace:
    with np.load(CLASSIC_NUISANCE_PATH) as arrays:
        # 8-bit quantization breaks the orthonormality of the stored directions; QR restores it.
        directions = np.linalg.qr(arrays["directions"].T.astype(np.float32))[0].T
        return NuisanceSubspace(arrays["mean"].astype(np.float32), np.ascontiguousarray(directions))


def compute_descriptor(image: ImageArray) -> FloatArray:
    """Return the (D,) descriptor of a (112, 112, 3) aligned `image`."""
    return load_nuisance_subspace().project_out(compute_hog(image))
