"""Simulated cameras. Projection uses OpenCV, independently of isoface's camera model."""

import math
from functools import cache

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from isoface import Camera
from isoface.geometry.pose import euler_to_rotation
from isoface.geometry.shape_fit import fit_pose
from support.synthetic_faces import MODEL

WEBCAM = Camera(640, 480, 560, 556, 326, 233, (-0.22, 0.09, 0.002, -0.001, -0.01))
WIDE = Camera(
    640,
    480,
    380,
    380,
    315,
    244,
    (0.5, 0.02, 0.001, 0.002, 0, 0.85, 0.03, 0),
    "rational_polynomial",
)
FISHEYE = Camera(640, 480, 270, 271, 322, 236, (-0.03, 0.01, -0.004, 0.001), "equidistant")
LENSES = [WEBCAM, WIDE, FISHEYE]


def make_camera_matrix(camera):
    return np.array([[camera.fx, 0, camera.cx], [0, camera.fy, camera.cy], [0, 0, 1]], float)


def project_points(camera, points):
    """Project (N, 3) camera-frame `points` to (N, 2) pixels."""
    model = cv2.fisheye if camera.distortion_model == "equidistant" else cv2
    zero, d = np.zeros(3), np.array(camera.distortion, float)
    pixels, _ = model.projectPoints(
        np.array([points], float), zero, zero, make_camera_matrix(camera), d
    )
    return pixels.reshape(-1, 2)


def unproject_pixels(camera, pixels):
    """Unproject (N, 2) `pixels` to (N, 3) rays with z = 1."""
    pixels = np.array(pixels, float)
    intrinsics = make_camera_matrix(camera), np.array(camera.distortion, float)
    model = cv2.fisheye if camera.distortion_model == "equidistant" else cv2
    rays = np.ones((len(pixels), 3))
    rays[:, :2] = model.undistortPoints(pixels[None], *intrinsics).reshape(-1, 2)
    for _ in range(0 if model is cv2.fisheye else 12):  # OpenCV stops after five iterations
        rays[:, :2] += (pixels - project_points(camera, rays)) / (camera.fx, camera.fy)
    return rays


def compute_ray_rotation(camera, pixel):
    """Return a rotation whose z axis is the viewing ray of `pixel`."""
    (ray,) = unproject_pixels(camera, [pixel])
    axis = np.cross((0, 0, 1), ray)
    length = np.linalg.norm(axis)
    return Rotation.from_rotvec(axis / (length or 1) * math.atan(length)).as_matrix()


def simulate_head_pose(camera, pixel, angles, distance_m):
    """Return the pose fitted to the projected mean head, and the true rotation and position."""
    view = compute_ray_rotation(camera, pixel)
    rotation, position = view @ euler_to_rotation(*angles), view[:, 2] * distance_m
    head = MODEL.mean @ rotation.T / 1000
    pixels, in_view = project_points(camera, head + position), head @ view
    # The landmark network's depth is along the ray, scaled by the face's apparent size.
    scale = math.sqrt(pixels.var(axis=0).sum() / in_view[:, :2].var(axis=0).sum())
    pose = fit_pose(MODEL.mean, np.column_stack([pixels, in_view[:, 2] * scale]), MODEL.rigidity)
    return pose, rotation, position


@cache
def _compute_oversampled_rays(camera):
    """Return (2H, 2W, 3) rays, interpolated from every eighth pixel of a padded image."""
    y, x = np.mgrid[-1 : camera.height // 8 + 1, -1 : camera.width // 8 + 1] * 8 + 3.5
    rays = unproject_pixels(camera, np.column_stack([x.ravel(), y.ravel()]))
    rays = (rays / np.linalg.norm(rays, axis=1, keepdims=True)).reshape(*x.shape, 3)
    return cv2.resize(rays.astype(np.float32), None, fx=16, fy=16)[16:-16, 16:-16].copy()


def render_board_images(camera, board, image_count, *, max_tilt=35, max_offset=0.3, seed=0):
    """Yield blurred, noisy BGR images of `board`, at random poses within `max_offset` of center."""
    rng, pixels_per_mm = np.random.default_rng(seed), 80 / board.square_mm
    page = np.pad(board.render_image(80), 80, constant_values=255)
    page = cv2.GaussianBlur(page, (0, 0), 1)
    page_center = (np.array(page.shape[::-1]) - 1) / 2
    size = np.array([camera.width, camera.height])
    for _ in range(image_count):
        (ray,) = unproject_pixels(camera, [size * (0.5 + rng.uniform(-max_offset, max_offset, 2))])
        ray /= np.linalg.norm(ray)
        angles = rng.uniform(-1, 1, 3) * (max_tilt, max_tilt, 25)
        if max_tilt and camera is FISHEYE:  # rotate the board toward the lens, as a user would
            angles[:2] += np.degrees([-ray[1], ray[0]])
        axes = Rotation.from_euler("xyz", angles, degrees=True).as_matrix()[:, :2] / pixels_per_mm
        distance = camera.fx * board.columns * board.square_mm / rng.uniform(270, 380)
        homography = np.column_stack([axes, ray * distance - axes @ page_center])
        x, y, w = cv2.split(
            cv2.transform(_compute_oversampled_rays(camera), np.linalg.inv(homography))
        )
        w = np.maximum(w, 1e-9)
        oversampled = cv2.remap(page, x / w, y / w, cv2.INTER_LINEAR, borderValue=120)
        gray = cv2.GaussianBlur(cv2.resize(oversampled, tuple(size.tolist())), (0, 0), 0.7)
        noisy = gray * 0.75 + 30 + 3 * rng.standard_normal(gray.shape, np.float32)
        yield cv2.cvtColor(noisy.astype(np.uint8), cv2.COLOR_GRAY2BGR)
