"""Combining several maps of one person (Danner et al., 2020, sections 2.2 and 3)."""

from collections.abc import Sequence

import cv2
import numpy as np
from scipy.fft import dctn, idctn

from isoface.texture.accumulation import TextureAccumulator
from isoface.utils.array_types import FloatArray, ImageArray

COLOR_DECAY_TEXELS = 24.0  # distance over which a blend decays to the first map's colors
SECONDARY_COLOR_WEIGHT = 0.02  # the second map's colors matter only where the first has none
ALPHA_EXPONENT = 4  # a clearly better view contributes nearly all of the gradient


def get_rotating_window(start: int, image_count: int, size: int) -> list[tuple[int, bool]]:
    """The paper's rotating window over `image_count` images, as (index, mirrored).

    If `image_count` < `size`, mirrored copies follow, so a single image gives a window of two.
    """
    return [
        ((start + offset) % image_count, offset >= image_count)
        for offset in range(min(size, 2 * image_count))
    ]


def alpha_merge(maps: Sequence[ImageArray], map_weights: Sequence[float]) -> ImageArray:
    """The mean of BGRA `maps`, each texel weighted by its alpha and its map's weight."""
    accumulator = TextureAccumulator()
    for texture, map_weight in zip(maps, map_weights, strict=True):
        accumulator.add_texture(texture, map_weight)
    return accumulator.get_texture()


def solve_poisson(
    gradients: Sequence[FloatArray], anchor: FloatArray, decay_length: float
) -> FloatArray:
    """The (H, W, C) image u that minimizes |∇u − gradients|² + |u − anchor|² / decay_length².

    `gradients` are the target differences between rows (H − 1, W, C) and columns (H, W − 1, C).
    The DCT diagonalizes the Laplacian with Neumann boundaries, so the solution is exact.
    """
    screening = np.float32(decay_length**-2)
    zero = np.float32(0)
    divergence = sum(np.diff(s, 1, axis, zero, zero) for axis, s in enumerate(gradients))
    row_eigenvalues, column_eigenvalues = (
        2 - 2 * np.cos(np.arange(side, dtype=np.float32) * np.float32(np.pi / side))
        for side in anchor.shape[:2]
    )
    spectrum = dctn(screening * anchor - divergence, axes=(0, 1))
    spectrum /= (row_eigenvalues[:, None] + column_eigenvalues + screening)[..., None]
    return np.asarray(idctn(spectrum, axes=(0, 1)))


def poisson_blend(maps: Sequence[ImageArray], map_weights: Sequence[float]) -> ImageArray:
    """Blend two BGRA maps: the gradients of the better view, with the first map's illumination."""
    merged = alpha_merge(maps, (1.0, SECONDARY_COLOR_WEIGHT))
    anchor = merged[..., :3].astype(np.float32)
    colors = [texture[..., :3].astype(np.float32) for texture in maps]
    weights = [
        np.float32(map_weight) * (texture[..., 3:] / np.float32(255)) ** ALPHA_EXPONENT
        for texture, map_weight in zip(maps, map_weights, strict=True)
    ]
    # Where neither map observed both texels of a gradient, the anchor's gradient is used.
    colors.append(anchor)
    weights.append(np.full_like(weights[0], 1e-12))

    def blend_gradients(axis: int) -> FloatArray:
        edge_weights = [np.minimum(np.delete(w, 0, axis), np.delete(w, -1, axis)) for w in weights]
        weighted = (
            w * np.diff(color, axis=axis) for w, color in zip(edge_weights, colors, strict=True)
        )
        return np.asarray(sum(weighted) / sum(edge_weights))

    color = solve_poisson([blend_gradients(0), blend_gradients(1)], anchor, COLOR_DECAY_TEXELS)
    alpha = cv2.extractChannel(merged, 3)
    masked = cv2.copyTo(cv2.convertScaleAbs(color.clip(0)), alpha)
    return cv2.insertChannel(alpha, cv2.cvtColor(masked, cv2.COLOR_BGR2BGRA), 3)
