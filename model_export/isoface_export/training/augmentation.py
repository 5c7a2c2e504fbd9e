"""Pose and lighting augmentation: a face is rendered, and its texture is extracted again."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np

from isoface.detection.denoise import denoise_image
from isoface.geometry.pose import Pose, ViewAngles
from isoface.geometry.shape_model import load_topology
from isoface.texture.extraction import GRID_SIZE, TEXEL_MM, extract_texture
from isoface.texture.rendering import inpaint_texture, render_mesh
from isoface.texture.uv_layout import MAP_SIZE, build_uv_grid
from isoface.utils.array_types import FloatArray, ImageArray
from isoface_export.dataset.blending import alpha_merge

POSE_PROBABILITY, LIGHTING_PROBABILITY, VIDEO_PROBABILITY = 0.25, 0.3, 0.1
MAX_YAW, MAX_PITCH = 55.0, 25.0  # degrees; about the range that the landmark model reports
MAX_SOURCE_ANGLE = 25.0  # degrees; beyond it, too little texture is visible to render a new view
PIXELS_PER_MM = (0.4, 0.65)
FRAME_MM = 260.0
VIDEO_PIXELS_PER_MM, MAX_NOISE_STD = (0.25, 0.55), 35.0  # the noise is in gray levels
CROP_MM = 200.0
FIT_ERROR_DEGREES, FIT_ERROR_MM = 2.0, 0.8


@dataclass(frozen=True, eq=False)
class FaceSample:
    """The source data of a network's input panels."""

    texture: ImageArray  # (224, 224, 4) BGRA
    crop: ImageArray
    shape: FloatArray  # (468, 3) millimeters


def mirror_face(face: FaceSample) -> FaceSample:
    shape = face.shape[load_topology().mirror_indices] * np.array([-1, 1, 1], np.float32)
    return FaceSample(cv2.flip(face.texture, 1), cv2.flip(face.crop, 1), shape)


def relight_texture(texture: ImageArray, light: FloatArray, ambient: FloatArray) -> ImageArray:
    """Lambertian shading of a BGRA map. `light` (3,) points at the source; `ambient` is BGR."""
    diffuse = (build_uv_grid(GRID_SIZE).normals @ light).clip(0).reshape(GRID_SIZE, GRID_SIZE, 1)
    gain = np.dstack([ambient + diffuse, np.ones_like(diffuse)]).astype(np.float32)
    return cv2.multiply(texture, cv2.resize(gain, (MAP_SIZE, MAP_SIZE)), dtype=cv2.CV_8U)


def simulate_view(face: FaceSample, view: ViewAngles, rng: np.random.Generator) -> ImageArray:
    """The texture map extracted from a render at `view`, with a slightly perturbed fit."""
    scale = rng.uniform(*PIXELS_PER_MM)
    size, center = round(FRAME_MM * scale), face.shape.mean(axis=0)

    def make_pose(view: ViewAngles, shift: FloatArray | float) -> Pose:
        origin = size / 2 + scale * (shift - view.rotation @ center)
        return Pose(view.rotation, scale, origin.astype(np.float32))

    points = make_pose(view, 0).project_vertices(load_topology().append_rings(face.shape))
    background = np.full((size, size, 3), rng.integers(256), np.uint8)
    image = render_mesh(inpaint_texture(face.texture), points, size, background)
    estimated_view = ViewAngles(*rng.normal(view, FIT_ERROR_DEGREES))
    return extract_texture(
        image, face.shape, make_pose(estimated_view, rng.normal(0, FIT_ERROR_MM, 3))
    )


def simulate_video(
    face: FaceSample, frame_count: int, rng: np.random.Generator
) -> list[FaceSample]:
    """`frame_count` frames of one low-resolution noisy video, denoised as in the pipeline."""
    scale, noise_std = rng.uniform(*VIDEO_PIXELS_PER_MM), rng.uniform(0, MAX_NOISE_STD)

    def degrade_image(image: ImageArray, size_mm: float) -> ImageArray:
        side = round(size_mm * scale)
        downscaled = cv2.resize(image[..., :3], (side, side), interpolation=cv2.INTER_AREA)
        noisy = (
            (downscaled + rng.normal(0.5, noise_std, downscaled.shape))
            .clip(0, 255)
            .astype(np.uint8)
        )
        return np.dstack(
            [cv2.resize(denoise_image(noisy, noise_std), image.shape[:2]), image[..., 3:]]
        )

    return [
        FaceSample(
            degrade_image(face.texture, MAP_SIZE * TEXEL_MM),
            degrade_image(face.crop, CROP_MM),
            face.shape,
        )
        for _ in range(frame_count)
    ]


def merge_frames(frames: Sequence[FaceSample]) -> FaceSample:
    return replace(frames[0], texture=alpha_merge([f.texture for f in frames], [1] * len(frames)))


def augment_face(face: FaceSample, source_view: ViewAngles, rng: np.random.Generator) -> FaceSample:
    if rng.random() < 0.5:
        face = mirror_face(face)
    if rng.random() < LIGHTING_PROBABILITY:
        light = rng.normal((0, -0.1, -0.2), 0.3)
        ambient = rng.uniform(0.45, 0.9) * rng.normal(1, 0.04, 3)
        face = replace(face, texture=relight_texture(face.texture, light, ambient))
    if rng.random() < POSE_PROBABILITY and source_view.off_axis_angle < MAX_SOURCE_ANGLE:
        view = ViewAngles(*rng.uniform(-1, 1, 2) * (MAX_YAW, MAX_PITCH))
        face = replace(face, texture=simulate_view(face, view, rng))
    elif rng.random() < VIDEO_PROBABILITY:
        face = merge_frames(simulate_video(face, 3, rng))
    return face
