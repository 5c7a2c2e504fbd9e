import math
from dataclasses import replace

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from isoface import Camera, IsofaceError, Recognizer
from isoface.geometry.pose import transform_to_camera_frame
from isoface.media.camera_info import format_camera_info
from support.lenses import (
    FISHEYE,
    LENSES,
    WEBCAM,
    compute_ray_rotation,
    project_points,
    simulate_head_pose,
    unproject_pixels,
)
from support.synthetic_faces import compute_rotation_error, fast_settings

K = [500, 0, 320, 0, 510, 240, 0, 0, 1]
lenses = st.sampled_from(LENSES)
pixel_positions = st.tuples(st.floats(64, 576), st.floats(48, 432))


@fast_settings
@given(lenses, st.floats(0, 639), st.floats(20, 459))
def test_ray_reprojects_to_source_pixel(camera, x, y):
    assert project_points(camera, [camera.compute_ray(x, y).direction])[0] == pytest.approx(
        (x, y), abs=0.03
    )


@fast_settings
@given(lenses, pixel_positions)
def test_magnification_and_roll_match_projected_circle(camera, pixel):
    circle = np.exp(1j * np.linspace(0, 2 * np.pi, 16, endpoint=False)) / 1000
    points = np.column_stack([circle.real, circle.imag, np.ones(16)])
    projected = project_points(camera, points @ compute_ray_rotation(camera, pixel).T) @ (1, 1j)
    gain = np.mean(projected / circle)
    _, magnification, roll = camera.compute_ray(*pixel)
    assert magnification == pytest.approx(abs(gain), rel=1e-3)
    assert roll == pytest.approx(np.angle(gain), abs=1e-3)


@fast_settings
@given(lenses, pixel_positions, st.tuples(*[st.floats(-20, 20)] * 3), st.floats(1, 4))
def test_head_pose_is_recovered_under_lens_distortion(camera, pixel, angles, distance_m):
    pose, rotation, position = simulate_head_pose(camera, pixel, angles, distance_m)
    actual_rotation, actual_position = transform_to_camera_frame(pose, camera)
    assert compute_rotation_error(actual_rotation, rotation) < 4
    assert np.linalg.norm(actual_position - position) < 0.04 * distance_m


def test_fisheye_ray_can_exceed_90_degrees():
    camera = Camera(1000, 1000, 250, 250, 500, 500, (), "equidistant")
    direction = camera.compute_ray(500 + 250 * math.radians(100), 500).direction
    assert direction == pytest.approx((0.9848, 0, -0.1736), abs=1e-3)


@fast_settings
@given(lenses, st.tuples(*[st.floats(-5, 5)] * 4), st.tuples(*[st.floats(-3000, 3000)] * 2))
def test_non_monotonic_distortion_yields_finite_ray(camera, coefficients, pixel):
    direction, magnification, roll = replace(camera, distortion=coefficients).compute_ray(*pixel)
    assert np.linalg.norm(direction) == pytest.approx(1)
    assert 0 < magnification < math.inf
    assert math.isfinite(roll)


@fast_settings
@given(lenses, pixel_positions)
def test_scaled_camera_preserves_rays(camera, pixel):
    small = camera.scale_to_size(320, 240).compute_ray(*((np.array(pixel) + 0.5) / 2 - 0.5))
    large = camera.compute_ray(*pixel)
    assert small.direction == pytest.approx(large.direction, abs=1e-3)
    assert small.magnification == pytest.approx(large.magnification / 2, rel=1e-3)


def test_from_camera_info_accepts_driver_variants():
    pinhole = Camera(640, 480, 500, 510, 320, 240)
    assert Camera.from_camera_info(640, 480, np.array(K), [], "") == pinhole
    assert Camera.from_camera_info(640, 480, K, [], "none") == pinhole
    assert Camera.from_camera_info(0, 0, [0] * 9, [], "") is None
    fisheye = Camera.from_camera_info(640, 480, K, [0.1, 0, 0, 0, 0], "fisheye")
    assert fisheye.distortion_model == "equidistant"


@pytest.mark.parametrize(
    ("fields", "expected_error"),
    [
        ((640, 480, K[:4]), "9 numbers"),
        ((0, 0, K), "size"),
        ((640, 480, [math.nan, *K[1:]]), "finite"),
        ((640, 480, [-500, *K[1:]]), "focal"),
        ((640, 480, K, [0.9], "fov"), "'fov' is not supported"),
        ((640, 480, K, [0.1] * 14), "at most 8"),
    ],
)
def test_invalid_camera_info_is_rejected(fields, expected_error):
    with pytest.raises(IsofaceError, match=expected_error):
        Camera.from_camera_info(*fields)


@pytest.fixture(scope="module")
def fisheye_recognizer(tmp_path_factory):
    path = tmp_path_factory.mktemp("camera") / "fisheye.yaml"
    path.write_text(format_camera_info(FISHEYE, "front"))
    with Recognizer(camera_info=path) as recognizer:
        yield recognizer


def render_through_lens(camera, portrait, view):
    """Render `portrait` on a plane 0.6 m along the z axis of `view`, at 1.5 mm per pixel."""
    pixels = np.mgrid[: camera.height, : camera.width][::-1].reshape(2, -1).T
    rays = (unproject_pixels(camera, pixels) @ view).reshape(camera.height, camera.width, 3)
    coordinates = rays[..., :2] / np.maximum(rays[..., 2:], 1e-3) * 400 + (225, 120)
    return cv2.remap(portrait, coordinates.astype(np.float32), None, cv2.INTER_LINEAR)


def test_real_face_position_is_consistent_at_image_edge(fisheye_recognizer, astronaut):
    views = [compute_ray_rotation(FISHEYE, pixel) for pixel in [(322, 236), (540, 150)]]
    faces = [
        fisheye_recognizer.identify(render_through_lens(FISHEYE, astronaut, view))[0]
        for view in views
    ]
    center, edge = (face.position @ view for face, view in zip(faces, views, strict=True))
    assert np.linalg.norm(edge - center) < 0.06 * center[2]


def test_camera_argument_overrides_setting(fisheye_recognizer, astronaut):
    frame = np.pad(astronaut[:364], ((116, 0), (100, 28), (0, 0)))  # face on the optical axis
    for find_faces in (
        fisheye_recognizer.identify,
        lambda *a: fisheye_recognizer.process(a[0], None, *a[1:]).faces,
    ):
        ratio = find_faces(frame, WEBCAM)[0].position[2] / find_faces(frame)[0].position[2]
        assert ratio == pytest.approx(WEBCAM.fx / FISHEYE.fx, rel=0.1)
    with pytest.raises(IsofaceError, match=r"isoface\.Camera, not dict"):
        fisheye_recognizer.identify(frame, {"fx": 500})


def test_aspect_mismatch_warns_once_and_uses_field_of_view(fisheye_recognizer, astronaut, caplog):
    (expected,) = fisheye_recognizer.identify(astronaut, Camera.from_field_of_view(512, 512, 65))
    for _ in range(2):
        assert fisheye_recognizer.identify(astronaut)[0].position == expected.position
    assert caplog.text.count("is for 640×480 and the image is 512×512") == 1
