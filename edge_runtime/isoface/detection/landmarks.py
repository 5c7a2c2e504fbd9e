"""Prediction of the 468 3D face landmarks in a region of interest (ROI)."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from isoface.backends import Runner
from isoface.geometry import mesh
from isoface.geometry.shape_model import load_topology
from isoface.geometry.transforms import Box, RotatedRoi, warp_roi
from isoface.utils.array_types import FloatArray, ImageArray

INPUT_SIZE = 192
ROI_SCALE = 1.5  # the network was trained on faces that fill two thirds of its input
FACE_HALF_WIDTH = 0.21  # fraction of the ROI side
PROFILE_ROI_SHIFT = 0.08  # fraction of the ROI side; a shift toward the nose improves profiles


@dataclass(frozen=True, eq=False)
class Landmarks:
    points: FloatArray  # (468, 3) pixels; depth increases away from the camera
    keypoints: FloatArray  # (5, 2) pixels: eyes, nose and mouth corners, for crop alignment
    presence: float  # the network's face presence logit
    roi: RotatedRoi  # derived from `points`, for the next pass
    box: Box  # the bounding box of `points`; not clipped to the frame

    @property
    def size(self) -> float:
        """The height from forehead to chin, in pixels."""
        return self.roi.side / ROI_SCALE

    @property
    def is_low_confidence(self) -> bool:
        """Whether the landmark network rejects the face, as with small faces and full profiles."""
        return self.presence <= 0


def estimate_roll(eye_axis: Sequence[float], vertical_axis: Sequence[float]) -> float:
    """Return the roll in radians from two image vectors, since `eye_axis` vanishes in profile."""
    return math.atan2(eye_axis[1] - vertical_axis[0], eye_axis[0] + vertical_axis[1])


def make_landmarks(points: FloatArray, presence: float) -> Landmarks:
    eye_axis = (points[mesh.RIGHT_EYE_OUTER] - points[mesh.LEFT_EYE_OUTER]).tolist()
    angle = estimate_roll(eye_axis, (points[mesh.CHIN] - points[mesh.FOREHEAD]).tolist())
    cos, sin = math.cos(angle), math.sin(angle)
    axes = np.array([[cos, sin, 0], [-sin, cos, 0], [1, 0, 0], [0, 1, 0]], np.float32)
    projected = axes @ points.T
    u0, v0, x0, y0 = projected.min(axis=1).tolist()
    u1, v1, x1, y1 = projected.max(axis=1).tolist()
    side = ROI_SCALE * max(u1 - u0, v1 - v0, 1.0)
    yaw_sine = eye_axis[2] / (math.hypot(*eye_axis) + 1e-6)
    u, v = (u0 + u1) / 2 + PROFILE_ROI_SHIFT * side * yaw_sine**3, (v0 + v1) / 2
    roi = RotatedRoi(u * cos - v * sin, u * sin + v * cos, side, angle)
    return Landmarks(
        points, (mesh.KEYPOINT_WEIGHTS @ points)[:, :2], presence, roi, (x0, y0, x1, y1)
    )


def _mask_neighbors(
    crop: ImageArray, to_frame: FloatArray, roi: RotatedRoi, neighbor_regions: Sequence[RotatedRoi]
) -> None:
    """Mask adjacent faces in `crop`; otherwise the landmarks can lock onto a neighbor's eye."""
    for neighbor in neighbor_regions:
        dx, dy, side_sum = neighbor.x - roi.x, neighbor.y - roi.y, roi.side + neighbor.side
        if (
            0.14 * side_sum < (distance := math.hypot(dx, dy)) < 0.33 * side_sum
            and neighbor.side > roi.side / 2
        ):
            normal = np.array([dx, dy]) @ to_frame[:, :2] * (INPUT_SIZE**2 / roi.side / distance)
            tangent = normal[::-1] * (1, -1)
            edge = INPUT_SIZE / 2 + normal * max(distance / side_sum, FACE_HALF_WIDTH)
            corners = [
                edge + tangent,
                edge + tangent + normal,
                edge - tangent + normal,
                edge - tangent,
            ]
            cv2.fillConvexPoly(crop, np.array(corners, np.int32), (110, 110, 110))


class Landmarker:
    def __init__(self, runner: Runner) -> None:
        self._runner = runner

    def predict_landmarks(
        self,
        image: ImageArray,
        rois: Sequence[RotatedRoi],
        neighbor_regions: Sequence[RotatedRoi] = (),
        *,
        mirrored: bool = False,
    ) -> list[Landmarks]:
        """Run the network on all `rois` in one batch, flipped horizontally if `mirrored`.

        `neighbor_regions` holds the ROIs of the faces in `image`, and may include `rois`.
        """
        if not rois:
            return []
        transforms = [roi.compute_transform(INPUT_SIZE) for roi in rois]
        if mirrored:
            for transform in transforms:
                transform[:, 2] += (INPUT_SIZE - 1) * transform[:, 0]
                transform[:, 0] *= -1
        crops = np.stack([warp_roi(image, transform, INPUT_SIZE) for transform in transforms])
        for crop, transform, roi in zip(crops, transforms, rois, strict=True):
            _mask_neighbors(crop, transform, roi, neighbor_regions)
        output = self._runner.run({"image": crops})
        meshes = (
            output["points"][:, load_topology().mirror_indices] if mirrored else output["points"]
        )
        faces = []
        for transform, points, presence in zip(
            transforms, meshes, output["presence"].tolist(), strict=True
        ):
            (xx, xy, x), (yx, yy, y) = transform.tolist()
            linear = np.array([[xx, yx, 0], [xy, yy, 0], [0, 0, math.hypot(xx, yx)]], np.float32)
            # The network's origin is the pixel corner; OpenCV's is the pixel center.
            shift = np.array([x - (xx + xy) / 2, y - (yx + yy) / 2, 0], np.float32)
            faces.append(make_landmarks(points @ linear + shift, presence))
        return faces
