"""Schedules the detector's passes for faces that are not being tracked."""

import math
from collections.abc import Sequence
from itertools import cycle

from isoface.detection.landmarks import Landmarks
from isoface.detection.localizer import (
    ROLL_ANGLES,
    FaceLocalizer,
    compute_coarse_face_size,
    is_below_overlap_threshold,
    sort_by_size,
)
from isoface.detection.multiscale import (
    Detection,
    detect_faces,
    detect_near_roi,
    detect_rolled,
    non_max_suppression,
)
from isoface.geometry.transforms import RotatedRoi
from isoface.settings import Settings
from isoface.tracking.frame_analysis import FrameContext
from isoface.tracking.tiled_search import TiledSearch
from isoface.utils.array_types import ImageArray

COARSE_SEARCH_INTERVAL_FRAMES = 3
MAX_LOCAL_SEARCHES = 3  # per frame, around missing tracks
MAX_NEW_FACES = 12  # per frame; the others follow in the next frames
REPLACEMENT_SIZE_RATIO = 1.5  # at `max_faces`, a face this much larger replaces the smallest
MIN_ROTATED_SCORE = 0.8


class DetectionScheduler:
    def __init__(self, localizer: FaceLocalizer, settings: Settings) -> None:
        self._localizer = localizer
        self._settings = settings
        self._tiled_search: TiledSearch | None = None
        self._last_rotated_search = -math.inf
        self._searched_thumbnail: ImageArray | None = None
        self._frames_since_search = 0
        self._rolls = cycle(ROLL_ANGLES)

    def detect_new_faces(
        self,
        frame: FrameContext,
        tracked: Sequence[Landmarks],
        missing: Sequence[RotatedRoi],
        *,
        just_lost: bool,
    ) -> list[Landmarks]:
        """Faces other than `tracked`. `missing` holds the predicted ROIs of lost tracks."""
        detections = self._search_frame(frame, tracked, just_lost=just_lost)
        for region in missing[:MAX_LOCAL_SEARCHES]:
            detections += detect_near_roi(self._localizer.detector, frame.image, region)
        distinct = non_max_suppression(detections)
        candidates = sort_by_size(
            [d for d in distinct if is_below_overlap_threshold(d.box, tracked)]
        )
        if len(tracked) >= self._settings.max_faces:
            min_size = REPLACEMENT_SIZE_RATIO * min(face.size for face in tracked)
            candidates = [d for d in candidates if d.box[3] - d.box[1] > min_size]
        faces = self._localizer.confirm_detections(frame.image, candidates[:MAX_NEW_FACES], tracked)
        if faces and len(candidates) > MAX_NEW_FACES:
            self.request_full_detection()
        return faces

    def request_full_detection(self) -> None:
        """Search the next frame in full."""
        self._tiled_search = None

    def _search_frame(
        self, frame: FrameContext, tracked: Sequence[Landmarks], *, just_lost: bool
    ) -> list[Detection]:
        detector, image, min_face = self._localizer.detector, frame.image, self._settings.min_face
        interval, boxes = self._settings.detect_interval, [face.box for face in tracked]
        coarse = compute_coarse_face_size(image, min_face)
        previous_thumbnail = self._searched_thumbnail
        self._frames_since_search += 1
        if (
            self._tiled_search is None
            or previous_thumbnail is None
            or not (frame.is_continuous and interval)
        ):
            self._tiled_search = TiledSearch(detector, frame, min_face, interval)
            self._searched_thumbnail = frame.thumbnail
            if not tracked:  # the next face to appear must not wait for the coarse interval
                self._frames_since_search = COARSE_SEARCH_INTERVAL_FRAMES
            detections = self._tiled_search.search_all_tiles(frame)
            rolls = (
                [next(self._rolls)] if detections or tracked or frame.is_continuous else ROLL_ANGLES
            )
            return detections + self._search_rotated(frame, coarse, rolls)
        detections = self._tiled_search.search_scheduled_tiles(frame, boxes)
        if frame.now - self._last_rotated_search >= interval:
            detections += self._search_rotated(frame, coarse, [next(self._rolls)])
        is_scheduled = self._frames_since_search >= COARSE_SEARCH_INTERVAL_FRAMES
        if just_lost or (is_scheduled and frame.has_motion(previous_thumbnail, boxes)):
            detections += detect_faces(detector, image, coarse, close_ups=not tracked)
            self._searched_thumbnail, self._frames_since_search = frame.thumbnail, 0
        return detections

    def _search_rotated(
        self, frame: FrameContext, min_face: float, rolls: Sequence[float]
    ) -> list[Detection]:
        self._last_rotated_search = frame.now
        detections = detect_rolled(self._localizer.detector, frame.image, min_face, rolls)
        return [detection for detection in detections if detection.score > MIN_ROTATED_SCORE]
