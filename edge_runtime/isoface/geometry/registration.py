"""Registration of a dense morphable model to the 468-vertex face mesh."""

from dataclasses import dataclass

import numpy as np
from scipy.interpolate import RBFInterpolator
from scipy.spatial import KDTree

from isoface.geometry import mesh
from isoface.geometry.pose import Pose
from isoface.geometry.shape_fit import fit_pose
from isoface.geometry.shape_model import ShapeModel
from isoface.utils.array_types import FloatArray, IntArray, MaskArray

MATCH_NOISE_MM = 1.5  # standard deviation between two models' positions of one landmark
LIP_GAP_MM = 10.0
CANDIDATE_TRIANGLE_COUNT = 16
BARYCENTRIC_TOLERANCE = 0.3  # a point farther outside its nearest triangle is off the surface


@dataclass(frozen=True, eq=False)
class DenseModel:
    """A linear face model with its own mesh and frame; modes have unit standard deviation."""

    mean: FloatArray  # (V, 3)
    identity: FloatArray  # (I, V, 3)
    expression: FloatArray  # (E, V, 3); at least one opens the mouth
    triangles: IntArray  # (T, 3)
    landmarks: dict[int, int]  # face mesh vertex index to dense vertex index


def _fit_unweighted_similarity(source: FloatArray, target: FloatArray) -> Pose:
    return fit_pose(source, target, np.full(len(source), 1 / len(source)))


def _compute_open_mouth_shape(dense: DenseModel, scale: float) -> FloatArray:
    """Return a (V, 3) open-mouth shape: on closed lips, the nearest surface is ambiguous."""
    upper, lower = (dense.landmarks[lip] for lip in (mesh.UPPER_LIP, mesh.LOWER_LIP))
    gaps = np.linalg.norm(dense.expression[:, lower] - dense.expression[:, upper], axis=1)
    return np.asarray(
        dense.mean + dense.expression[gaps.argmax()] * LIP_GAP_MM * scale / gaps.max()
    )


def _deform_to_landmarks(model: ShapeModel, indices: list[int], targets: FloatArray) -> FloatArray:
    """Return the (468, 3) shape with the vertices at `indices` on (N, 3) head-frame `targets`."""
    modes = np.concatenate([model.identity, model.expression]).astype(np.float64)
    landmark_modes = modes[:, indices].reshape(len(modes), -1)
    coefficients = np.linalg.solve(
        landmark_modes @ landmark_modes.T + MATCH_NOISE_MM**2 * np.eye(len(modes)),
        landmark_modes @ (targets - model.mean[indices]).ravel(),
    )
    face = model.mean + np.tensordot(coefficients, modes, 1)
    interpolate_residual = RBFInterpolator(face[indices], targets - face[indices], kernel="linear")
    return np.asarray(face + interpolate_residual(face))


def project_onto_surface(
    points: FloatArray, vertices: FloatArray, triangles: IntArray
) -> tuple[IntArray, FloatArray, MaskArray]:
    """Return (N, 3) vertex indices, (N, 3) barycentric weights and an (N,) on-surface mask."""
    candidates = KDTree(vertices[triangles].mean(axis=1)).query(points, CANDIDATE_TRIANGLE_COUNT)[1]
    corners = vertices[triangles[candidates]]  # (N, candidate, corner, xyz)
    edges = corners[:, :, 1:] - corners[:, :, :1]
    edge_coordinates = np.einsum(
        "ntx,ntxs->nts", points[:, None] - corners[:, :, 0], np.linalg.pinv(edges)
    )
    barycentric = np.concatenate(
        [1 - edge_coordinates.sum(axis=2, keepdims=True), edge_coordinates], axis=2
    )
    weights = barycentric.clip(0) / barycentric.clip(0).sum(axis=2, keepdims=True)
    projections = np.einsum("ntc,ntcx->ntx", weights, corners)
    best = (
        np.arange(len(points)),
        np.linalg.norm(projections - points[:, None], axis=2).argmin(axis=1),
    )
    return (
        triangles[candidates[best]],
        weights[best],
        barycentric[best].min(axis=1) > -BARYCENTRIC_TOLERANCE,
    )


def resample_model(dense: DenseModel, template: ShapeModel) -> ShapeModel:
    """Resample `dense` at the 468 mesh vertices, in the frame and scale of `template`."""
    mesh_indices, dense_indices = list(dense.landmarks), list(dense.landmarks.values())
    alignment = _fit_unweighted_similarity(template.mean[mesh_indices], dense.mean[dense_indices])
    surface = alignment.unproject_points(_compute_open_mouth_shape(dense, alignment.scale))
    points = _deform_to_landmarks(template, mesh_indices, surface[dense_indices])
    corners, weights, on_surface = project_onto_surface(points, surface, dense.triangles)

    # The mean is sampled as an offset from the template, so extrapolation follows the template.
    fields = np.concatenate([dense.mean[None] - alignment.origin, dense.identity, dense.expression])
    sampled = (
        np.einsum("nc,fncx->nfx", weights, fields[:, corners])
        @ alignment.rotation
        / alignment.scale
    )
    sampled[:, 0] -= template.mean
    extrapolate = RBFInterpolator(points[on_surface], sampled[on_surface], kernel="linear")
    sampled[~on_surface] = extrapolate(points[~on_surface])
    offset, *modes = sampled.swapaxes(0, 1)

    # Refine the alignment on all vertices: the landmarks alone are nearly coplanar.
    mean = template.mean + offset
    refinement = fit_pose(
        template.mean.astype(np.float64), mean, template.rigidity.astype(np.float64)
    )
    aligned_modes = (np.array(modes) @ refinement.rotation / refinement.scale).astype(np.float32)
    identity, expression = np.split(aligned_modes, [len(dense.identity)])
    return ShapeModel(
        refinement.unproject_points(mean).astype(np.float32),
        identity,
        expression,
        template.rigidity,
    )
