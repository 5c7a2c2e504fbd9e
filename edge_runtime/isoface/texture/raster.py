"""Triangle rasterization with barycentric interpolation."""

from typing import NamedTuple

import numpy as np

from isoface.utils.array_types import FloatArray, IntArray

EDGE_TOLERANCE = 1e-3  # pixels; closes rounding gaps between adjacent triangles


class RasterBuffer(NamedTuple):
    pixel_indices: IntArray  # (N,) row-major, unique
    vertex_indices: IntArray  # (3, N) the covering triangle's vertices
    weights: FloatArray  # (3, N, 1) barycentric

    def interpolate_attributes(self, values: FloatArray) -> FloatArray:
        """Interpolate (V, C) per-vertex `values` to (N, C) per-pixel values."""
        first, second, third = values.take(self.vertex_indices, axis=0) * self.weights
        return np.asarray(first + second + third)


def compute_signed_areas(points: FloatArray, triangles: IntArray) -> FloatArray:
    """Return (T,) twice each triangle's area in the xy plane; positive if front-facing."""
    x, y = points[:, 0][triangles.T], points[:, 1][triangles.T]
    return np.asarray((x[1] - x[0]) * (y[2] - y[0]) - (x[2] - x[0]) * (y[1] - y[0]))


def _expand_ranges(first: FloatArray, last: FloatArray, size: int) -> tuple[IntArray, IntArray]:
    """Return (range index, value) for each integer in [`first`, `last`], clipped to `size`."""
    start = np.ceil(first - EDGE_TOLERANCE).clip(0, size).astype(np.intp)
    counts = (np.floor(last + EDGE_TOLERANCE).clip(-1, size - 1).astype(np.intp) + 1 - start).clip(
        0
    )
    range_indices = np.repeat(np.arange(len(counts)), counts)
    return range_indices, np.arange(len(range_indices)) + (start - counts.cumsum() + counts)[
        range_indices
    ]


def rasterize_mesh(points: FloatArray, triangles: IntArray, size: int) -> RasterBuffer:
    """Scan-convert the front faces over (V, 3) `points` (x, y, depth), keeping the nearest."""
    areas = compute_signed_areas(points, triangles)
    front_faces = np.flatnonzero(areas > 1e-6)
    # Painter's algorithm: the triangles do not intersect, so sorting by mean depth suffices.
    front_faces = front_faces[np.argsort(-points[:, 2][triangles[front_faces]].sum(axis=1))]
    corners = triangles[front_faces].T
    x, y = points[:, 0][corners].astype(np.float64), points[:, 1][corners].astype(np.float64)
    # Each barycentric weight is a plane: per_x * x + per_y * y + constant.
    next_corner, previous_corner = [1, 2, 0], [2, 0, 1]
    per_x, per_y = (
        (y[next_corner] - y[previous_corner]) / areas[front_faces],
        (x[previous_corner] - x[next_corner]) / areas[front_faces],
    )
    constant = -per_x * x[next_corner] - per_y * y[next_corner]

    triangle, row = _expand_ranges(y.min(axis=0), y.max(axis=0), size)
    slope = per_x.take(triangle, axis=1)
    offset = per_y.take(triangle, axis=1) * row + constant.take(triangle, axis=1)
    crossing = -offset / np.where(slope == 0, 1, slope)
    span, column = _expand_ranges(
        np.where(slope > 0, crossing, -1).max(axis=0),
        np.where(slope < 0, crossing, size).min(axis=0),
        size,
    )

    fragment_buffer = np.full(size * size, -1)
    # The last write to a pixel is the nearest fragment.
    fragment_buffer[row[span] * size + column] = np.arange(len(span))
    pixel_indices = np.flatnonzero(fragment_buffer >= 0)
    span, column = span[fragment_buffer[pixel_indices]], column[fragment_buffer[pixel_indices]]
    weights = slope.take(span, axis=1) * column + offset.take(span, axis=1)
    return RasterBuffer(
        pixel_indices, corners.take(triangle[span], axis=1), weights.astype(np.float32)[..., None]
    )


def compute_vertex_normals(vertices: FloatArray, triangles: IntArray) -> FloatArray:
    """Return (V, 3) outward unit normals, weighted by the areas of the adjacent triangles."""
    first, second, third = vertices[triangles.T]
    face_normals = np.cross(third - first, second - first)
    sums = [
        np.bincount(triangles.ravel(), axis.repeat(3), len(vertices)) for axis in face_normals.T
    ]
    normals = np.column_stack(sums).astype(np.float32)
    return np.asarray(normals / np.linalg.norm(normals, axis=1, keepdims=True))
