"""Runs any input on a few fixed shapes, by padding it and cropping the outputs."""

import functools
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from isoface.backends.batching import NamedArrays, Shape, get_shape_profile
from isoface.models import ModelSpec
from isoface.models.manifest import YUNET_STRIDES

BATCH_SIZES = (1, 2, 4, 8, 16)
# (height, width): a face region, a downscaled frame, a VGA frame, a video tile, a still image tile.
YUNET_SIZES = ((160, 160), (256, 256), (384, 512), (640, 640), (1024, 1024))


def list_fixed_shapes(spec: ModelSpec) -> list[Shape]:
    """Shapes (N, H, W, 3) in ascending order. Any valid input image fits in the last one."""
    if spec.kind == "yunet":
        return [(1, height, width, 3) for height, width in YUNET_SIZES]
    max_batch_size, *image_shape = get_shape_profile(spec).max
    return [
        (batch_size, *image_shape) for batch_size in BATCH_SIZES if batch_size <= max_batch_size
    ]


def run_padded(
    functions: Mapping[Shape, Callable[[NamedArrays], NamedArrays]], images: NDArray[Any]
) -> NamedArrays:
    """Run `images` (N, H, W, 3) through the function of the first shape that they fit in.

    The padding is zero, at the bottom and right, like the detector's padding to a multiple of 32.
    """
    shape = next(shape for shape in functions if all(np.less_equal(images.shape, shape)))
    if shape == images.shape:
        return functions[shape]({"image": images})
    image_count, height, width, _ = images.shape
    padded = np.zeros(shape, np.uint8)
    padded[:image_count, :height, :width] = images
    outputs = functions[shape]({"image": padded})
    if shape[1:] == images.shape[1:]:
        return {name: output[:image_count] for name, output in outputs.items()}
    indices = _compute_anchor_indices(height, width, *shape[1:3])
    return {name: output[:image_count].take(indices, axis=1) for name, output in outputs.items()}


@functools.lru_cache(maxsize=32)
def _compute_anchor_indices(
    height: int, width: int, padded_height: int, padded_width: int
) -> NDArray[np.intp]:
    """(A,) indices of the unpadded image's anchors in YuNet's outputs for the padded image."""
    masks = []
    for stride in YUNET_STRIDES:
        mask = np.zeros((padded_height // stride, padded_width // stride), bool)
        mask[: height // stride, : width // stride] = True
        masks.append(mask.ravel())
    return np.flatnonzero(np.concatenate(masks))
