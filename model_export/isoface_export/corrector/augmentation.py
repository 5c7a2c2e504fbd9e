"""Augmentation of studio images toward camera conditions. Landmark positions are preserved."""

from dataclasses import replace

import cv2
import numpy as np

from isoface.geometry.mesh import CHIN, FOREHEAD, KEYPOINT_WEIGHTS
from isoface.utils.array_types import ImageArray
from isoface_export.corrector.faces import (
    IMAGE_SIZE,
    PIXELS_PER_MM,
    FittedFace,
    generate_background,
)


def degrade_face(face: FittedFace, rng: np.random.Generator) -> FittedFace:
    points = face.pose.project_vertices(face.vertices)[:, :2]
    image = face.image.copy()
    if rng.random() < 0.6:
        image = _replace_background(image, points, rng)
    if rng.random() < 0.2:
        _draw_glasses(image, KEYPOINT_WEIGHTS[:2] @ points, rng)
    if rng.random() < 0.4:  # an occluder: hat, hair, hand or microphone
        x, y = points[rng.choice([FOREHEAD, CHIN, int(rng.integers(len(points)))])]
        ellipse = ((float(x), float(y)), rng.uniform(12, 60, 2).tolist(), rng.uniform(0, 180))
        cv2.ellipse(image, ellipse, _sample_color(rng, 200), -1)
    return replace(face, image=_simulate_camera(image, rng))


def _sample_color(rng: np.random.Generator, max_level: float) -> list[float]:
    return list(rng.uniform(0, max_level) * rng.uniform(0.7, 1.2, 3))


def _replace_background(
    image: ImageArray, points: ImageArray, rng: np.random.Generator
) -> ImageArray:
    # The mask is jittered because an exact outline would leak the landmark positions.
    center, mask = points.mean(axis=0), np.zeros((IMAGE_SIZE, IMAGE_SIZE), np.float32)
    jittered = (points - center) * rng.uniform(1.05, 1.3, 2) + rng.normal(center, 3)
    hull = cv2.convexHull(jittered.astype(np.int32))
    alpha = cv2.blur(cv2.fillConvexPoly(mask, hull, (1,)), (5, 5))
    return cv2.blendLinear(image, generate_background(rng), alpha, 1 - alpha)


def _draw_glasses(image: ImageArray, eyes: ImageArray, rng: np.random.Generator) -> None:
    eye_axis = eyes[1] - eyes[0]
    size = (
        float(np.hypot(*eye_axis)) * rng.uniform(0.7, 0.95),
        PIXELS_PER_MM * rng.uniform(26, 48),
    )
    angle, color = float(np.degrees(np.arctan2(eye_axis[1], eye_axis[0]))), _sample_color(rng, 130)
    thickness = int(rng.choice([1, 1, 2, 3, -1]))  # -1 fills the ellipse: sunglasses
    for center in eyes + rng.normal((0, 2), 2):
        cv2.ellipse(image, (center.tolist(), size, angle), color, thickness, cv2.LINE_AA)


def _simulate_camera(image: ImageArray, rng: np.random.Generator) -> ImageArray:
    """Apply non-uniform illumination, a color cast, low resolution and noise."""
    side, grid_size = int(IMAGE_SIZE * rng.uniform(0.35, 1)), int(rng.integers(2, 14))
    log_gain = rng.normal(0, rng.uniform(0, 0.4), (grid_size, grid_size, 1)) + rng.normal(
        -0.2, 0.1, 3
    )
    gain = cv2.resize(np.exp(log_gain).astype(np.float32), (side, side))
    gamma_table = 255 * np.linspace(0, 1, 256, dtype=np.float32) ** np.float32(
        rng.lognormal(0, 0.3)
    )
    downscaled = cv2.resize(
        cv2.blur(image, (3, 3)) if side < IMAGE_SIZE / 2 else image, (side, side)
    )
    if rng.random() < 0.1:
        downscaled = cv2.cvtColor(cv2.cvtColor(downscaled, cv2.COLOR_BGR2GRAY), cv2.COLOR_GRAY2BGR)
    noise = (rng.random((side, side, 1), np.float32) - 0.5) * np.float32(rng.uniform(0, 14))
    degraded: ImageArray = cv2.convertScaleAbs(cv2.LUT(downscaled, gamma_table) * gain + noise)
    return cv2.resize(degraded, (IMAGE_SIZE, IMAGE_SIZE))
