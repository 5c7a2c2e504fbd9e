"""Computes the arrays of shape_model.npz from the London Set's images."""

from pathlib import Path

import numpy as np
from tqdm import tqdm

from isoface.backends import choose_backend
from isoface.detection.detectors import DETECTORS
from isoface.detection.landmarks import Landmarker
from isoface.detection.multiscale import detect_faces
from isoface.errors import IsofaceError
from isoface.geometry import mesh
from isoface.geometry.shape_fit import fit_pose
from isoface.geometry.shape_model import Topology
from isoface.media.images import list_images, load_image
from isoface.models import Pack, load_mesh_triangles
from isoface.texture.raster import compute_vertex_normals
from isoface.utils.array_types import FloatArray, ImageArray, IntArray
from isoface_export.shape_model import surface
from isoface_export.shape_model.expressions import synthesize_expressions
from isoface_export.shape_model.parameterization import flatten_mesh

ATTRIBUTION = (
    "Built from the Face Research Lab London Set (DeBruine and Jones, 2017, "
    "doi:10.6084/m9.figshare.5047666.v5, CC BY 4.0)."
)
VIEWS = ("front", "left_3quarter", "right_3quarter")  # profile landmarks are too unreliable
EXPRESSIONS = ("neutral", "smiling")
IDENTITY_MODE_COUNT, SMILE_MODE_COUNT = 30, 8
# Landmarks vary with the ROI; averaging several passes reduces the dependence on the detector.
REFINEMENT_PASS_COUNT = 7
EYE_DISTANCE_MM = 63.0  # the adult mean; sets the metric scale of the model and of head positions
DEPTH_WEIGHT = 0.15  # a landmark's depth is inferred, while its x and y are observed
UNIFORM_WEIGHTS = np.full(mesh.VERTEX_COUNT, 1 / mesh.VERTEX_COUNT)
MIRROR_X = np.array([-1, 1, 1])


def detect_all_landmarks(directory: Path, pack: Pack) -> FloatArray:
    """(people, expression, view, plain or mirrored, 468, 3) landmarks in pixels."""
    view_directories = [
        directory / f"{expression}_{view}" for expression in EXPRESSIONS for view in VIEWS
    ]
    if not all(path.is_dir() for path in view_directories):
        raise IsofaceError(
            f"{directory} is not the London Set; pass the directory that contains neutral_front."
        )
    paths_by_view = [
        {path.name.split("_")[0]: path for path in list_images(view)} for view in view_directories
    ]
    people = sorted(set(paths_by_view[0]).intersection(*paths_by_view))
    if len(people) < 3:
        raise IsofaceError(
            f"{directory} has all views of only {len(people)} people; 3 are required."
        )
    backend = choose_backend("cpu", 1)
    detector = DETECTORS[pack.models["detector"].kind](backend.open(pack, "detector"))
    landmarker = Landmarker(backend.open(pack, "landmarks"))

    def detect_landmarks(image: ImageArray, path: Path) -> FloatArray:
        faces = detect_faces(detector, image, len(image) / 8)
        if not faces:
            raise IsofaceError(f"No face was found in {path}; remove that person's images.")
        passes = landmarker.predict_landmarks(image, [faces[0].roi])
        for _ in range(REFINEMENT_PASS_COUNT):
            passes += landmarker.predict_landmarks(image, [passes[-1].roi])
        return np.asarray(np.mean([face.points for face in passes[2:]], axis=0))

    landmarks = []
    paths = [by_person[person] for person in people for by_person in paths_by_view]
    for path in tqdm(paths, unit="photo", disable=None):
        image = load_image(path)
        landmarks.append(
            [detect_landmarks(image, path), detect_landmarks(load_image(image[:, ::-1]), path)]
        )
    return np.array(landmarks, float).reshape(len(people), len(EXPRESSIONS), len(VIEWS), 2, -1, 3)


def _align_points(
    points: FloatArray, reference: FloatArray, weights: FloatArray = UNIFORM_WEIGHTS
) -> FloatArray:
    return fit_pose(reference, points, weights).unproject_points(points)


def compute_frontal_reference(frontals: FloatArray) -> FloatArray:
    """The mean of (N, 468, 3) frontal faces, upright, in millimeters from the sellion."""
    centered = frontals - frontals[:, [mesh.SELLION]]
    mean = (centered / np.linalg.norm(centered, axis=(1, 2), keepdims=True)).mean(axis=0)
    left, right = mesh.KEYPOINT_WEIGHTS[:2] @ mean
    return np.asarray(mean * EYE_DISTANCE_MM / np.linalg.norm(right - left))


