"""Guided live enrollment of one subject, updated frame by frame."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from isoface.errors import IsofaceError
from isoface.service.requests import EnrollLive
from isoface.types import EnrollReport, Face, Guidance, Result

if TYPE_CHECKING:
    from isoface.pipeline.track_snapshot import TrackSnapshot
    from isoface.recognizer import Recognizer


@dataclass(frozen=True)
class Progress:
    track_id: int | None  # None while the subject is not tracked
    hint: str | None  # instruction for the subject, such as "turn left"; None when done
    coverage: float  # the covered fraction of the texture map
    done: bool  # the texture map is complete or the time limit has elapsed: call `finish`


class EnrollmentSession:
    """Call `update` with each Result until it is done, then `finish`, which alone stores data.

    The session is bound to its first subject, and resumes on another track only if that face
    verifies as the subject. Time is measured by result timestamps only, so the caller must discard
    the session if frames stop. A recording (`live=False`) cannot follow hints: it is done when the
    subject leaves.
    """

    def __init__(self, recognizer: Recognizer, request: EnrollLive, *, live: bool = True) -> None:
        self.request = request
        self._recognizer, self._is_live = recognizer, live
        # The latest snapshot that is verified as the subject.
        self._subject_snapshot: TrackSnapshot | None = None
        self._last_usable_snapshot: TrackSnapshot | None = None
        self._is_tracked = False
        self._elapsed_seconds = 0.0
        self._last_timestamp: float | None = None
        self._has_ended = False
        if request.track_id is not None:
            self._subject_snapshot = recognizer.snapshot_track(request.track_id)
            self._is_tracked = True

    def update(self, result: Result) -> Progress:
        """Raises IsofaceError if the track `request.track_id` is lost."""
        self._raise_if_ended()
        if self._last_timestamp is not None:  # timestamps decrease when a recording loops
            self._elapsed_seconds += max(result.timestamp - self._last_timestamp, 0.0)
        self._last_timestamp = result.timestamp
        snapshot = self._find_subject(result.faces)
        self._subject_snapshot = snapshot or self._subject_snapshot
        self._is_tracked = snapshot is not None
        if snapshot is None and self.request.track_id is not None:
            self._has_ended = True
            raise IsofaceError(
                f"Track {self.request.track_id} was lost before {self.request.name} was enrolled; "
                "restart the enrollment when they are in view."
            )
        hint = "one person at a time" if result.faces else "face the camera"
        guidance = snapshot.guidance if snapshot else Guidance(False, 0.0, hint)
        if guidance.usable:
            self._last_usable_snapshot = snapshot
        track_id = snapshot.track_id if snapshot else None
        has_left = all(face.track_id != track_id for face in result.faces)
        done = (
            (guidance.usable and guidance.hint is None)
            or (not self._is_live and has_left and self._last_usable_snapshot is not None)
            or self._elapsed_seconds >= self.request.seconds
        )
        return Progress(
            track_id, None if done else guidance.hint or "hold still", guidance.coverage, done
        )

    def finish(self) -> EnrollReport:
        """Enroll the subject's snapshot. Raises IsofaceError if its data is insufficient."""
        self._raise_if_ended()
        self._has_ended = True
        if self._subject_snapshot is None:
            raise IsofaceError("Detected no single face; have one person stand near the camera.")
        snapshot = self._subject_snapshot
        if not self._is_live and self._last_usable_snapshot:
            snapshot = self._last_usable_snapshot
        elif not self._is_tracked:
            raise IsofaceError(
                f"The person who was first in view left before {self.request.name} was enrolled, "
                "so nothing was stored; restart the enrollment with them alone near the camera."
            )
        return self._recognizer.enroll_snapshot(self.request.name, snapshot, self.request.options)

    def _raise_if_ended(self) -> None:
        if self._has_ended:
            raise IsofaceError(f"The enrollment of {self.request.name} has ended; start a new one.")

    def _find_subject(self, faces: list[Face]) -> TrackSnapshot | None:
        """Try the subject's current track first, then the single foreground track."""
        track_ids = [self._subject_snapshot.track_id] if self._subject_snapshot else []
        if (
            self.request.track_id is None
            and (foreground_id := find_single_foreground_track(faces)) is not None
        ):
            track_ids.append(foreground_id)
        for track_id in dict.fromkeys(track_ids):
            snapshot = self._recognizer.find_snapshot(track_id)
            if snapshot and (
                self._subject_snapshot is None
                or self._recognizer.is_same_subject(self._subject_snapshot, snapshot)
            ):
                return snapshot
        return None


def find_single_foreground_track(faces: list[Face]) -> int | None:
    """The track id of the only face that is at least half as tall as the tallest, else None."""
    heights = {face.track_id: face.box[3] - face.box[1] for face in faces}
    foreground_ids = [
        track_id for track_id, height in heights.items() if 2 * height >= max(heights.values())
    ]
    return foreground_ids[0] if len(foreground_ids) == 1 else None
