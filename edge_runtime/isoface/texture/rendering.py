"""Texture inpainting and rendering of a textured face mesh at any pose."""

import cv2
import numpy as np

from isoface.geometry.shape_model import load_topology
from isoface.texture.raster import rasterize_mesh
from isoface.texture.uv_layout import MAP_SIZE
from isoface.utils.array_types import FloatArray, ImageArray

LOW_ALPHA, HIGH_ALPHA = 30.0, 90.0  # over this range, the blend goes from mirrored to direct


def fill_holes(image: ImageArray, valid_weight: FloatArray) -> ImageArray:
    """Fill the pixels whose (H, W) `valid_weight` is below 1 by normalized convolution."""
    downscaled = cv2.resize(
        cv2.merge([image * valid_weight[..., None], valid_weight]),
        (28, 28),
        interpolation=cv2.INTER_AREA,
    )
    # The narrow kernel dominates; the wide one matters only where the narrow one has no support.
    sums = cv2.GaussianBlur(downscaled, (0, 0), 1.0) + 0.01 * cv2.blur(downscaled, (29, 29))
    fill_color = cv2.convertScaleAbs(sums[..., :3] / (sums[..., 3:] + 1e-9))
    return cv2.blendLinear(
        image, cv2.resize(fill_color, valid_weight.shape[::-1]), valid_weight, 1 - valid_weight
    )


def inpaint_texture(texture: ImageArray) -> ImageArray:
    """Convert a BGRA `texture` to (224, 224, 3) BGR, filling missing texels by symmetry."""
    color = cv2.cvtColor(texture, cv2.COLOR_BGRA2BGR)
    alpha = cv2.extractChannel(texture, 3).astype(np.float32)
    direct_weight = cv2.blur(((alpha - LOW_ALPHA) / (HIGH_ALPHA - LOW_ALPHA)).clip(0, 1), (7, 7))
    direct_weight *= alpha > 0
    mirror_weight = cv2.flip(direct_weight, 1) * (1 - direct_weight)
    blended = cv2.blendLinear(color, cv2.flip(color, 1), direct_weight, mirror_weight)
    return fill_holes(blended, direct_weight + mirror_weight)


def render_mesh(
    texture: ImageArray, points: FloatArray, size: int, background: ImageArray | None = None
) -> ImageArray:
    """Render an inpainted `texture` on (V, 3) projected `points`, including the ring vertices.

    Return (`size`, `size`, 3). If `background` is None, the edge colors are extrapolated.
    """
    mesh = load_topology()
    raster = rasterize_mesh(points, mesh.triangles, size)
    layers = np.zeros((3, size * size), np.float32)
    layers[:2, raster.pixel_indices] = raster.interpolate_attributes(mesh.uv * MAP_SIZE - 0.5).T
    layers[2, raster.pixel_indices] = 1
    map_x, map_y, mask = layers.reshape(3, size, size)
    image = cv2.remap(texture, map_x, map_y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    if background is None:
        return fill_holes(image, mask)
    return cv2.blendLinear(image, background, mask, 1 - mask)
