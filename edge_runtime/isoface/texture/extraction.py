"""Extraction of a fitted face's texture map from an image."""

import cv2
import numpy as np

from isoface.geometry.pose import Pose
from isoface.geometry.shape_model import load_topology
from isoface.geometry.transforms import downscale_patch
from isoface.texture.uv_layout import MAP_SIZE, build_uv_grid
from isoface.utils.array_types import FloatArray, ImageArray, MaskArray

GRID_SIZE = 56  # geometry is computed at this resolution and upsampled to MAP_SIZE
TEXEL_MM = 0.7  # texel size near the eyes
DEPTH_CELL_MM = 5.0
DEPTH_TOLERANCE_MM = 9.0
HEAD_RADIUS_MM = 190.0  # from the sellion, including the margin
SELF_OCCLUSION_ANGLE = 12.0  # degrees off axis; below it, the nose occludes no front-facing texel


def compute_viewing_alpha(cosine: FloatArray) -> FloatArray:
    """Return the paper's alpha: viewing angles from 0° to 90° map to 255 to 0, larger ones to 0."""
    return np.asarray(255 - np.arccos(cosine.clip(0, 1)) * np.float32(255 / (np.pi / 2))).clip(0)


def compute_self_occlusion(points: FloatArray, cosine: FloatArray, scale: float) -> MaskArray:
    """Return the (N,) mask of the (N, 3) projected `points` that fail a coarse depth test."""
    cells_per_pixel = np.float32(1 / (DEPTH_CELL_MM * scale))
    x, y, depth = points.T
    column, row = (
        ((x - x.min()) * cells_per_pixel).astype(np.intp),
        ((y - y.min()) * cells_per_pixel).astype(np.intp),
    )
    index = row * (column.max() + 1) + column
    depth_buffer = np.full(index.max() + 1, np.inf, np.float32)
    np.minimum.at(depth_buffer, index, depth)
    # Slope-scaled bias: a slanted surface spans a depth range within one cell.
    tolerance = (DEPTH_TOLERANCE_MM + DEPTH_CELL_MM / np.maximum(cosine, 0.25)) * scale
    return np.asarray(depth > depth_buffer[index] + tolerance)


def extract_texture(image: ImageArray, vertices: FloatArray, pose: Pose) -> ImageArray:
    """Return the (224, 224, 4) BGRA map for (468, 3) head-frame `vertices` under `pose`.

    Alpha is 0 for texels that are back-facing, self-occluded or outside `image`.
    """
    uv_grid, size = build_uv_grid(GRID_SIZE), (MAP_SIZE, MAP_SIZE)
    points = uv_grid.raster.interpolate_attributes(
        pose.project_vertices(load_topology().append_rings(vertices))
    )
    cosine = uv_grid.normals @ -pose.rotation[2]
    x, y = points[:, 0], points[:, 1]
    alpha = compute_viewing_alpha(cosine)
    alpha[(x < 0) | (y < 0) | (x > image.shape[1] - 1) | (y > image.shape[0] - 1)] = 0
    if pose.view.off_axis_angle > SELF_OCCLUSION_ANGLE:
        alpha[compute_self_occlusion(points, cosine, pose.scale)] = 0

    if (factor := int(pose.scale * TEXEL_MM)) >= 2:
        center_x, center_y, _ = pose.origin.tolist()
        image, origin = downscale_patch(
            image, center_x, center_y, HEAD_RADIUS_MM * pose.scale, factor
        )
        x, y = (x - origin[0]) / factor, (y - origin[1]) / factor
    map_x, map_y, map_alpha = (
        cv2.resize(np.ascontiguousarray(values).reshape(GRID_SIZE, GRID_SIZE), size)
        for values in (x, y, (alpha + 0.5).astype(np.uint8))
    )
    color = cv2.remap(image, map_x, map_y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    texture = cv2.cvtColor(color, cv2.COLOR_BGR2BGRA)
    return cv2.insertChannel(map_alpha, texture, 3)
