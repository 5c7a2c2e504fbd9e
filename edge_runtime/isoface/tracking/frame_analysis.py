"""Whole-frame analysis: monotonic time, noise level, scene cuts and motion."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from isoface.detection.denoise import denoise_image, estimate_noise_std
from isoface.geometry.transforms import Box
from isoface.utils.array_types import ImageArray, MaskArray

THUMBNAIL_SIZE = (48, 36)
CUT_CORRELATION = 0.25
MIN_CUT_DIFFERENCE = 15  # mean absolute difference, in gray levels
BLANK_CONTRAST = 6.0  # gray levels; a covered lens is not a scene cut
MOTION_GRAY_LEVELS, MIN_MOTION_PIXELS = 18, 3
MAX_FRAME_GAP_SECONDS = 0.6  # after a longer gap, position does not imply identity
NOMINAL_STEP_SECONDS = 1 / 30
MAX_STEP_SECONDS = 3600.0  # an outlier timestamp must not reduce the precision of `now`
NOISE_INTERVAL_FRAMES = 8  # between estimates


@dataclass(frozen=True, eq=False)
class FrameContext:
    image: ImageArray  # denoised if necessary
    now: float  # seconds; monotonic, unlike the timestamps
    noise: float  # standard deviation, in gray levels
    thumbnail: ImageArray
    is_cut: bool  # the scene has changed, so previous positions are invalid
    is_continuous: bool

    def has_motion(self, previous_thumbnail: ImageArray, face_boxes: Sequence[Box]) -> bool:
        """Whether the frame differs from `previous_thumbnail` outside `face_boxes`."""
        frame_box = (0, 0, self.image.shape[1], self.image.shape[0])
        changed = compute_motion_mask(
            previous_thumbnail, self.thumbnail, frame_box, face_boxes, self.noise
        )
        return int(np.count_nonzero(changed)) >= MIN_MOTION_PIXELS


def compute_motion_mask(
    previous: ImageArray, current: ImageArray, extent: Box, face_boxes: Sequence[Box], noise: float
) -> MaskArray:
    """Where two gray thumbnails of the frame region `extent` differ, outside `face_boxes`."""
    changed = cv2.absdiff(previous, current) > MOTION_GRAY_LEVELS + noise / 2
    left, top, right, bottom = extent
    scale_x, scale_y = current.shape[1] / (right - left), current.shape[0] / (bottom - top)
    for x0, y0, x1, y1 in face_boxes:
        dx, dy = 0.3 * (x1 - x0), 0.4 * (y1 - y0)  # hair and neck move with a face
        rows = _to_slice((y0 - dy - top) * scale_y, (y1 + dy - top) * scale_y)
        changed[rows, _to_slice((x0 - dx - left) * scale_x, (x1 + dx - left) * scale_x)] = False
    return changed


def _to_slice(first: float, last: float) -> slice:
    return slice(max(int(first), 0), max(int(last) + 1, 0))


def _is_scene_cut(previous: ImageArray, current: ImageArray) -> bool:
    if cv2.norm(previous, current, cv2.NORM_L1) < MIN_CUT_DIFFERENCE * current.size:
        return False
    if min(previous.std(), current.std()) < BLANK_CONTRAST:
        return False
    return bool(np.corrcoef(previous.ravel(), current.ravel())[0, 1] < CUT_CORRELATION)


class FrameAnalyzer:
    def __init__(self) -> None:
        self._timestamp: float | None = None
        self._shape: tuple[int, ...] = ()
        self._thumbnail = np.zeros(THUMBNAIL_SIZE[::-1], np.uint8)
        self._now = self._noise = 0.0
        self._frame_count = 0

    def analyze_frame(self, frame: ImageArray, timestamp: float) -> FrameContext:
        step = -1.0 if self._timestamp is None else timestamp - self._timestamp
        self._now += min(step, MAX_STEP_SECONDS) if step > 0 else NOMINAL_STEP_SECONDS
        subsampled = cv2.resize(
            frame, (2 * THUMBNAIL_SIZE[0], 2 * THUMBNAIL_SIZE[1]), interpolation=cv2.INTER_NEAREST
        )
        thumbnail = cv2.resize(cv2.cvtColor(subsampled, cv2.COLOR_BGR2GRAY), THUMBNAIL_SIZE)
        is_cut = frame.shape != self._shape or _is_scene_cut(self._thumbnail, thumbnail)
        if is_cut or self._frame_count % NOISE_INTERVAL_FRAMES == 0:
            self._noise = estimate_noise_std(frame)
        self._timestamp, self._shape, self._thumbnail = timestamp, frame.shape, thumbnail
        self._frame_count += 1
        is_continuous = not is_cut and 0 <= step <= MAX_FRAME_GAP_SECONDS
        image = denoise_image(frame, self._noise)
        return FrameContext(image, self._now, self._noise, thumbnail, is_cut, is_continuous)
