"""A low-resolution texture map, cheap enough to extract for every face in every frame."""

from typing import NamedTuple

import cv2
import numpy as np

from isoface.geometry.pose import Pose
from isoface.geometry.shape_model import load_topology
from isoface.texture.uv_layout import build_uv_grid
from isoface.utils.array_types import FloatArray, ImageArray

THUMBNAIL_SIZE = 28
GRAZING_COSINE = 0.3  # more oblique cells too often sample the background


class TextureThumbnail(NamedTuple):
    color: FloatArray  # (28, 28, 3), relative to the face's mean brightness
    weight: FloatArray  # (28, 28): increases with the viewing cosine; 0 in the margin


def extract_thumbnail(image: ImageArray, vertices: FloatArray, pose: Pose) -> TextureThumbnail:
    uv_grid = build_uv_grid(THUMBNAIL_SIZE)
    points = uv_grid.raster.interpolate_attributes(
        pose.project_vertices(load_topology().append_rings(vertices))
    )
    map_x, map_y, _ = np.ascontiguousarray(points.T).reshape(3, THUMBNAIL_SIZE, THUMBNAIL_SIZE)
    sampled = cv2.remap(image, map_x, map_y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    facing = (uv_grid.normals @ -pose.rotation[2] - GRAZING_COSINE).reshape(
        THUMBNAIL_SIZE, THUMBNAIL_SIZE
    )
    weight = np.maximum(facing, 0) * uv_grid.skin_mask
    return TextureThumbnail(
        _normalize_brightness(cv2.blur(sampled.astype(np.float32), (2, 2)), weight), weight
    )


def _normalize_brightness(color: FloatArray, weight: FloatArray) -> FloatArray:
    """Divide `color` by its weighted mean, for invariance to exposure."""
    brightness = sum((weight.ravel() @ color.reshape(-1, 3)).tolist()) / (3 * weight.sum() + 1e-6)
    return np.asarray(color * np.float32(1 / (brightness + 8)))


def compute_thumbnail_distance(first: TextureThumbnail, second: TextureThumbnail) -> float:
    """Return the weighted mean absolute color difference over the cells visible in both."""
    joint_weight = cv2.min(first.weight, second.weight).ravel()
    errors = joint_weight @ cv2.absdiff(first.color, second.color).reshape(-1, 3)
    return float(sum(errors.tolist()) / (3 * joint_weight.sum() + 1e-6))


def blend_thumbnails(
    running_mean: TextureThumbnail, thumbnail: TextureThumbnail, decay: float
) -> TextureThumbnail:
    """Blend `thumbnail` into `running_mean`, whose weights are first multiplied by `decay`."""
    color = cv2.blendLinear(
        running_mean.color, thumbnail.color, decay * running_mean.weight, thumbnail.weight
    )
    return TextureThumbnail(color, cv2.max(decay * running_mean.weight, thumbnail.weight))
