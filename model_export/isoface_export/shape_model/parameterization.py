"""The square map of Danner et al. (2020), section 2: a Laplacian map with its boundary pinned."""

import numpy as np

from isoface.texture.raster import compute_signed_areas
from isoface.utils.array_types import FloatArray, IntArray

AREA_ITERATION_COUNT = 25


def compute_mean_value_weights(vertices: FloatArray, triangles: IntArray) -> FloatArray:
    """(V, V) Floater's weights. They are positive, so a map with a convex boundary cannot fold."""
    weights = np.zeros((len(vertices), len(vertices)))
    for shift in range(3):
        apex, first, second = np.roll(triangles, shift, axis=1).T
        edges = vertices[[first, second]] - vertices[apex]
        lengths = np.linalg.norm(edges, axis=2)
        cosine = (edges[0] * edges[1]).sum(axis=1) / lengths.prod(axis=0)
        half_tangent = np.tan(np.arccos(cosine.clip(-0.999, 0.999)) / 2)
        np.add.at(weights, (apex, first), half_tangent / lengths[0])
        np.add.at(weights, (apex, second), half_tangent / lengths[1])
    return weights


def solve_laplace(weights: FloatArray, pinned: IntArray, values: FloatArray) -> FloatArray:
    """(V, C): `values` at the `pinned` vertices, and elsewhere the neighbors' weighted mean."""
    system = np.diag(weights.sum(axis=1)) - weights
    system[pinned] = np.eye(len(weights))[pinned]
    target = np.zeros((len(weights), values.shape[1]))
    target[pinned] = values
    return np.asarray(np.linalg.solve(system, target))


def map_boundary_to_square(points: FloatArray) -> FloatArray:
    """(B, 2) positions on the unit square for a (B, 2) loop that is clockwise in the image."""
    centered = (points - points.mean(axis=0)) / np.ptp(points, axis=0)
    square = np.array([[0, 0], [1, 0], [1, 1], [0, 1]], float)
    corners = (centered @ (square - 0.5).T).argmax(axis=0)
    uv = np.zeros((len(points), 2))
    for side in range(4):
        start, end = corners[side], corners[(side + 1) % 4]
        indices = (start + np.arange((end - start) % len(points) + 1)) % len(points)
        arc_length = np.r_[0, np.linalg.norm(np.diff(points[indices], axis=0), axis=1).cumsum()]
        uv[indices] = square[side] + np.outer(
            arc_length / arc_length[-1], square[(side + 1) % 4] - square[side]
        )
    return uv


def flatten_mesh(
    vertices: FloatArray, triangles: IntArray, boundary: IntArray, importance: FloatArray
) -> FloatArray:
    """(V, 2) coordinates in the unit square.

    A conformal map allocates most texels near the boundary. Edge weights are therefore reduced
    iteratively wherever the UV area is below the surface area times `importance` (V,).
    """
    first, second, third = vertices[triangles.T]
    surface_areas = np.linalg.norm(np.cross(second - first, third - first), axis=1)
    target_areas = np.bincount(triangles.ravel(), surface_areas.repeat(3)) * importance
    weights = compute_mean_value_weights(vertices, triangles)
    boundary_uv = map_boundary_to_square(vertices[boundary, :2])
    for _ in range(AREA_ITERATION_COUNT):
        uv = solve_laplace(weights, boundary, boundary_uv)
        uv_areas = np.bincount(triangles.ravel(), compute_signed_areas(uv, triangles).repeat(3))
        weights = weights * (uv_areas / uv_areas.sum() / (target_areas / target_areas.sum())) ** 0.1
    return uv
