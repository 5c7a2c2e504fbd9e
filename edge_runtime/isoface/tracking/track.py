"""The state of one tracked face, in four parts. Each part is changed only by its own methods."""

import math
from collections.abc import Callable
from enum import Enum, auto
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from isoface.detection.denoise import MAX_NOISE_STD
from isoface.detection.optical_flow import KeyFrame, make_key_frame
from isoface.gallery import GalleryIndex
from isoface.geometry.pose import FRONTAL, ViewAngles
from isoface.geometry.transforms import RotatedRoi
from isoface.recognition.embedder import EmbeddedCrop
from isoface.recognition.matcher import Match
from isoface.recognition.observation import Observation
from isoface.recognition.probe import ProbeFeatures
from isoface.texture.accumulation import TextureAccumulator
from isoface.texture.occlusion import accumulate_unoccluded
from isoface.texture.quality import compute_pose_score
from isoface.texture.thumbnail import TextureThumbnail, blend_thumbnails, compute_thumbnail_distance
from isoface.texture.uv_layout import MAP_SIZE
from isoface.tracking.config import MotionConfig, TrackerConfig, VerificationConfig
from isoface.tracking.frame_analysis import FrameContext
from isoface.utils.array_types import FloatArray, ImageArray

_EMPTY_TEXTURE = np.zeros((MAP_SIZE, MAP_SIZE, 4), np.uint8)


class TrackState(Enum):
    VERIFIED = auto()  # visible, and the same face as before
    UNVERIFIED = auto()  # visible, but matched by position alone; it accumulates nothing
    OCCLUDED = auto()


class LastUpdate(NamedTuple):
    """The time and the face's appearance at a merge or an embedding."""

    time: float = -math.inf
    view: ViewAngles = FRONTAL
    face_size: float = 0.0  # pixels
    merged_weight: float = 0.0


class MotionState:
    def __init__(self, observation: Observation, now: float, config: MotionConfig) -> None:
        self.landmarks, self.fit = observation.landmarks, observation.fit
        self.first_seen = self.last_seen = now
        self.key_frame: KeyFrame | None = None
        self._velocity = (0.0, 0.0)  # pixels per second
        self._config = config

    def predict_roi(self, now: float) -> RotatedRoi:
        roi = self.landmarks.roi
        elapsed = min(now - self.last_seen, self._config.max_extrapolation_seconds)
        dx, dy = (min(max(speed * elapsed, -roi.side), roi.side) for speed in self._velocity)
        return RotatedRoi(roi.x + dx, roi.y + dy, roi.side, roi.angle)

    def apply_observation(self, observation: Observation, frame: FrameContext) -> None:
        config, previous, roi = self._config, self.landmarks.roi, observation.landmarks.roi
        dx, dy, elapsed = roi.x - previous.x, roi.y - previous.y, frame.now - self.last_seen
        is_smooth = elapsed > 0 and math.hypot(dx, dy) < config.max_step * roi.side
        gain, decay = config.velocity_gain / elapsed if is_smooth else 0.0, config.velocity_decay
        vx, vy = self._velocity
        self._velocity = (decay * vx + gain * dx, decay * vy + gain * dy)
        self.landmarks, self.fit, self.last_seen = observation.landmarks, observation.fit, frame.now
        if observation.is_propagated:
            return
        self.key_frame = None
        if frame.noise <= MAX_NOISE_STD:  # above it, the thumbnail check is too lenient for flow
            self.key_frame = make_key_frame(frame.image, self.landmarks.points, roi, self.fit.pose)


class TextureState:
    def __init__(self, memory_frames: float) -> None:
        self.image: ImageArray = _EMPTY_TEXTURE  # (224, 224, 4) BGRA; replaced, never modified
        self.merge_count = 0
        self.last_merge = LastUpdate()
        self._accumulator = TextureAccumulator(memory_frames)

    def merge_observation(self, observation: Observation, now: float) -> None:
        weight = observation.compute_merge_weight()
        accumulate_unoccluded(self._accumulator, observation.texture, weight)
        self.image = self._accumulator.get_texture()
        self.merge_count += 1
        total_weight = self.last_merge.merged_weight + weight
        self.last_merge = LastUpdate(now, observation.fit.pose.view, merged_weight=total_weight)

    def compute_fusion_weight(self) -> float:
        """0 to 1: the weight of the map's embeddings, which grows with coverage and frames."""
        coverage = np.interp(compute_pose_score(self._accumulator.alpha), (0.38, 0.5), (0, 1))
        return float(coverage * np.interp(self.last_merge.merged_weight, (1, 8), (0, 1)))


