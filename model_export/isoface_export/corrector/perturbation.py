"""Texture maps from fits with known perturbations, and their ground-truth landmarks."""

from functools import cache
from typing import NamedTuple

import numpy as np

from isoface.geometry.mesh import IBUG_68
from isoface.geometry.pose import Pose, euler_to_rotation
from isoface.geometry.shape_model import load_default_shape_model, load_topology
from isoface.texture.correction import get_canonical_landmarks
from isoface.texture.extraction import extract_texture
from isoface.texture.raster import compute_signed_areas
from isoface.texture.uv_layout import MAP_SIZE
from isoface.utils.array_types import FloatArray, ImageArray, MaskArray
from isoface_export.corrector.faces import FittedFace

# Standard deviations at a strength of 1.
ANGLE_STD = (3.0, 3.0, 2.0)  # degrees of yaw, pitch and roll
SCALE_STD, SHIFT_STD_MM = 0.025, 2.0
SHAPE_STD = 0.5  # per identity and expression mode of the shape model

MIN_ALPHA = 64  # a landmark at a viewing angle above 67° cannot be localized
MAX_OFFSET = 40.0  # texels; a more distant hit is another surface that occludes the landmark


class PerturbedMap(NamedTuple):
    texture: ImageArray  # (224, 224, 4) BGRA
    landmarks: FloatArray  # (68, 2) texels; the canonical position where not `visible`
    visible: MaskArray  # (68,)


@cache
def _get_shape_modes() -> FloatArray:
    model = load_default_shape_model()
    return np.concatenate([model.identity, model.expression])


def perturb_fit(
    face: FittedFace, strength: float, rng: np.random.Generator
) -> tuple[FloatArray, Pose]:
    """Returns perturbed vertices and pose. Rotation and scaling are about the face's centroid."""
    modes, pose, center = _get_shape_modes(), face.pose, face.vertices.mean(axis=0)
    coefficients = np.float32(rng.normal(0, strength * SHAPE_STD, len(modes)))
    rotation = pose.rotation @ euler_to_rotation(*strength * rng.normal(0, ANGLE_STD))
    scale = pose.scale * (1 + rng.normal(0, strength * SCALE_STD))
    shift = pose.scale * rng.normal(0, strength * SHIFT_STD_MM, 3)
    origin = np.asarray(
        pose.project_vertices(center) + shift - scale * rotation @ center, np.float32
    )
    return face.vertices + np.tensordot(coefficients, modes, 1), Pose(rotation, scale, origin)


def locate_in_map(points: FloatArray, projected: FloatArray) -> tuple[FloatArray, MaskArray]:
    """Map (68, 2) image `points` into the texture map of a mesh with (V, 3) `projected` vertices.

    Returns (68, 2) texel coordinates, and a mask of the points that the mesh covers.
    """
    mesh, canonical = load_topology(), get_canonical_landmarks()
    areas = compute_signed_areas(projected, mesh.triangles)
    triangles, areas = mesh.triangles[areas > 1e-6], areas[areas > 1e-6]
    x, y = (projected[:, axis][triangles.T] for axis in (0, 1))
    px, py = points[:, :1], points[:, 1:2]
    in_bounds = (px >= x.min(axis=0)) & (px <= x.max(axis=0)) & (py >= y.min(axis=0))
    point, triangle = np.nonzero(in_bounds & (py <= y.max(axis=0)))
    dx, dy = x[:, triangle] - points[point, 0], y[:, triangle] - points[point, 1]
    next_corner, previous_corner = [1, 2, 0], [2, 0, 1]
    weights = (
        dx[next_corner] * dy[previous_corner] - dx[previous_corner] * dy[next_corner]
    ) / areas[triangle]
    texels = (mesh.uv[triangles[triangle].T] * weights[..., None]).sum(axis=0) * MAP_SIZE - 0.5
    distance = np.linalg.norm(texels - canonical[point], axis=1)
    hits = np.flatnonzero((weights.min(axis=0) > -1e-3) & (distance < MAX_OFFSET))
    hits = hits[np.argsort(-distance[hits])]  # a point's nearest hit is written last
    located, covered = canonical.copy(), np.zeros(len(canonical), bool)
    located[point[hits]], covered[point[hits]] = texels[hits], True
    return located, covered


def make_perturbed_map(face: FittedFace, strength: float, rng: np.random.Generator) -> PerturbedMap:
    vertices, pose = perturb_fit(face, strength, rng)
    texture = extract_texture(face.image, vertices, pose)
    ground_truth = face.pose.project_vertices(face.vertices[list(IBUG_68)])
    landmarks, visible = locate_in_map(
        ground_truth, pose.project_vertices(load_topology().append_rings(vertices))
    )
    for positions in (landmarks, get_canonical_landmarks()):
        column, row = positions.round().astype(int).clip(0, MAP_SIZE - 1).T
        visible &= texture[row, column, 3] >= MIN_ALPHA
    return PerturbedMap(
        texture, np.where(visible[:, None], landmarks, get_canonical_landmarks()), visible
    )
