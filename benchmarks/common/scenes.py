"""Composed video scenes with ground truth: portraits that move along known paths."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

PORTRAIT_SIZE, PORTRAIT_FACE_HEIGHT = 240, 100  # pixels
FRAME_SIZE = (960, 540)

Image = NDArray[np.uint8]


def crop_portrait(image: Image, x: float, y: float, face_height: float) -> Image:
    """(240, 240, 3), in which the face at (x, y) of `image` is centered and 100 pixels tall."""
    scale, center = PORTRAIT_FACE_HEIGHT / face_height, PORTRAIT_SIZE / 2
    transform = np.array([[scale, 0, center - scale * x], [0, scale, center - scale * y]])
    size = (PORTRAIT_SIZE, PORTRAIT_SIZE)
    return np.asarray(cv2.warpAffine(image, transform, size, borderMode=cv2.BORDER_REPLICATE))


def draw_portrait(
    frame: Image, portrait: Image, x: float, y: float, height: float = 100, roll: float = 0
) -> NDArray[np.bool_]:
    """Draw the head of `portrait` with a face `height` pixels tall. Returns the pixels drawn."""
    size, center = frame.shape[1::-1], PORTRAIT_SIZE // 2
    transform = cv2.getRotationMatrix2D((center, center), -roll, height / PORTRAIT_FACE_HEIGHT)
    transform[:, 2] += np.array([x - center, y - center])
    smooth = cv2.GaussianBlur(portrait, (0, 0), 40 / height) if height < 60 else portrait
    outline = np.zeros(portrait.shape[:2], np.uint8)
    cv2.ellipse(outline, (center, center - 5), (72, 98), 0, 0, 360, 1, -1)
    mask: NDArray[np.bool_] = cv2.warpAffine(outline, transform, size) > 0
    frame[mask] = cv2.warpAffine(smooth, transform, size)[mask]
    return mask


class Subject(NamedTuple):
    name: str
    portrait: Image


@dataclass(frozen=True)
class Trajectory:
    """Linear motion from `start` to `end` (pixels) over `interval`, a fraction of the scene."""

    subject: Subject
    start: tuple[float, float]
    end: tuple[float, float]
    face_height: float
    interval: tuple[float, float] = (0.0, 1.0)


class GroundTruth(NamedTuple):
    name: str
    center: tuple[float, float]
    face_height: float
    visible_fraction: float


@dataclass(frozen=True)
class Scene:
    trajectories: Sequence[Trajectory]
    seconds: float = 3.0
    fps: float = 30.0
    occluded_columns: tuple[int, int] = (0, 0)  # a vertical bar in front of all faces
    noise_std: float = 0.0  # gray levels

    def render_frames(self) -> Iterator[tuple[Image, float, list[GroundTruth]]]:
        """Each frame with its timestamp and ground truth. Larger faces occlude smaller ones."""
        rng, frame_count = np.random.default_rng(0), round(self.seconds * self.fps)
        trajectories = sorted(self.trajectories, key=lambda trajectory: trajectory.face_height)
        for index in range(frame_count):
            frame = np.full((*FRAME_SIZE[::-1], 3), 110, np.uint8)
            labels, drawn = np.full(FRAME_SIZE[::-1], -1), {}
            for label, trajectory in enumerate(trajectories):
                first, last = trajectory.interval
                if 0 <= (progress := (index / frame_count - first) / (last - first)) < 1:
                    (x0, y0), (x1, y1) = trajectory.start, trajectory.end
                    x, y = x0 + progress * (x1 - x0), y0 + progress * (y1 - y0)
                    portrait, height = trajectory.subject.portrait, trajectory.face_height
                    labels[draw_portrait(frame, portrait, x, y, height)] = label
                    drawn[label] = trajectory.subject.name, (x, y), height
            bar = slice(*self.occluded_columns)
            frame[:, bar], labels[:, bar] = 60, -1
            if self.noise_std:
                noise = self.noise_std * rng.standard_normal(frame.shape, np.float32)
                frame = (frame + noise).clip(0, 255).astype(np.uint8)
            truth = [
                GroundTruth(
                    name, center, height, _measure_visibility(labels, label, center, height)
                )
                for label, (name, center, height) in drawn.items()
            ]
            yield frame, index / self.fps, truth


def _measure_visibility(
    labels: NDArray[np.int_], label: int, center: tuple[float, float], height: float
) -> float:
    (x, y), half_width, half_height = center, 0.4 * height, 0.5 * height
    rows = slice(max(round(y - half_height), 0), max(round(y + half_height), 0))
    columns = slice(max(round(x - half_width), 0), max(round(x + half_width), 0))
    return float((labels[rows, columns] == label).sum() / (4 * half_width * half_height))


def create_crossing(subjects: Sequence[Subject], rng: np.random.Generator) -> Scene:
    offset, height = rng.uniform(-30, 30), rng.uniform(70, 110)
    return Scene(
        [
            Trajectory(subjects[0], (150, 270), (810, 270), height),
            Trajectory(subjects[1], (810, 270 + offset), (150, 270 - offset), 1.1 * height),
        ]
    )


def create_occlusion(subjects: Sequence[Subject], rng: np.random.Generator) -> Scene:
    """Two people cross behind a bar, so each reappears where the other was last visible."""
    return Scene(create_crossing(subjects, rng).trajectories, occluded_columns=(440, 520))


def create_swap(subjects: Sequence[Subject], rng: np.random.Generator) -> Scene:
    """One face replaces another on the same trajectory, between two frames."""
    height, switch = rng.uniform(50, 110), rng.uniform(0.4, 0.6)
    return Scene(
        [
            Trajectory(subjects[0], (380, 270), (480, 270), height, (0, switch)),
            Trajectory(subjects[1], (480, 270), (580, 270), height, (switch, 1)),
        ],
        seconds=2,
    )


def create_group(
    subjects: Sequence[Subject],
    rng: np.random.Generator,
    fps: float = 30,
    face_heights: tuple[float, float] = (55, 100),
    noise_std: float = 0,
) -> Scene:
    """All subjects move between random points, and occlude each other."""

    def sample_point() -> tuple[float, float]:
        return rng.uniform(80, FRAME_SIZE[0] - 80), rng.uniform(90, FRAME_SIZE[1] - 90)

    trajectories = [
        Trajectory(subject, sample_point(), sample_point(), rng.uniform(*face_heights))
        for subject in subjects
    ]
    return Scene(trajectories, seconds=4, fps=fps, noise_std=noise_std)


SCENE_FACTORIES: dict[str, Callable[[Sequence[Subject], np.random.Generator], Scene]] = {
    "crossing": create_crossing,
    "crossing behind a bar": create_occlusion,
    "swap": create_swap,
    "group": create_group,
    "group at 5 fps": lambda subjects, rng: create_group(subjects, rng, fps=5),
    "small, noisy group at 15 fps": lambda subjects, rng: create_group(
        subjects, rng, fps=15, face_heights=(32, 48), noise_std=12
    ),
}
