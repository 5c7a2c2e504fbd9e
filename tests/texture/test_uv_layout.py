"""UV parameterization of the mesh, and its rasterization to texels."""

import numpy as np
import pytest
from hypothesis import given
from scipy.spatial import Delaunay

from isoface.geometry import mesh
from isoface.texture.raster import compute_signed_areas, compute_vertex_normals, rasterize_mesh
from isoface.texture.uv_layout import build_uv_grid
from isoface_export.shape_model.parameterization import (
    compute_mean_value_weights,
    flatten_mesh,
    solve_laplace,
)
from isoface_export.shape_model.surface import find_boundary_loops
from support.synthetic_faces import MESH, MODEL, fast_settings, rngs

BOUNDARY = np.arange(24)


def make_disk_mesh(rng):
    """Return (V, 2) points and their triangles; the BOUNDARY points lie clockwise on a circle."""
    angle = np.r_[BOUNDARY / len(BOUNDARY), rng.random(40)] * 2 * np.pi
    radius = np.r_[np.ones(len(BOUNDARY)), 0.9 * np.sqrt(rng.random(40))]
    points = radius[:, None] * np.column_stack([np.cos(angle), np.sin(angle)])
    return points, Delaunay(points).simplices


def assert_tiles_unit_square(uv, triangles):
    (boundary,) = find_boundary_loops(triangles)
    np.testing.assert_allclose(np.abs(uv[boundary] - 0.5).max(axis=1), 0.5, atol=1e-6)
    areas = compute_signed_areas(uv, triangles) / 2
    assert areas.min() > 0, "a triangle is flipped"
    assert areas.sum() == pytest.approx(1, abs=1e-5)


def test_bundled_layout_tiles_unit_square():
    assert_tiles_unit_square(MESH.uv, MESH.triangles)


def test_bundled_layout_is_upright_and_symmetric():
    uv = MESH.uv[: mesh.VERTEX_COUNT] * 224
    assert uv[mesh.FOREHEAD, 1] < uv[mesh.NOSE_TIP, 1] < uv[mesh.CHIN, 1]
    assert uv[mesh.LEFT_EYE_OUTER, 0] < 112
    np.testing.assert_allclose(uv[MESH.mirror_indices] * (-1, 1) + (224, 0), uv, atol=1)


@fast_settings
@given(rngs)
def test_random_dome_flattens_onto_unit_square(rng):
    points, triangles = make_disk_mesh(rng)
    dome = np.column_stack([points, np.square(points).sum(axis=1) * rng.uniform(0, 2)])
    assert_tiles_unit_square(flatten_mesh(dome, triangles, BOUNDARY, np.ones(len(dome))), triangles)


def test_importance_increases_uv_area():
    points, triangles = make_disk_mesh(np.random.default_rng(0))
    flat, left = np.pad(points, [(0, 0), (0, 1)]), points[:, 0] < 0
    uniform, biased = (
        compute_signed_areas(flatten_mesh(flat, triangles, BOUNDARY, 1 + gain * left), triangles)
        for gain in (0, 2.0)
    )
    inside = left[triangles].all(axis=1)
    assert biased[inside].sum() > 1.2 * uniform[inside].sum()


def test_laplacian_map_is_identity_on_planar_mesh():
    points, triangles = make_disk_mesh(np.random.default_rng(1))
    weights = compute_mean_value_weights(points, triangles)
    np.testing.assert_allclose(
        solve_laplace(weights, BOUNDARY, points[BOUNDARY]), points, atol=1e-6
    )


@pytest.mark.parametrize("size", [28, 56, 224])
def test_every_texel_interpolates_to_its_uv_center(size):
    raster = build_uv_grid(size).raster
    assert (raster.pixel_indices == np.arange(size * size)).all()
    centers = np.column_stack([raster.pixel_indices % size, raster.pixel_indices // size]) + 0.5
    np.testing.assert_allclose(raster.interpolate_attributes(MESH.uv) * size, centers, atol=0.01)


def rasterize_brute_force(points, triangles, size):
    """Return the (size², 3) nearest front-facing point per pixel, or NaN if uncovered."""
    y, x = np.divmod(np.arange(size * size), size)
    nearest = np.full((size * size, 3), np.nan)
    for corners in points[triangles]:
        system = np.vstack([corners[:, :2].T, np.ones(3)])
        if np.linalg.det(system) > 1e-9:
            weights = np.linalg.solve(system, np.array([x, y, np.ones_like(x)])).T
            interpolated = weights @ corners
            is_nearest = (weights >= -1e-9).all(axis=1) & ~(nearest[:, 2] < interpolated[:, 2])
            nearest[is_nearest] = interpolated[is_nearest]
    return nearest


@fast_settings
@given(rngs)
def test_rasterizer_matches_brute_force(rng):
    # Half-pixel vertices often produce horizontal edges, slivers and pixels exactly on an edge.
    corners = rng.integers(-10, 42, (36, 2)) / 2
    depth = rng.permutation(12).repeat(3) + rng.uniform(0, 0.9, 36)
    points, triangles = np.column_stack([corners, depth]), np.arange(36).reshape(-1, 3)
    raster, expected = (
        rasterize_mesh(points, triangles, 16),
        rasterize_brute_force(points, triangles, 16),
    )
    assert raster.pixel_indices.tolist() == np.flatnonzero(~np.isnan(expected[:, 0])).tolist()
    np.testing.assert_allclose(
        raster.interpolate_attributes(points), expected[raster.pixel_indices], atol=1e-4
    )


@pytest.mark.parametrize(
    "transform", [lambda p: p + 500, lambda p: p * (-1, 1, 1), lambda p: p * 0]
)
def test_offscreen_back_facing_or_degenerate_triangle_is_culled(transform):
    points, triangle = np.array([[-9.0, 0, 0], [9, 0, 0], [0, 9, 0]]), np.array([[0, 1, 2]])
    assert len(rasterize_mesh(points, triangle, 8).pixel_indices)
    assert not len(rasterize_mesh(transform(points), triangle, 8).pixel_indices)


def test_vertex_normals_point_outward():
    normals = compute_vertex_normals(MESH.append_rings(MODEL.mean), MESH.triangles)
    assert normals[mesh.NOSE_TIP, 2] < -0.95
    assert normals[mesh.IBUG_68[1], 0] < -0.7
    assert normals[mesh.CHIN, 1] > 0.5
