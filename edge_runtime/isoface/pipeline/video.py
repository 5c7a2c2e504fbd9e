"""The video pipeline of one camera: a frame in, faces and events out."""

import threading
from collections.abc import Callable, Iterator
from functools import partial
from itertools import count

from isoface.gallery import Gallery
from isoface.geometry.camera import Camera
from isoface.pipeline.face_builder import build_face
from isoface.pipeline.model_bundle import ModelBundle
from isoface.pipeline.track_identifier import TrackIdentifier
from isoface.pipeline.track_snapshot import TrackSnapshot, snapshot_track
from isoface.recognition.observation import embed_observations
from isoface.settings import Settings
from isoface.tracking.config import TrackerConfig
from isoface.tracking.embedding_requests import EmbeddingExecutor, apply_results, execute_requests
from isoface.tracking.frame_analysis import FrameAnalyzer, FrameContext
from isoface.tracking.scheduler import Visible, WorkScheduler
from isoface.tracking.track import Track
from isoface.tracking.tracker import Tracker
from isoface.tracking.verification import TrackVerifier
from isoface.types import Event, EventKind, Face, Result
from isoface.utils.array_types import ImageArray
from isoface.utils.timing import StageTimer

_DEFAULT_CONFIG = TrackerConfig()


class VideoPipeline:
    """Owns one camera's tracks, under its own lock. Pipelines may share models, gallery and ids."""

    def __init__(
        self,
        models: ModelBundle,
        gallery: Gallery,
        settings: Settings,
        track_ids: Iterator[int] | None = None,
        config: TrackerConfig = _DEFAULT_CONFIG,
        executor: EmbeddingExecutor | None = None,
    ) -> None:
        self._models, self._gallery, self._settings = models, gallery, settings
        self._max_pause_seconds = max(settings.track_timeout, config.max_pause_seconds)
        self._lock = threading.RLock()  # never held while waiting for the gallery
        self._timer, self._frame_ids = StageTimer(), count()
        self._index, self._timestamp = gallery.index, 0.0
        self._events: list[Event] = []  # for the next result
        embedder, streams = models.embedder, models.matcher.streams
        self._embed = partial(embed_observations, embedder=embedder)
        self._executor = executor or partial(execute_requests, embedder, streams)
        self._scheduler = WorkScheduler(streams, config)
        self._verifier = verifier = TrackVerifier(models.calibration, gallery, config.verification)
        self._identifier = TrackIdentifier(
            models.matcher, verifier, gallery, settings, config.association.grace_frames
        )
        self._create_tracker = partial(
            Tracker,
            models.localizer,
            models.fitter,
            verifier,
            track_ids or count(1),
            settings,
            config,
        )
        self._analyzer, self.tracker = FrameAnalyzer(), self._create_tracker()

    def process_frame(self, image: ImageArray, timestamp: float, camera: Camera) -> Result:
        with self._lock:
            tracker, scheduler = self.tracker, self._scheduler
            record_stage = self._timer.record_stage
            frame = self._begin_frame(image, timestamp)
            record_stage("scene")
            propagated = tracker.propagate_landmarks(frame)
            record_stage("flow")
            tracked = tracker.track_landmarks(frame, propagated)
            record_stage("landmarks")
            located = tracker.detect_faces(frame, tracked)
            record_stage("detect")
            observations = tracker.fit_faces(frame, located, propagated)
            record_stage("fit")
            assignments = tracker.assign_tracks(frame, observations, self._embed)
            visible = tracker.update_tracks(frame, observations, assignments)
            self._emit_track_events(frame, visible)
            record_stage("track")
            for track in scheduler.select_merges(visible, frame.now):
                track.texture.merge_observation(visible[track], frame.now)
            record_stage("texture")
            results = self._executor(scheduler.request_embeddings(visible, frame.now))
            apply_results(results, tracker.tracks, self._verifier, frame.now)
            record_stage("embed")
            faces = self._identify_faces(visible, camera)
            record_stage("decide")
            if self._settings.learn:
                self._identifier.adapt_references(list(visible), self._index, frame.now)
            record_stage("learn")
            return Result(next(self._frame_ids), timestamp, faces, self._take_events())

    def reset_tracks(self) -> list[Event]:
        with self._lock:
            self._remove_tracks(lambda _: True)
            self._analyzer, self.tracker = FrameAnalyzer(), self._create_tracker()
            return self._take_events()

    def sync_gallery(self) -> None:
        """Adopt the gallery's latest index, and end the tracks of people who have been erased."""
        with self._lock:
            self._gallery.refresh()
            if (index := self._gallery.index) is not self._index:
                self._index = index
                self._remove_tracks(
                    lambda t: bool((m := t.identity.match) and m.person_id not in index.row_by_id)
                )

    def request_identification(self, track_id: int | None) -> bool:
        """False if there is no such track."""
        with self._lock:
            if track := self.tracker.tracks.get(track_id or 0):
                track.identity.request_identification()
            return track is not None

    def find_snapshot(self, track_id: int | None) -> TrackSnapshot | None:
        with self._lock:
            track = self.tracker.tracks.get(track_id or 0)
            return snapshot_track(track, self._models.calibration) if track else None

    def get_stage_seconds(self) -> dict[str, float]:
        with self._lock:
            return dict(self._timer.stage_seconds)

    def _begin_frame(self, image: ImageArray, timestamp: float) -> FrameContext:
        self._timer.start()
        self._timestamp = timestamp
        self.sync_gallery()
        frame = self._analyzer.analyze_frame(image, timestamp)
        self._remove_tracks(lambda t: t.motion.last_seen < frame.now - self._max_pause_seconds)
        return frame

    def _remove_tracks(self, predicate: Callable[[Track], bool]) -> None:
        for track in self.tracker.remove_tracks(predicate):
            self._emit_lost_event(track)

    def _emit_track_events(self, frame: FrameContext, visible: Visible) -> None:
        for track in self.tracker.remove_expired_tracks(frame):
            self._emit_lost_event(track)
        for track in visible:
            if track.motion.first_seen == frame.now:
                self._emit_event("appeared", track, None)

    def _identify_faces(self, visible: Visible, camera: Camera) -> list[Face]:
        """A track's `recognized` and `withdrawn` events always reproduce its face's name."""
        previous_ids = {track: track.identity.reported_person_id for track in visible}
        decided = self._identifier.identify_tracks(list(visible), self._index)
        changed = [t for t in visible if t.identity.reported_person_id != previous_ids[t]]
        for track in changed:
            if previous_ids[track]:
                self._emit_event("withdrawn", track, previous_ids[track])
        for track in changed:
            if person_id := track.identity.reported_person_id:
                self._emit_event("recognized", track, person_id)
        return [
            build_face(
                observation,
                decision_input,
                decision,
                camera,
                track_id=track.id,
                quality=crop.quality if (crop := track.identity.probe.latest) else 0.0,
                texture=track.texture.image,
            )
            for (track, observation), (decision_input, decision) in zip(
                visible.items(), decided, strict=True
            )
        ]

    def _emit_lost_event(self, track: Track) -> None:
        match = track.identity.match
        self._emit_event("lost", track, match.person_id if match else None)

    def _emit_event(self, kind: EventKind, track: Track, person_id: str | None) -> None:
        """The name comes from the index, so an erased person's event has neither name nor id."""
        row = self._index.row_by_id.get(person_id or "")
        person = (None, None) if row is None else (self._index.names[row], person_id)
        self._events.append(Event(kind, track.id, self._timestamp, *person))

    def _take_events(self) -> list[Event]:
        events, self._events = self._events, []
        return events
