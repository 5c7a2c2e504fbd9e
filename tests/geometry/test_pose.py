import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from isoface.geometry import mesh
from isoface.geometry.camera import Camera
from isoface.geometry.pose import (
    ViewAngles,
    euler_to_rotation,
    rotation_to_euler,
    transform_to_camera_frame,
)
from isoface.geometry.shape_fit import fit_pose
from support.synthetic_faces import (
    MESH,
    MODEL,
    compute_rotation_error,
    euler_angles,
    fast_settings,
    make_pose,
)

NOSE, CROWN = (0, 0, -1), (0, -1, 0)


@fast_settings
@given(euler_angles)
def test_euler_angles_match_scipy_and_round_trip(angles):
    yaw, pitch, roll = angles
    rotation = euler_to_rotation(yaw, pitch, roll)
    expected = Rotation.from_euler("YXZ", [yaw, -pitch, roll], degrees=True).as_matrix()
    np.testing.assert_allclose(rotation, expected, atol=1e-6)
    assert rotation_to_euler(rotation) == pytest.approx(angles, abs=1e-3)


@pytest.mark.parametrize(
    ("angles", "head_axis", "expected"),
    [
        ((90, 0, 0), NOSE, (-1, 0, 0)),
        ((0, 90, 0), NOSE, (0, -1, 0)),
        ((0, 0, 90), CROWN, (1, 0, 0)),
    ],
    ids=["positive yaw is image-left", "positive pitch is up", "positive roll is clockwise"],
)
def test_euler_angle_sign_conventions(angles, head_axis, expected):
    np.testing.assert_allclose(euler_to_rotation(*angles) @ head_axis, expected, atol=1e-6)


@fast_settings
@given(euler_angles)
def test_view_angles_are_invariant_to_in_plane_rotation(angles):
    yaw, pitch, roll = angles
    pose = make_pose()
    pose.rotation[:] = euler_to_rotation(0, 0, roll) @ ViewAngles(yaw, pitch).rotation
    assert pose.view == pytest.approx((yaw, pitch), abs=1e-3)


@fast_settings
@given(euler_angles, st.floats(0.1, 20))
def test_unprojection_inverts_projection(angles, scale):
    pose = make_pose(*angles, scale)
    np.testing.assert_allclose(
        pose.unproject_points(pose.project_vertices(MODEL.mean)), MODEL.mean, atol=1e-3
    )


def test_field_of_view_spans_longer_side():
    camera = Camera.from_field_of_view(640, 480, 90)
    upright, half = Camera.from_field_of_view(480, 640, 90), 0.5**0.5
    assert camera.compute_ray(639.5, 239.5).direction == pytest.approx((half, 0, half))
    assert upright.compute_ray(239.5, -0.5).direction == pytest.approx((0, -half, half))


@fast_settings
@given(
    st.tuples(st.floats(-40, 40), st.floats(-25, 25), st.floats(-45, 45)),
    st.tuples(st.floats(-0.55, 0.55), st.floats(-0.35, 0.35)),
    st.floats(1, 4),
)
def test_head_pose_is_recovered_under_perspective_projection(angles, ray, depth):
    camera = Camera.from_field_of_view(1280, 720, 70)
    rotation, position = euler_to_rotation(*angles), np.array([*ray, 1]) * depth
    head = MODEL.mean @ rotation.T / 1000 + position
    pixels = camera.fx * head[:, :2] / head[:, 2:] + (camera.cx, camera.cy)
    # The landmark network's input is a face crop, so its depth axis is the viewing ray.
    along_ray = (head - position) @ position / np.linalg.norm(position)
    points = np.column_stack([pixels, along_ray * camera.fx / depth])
    pose = fit_pose(MODEL.mean, points, MODEL.rigidity)
    actual_rotation, actual_position = transform_to_camera_frame(pose, camera)
    assert compute_rotation_error(actual_rotation, rotation) < 3
    assert np.linalg.norm(actual_position - position) < 0.04 * np.linalg.norm(position)


def test_ibug_landmarks_are_ordered_and_symmetric():
    x, y, _ = MODEL.mean[list(mesh.IBUG_68)].T
    assert len(set(mesh.IBUG_68)) == 68
    assert set(MESH.mirror_indices[list(mesh.IBUG_68)]) == set(mesh.IBUG_68)
    for first, last in [(3, 15), (18, 27), (32, 36), (37, 40), (43, 46), (49, 55), (61, 65)]:
        assert (np.diff(x[first - 1 : last]) > 0).all()
    for first, last in [(40, 42), (46, 48), (55, 60), (65, 68)]:
        assert (np.diff(x[first - 1 : last]) < 0).all()
    assert (np.diff(y[:9]) > 0).all()
    assert (np.diff(y[27:31]) > 0).all()


def test_horizontal_flip_negates_yaw_and_roll(fit_face, carphone):
    frames = [cv2.resize(frame, None, fx=2, fy=2) for frame in carphone[::10]]
    original, mirrored = (
        np.array([rotation_to_euler(fit_face(frame).pose.rotation) for frame in images])
        for images in (frames, [cv2.flip(frame, 1) for frame in frames])
    )
    assert (np.abs(original).max(axis=0)[[0, 2]] > 8).all(), "the clip must contain yaw and roll"
    assert (np.abs(mirrored * (-1, 1, -1) - original).mean(axis=0) < 2).all()


@pytest.mark.parametrize("clockwise", [-30, 20])
def test_in_plane_rotation_changes_only_roll(fit_face, astronaut, clockwise):
    rotation = cv2.getRotationMatrix2D((225, 120), -clockwise, 1)
    upright, rolled = (
        fit_face(p).pose for p in (astronaut, cv2.warpAffine(astronaut, rotation, (512, 512)))
    )
    change = rotation_to_euler(rolled.rotation @ upright.rotation.T)
    assert change == pytest.approx((0, 0, clockwise), abs=3)
