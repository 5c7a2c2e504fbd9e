"""Fitted training faces: cropped from images, or rendered from those at other poses."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from tqdm import tqdm

from isoface.errors import IsofaceError
from isoface.geometry.pose import Pose, ViewAngles
from isoface.geometry.shape_model import load_topology
from isoface.geometry.transforms import warp_roi
from isoface.texture.extraction import extract_texture
from isoface.texture.rendering import inpaint_texture, render_mesh
from isoface.utils.array_types import FloatArray, ImageArray
from isoface_export.dataset.mapper import Mapper
from isoface_export.dataset.people import ImagesByPerson

log = logging.getLogger(__name__)

IMAGE_SIZE, PIXELS_PER_MM = 208, 0.75
MAX_OFF_AXIS_ANGLE = 45.0  # degrees; beyond it the mesh is too unreliable as ground truth
RENDER_ANGLE_STD = (14.0, 10.0)  # degrees of yaw and pitch around the source image's view


@dataclass(frozen=True, eq=False)
class FittedFace:
    person: str
    image: ImageArray  # (208, 208, 3), centered on the face
    vertices: FloatArray  # (468, 3) millimeters in the head frame, used as ground truth
    pose: Pose


def make_centered_pose(vertices: FloatArray, rotation: FloatArray) -> Pose:
    center = np.array([IMAGE_SIZE / 2, IMAGE_SIZE / 2, 0], np.float32)
    return Pose(rotation, PIXELS_PER_MM, center - PIXELS_PER_MM * rotation @ vertices.mean(axis=0))


def extract_faces(people: ImagesByPerson, mapper: Mapper, max_image_count: int) -> list[FittedFace]:
    """Reads up to `max_image_count` images, round-robin over `people`."""
    ranked = sorted(
        (rank, name, path) for name, paths in people.items() for rank, path in enumerate(paths)
    )
    faces = []
    for _, name, path in tqdm(ranked[:max_image_count], "Images", disable=None, leave=False):
        try:
            mapped = mapper.map(path)
        except IsofaceError as error:
            log.warning("Skipped: %s", error)
            continue
        if (
            mapped
            and mapped.is_unambiguous
            and (fit := mapped.observation.fit).pose.view.off_axis_angle <= MAX_OFF_AXIS_ANGLE
        ):
            pose = make_centered_pose(fit.observed, fit.pose.rotation)
            scale_ratio = fit.pose.scale / PIXELS_PER_MM
            to_source = np.column_stack(
                [scale_ratio * np.eye(2), (fit.pose.origin - scale_ratio * pose.origin)[:2]]
            )
            faces.append(
                FittedFace(
                    name,
                    warp_roi(mapped.observation.image, to_source, IMAGE_SIZE),
                    fit.observed,
                    pose,
                )
            )
    return faces


def generate_background(rng: np.random.Generator) -> ImageArray:
    """A (208, 208, 3) image of low-frequency noise."""
    grid_size = int(rng.integers(2, 24))
    luminance = rng.uniform(0, 200) + rng.normal(0, rng.uniform(5, 70), (grid_size, grid_size, 1))
    colors = (
        (luminance + rng.normal(0, 15, (grid_size, grid_size, 3))).clip(0, 255).astype(np.uint8)
    )
    return cv2.resize(colors, (IMAGE_SIZE, IMAGE_SIZE), interpolation=cv2.INTER_CUBIC)


def synthesize_faces(
    faces: Sequence[FittedFace], face_count: int, rng: np.random.Generator
) -> list[FittedFace]:
    """Render morphs of two faces at new poses, to diversify a small studio data set."""
    textures = [
        inpaint_texture(extract_texture(face.image, face.vertices, face.pose)) for face in faces
    ]
    off_axis_angles = np.array([face.pose.view.off_axis_angle for face in faces])
    weights = np.interp(off_axis_angles, (10, 30), (4, 1))
    synthetic_faces = []
    for _ in tqdm(range(face_count), "Renders", disable=None, leave=False):
        base, texture_source, shape_source = rng.choice(len(faces), 3, p=weights / weights.sum())
        blend_weight = rng.uniform(0, 0.5)
        texture = cv2.addWeighted(
            textures[base], 1 - blend_weight, textures[texture_source], blend_weight, 0
        )
        vertices = faces[base].vertices + rng.uniform(0, 0.7) * (
            faces[shape_source].vertices - faces[base].vertices
        )
        view = ViewAngles(*rng.normal(np.multiply(faces[base].pose.view, 0.7), RENDER_ANGLE_STD))
        pose = make_centered_pose(vertices, view.rotation)
        points = pose.project_vertices(load_topology().append_rings(vertices))
        image = render_mesh(texture, points, IMAGE_SIZE, generate_background(rng))
        synthetic_faces.append(FittedFace(faces[base].person, image, vertices, pose))
    return synthetic_faces
