"""The images that the methods compare: texture maps, crops and renders, with pose noise."""

from dataclasses import dataclass
from functools import cache

import cv2
import numpy as np

from isoface.detection.landmarks import Landmarks
from isoface.gallery.records import CROP_SIZE
from isoface.geometry import mesh
from isoface.geometry.pose import FRONTAL, Pose, ViewAngles, euler_to_rotation
from isoface.geometry.shape_fit import ShapeFit, fit_pose
from isoface.geometry.shape_model import ShapeModel, load_topology
from isoface.geometry.transforms import fit_similarity
from isoface.recognition.alignment import (
    align_crop,
    compute_alignment_template,
    render_aligned_face,
)
from isoface.texture.extraction import GRID_SIZE, compute_viewing_alpha, extract_texture
from isoface.texture.rendering import LOW_ALPHA, inpaint_texture
from isoface.texture.uv_layout import build_uv_grid
from isoface.utils.array_types import FloatArray, ImageArray, MaskArray
from isoface_calibration.study.conditions import MEAN
from isoface_calibration.study.features import FeatureInput

# The four eye corners, the nose tip and wings, and the mouth corners.
KEYPOINT_INDICES = [mesh.IBUG_68[i] for i in (36, 39, 42, 45, 30, 31, 35, 48, 54)]
NO_POSE_ERROR = np.zeros(3)


def perturb_pose(pose: Pose, error: FloatArray, pivot: FloatArray) -> Pose:
    """Rotate by `error`, (3,) degrees of yaw, pitch and roll, about the head-frame `pivot`."""
    rotation = euler_to_rotation(*error.tolist()) @ pose.rotation
    return Pose(rotation, pose.scale, pose.project_vertices(pivot) - pose.scale * rotation @ pivot)


@cache
def _get_landmark_normals() -> FloatArray:
    column, row = (load_topology().uv[KEYPOINT_INDICES] * GRID_SIZE).astype(np.intp).T
    return np.asarray(build_uv_grid(GRID_SIZE).normals[row * GRID_SIZE + column])


def _compute_landmark_visibility(view: ViewAngles) -> MaskArray:
    return compute_viewing_alpha(_get_landmark_normals() @ -view.rotation[2]) > LOW_ALPHA


def _map_landmarks_to_crop(points: FloatArray, anchors: FloatArray, view: ViewAngles) -> FloatArray:
    """Return the (9, 2) keypoints of (468, 3) `points` in the crop aligned on (5, 2) `anchors`."""
    to_crop = fit_similarity(anchors, compute_alignment_template(view))
    return np.asarray(points[KEYPOINT_INDICES, :2] @ to_crop[:, :2].T + to_crop[:, 2])


@dataclass(frozen=True, eq=False)
class FittedFace:
    landmarks: Landmarks
    fit: ShapeFit
    model: ShapeModel

    def get_vertices(self, shape: str) -> FloatArray:
        return self.model.mean if shape == MEAN else self.fit.vertices

    def estimate_pose(self, shape: str, error: FloatArray = NO_POSE_ERROR) -> Pose:
        vertices, weights = self.get_vertices(shape), self.model.rigidity
        pose = fit_pose(vertices, self.landmarks.points, weights)
        # A pose estimator with a rotation error still aligns the landmarks with the face.
        return perturb_pose(pose, error, vertices[KEYPOINT_INDICES].mean(axis=0))

    def extract_texture_map(
        self, image: ImageArray, shape: str, error: FloatArray = NO_POSE_ERROR
    ) -> ImageArray:
        """Sample at the projected shape, as in the paper, and not at the detected landmarks."""
        return extract_texture(image, self.get_vertices(shape), self.estimate_pose(shape, error))

    def normalize_pose(
        self, image: ImageArray, shape: str, error: FloatArray = NO_POSE_ERROR
    ) -> FeatureInput:
        texture = self.extract_texture_map(image, shape, error)
        resized = cv2.resize(texture, (CROP_SIZE, CROP_SIZE), interpolation=cv2.INTER_AREA)
        visibility, coordinates = (
            resized[..., 3] > LOW_ALPHA,
            load_topology().uv[KEYPOINT_INDICES] * CROP_SIZE,
        )
        column, row = coordinates.astype(np.intp).T
        neutral = self.model.mean if shape == MEAN else self.fit.statistics.shape
        return FeatureInput(
            cv2.cvtColor(resized, cv2.COLOR_BGRA2BGR),
            coordinates - 0.5,
            visibility[row, column],
            visibility,
            render_aligned_face(inpaint_texture(texture), neutral, FRONTAL),
        )

    def crop_upright(
        self, image: ImageArray, error: FloatArray = NO_POSE_ERROR
    ) -> tuple[FeatureInput, ViewAngles]:
        """Return the crop with its roll removed, and the view estimated on the mean shape."""
        view, anchors = self.estimate_pose(MEAN, error).view, self.landmarks.keypoints
        roll, center = euler_to_rotation(0, 0, error[2])[:2, :2], anchors.mean(axis=0)
        anchors = (anchors - center) @ roll.T + center
        coordinates = _map_landmarks_to_crop(self.landmarks.points, anchors, view)
        return FeatureInput(
            align_crop(image, anchors, view), coordinates, _compute_landmark_visibility(view)
        ), view


def render_input(texture_map: ImageArray, vertices: FloatArray, view: ViewAngles) -> FeatureInput:
    rotated = vertices @ view.rotation.T
    coordinates = _map_landmarks_to_crop(rotated, mesh.KEYPOINT_WEIGHTS @ rotated[:, :2], view)
    return FeatureInput(
        render_aligned_face(texture_map, vertices, view),
        coordinates,
        _compute_landmark_visibility(view),
    )
