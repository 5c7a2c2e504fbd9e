"""Accumulation of texture maps, weighted by viewing angle (Danner et al., 2020, section 2.2)."""

import cv2
import numpy as np

from isoface.texture.uv_layout import MAP_SIZE
from isoface.utils.array_types import FloatArray, ImageArray


class TextureAccumulator:
    """The alpha-weighted running mean of texture maps, in constant memory.

    If `max_frame_weight` is None, it equals the batch formula sum(alpha * color) / sum(alpha).
    Otherwise a texel's weight is capped at that many frames of full alpha, so old samples decay
    only where new ones arrive, and texels that are out of view are retained.
    """

    def __init__(self, max_frame_weight: float | None = None) -> None:
        self._max_frame_weight = max_frame_weight
        self._color = np.zeros((MAP_SIZE, MAP_SIZE, 3), np.float32)
        self._weight = np.zeros((MAP_SIZE, MAP_SIZE), np.float32)
        self.alpha = np.zeros((MAP_SIZE, MAP_SIZE), np.uint8)  # per-texel maximum

    def add_texture(self, texture: ImageArray, weight_scale: float | FloatArray = 1.0) -> None:
        """Add a (224, 224, 4) BGRA `texture`; `weight_scale` is a scalar or per-texel factor."""
        alpha = cv2.extractChannel(texture, 3)
        weight = alpha.astype(np.float32)
        weight *= weight_scale
        color = cv2.cvtColor(texture, cv2.COLOR_BGRA2BGR).astype(np.float32)
        cv2.blendLinear(self._color, color, self._weight, weight, self._color)
        self._weight += weight
        if self._max_frame_weight is not None:
            cv2.threshold(
                self._weight, 255 * self._max_frame_weight, 0, cv2.THRESH_TRUNC, self._weight
            )
        cv2.max(self.alpha, alpha, self.alpha)

    def decay_weights(self, factors: FloatArray) -> None:
        """Multiply the accumulated weights by (224, 224) `factors`."""
        self._weight *= factors

    def downscale_layers(self, size: int) -> tuple[FloatArray, FloatArray, FloatArray]:
        """Return the color, the weight in full-alpha frames and the alpha, at `size`×`size`."""
        layers = (self._color, self._weight, self.alpha)
        color, weight, alpha = (cv2.resize(layer, (size, size)) for layer in layers)
        return color, weight / 255, alpha.astype(np.float32)

    def get_texture(self) -> ImageArray:
        """Return the (224, 224, 4) BGRA mean; alpha encodes each texel's best viewing angle."""
        merged = cv2.cvtColor(cv2.convertScaleAbs(self._color), cv2.COLOR_BGR2BGRA)
        return cv2.insertChannel(self.alpha, merged, 3)
