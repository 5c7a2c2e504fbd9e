"""The fixed UV raster that maps each texel to a point on the face mesh."""

from dataclasses import dataclass
from functools import cache

import cv2
import numpy as np

from isoface.geometry.shape_model import load_default_shape_model, load_topology
from isoface.texture.raster import RasterBuffer, compute_vertex_normals, rasterize_mesh
from isoface.utils.array_types import FloatArray

MAP_SIZE = 224


@dataclass(frozen=True, eq=False)
class UvGrid:
    """The UV layout at one resolution; per-cell arrays are row-major."""

    size: int
    raster: RasterBuffer
    mean_points: FloatArray  # (size², 3) millimeters: each cell's position on the mean shape
    normals: FloatArray  # (size², 3) of the mean shape; individual variation is negligible here
    skin_mask: FloatArray  # (size, size): 1 inside the face contour, 0 in the margin


@cache
def build_uv_grid(size: int) -> UvGrid:
    mesh, mean = load_topology(), load_default_shape_model().mean
    uv_points = np.column_stack([mesh.uv * size - 0.5, np.zeros(len(mesh.uv))])
    raster = rasterize_mesh(uv_points, mesh.triangles, size)
    vertices = mesh.append_rings(mean)
    raw_normals = raster.interpolate_attributes(
        compute_vertex_normals(vertices, mesh.triangles)
    ).reshape(size, size, 3)
    # Sliver triangles at the eyelids and lips have unstable normals.
    normals = cv2.GaussianBlur(raw_normals, (0, 0), size / 80).reshape(-1, 3)
    normals = normals / np.linalg.norm(normals, axis=1, keepdims=True)
    skin_mask = (
        (raster.vertex_indices < len(mean)).all(axis=0).astype(np.float32).reshape(size, size)
    )
    return UvGrid(size, raster, raster.interpolate_attributes(vertices), normals, skin_mask)
