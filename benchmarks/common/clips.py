"""Videos of real faces, tiled into frames of any size for the speed benchmark."""

import math
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from isoface.cli.demo_assets import fetch_clip
from isoface.media.images import list_images, load_image
from isoface.media.sources import open_source
from isoface.utils.array_types import ImageArray

FPS = 30.0
ENROLLMENT_FRAME_COUNT = 8  # excluded from the timed frames


@dataclass(frozen=True)
class Clip:
    name: str
    enrollment_image: ImageArray
    frames: list[ImageArray]

    def get_frame(self, index: int) -> ImageArray:
        """Loops forward and backward, so that playback has no discontinuity."""
        last_index = len(self.frames) - 1
        return self.frames[abs((index + last_index) % (2 * last_index) - last_index)]


def read_frames(path: Path) -> list[ImageArray]:
    with open_source(path) as source:
        return [frame.image for frame in source]


def load_clips(data_directory: Path) -> list[Clip]:
    two_person_frames = read_frames(
        data_directory / "video/head-pose-face-detection-female-and-male.gif"
    )
    clips = {
        # Until the camera pans away.
        "foreman": read_frames(data_directory / "video/foreman.mp4")[:170],
        "woman": [frame[:200, :240] for frame in two_person_frames],
        "man": [frame[:200, 240:] for frame in two_person_frames],
        "passenger": read_frames(fetch_clip()),
    }
    return [
        Clip(name, frames[0], frames[ENROLLMENT_FRAME_COUNT:]) for name, frames in clips.items()
    ]


def load_walking_clip(data_directory: Path) -> Clip:
    frames = read_frames(data_directory / "video/face-demographics-walking.gif")
    return Clip("walkers", frames[0], frames)


def load_empty_clips(data_directory: Path) -> list[Clip]:
    """Clips without faces: a corridor (fixed camera, added noise) and a building site (panning)."""
    corridor = load_walking_clip(data_directory).enrollment_image[:, :225]
    noise = np.random.default_rng(0).normal(0, 3, (10, *corridor.shape))
    static_frames = list((corridor + noise).clip(0, 255).astype(np.uint8))
    panning_frames = read_frames(data_directory / "video/foreman.mp4")[200:]
    return [
        Clip("nobody, camera fixed", corridor, static_frames),
        Clip("nobody, panning", panning_frames[0], panning_frames),
    ]


def make_synthetic_clips(data_directory: Path, person_count: int) -> list[Clip]:
    """Translated and rotated London Set portraits, for face counts that no real video has."""

    def warp_image(image: ImageArray, phase: float) -> ImageArray:
        shift = np.array([[0, 0, 25 * math.sin(1.7 * phase)], [0, 0, 12 * math.cos(phase)]])
        transform = cv2.getRotationMatrix2D((225, 225), 8 * math.sin(phase), 1) + shift
        warped = cv2.warpAffine(image, transform, (450, 450), borderMode=cv2.BORDER_REPLICATE)
        return cv2.resize(warped, (270, 270))

    smiling, neutral = (
        list_images(data_directory / f"london/{v}_front") for v in ("smiling", "neutral")
    )
    return [
        Clip(
            f"person {n}",
            load_image(smiling[n]),
            list(map(partial(warp_image, load_image(neutral[n])), n + np.arange(45) / 10)),
        )
        for n in range(person_count)
    ]


def compose_grid(clips: list[Clip], frame_index: int, size: tuple[int, int]) -> ImageArray:
    """One frame of `size` (width, height) with the clips in a grid, preserving aspect ratios."""
    column_count = math.ceil(math.sqrt(len(clips)))
    width, height = size[0] // column_count, size[1] // math.ceil(len(clips) / column_count)
    frame = np.full((size[1], size[0], 3), 90, np.uint8)
    for i, clip in enumerate(clips):
        image = clip.get_frame(frame_index)
        scale = min(width / image.shape[1], height / image.shape[0])
        tile = cv2.resize(image, (int(image.shape[1] * scale), int(image.shape[0] * scale)))
        x, y = i % column_count * width + (width - tile.shape[1]) // 2, i // column_count * height
        frame[y : y + tile.shape[0], x : x + tile.shape[1]] = tile
    return frame
