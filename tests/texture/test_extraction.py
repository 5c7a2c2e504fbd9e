import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from isoface.geometry import mesh
from isoface.texture.extraction import compute_viewing_alpha, extract_texture
from isoface.texture.raster import rasterize_mesh
from isoface.texture.rendering import inpaint_texture, render_mesh
from isoface.texture.uv_layout import build_uv_grid
from support.synthetic_faces import (
    FRAME_SIZE,
    MESH,
    MODEL,
    fast_settings,
    get_texel_index,
    make_pose,
    make_smooth_texture,
    render_mean_face,
    rngs,
)

GRAY_IMAGE = np.full((FRAME_SIZE, FRAME_SIZE, 3), 128, np.uint8)
FULL_GRID = build_uv_grid(224)
SKIN_MASK = FULL_GRID.skin_mask > 0
FOREHEAD, LEFT_CHEEK, RIGHT_CHEEK = map(get_texel_index, (151, 123, 352))


def extract_alpha(pose):
    return extract_texture(GRAY_IMAGE, MODEL.mean, pose)[..., 3]


def test_alpha_maps_viewing_angles_of_0_to_90_degrees_to_255_to_0():
    cosine = np.cos(np.radians([0, 30, 45, 60, 90, 120, 180]))
    np.testing.assert_allclose(
        compute_viewing_alpha(cosine), [255, 170, 127.5, 85, 0, 0, 0], atol=1e-3
    )


def test_alpha_depends_on_surface_viewing_angle():
    frontal, rotated = extract_alpha(make_pose()), extract_alpha(make_pose(yaw=50))
    assert frontal[FOREHEAD] > 200
    assert rotated[FOREHEAD] == pytest.approx(255 * (1 - 50 / 90), abs=10)
    assert rotated[RIGHT_CHEEK] > 200 > frontal[RIGHT_CHEEK]
    assert rotated[LEFT_CHEEK] == 0


@pytest.mark.parametrize("yaw", [-70, -55, 55, 70])
def test_self_occluded_texels_have_zero_alpha(yaw):
    pose = make_pose(yaw)
    points = pose.project_vertices(MESH.append_rings(MODEL.mean))
    raster, depth_buffer = (
        rasterize_mesh(points, MESH.triangles, FRAME_SIZE),
        np.full(FRAME_SIZE**2, np.inf),
    )
    depth_buffer[raster.pixel_indices] = raster.interpolate_attributes(points)[:, 2]
    x, y, depth = pose.project_vertices(FULL_GRID.mean_points).T
    # Use the maximum depth of each neighborhood, to exclude the silhouette edge.
    depth_buffer = cv2.dilate(
        depth_buffer.reshape(FRAME_SIZE, FRAME_SIZE), np.ones((5, 5), np.uint8)
    )
    depth_difference = depth - depth_buffer[y.round().astype(int), x.round().astype(int)]
    facing, alpha = FULL_GRID.normals @ -pose.rotation[2], extract_alpha(pose).ravel()
    occluded, visible = (
        (depth_difference > 25) & (facing > 0.1),
        (depth_difference < 0) & (facing > 0.5),
    )
    assert occluded.sum() > 50
    assert (alpha[occluded] == 0).mean() > 0.9
    assert (alpha[visible] > 0).mean() > 0.98


@pytest.mark.parametrize(
    "origin", [(0, 130), (FRAME_SIZE, 130), (160, -20), (160, FRAME_SIZE), (-900, 130)]
)
def test_out_of_frame_texels_have_zero_alpha(origin):
    pose = make_pose(origin=origin)
    center_distance = np.abs(
        pose.project_vertices(FULL_GRID.mean_points)[:, :2] - (FRAME_SIZE - 1) / 2
    ).max(axis=1)
    alpha, full_alpha = extract_alpha(pose).ravel(), extract_alpha(make_pose()).ravel()
    # Alpha is interpolated over cells of a few millimeters.
    assert not alpha[(center_distance > FRAME_SIZE / 2 + 8) & SKIN_MASK.ravel()].any()
    inside = (center_distance < FRAME_SIZE / 2 - 8) & SKIN_MASK.ravel()
    assert (alpha[inside] == full_alpha[inside]).all()


@fast_settings
@given(rngs, st.floats(-50, 50), st.floats(-25, 25), st.floats(-180, 180))
def test_extraction_inverts_rendering(rng, yaw, pitch, roll):
    color, pose = make_smooth_texture(rng), make_pose(yaw, pitch, roll, origin=(160, 160))
    extracted = extract_texture(render_mean_face(color, pose), MODEL.mean, pose)
    visible = (extracted[..., 3] > 100) & SKIN_MASK
    assert visible.sum() > 0.3 * SKIN_MASK.sum()
    assert cv2.absdiff(extracted[..., :3], color)[visible].mean() < 2


def test_large_face_is_extracted_without_offset_or_aliasing():
    color, pose = (
        make_smooth_texture(np.random.default_rng(0)) // 2 + 64,
        make_pose(10, scale=3, origin=(450, 400)),
    )
    image = render_mean_face(color, pose, 900) + np.tile([[-60], [60]], (450, 1))
    extracted = extract_texture(image.clip(0, 255).astype(np.uint8), MODEL.mean, pose)
    assert cv2.absdiff(extracted[..., :3], color)[SKIN_MASK & (extracted[..., 3] > 100)].mean() < 1


def test_rendering_extracted_texture_reproduces_image(fit_face, astronaut):
    fit = fit_face(astronaut)
    color = extract_texture(astronaut, fit.observed, fit.pose)[..., :3].copy()
    points = fit.pose.project_vertices(MESH.append_rings(fit.observed))
    face_mask = cv2.fillConvexPoly(
        np.zeros((512, 512), np.uint8), cv2.convexHull(np.int32(points[:468, :2])), 1
    )
    error = cv2.absdiff(render_mesh(color, points, 512), astronaut)[face_mask > 0].mean()
    shift_error = cv2.absdiff(np.roll(astronaut, 1, axis=1), astronaut)[face_mask > 0].mean()
    assert error < 0.6 * shift_error


def test_render_uses_background_or_extrapolates_edge_colors():
    red, points = (
        np.full((224, 224, 3), (0, 0, 200), np.uint8),
        make_pose().project_vertices(MESH.append_rings(MODEL.mean)),
    )
    on_gray = render_mesh(red, points, FRAME_SIZE, GRAY_IMAGE)
    x, y, _ = points[mesh.NOSE_TIP].astype(int)
    assert (on_gray[y, x].tolist(), on_gray[0, 0].tolist()) == ([0, 0, 200], [128] * 3)
    assert np.abs(render_mesh(red, points, FRAME_SIZE) - np.array([0, 0, 200])).max() <= 1


def test_inpainting_mirrors_missing_texels():
    color = make_smooth_texture(np.random.default_rng(0))
    texture = np.dstack([color, np.full((224, 224), 255, np.uint8)])
    texture[:, :80] = (255, 0, 255, 0)
    inpainted = inpaint_texture(texture)
    assert cv2.absdiff(inpainted[:, 90:], color[:, 90:]).max() <= 1
    assert cv2.absdiff(inpainted[:, :80], cv2.flip(color, 1)[:, :80]).max() <= 1