class VerificationState:
    """Compares every frame with a running thumbnail of the texture, to detect a change of face."""

    def __init__(self, thumbnail: TextureThumbnail, config: VerificationConfig) -> None:
        self.state = TrackState.VERIFIED
        self.unverified_frame_count = 0  # persists through an occlusion
        self.unverified_since = 0.0
        self._thumbnail = thumbnail
        self._embedded_thumbnail: TextureThumbnail | None = None  # at the last accepted embedding
        self._measured: tuple[TextureThumbnail, float] | None = None
        self._mean_distance = config.initial_distance
        self._config = config

    def _compute_max_threshold(self, noise: float) -> float:
        return self._config.max_distance_threshold + self._config.distance_per_noise_std * noise

    def _measure_distance(self, thumbnail: TextureThumbnail) -> float:
        """Cached, because a frame's thumbnail is both checked and recorded."""
        if self._measured is None or self._measured[0] is not thumbnail:
            self._measured = thumbnail, compute_thumbnail_distance(self._thumbnail, thumbnail)
        return self._measured[1]

    def matches_thumbnail(self, thumbnail: TextureThumbnail, noise: float) -> bool:
        config = self._config
        threshold = max(config.outlier_factor * self._mean_distance, config.min_distance_threshold)
        return self._measure_distance(thumbnail) <= min(
            threshold, self._compute_max_threshold(noise)
        )

    def record_distance(self, thumbnail: TextureThumbnail, noise: float) -> None:
        distance = self._measure_distance(thumbnail)
        deviation = min(distance, self._compute_max_threshold(noise)) - self._mean_distance
        self._mean_distance += self._config.distance_update_rate * deviation

    def has_drifted(self) -> bool:
        """Whether small changes since the last embedding add up to another face's texture."""
        return self._embedded_thumbnail is not None and (
            compute_thumbnail_distance(self._embedded_thumbnail, self._thumbnail)
            > self._config.max_distance_threshold
        )

    def record_embedding(self) -> None:
        self._embedded_thumbnail = self._thumbnail

    def mark_verified(self, thumbnail: TextureThumbnail) -> None:
        self.state, self.unverified_frame_count = TrackState.VERIFIED, 0
        self._thumbnail = blend_thumbnails(self._thumbnail, thumbnail, self._config.thumbnail_decay)

    def mark_unverified(self, now: float, min_frame_count: int = 1) -> None:
        if not self.unverified_frame_count:
            self.unverified_since = now
        self.state = TrackState.UNVERIFIED
        self.unverified_frame_count = max(self.unverified_frame_count + 1, min_frame_count)

    def mark_occluded(self) -> None:
        self.state = TrackState.OCCLUDED


class IdentityState:
    def __init__(self, score_update_rate: float) -> None:
        self.probe = ProbeFeatures()
        self.last_crop = self.last_texture = LastUpdate()  # of the embeddings in `probe`
        self.is_requested = False  # for the setting `on_request`
        self.match: Match | None = None  # retained while the track is unverified
        self.reported_person_id: str | None = None  # according to the track's events
        self.mean_identity_score = 0.0  # the z-score of single crops against `match`
        self.top_confidence = 0.0
        self.last_adaptation_time = -math.inf
        self._score_update_rate = score_update_rate
        # Weak, so that an erased person's name is released together with the index that had it.
        self._rankings: WeakKeyDictionary[GalleryIndex, list[Match]] = WeakKeyDictionary()

    def add_crop(
        self, crop: EmbeddedCrop, identity_match: Match | None, update: LastUpdate
    ) -> None:
        if identity_match:
            deviation = identity_match.z_score - self.mean_identity_score
            self.mean_identity_score += self._score_update_rate * deviation
        self.probe.add_crop(crop)
        self.last_crop = update
        self._rankings.clear()

    def set_texture_embeddings(
        self, embeddings: dict[str, FloatArray], weight: float, update: LastUpdate
    ) -> None:
        self.probe.set_texture_embeddings(embeddings, weight)
        self.last_texture = update
        self._rankings.clear()

    def get_ranking(self, index: GalleryIndex, rank: Callable[[], list[Match]]) -> list[Match]:
        """The cached result of `rank`, which is called again when the probe or `index` changes."""
        if index not in self._rankings:
            ranking = self._rankings[index] = rank()
            self.top_confidence = ranking[0].confidence if ranking else 0.0
        return self._rankings[index]

    def apply_decision(
        self,
        match: Match | None,
        is_verified: bool,
        score_crop: Callable[[EmbeddedCrop, Match], Match],
    ) -> None:
        if match and (self.match is None or self.match.person_id != match.person_id):
            self.mean_identity_score = min(
                match.z_score, score_crop(self.probe.best, match).z_score
            )
        if match or is_verified:
            self.match = match
        self.reported_person_id = match.person_id if match else None

    def request_identification(self) -> None:
        self.is_requested = True

    def record_adaptation(self, now: float) -> None:
        self.last_adaptation_time = now


class Track:
    def __init__(
        self, track_id: int, observation: Observation, now: float, config: TrackerConfig
    ) -> None:
        self.id = track_id
        self.motion = MotionState(observation, now, config.motion)
        self.texture = TextureState(config.schedule.texture_memory_frames)
        self.verification = VerificationState(observation.thumbnail, config.verification)
        self.identity = IdentityState(config.verification.identity_score_update_rate)

    @property
    def is_visible(self) -> bool:
        return self.verification.state is not TrackState.OCCLUDED

    @property
    def is_verified(self) -> bool:
        return self.verification.state is TrackState.VERIFIED
