"""Texture accumulation that rejects occluders, background and oblique views."""

import cv2
import numpy as np

from isoface.texture.accumulation import TextureAccumulator
from isoface.texture.uv_layout import MAP_SIZE, build_uv_grid
from isoface.utils.array_types import FloatArray, ImageArray

GRID_SIZE = 28  # maps are compared at this resolution
OCCLUSION_CONTRAST = 0.18  # this color error, relative to the mean brightness, halves the weight
DECAY_RATE = 0.35  # the fraction of its weight that a texel loses per inconsistent good view
_DILATE_KERNEL = np.ones((3, 3), np.uint8)


def _compute_consistency(
    mean_color: FloatArray, weight: FloatArray, thumbnail: FloatArray
) -> FloatArray:
    """Return (28, 28) consistency, 0 to 1; 1 where the BGRA `thumbnail` matches or weight is 0."""
    joint_weight = np.minimum(weight, thumbnail[..., 3] / 255) * build_uv_grid(GRID_SIZE).skin_mask
    old_gray, new_gray = mean_color.sum(axis=2) + 24, thumbnail[..., :3].sum(axis=2) + 24
    # The median makes the exposure gain robust to occluders.
    ratios = np.sort((old_gray / new_gray)[joint_weight > 0.2])
    gain = ratios[len(ratios) // 2] if len(ratios) else 1.0
    brightness = np.vdot(joint_weight, old_gray) / (joint_weight.sum() + 1e-6) + 1
    error = (
        cv2.blur(np.abs(thumbnail[..., :3] * gain - mean_color).sum(axis=2), (3, 3)) / brightness
    )
    error = cv2.dilate(error * np.minimum(2 * weight, 1), _DILATE_KERNEL) / OCCLUSION_CONTRAST
    return np.asarray(1 / (1 + np.square(np.square(error))), np.float32)


def accumulate_unoccluded(
    accumulator: TextureAccumulator, texture: ImageArray, frame_weight: float
) -> None:
    """Add the BGRA `texture` to `accumulator` where their colors are consistent.

    Elsewhere the accumulated weight decays. A transient occluder is thus ignored, and one that was
    accumulated first is replaced after a few unoccluded frames.
    """
    mean_color, weight, best_alpha = accumulator.downscale_layers(GRID_SIZE)
    thumbnail = cv2.resize(texture, (GRID_SIZE, GRID_SIZE)).astype(np.float32)
    consistency = _compute_consistency(mean_color, weight, thumbnail)
    # Many grazing views must not outweigh a few perpendicular ones.
    view_weight = frame_weight * np.minimum((thumbnail[..., 3] + 1) / (best_alpha + 1), 1) ** 3
    decay_factors, weight_scale = (
        cv2.resize(factors, (MAP_SIZE, MAP_SIZE))
        for factors in (1 - DECAY_RATE * view_weight * (1 - consistency), view_weight * consistency)
    )
    accumulator.decay_weights(decay_factors)
    accumulator.add_texture(texture, weight_scale)