def fuse_views(views: FloatArray, reference: FloatArray, normals: FloatArray) -> FloatArray:
    """The (468, 3) least-squares shape for (N, 468, 3) `views`, weighted by vertex visibility."""
    shape = reference
    for _ in range(3):
        matrices, targets = np.zeros((len(shape), 3, 3)), np.zeros((len(shape), 3, 1))
        for points in views:
            pose = fit_pose(shape, points, UNIFORM_WEIGHTS)
            visibility = (-normals @ pose.rotation[2]).clip(0) + 0.05
            precision = visibility[:, None, None] * (
                pose.rotation.T * (1, 1, DEPTH_WEIGHT) @ pose.rotation
            )
            matrices += precision
            targets += precision @ pose.unproject_points(points)[..., None]
        shape = _align_points(np.linalg.solve(matrices, targets)[..., 0], reference)
    return shape


def compute_principal_modes(offsets: FloatArray, mirror: IntArray, mode_count: int) -> FloatArray:
    """(mode_count, 468, 3) PCA modes of (N, 468, 3) `offsets` and their mirrors, at one std."""
    samples = np.concatenate([offsets, offsets[:, mirror] * MIRROR_X]).reshape(2 * len(offsets), -1)
    _, singular, modes = np.linalg.svd(samples / np.sqrt(len(samples)), full_matrices=False)
    return np.asarray(modes * singular[:, None])[:mode_count].reshape(-1, mesh.VERTEX_COUNT, 3)


def build_topology(face: FloatArray, open_triangles: IntArray, mirror: IntArray) -> Topology:
    """Close the holes of a (468, 3) `face` with parted lips, add a margin and compute its UVs."""
    outline, *openings = surface.find_boundary_loops(open_triangles)
    anchor, offset, rings = surface.add_rings(outline, face)
    closed = [surface.close_opening(loop, face) for loop in openings]
    triangles = np.concatenate([open_triangles, *closed, rings])
    vertices = np.concatenate([face, face[anchor] + offset])
    # Eyes, nose and mouth are the most discriminative regions, and the margin the least.
    features = mesh.KEYPOINT_WEIGHTS @ face
    distance = np.linalg.norm(vertices[:, None, :2] - features[:, :2], axis=2).min(axis=1)
    importance = 0.4 + np.exp(-((distance / 45) ** 2))
    boundary = np.arange(len(vertices) - len(outline), len(vertices))
    return Topology(
        triangles, flatten_mesh(vertices, triangles, boundary, importance), anchor, offset, mirror
    )


def build_shape_model(directory: Path, pack: Pack) -> dict[str, FloatArray]:
    points = detect_all_landmarks(directory, pack)
    reference = compute_frontal_reference(points[:, 0, 0].reshape(-1, mesh.VERTEX_COUNT, 3))
    mirror = surface.find_mirror_indices(reference)
    reference = (reference + reference[mirror] * MIRROR_X) / 2
    points[:, :, :, 1] = points[:, :, :, 1][..., mirror, :] * MIRROR_X
    triangles = surface.orient_triangles(load_mesh_triangles(), reference)
    normals = compute_vertex_normals(reference, triangles)

    faces = points.reshape(-1, 2 * len(VIEWS), mesh.VERTEX_COUNT, 3)
    shapes = np.array([fuse_views(views, reference, normals) for views in faces])
    neutral, smiling = shapes[0::2], shapes[1::2]
    mean = (neutral + neutral[:, mirror] * MIRROR_X).mean(axis=0) / 2
    synthetic_modes = synthesize_expressions(mean, triangles)
    motion = np.linalg.norm(smiling - neutral, axis=2).mean(axis=0) + np.linalg.norm(
        synthetic_modes[0], axis=1
    )
    rigidity = 1 / (1 + motion)
    rigidity /= rigidity.sum()
    neutral, smiling = (
        np.array([_align_points(s, mean, rigidity) for s in x]) for x in (neutral, smiling)
    )

    identity = compute_principal_modes(neutral - mean, mirror, IDENTITY_MODE_COUNT)
    expression = np.concatenate(
        [compute_principal_modes(smiling - neutral, mirror, SMILE_MODE_COUNT), synthetic_modes]
    )
    mean -= mean[mesh.SELLION]
    topology = build_topology(mean + 0.5 * synthetic_modes[0], triangles, mirror)
    return {
        "mean": mean.astype(np.float32),
        "identity": identity.astype(np.float16),
        "expression": expression.astype(np.float16),
        "rigidity": rigidity.astype(np.float32),
        "triangles": topology.triangles.astype(np.int16),
        "uv": topology.uv.astype(np.float32),
        "ring_anchor": topology.ring_anchor.astype(np.int16),
        "ring_offset": topology.ring_offset.astype(np.float32),
        "mirror": mirror.astype(np.int16),
        "credit": np.array(ATTRIBUTION),
    }
