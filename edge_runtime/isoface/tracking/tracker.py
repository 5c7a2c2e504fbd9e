"""Localizes the faces of a frame, and continues, resumes or starts a track for each."""

from collections.abc import Callable, Iterator, Mapping, Sequence

from isoface.detection.landmarks import Landmarks
from isoface.detection.localizer import FaceLocalizer, is_below_overlap_threshold
from isoface.geometry.shape_fit import ShapeFit, ShapeFitter
from isoface.geometry.transforms import intersection_over_minimum
from isoface.recognition.observation import Observation
from isoface.settings import Settings
from isoface.tracking.association import (
    Assignment,
    SourceTracks,
    associate_observations,
    select_for_verification,
)
from isoface.tracking.config import TrackerConfig
from isoface.tracking.detection_scheduler import DetectionScheduler
from isoface.tracking.frame_analysis import FrameContext
from isoface.tracking.propagation import propagate_tracks
from isoface.tracking.track import Track
from isoface.tracking.verification import TrackVerifier

LocatedFace = tuple[Landmarks, Track | None]  # with the track whose predicted ROI produced it
Propagated = Mapping[Track, Observation]


class Tracker:
    def __init__(
        self,
        localizer: FaceLocalizer,
        fitter: ShapeFitter,
        verifier: TrackVerifier,
        track_ids: Iterator[int],
        settings: Settings,
        config: TrackerConfig,
    ) -> None:
        self.tracks: dict[int, Track] = {}
        self._localizer, self._fitter, self._verifier = localizer, fitter, verifier
        self._track_ids, self._settings, self._config = track_ids, settings, config
        self._detection_scheduler = DetectionScheduler(localizer, settings)

    def _list_visible(self) -> list[Track]:
        return [track for track in self.tracks.values() if track.is_visible]

    def propagate_landmarks(self, frame: FrameContext) -> Propagated:
        return propagate_tracks(self._list_visible(), frame, self._config)

    def track_landmarks(self, frame: FrameContext, propagated: Propagated) -> list[LocatedFace]:
        """The landmarks of the faces that were visible in the previous frame."""
        config, (height, width) = self._config.association, frame.image.shape[:2]
        rois = {track: track.motion.predict_roi(frame.now) for track in self._list_visible()}
        remaining = [track for track in rois if track not in propagated]
        inferred = self._localizer.track_landmarks(
            frame.image, [rois[track] for track in remaining], list(rois.values())
        )
        faces = dict(zip(remaining, inferred, strict=True))
        faces |= {track: observation.landmarks for track, observation in propagated.items()}
        frame_box = (0, 0, width, height)
        candidates = [
            (face, track)
            for track, face in faces.items()
            if face
            and face.size > config.min_size_fraction * self._settings.min_face
            and intersection_over_minimum(face.box, frame_box) > config.min_in_frame_fraction
        ]
        # Where two tracks converge on one face, the one that moved least retains it.
        candidates.sort(key=lambda pair: pair[0].roi.compute_misalignment(rois[pair[1]]))
        located: list[LocatedFace] = []
        for face, track in candidates:
            if is_below_overlap_threshold(face.box, [accepted for accepted, _ in located]):
                located.append((face, track))
        return located

    def detect_faces(
        self, frame: FrameContext, tracked: Sequence[LocatedFace]
    ) -> list[LocatedFace]:
        """`tracked` and the faces that are new or have reappeared, nearest first."""
        continued = {track for _, track in tracked}
        missing = [track for track in self.tracks.values() if track not in continued]
        missing.sort(key=lambda track: -track.motion.last_seen)
        rois = {track: track.motion.predict_roi(frame.now) for track in missing}
        just_lost = [track for track in missing if track.is_visible]
        detected = self._detection_scheduler.detect_new_faces(
            frame,
            [face for face, _ in tracked],
            list(rois.values()),
            just_lost=any(not track.motion.landmarks.is_low_confidence for track in just_lost),
        )
        # A detection continues a track whose landmarks failed, unless that could transfer a name.
        anonymous = [track for track in just_lost if not track.identity.match]
        located, limit = list(tracked), self._config.association.max_detection_misalignment
        for face in detected:
            aligned = (t for t in anonymous if face.roi.compute_misalignment(rois[t]) < limit)
            if source := next(aligned, None):
                anonymous.remove(source)
            located.append((face, source))
        return sorted(located, key=lambda pair: -pair[0].size)[: self._settings.max_faces]

    def fit_faces(
        self, frame: FrameContext, located: Sequence[LocatedFace], propagated: Propagated
    ) -> SourceTracks:
        def create_observation(face: Landmarks, track: Track | None) -> Observation:
            if track and track in propagated:
                return propagated[track]
            return Observation(frame.image, face, self._fit_face(face, track))

        return {create_observation(face, track): track for face, track in located}

    def _fit_face(self, face: Landmarks, track: Track | None) -> ShapeFit:
        prior = track.motion.fit.statistics if track else None
        return self._fitter.fit_landmarks(face.points, prior)

    def assign_tracks(
        self,
        frame: FrameContext,
        observations: SourceTracks,
        embed: Callable[[Sequence[Observation]], object],
    ) -> dict[Observation, Assignment]:
        """By thumbnail where that suffices, and otherwise by the crops that `embed` embeds."""
        assignments = {
            observation: Assignment(track, is_verified=True)
            for observation, track in observations.items()
            if track and _check_continuity(track, observation, frame)
        }
        unverified = {o: track for o, track in observations.items() if o not in assignments}
        matched = {assignment.track for assignment in assignments.values()}
        unmatched = [track for track in self.tracks.values() if track not in matched]
        if unverified and unmatched:
            embed(select_for_verification(frame, unverified, self._config.association))
            assignments |= associate_observations(
                frame, unverified, unmatched, self._verifier, self._config
            )
        return assignments

    def update_tracks(
        self,
        frame: FrameContext,
        observations: SourceTracks,
        assignments: Mapping[Observation, Assignment],
    ) -> dict[Track, Observation]:
        """Returns the visible tracks, nearest first. Unassigned observations start new ones."""
        visible = {}
        for observation, source in observations.items():
            track, is_verified = assignments.get(observation, (None, True))
            if track is not source:
                observation.fit = self._fit_face(observation.landmarks, track)
            if track is None:
                track = Track(next(self._track_ids), observation, frame.now, self._config)
                self.tracks[track.id] = track
            if is_verified:
                track.verification.mark_verified(observation.thumbnail)
            elif track.is_visible and frame.is_continuous:
                track.verification.mark_unverified(frame.now)
            else:  # only a face that was continuously visible gets the grace period
                grace_frames = self._config.association.grace_frames
                track.verification.mark_unverified(frame.now, grace_frames + 1)
            track.motion.apply_observation(observation, frame)
            visible[track] = observation
        for track in self.tracks.values():
            if track not in visible:
                track.verification.mark_occluded()
        return visible

    def remove_tracks(self, predicate: Callable[[Track], bool]) -> list[Track]:
        """Ends tracks whose faces may still be visible, so the next frame is searched in full."""
        if removed := list(filter(predicate, self.tracks.values())):
            self._detection_scheduler.request_full_detection()
        return [self.tracks.pop(track.id) for track in removed]

    def remove_expired_tracks(self, frame: FrameContext) -> list[Track]:
        """Ends occluded tracks after `track_timeout`, at a scene cut, or beyond `max_faces`."""
        occluded = [track for track in self.tracks.values() if not track.is_visible]
        occluded.sort(key=lambda track: -track.motion.last_seen)
        return [
            self.tracks.pop(track.id)
            for rank, track in enumerate(occluded)
            if frame.is_cut
            or frame.now - track.motion.last_seen > self._settings.track_timeout
            or rank >= self._settings.max_faces
        ]


def _check_continuity(track: Track, observation: Observation, frame: FrameContext) -> bool:
    """Whether `observation` continues `track` without an embedding. It records their distance."""
    verification, thumbnail = track.verification, observation.thumbnail
    is_match = observation.is_propagated or verification.matches_thumbnail(thumbnail, frame.noise)
    verification.record_distance(thumbnail, frame.noise)
    return is_match and frame.is_continuous and track.is_verified
