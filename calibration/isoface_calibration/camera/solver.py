"""Estimate camera intrinsics and board poses, and compute reprojection errors."""

import math
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import cv2
import numpy as np
from scipy.optimize import least_squares

from isoface import Camera, IsofaceError
from isoface.utils.array_types import FloatArray
from isoface_calibration.camera.board import BoardView

JACKKNIFE_FOLD_COUNT = 5
TERMINATION_CRITERIA = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 50, 1e-8)
FISHEYE_INITIAL_FOCAL_LENGTHS = 0.3, 0.5, 0.8  # fractions of the longer image side


class BoardPose(NamedTuple):
    """The orientation of a board in one view, and its residuals."""

    normal: FloatArray  # (3,) in the camera frame
    errors: FloatArray  # (N,) reprojection errors in pixels


def compute_rms(errors: FloatArray) -> float:
    return math.sqrt(np.mean(errors**2))


def solve_camera(views: Sequence[BoardView], size: tuple[int, int], model: str) -> Camera:
    """Zhang's method, or Kannala and Brandt's for `equidistant`."""
    fits = []
    if model == "equidistant":  # OpenCV's fisheye fit diverges from a poor initial guess
        for fraction in FISHEYE_INITIAL_FOCAL_LENGTHS:
            with suppress(cv2.error):
                fits.append(_solve_fisheye(views, size, fraction * max(size)))
    else:
        with suppress(cv2.error):
            fits.append(_solve_pinhole(views, size, model))
    for _, k, d in sorted((fit for fit in fits if math.isfinite(fit[0])), key=lambda fit: fit[0]):
        with suppress(IsofaceError):
            if camera := Camera.from_camera_info(*size, k.ravel(), d.ravel()[:8], model):
                return camera
    raise IsofaceError(
        f"The {model} fit did not converge; check --squares, and tilt the board in several "
        "directions."
    )


def _solve_pinhole(views: Sequence[BoardView], size: tuple[int, int], model: str) -> Any:
    flags = cv2.CALIB_RATIONAL_MODEL if model == "rational_polynomial" else 0
    object_points, image_points = zip(*views, strict=True)
    k, d = np.eye(3), np.zeros(8 if flags else 5)
    return cv2.calibrateCamera(
        object_points, image_points, size, k, d, flags=flags, criteria=TERMINATION_CRITERIA
    )[:3]


def _solve_fisheye(views: Sequence[BoardView], size: tuple[int, int], focal_length: float) -> Any:
    k = np.array([[focal_length, 0, size[0] / 2], [0, focal_length, size[1] / 2], [0, 0, 1]])
    fisheye: Any = cv2.fisheye  # its flag values differ between OpenCV 4 and 5
    flags = fisheye.CALIB_USE_INTRINSIC_GUESS | fisheye.CALIB_RECOMPUTE_EXTRINSIC
    flags |= fisheye.CALIB_FIX_SKEW
    object_points = [view.object_points[None].astype(float) for view in views]
    image_points = [view.image_points[None].astype(float) for view in views]
    d = np.zeros(4)
    return fisheye.calibrate(
        object_points, image_points, size, k, d, flags=flags, criteria=TERMINATION_CRITERIA
    )[:3]


def estimate_focal_uncertainty(views: Sequence[BoardView], camera: Camera) -> float:
    """Return the focal length's relative standard error, by a jackknife over groups of views.

    The fit's covariance assumes independent corner errors, which does not hold for a bent board
    or a moving camera.
    """
    size = camera.width, camera.height
    subsets = [
        [v for i, v in enumerate(views) if i % JACKKNIFE_FOLD_COUNT != fold]
        for fold in range(JACKKNIFE_FOLD_COUNT)
    ]
    refits = [solve_camera(subset, size, camera.distortion_model) for subset in subsets]
    std = np.std([(refit.fx / camera.fx, refit.fy / camera.fy) for refit in refits], axis=0)
    return float(std.max() * math.sqrt(JACKKNIFE_FOLD_COUNT - 1))


def estimate_board_pose(view: BoardView, camera: Camera) -> BoardPose:
    """Minimize the reprojection error over the board's pose, with `camera` fixed."""
    rays = np.array([camera.compute_ray(x, y).direction for x, y in view.image_points.tolist()])
    object_points = view.object_points.astype(float)
    _, *initial_pose = cv2.solvePnP(
        object_points, rays[:, :2] / np.maximum(rays[:, 2:], 0.05), np.eye(3), np.zeros(4)
    )

    def compute_residuals(pose: FloatArray) -> FloatArray:
        return np.asarray(_project_points(object_points, pose, camera) - view.image_points).ravel()

    solution = least_squares(
        compute_residuals, np.ravel(initial_pose), method="lm", x_scale="jac", max_nfev=200
    )
    errors = np.linalg.norm(solution.fun.reshape(-1, 2), axis=1)
    return BoardPose(cv2.Rodrigues(solution.x[:3])[0][:, 2], errors)


def _project_points(points: FloatArray, pose: FloatArray, camera: Camera) -> FloatArray:
    k = np.array([[camera.fx, 0, camera.cx], [0, camera.fy, camera.cy], [0, 0, 1]])
    d = np.array(camera.distortion + (0.0,) * 8)
    if camera.distortion_model == "equidistant":
        image_points, _ = cv2.fisheye.projectPoints(points[None], pose[:3], pose[3:], k, d[:4])
    else:
        image_points, _ = cv2.projectPoints(points, pose[:3], pose[3:], k, d[:8])
    return image_points.reshape(-1, 2)
