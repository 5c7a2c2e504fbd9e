"""Registration of a dense model that is derived from the default one, which is the ground truth."""

import numpy as np
import pytest

from isoface.geometry import mesh
from isoface.geometry.registration import DenseModel, project_onto_surface, resample_model
from support.synthetic_faces import MESH, MODEL, compute_rms, make_pose

FACE_TRIANGLES = MESH.triangles[(MESH.triangles < mesh.VERTEX_COUNT).all(axis=1)]


def make_permuted_model(triangles):
    """Return the default model with permuted vertices, in a different frame and unit."""
    order = np.random.default_rng(0).permutation(mesh.VERTEX_COUNT)
    inverse_order, pose = order.argsort(), make_pose(170, 20, 100, 0.1)
    identity, expression = (
        pose.project_vertices(np.float64(modes[:, order])) - pose.origin
        for modes in (MODEL.identity, MODEL.expression)
    )
    landmarks = {vertex: inverse_order[vertex] for vertex in mesh.IBUG_68}
    mean = pose.project_vertices(np.float64(MODEL.mean[order]))
    return DenseModel(mean, identity, expression, inverse_order[triangles], landmarks)


def test_point_projects_onto_nearest_triangle():
    vertices = MESH.append_rings(MODEL.mean)
    corners = vertices[FACE_TRIANGLES[(FACE_TRIANGLES == 151).any(axis=1)][0]]  # on the forehead
    surface_point, normal = (0.2, 0.3, 0.5) @ corners, np.cross(*np.diff(corners, axis=0))
    points = np.array([surface_point + 0.5 * normal / np.linalg.norm(normal), (0, -200, 0)])
    indices, weights, on_surface = project_onto_surface(points, vertices, FACE_TRIANGLES)
    np.testing.assert_allclose(weights[0] @ vertices[indices[0]], surface_point, atol=1e-3)
    assert on_surface.tolist() == [True, False]


@pytest.mark.parametrize("min_y", [-999, -30], ids=["full mesh", "no forehead"])
def test_resampling_recovers_default_model(min_y):
    model = resample_model(
        make_permuted_model(FACE_TRIANGLES[MODEL.mean[FACE_TRIANGLES, 1].min(axis=1) > min_y]),
        MODEL,
    )
    assert compute_rms(model.mean - MODEL.mean) < 0.3
    assert compute_rms(model.identity - MODEL.identity) < 0.3 * compute_rms(MODEL.identity)
    assert compute_rms(model.expression - MODEL.expression) < 0.3 * compute_rms(MODEL.expression)
