"""Head pose propagation by optical flow, for the frames between two landmark predictions."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from isoface.geometry.pose import Pose
from isoface.geometry.transforms import RotatedRoi
from isoface.utils.array_types import FloatArray, ImageArray

PATCH_SIZE = 72  # side of the resampled ROI, in pixels
# High-contrast vertices that move rigidly with the skull: brows, eye corners and nose.
RIGID_VERTICES = np.array(
    [70, 105, 107, 336, 334, 300, 33, 133, 362, 263, 168, 4, 98, 327, 205, 425]
)
WINDOW_SIZE, MAX_PYRAMID_LEVEL = (11, 11), 1
TERMINATION_CRITERIA = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 8, 0.03)
MAX_RESIDUAL = 0.75  # patch pixels, root mean square
MAX_ROTATION = math.radians(9)  # above it, the appearance no longer matches the key frame


def _resample_patch(window: ImageArray) -> ImageArray:
    """Return a (72, 72) grayscale patch, 2× oversampled so that large faces do not alias."""
    oversampled = cv2.cvtColor(
        cv2.resize(window, (2 * PATCH_SIZE, 2 * PATCH_SIZE)), cv2.COLOR_BGR2GRAY
    )
    return cv2.resize(oversampled, (PATCH_SIZE, PATCH_SIZE))


@dataclass(frozen=True, eq=False)
class KeyFrame:
    """A face at its last landmark prediction. Flow is always relative to it, to prevent drift."""

    roi: RotatedRoi
    pose: Pose
    window: tuple[slice, slice]  # rows and columns of the frame
    patch: ImageArray
    step: float  # frame pixels per patch pixel
    points: FloatArray  # (N, 2) the rigid vertices, in patch coordinates
    centroid: FloatArray  # (3,) of the rigid vertices, in frame coordinates
    design_matrix: FloatArray  # (2N, 6): maps motion parameters to displacements of `points`
    pseudoinverse: FloatArray  # (6, 2N) of `design_matrix`


def make_key_frame(
    image: ImageArray, points: FloatArray, roi: RotatedRoi, pose: Pose
) -> KeyFrame | None:
    """`pose` is the fit to (468, 3) `points`. Return None if a rigid vertex leaves the patch."""
    height, width = image.shape[:2]
    side = min(math.ceil(roi.side), height, width)
    left = min(max(round(roi.x - side / 2), 0), width - side)
    top = min(max(round(roi.y - side / 2), 0), height - side)
    step, rigid = side / PATCH_SIZE, points[RIGID_VERTICES]
    patch_points = (rigid[:, :2] - np.array([left - 0.5, top - 0.5], np.float32)) / step - 0.5
    if patch_points.min() < 2 or patch_points.max() > PATCH_SIZE - 3:
        return None
    centroid = rigid.sum(axis=0) / len(rigid)
    # dx = a x - b y + c z + e and dy = b x + a y + d z + f: a rigid motion, to first order.
    x, y, z = (rigid - centroid).T / step
    design = np.zeros((2 * len(rigid), 6), np.float32)
    design[0::2, 0], design[0::2, 1], design[0::2, 2], design[0::2, 4] = x, -y, z, 1
    design[1::2, 0], design[1::2, 1], design[1::2, 3], design[1::2, 5] = y, x, z, 1
    pseudoinverse = cv2.invert(design.T @ design)[1] @ design.T
    window = (slice(top, top + side), slice(left, left + side))
    patch = _resample_patch(image[window])
    return KeyFrame(roi, pose, window, patch, step, patch_points, centroid, design, pseudoinverse)


def propagate_pose(
    key: KeyFrame, image: ImageArray, predicted_roi: RotatedRoi, tolerance: float = 1.0
) -> Pose | None:
    """Return the head pose in a later `image`, or None if the flow is not a small rigid motion."""
    shift = (predicted_roi.x - key.roi.x) / key.step, (predicted_roi.y - key.roi.y) / key.step
    tracked, is_tracked, _ = cv2.calcOpticalFlowPyrLK(
        key.patch,
        _resample_patch(image[key.window]),
        key.points,
        key.points + np.array(shift, np.float32),
        winSize=WINDOW_SIZE,
        maxLevel=MAX_PYRAMID_LEVEL,
        criteria=TERMINATION_CRITERIA,
        flags=cv2.OPTFLOW_USE_INITIAL_FLOW,
    )
    flow = (tracked - key.points).ravel()
    motion = key.pseudoinverse @ flow
    residual = key.design_matrix @ motion - flow
    a, b, c, d, dx, dy = motion.tolist()
    is_rigid = (
        is_tracked.all()
        and residual @ residual <= len(RIGID_VERTICES) * (tolerance * MAX_RESIDUAL) ** 2
    )
    if not is_rigid or math.hypot(a, b, c, d) > tolerance * MAX_ROTATION:
        return None
    scale = math.hypot(1 + a, b)
    rotation = cv2.Rodrigues(np.array([-d, c, b], np.float32) / scale)[0]
    origin = scale * (rotation @ (key.pose.origin - key.centroid)) + key.centroid
    origin += np.array([dx * key.step, dy * key.step, 0], np.float32)
    return Pose(rotation @ key.pose.rotation, scale * key.pose.scale, origin)
