"""Expressions that the London Set lacks, by Laplacian deformation from a few handle vertices."""

import numpy as np

from isoface.geometry import mesh
from isoface.utils.array_types import FloatArray, IntArray
from isoface_export.shape_model.parameterization import compute_mean_value_weights, solve_laplace
from isoface_export.shape_model.surface import find_boundary_loops, split_opening

BROWS = [66, 105, 107, 296, 334, 336]


def synthesize_expressions(mean: FloatArray, open_triangles: IntArray) -> FloatArray:
    """(5, 468, 3) offsets in millimeters: jaw open, lips pursed, brows raised, each eye closed."""
    weights = compute_mean_value_weights(mean, open_triangles)
    _, mouth, *eyes = find_boundary_loops(open_triangles)
    height = mean[:, 1]

    def deform_mesh(
        handles: list[int], displacement: FloatArray, fixed: IntArray | list[int]
    ) -> FloatArray:
        values = np.zeros((len(handles) + len(fixed), 3))
        values[: len(handles)] = displacement
        return solve_laplace(weights, np.r_[handles, fixed], values)

    def select_distant(vertices: list[int], distance_mm: float) -> list[int]:
        distance = np.linalg.norm(mean[:, None] - mean[vertices], axis=2).min(axis=1)
        return [int(i) for i in np.flatnonzero(distance > distance_mm)]

    upper_lip, lower_lip = split_opening(mouth, mean)
    above_mouth = np.flatnonzero(height < height[mesh.UPPER_LIP] - 15).tolist()
    corners = [mesh.MOUTH_LEFT, mesh.MOUTH_RIGHT]
    modes = [
        deform_mesh(
            [*lower_lip[3:-3], mesh.CHIN], np.array([0, 8, 3]), above_mouth + upper_lip[3:-3]
        ),
        deform_mesh(corners, np.array([[4, 0, -2], [-4, 0, -2]]), select_distant(mouth, 30)),
        deform_mesh(BROWS, np.array([0, -3, 0]), select_distant(BROWS, 35) + eyes[0] + eyes[1]),
    ]
    for eye in eyes:
        upper, lower = split_opening(eye, mean)
        gap = mean[lower[1:-1]] - mean[upper[1:-1]]
        modes.append(deform_mesh(upper[1:-1], 0.5 * gap, select_distant(eye, 12) + lower))
    return np.array(modes)
