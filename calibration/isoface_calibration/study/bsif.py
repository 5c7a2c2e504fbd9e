"""Binarized statistical image features (Kannala and Rahtu, 2012)."""

import warnings
from collections.abc import Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from sklearn.decomposition import FastICA
from sklearn.exceptions import ConvergenceWarning
from sklearn.feature_extraction.image import extract_patches_2d

from isoface.utils.array_types import FloatArray, ImageArray, MaskArray

FILTER_SIZE, BIT_COUNT = 7, 8
PATCH_COUNT = 30_000


def learn_filters(images: Sequence[ImageArray]) -> FloatArray:
    """Learn (BIT_COUNT, FILTER_SIZE, FILTER_SIZE) filters from grayscale `images` by ICA."""
    per_image = PATCH_COUNT // len(images) + 1
    patches = np.concatenate(
        [
            extract_patches_2d(p, (FILTER_SIZE, FILTER_SIZE), max_patches=per_image, random_state=0)
            for p in images
        ]
    ).reshape(-1, FILTER_SIZE * FILTER_SIZE)
    ica = FastICA(BIT_COUNT, whiten="unit-variance", random_state=0)
    with warnings.catch_warnings():  # an unconverged rotation still whitens
        warnings.simplefilter("ignore", ConvergenceWarning)
        ica.fit(patches - patches.mean(axis=1, keepdims=True))
    return np.asarray(ica.components_.reshape(BIT_COUNT, FILTER_SIZE, FILTER_SIZE), np.float32)


def compute_bits(gray: ImageArray, filters: FloatArray, sites: tuple[slice, slice]) -> MaskArray:
    """Return (rows, columns, BIT_COUNT) signs of the filter responses at `sites`."""
    patches = sliding_window_view(
        np.pad(gray, FILTER_SIZE // 2, "reflect"), (FILTER_SIZE, FILTER_SIZE)
    )[sites]
    # The threshold exceeds the rounding error, so that uniform regions get a constant code.
    return np.tensordot(patches.astype(np.float32), filters, ((2, 3), (1, 2))) > 1e-3
