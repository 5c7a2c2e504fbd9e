"""Regularized linear fit of pose, identity and expression to the landmarks."""

from dataclasses import dataclass

import cv2
import numpy as np

from isoface.geometry.pose import Pose
from isoface.geometry.shape_model import ShapeModel
from isoface.utils.array_types import FloatArray

# Landmark errors are strongly correlated, so this exceeds the error of a single landmark.
LANDMARK_NOISE_MM = 4.0
MAX_IDENTITY_WEIGHT = 30.0  # in frontal frames; above it, older frames decay exponentially


def fit_pose(vertices: FloatArray, points: FloatArray, weights: FloatArray) -> Pose:
    """Fit the weighted least-squares similarity from (N, 3) `vertices` to (N, 3) image `points`.

    The (N,) `weights` sum to 1. Uses Umeyama's method, which excludes reflections.
    """
    vertex_centroid, point_centroid = weights @ vertices, weights @ points
    centered = vertices - vertex_centroid
    weighted = centered.T * weights
    singular_values, u, vt = cv2.SVDecomp((weighted @ points).T)
    rotation = u @ vt
    if cv2.determinant(rotation) < 0:
        u[:, 2], singular_values[2] = -u[:, 2], -singular_values[2]
        rotation = u @ vt
    scale = float(singular_values.sum() / (weighted @ centered).trace())
    return Pose(rotation, scale, point_centroid - scale * (rotation @ vertex_centroid))


def _remove_similarity_motion(modes: FloatArray, model: ShapeModel) -> FloatArray:
    """Project out of (M, 468, 3) `modes` the motion that `fit_pose` absorbs, giving (M, 468 × 3).

    For example, opening the jaw includes a translation and a scaling. The pose-normalized landmarks
    lack that component, so a mode that retained it would bias the identity estimate.
    """
    axes = np.eye(3)[:, None]
    motions = np.concatenate(
        [model.mean[None], np.cross(axes, model.mean), axes.repeat(len(model.mean), axis=1)]
    ).reshape(7, -1)
    flat, weighted = modes.reshape(len(modes), -1), motions * model.rigidity.repeat(3)
    return np.asarray(flat - flat @ weighted.T @ np.linalg.solve(weighted @ motions.T, motions))


@dataclass(frozen=True, eq=False)
class ShapeStatistics:
    """Sufficient statistics of a person's shape over all frames so far, in constant memory."""

    information_vector: FloatArray  # (I,) weighted sum over the frames
    weight: float
    shape: FloatArray  # (468, 3) millimeters: the MAP estimate of the neutral shape


@dataclass(frozen=True, eq=False)
class ShapeFit:
    pose: Pose
    statistics: ShapeStatistics  # including this frame
    expression: FloatArray  # (E,) standard deviations
    vertices: FloatArray  # (468, 3) millimeters: identity and expression, in the head frame
    observed: FloatArray  # (468, 3) millimeters: the input landmarks, in the head frame


class ShapeFitter:
    """Precomputes the model's normal equations, so that a frame costs a few matrix products."""

    def __init__(self, model: ShapeModel) -> None:
        self.model = model
        identity = _remove_similarity_motion(model.identity, model)
        expression = _remove_similarity_motion(model.expression, model)
        ridge = LANDMARK_NOISE_MM**2 * np.eye(len(expression))
        to_expression = np.linalg.solve(expression @ expression.T + ridge, expression)
        # Marginalize the expression out of the identity estimate.
        informative = (identity - identity @ expression.T @ to_expression) / LANDMARK_NOISE_MM**2
        # In the eigenbasis of the per-frame information matrix, accumulation is element-wise.
        information, eigenvectors = np.linalg.eigh(informative @ identity.T)
        self._information = information.astype(np.float32)
        self._to_information = (eigenvectors.T @ informative).astype(np.float32)
        self._identity_basis = (eigenvectors.T @ identity).astype(np.float32)
        self._to_expression = to_expression.astype(np.float32)
        self._expression_basis = expression.astype(np.float32)
        self.empty_statistics = ShapeStatistics(
            np.zeros(len(identity), np.float32), 0.0, model.mean
        )

    def fit_landmarks(self, points: FloatArray, prior: ShapeStatistics | None = None) -> ShapeFit:
        """Fit (468, 3) landmark `points` in pixels, given the `prior` from earlier frames."""
        prior = prior or self.empty_statistics
        mean = self.model.mean
        pose = fit_pose(prior.shape, points, self.model.rigidity)
        observed = pose.unproject_points(points)
        # Down-weight off-axis faces: the landmark network extrapolates their occluded half.
        frame_weight = max(float(pose.rotation[2, 2]), 0.1) ** 4
        decay = min(1.0, MAX_IDENTITY_WEIGHT / (prior.weight + frame_weight))
        information_vector = decay * (
            prior.information_vector
            + frame_weight * (self._to_information @ (observed - mean).ravel())
        )
        weight = decay * (prior.weight + frame_weight)
        coefficients = information_vector / (1 + weight * self._information)
        shape = mean + (coefficients @ self._identity_basis).reshape(-1, 3)
        expression = self._to_expression @ (observed - shape).ravel()
        vertices = shape + (expression @ self._expression_basis).reshape(-1, 3)
        return ShapeFit(
            pose, ShapeStatistics(information_vector, weight, shape), expression, vertices, observed
        )
