"""Assigns unverified observations to unmatched tracks. It runs no network and changes no track."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import lap
import numpy as np

from isoface.recognition.observation import Observation
from isoface.tracking.config import AssociationConfig, TrackerConfig
from isoface.tracking.frame_analysis import FrameContext
from isoface.tracking.track import Track
from isoface.tracking.verification import TrackVerifier, VerificationResult
from isoface.utils.array_types import FloatArray

# A pair that an embedding verified outweighs any set of pairs that match by position alone.
_VERIFIED_BONUS, _POSITION_BONUS = 1e6, 100.0

# Each observation, with the track whose predicted ROI produced it.
SourceTracks = Mapping[Observation, Track | None]


class Assignment(NamedTuple):
    track: Track
    is_verified: bool


def select_for_verification(
    frame: FrameContext, observations: SourceTracks, config: AssociationConfig
) -> list[Observation]:
    """Those to embed in this frame; the longest unverified first, so that none starves."""
    frame_counts = {
        observation: track.verification.unverified_frame_count if track else 0
        for observation, track in observations.items()
    }
    scheduled = [
        observation
        for observation, count in frame_counts.items()
        if count <= config.max_unverified_frames or count % config.retry_interval_frames == 0
    ]
    scheduled.sort(key=lambda observation: -frame_counts[observation])
    limit = config.max_embeddings if frame.is_continuous else config.max_embeddings_after_gap
    return scheduled[:limit]


def solve_assignment(affinities: FloatArray) -> list[tuple[int, int]]:
    """The (row, column) pairs with the largest total affinity. Zero forbids a pair."""
    # Normalized, because the solver treats costs of 1e6 and more as infinite.
    _, columns, _ = lap.lapjv(-affinities / (1.0 + affinities.max()), extend_cost=True)
    pairs = enumerate(columns.tolist())
    return [(row, column) for row, column in pairs if column >= 0 and affinities[row, column] > 0]


def associate_observations(
    frame: FrameContext,
    observations: SourceTracks,
    tracks: Sequence[Track],
    verifier: TrackVerifier,
    config: TrackerConfig,
) -> dict[Observation, Assignment]:
    """Assign `observations` to `tracks`. The caller starts a track for each unassigned one."""
    limits, rows = config.association, list(observations)
    affinities = np.zeros((len(rows), len(tracks)))
    is_verified = np.zeros(affinities.shape, bool)
    for column, track in enumerate(tracks):
        roi = track.motion.predict_roi(frame.now)
        for row, (observation, source) in enumerate(observations.items()):
            distance = math.dist(observation.landmarks.roi[:2], roi[:2]) / roi.side
            result, z_score = VerificationResult.INCONCLUSIVE, 0.0
            if observation.embedded_crop:
                result, z_score = verifier.verify_crop(track.identity, observation.embedded_crop)
            is_near = (track is source or distance < limits.max_distance) and not frame.is_cut
            affinity = z_score + (track is source) - min(distance, limits.max_distance_penalty)
            if result is VerificationResult.MATCH:
                affinities[row, column], is_verified[row, column] = _VERIFIED_BONUS + affinity, True
            elif result is VerificationResult.INCONCLUSIVE and is_near:
                is_verified[row, column] = is_exempt = _is_exempt(track, observation, limits)
                if is_exempt or not _has_timed_out(track, observation, frame.now, config):
                    affinities[row, column] = _POSITION_BONUS + affinity
    return {
        rows[row]: Assignment(tracks[column], bool(is_verified[row, column]))
        for row, column in solve_assignment(affinities)
    }


def _is_exempt(track: Track, observation: Observation, config: AssociationConfig) -> bool:
    """A track with no identity and no usable probe has nothing that could transfer wrongly."""
    probe = track.identity.probe
    is_uninformative = track.identity.match is None and probe.quality < config.low_quality
    return not probe.embedding_count or (is_uninformative and observation.embedded_crop is not None)


def _has_timed_out(
    track: Track, observation: Observation, now: float, config: TrackerConfig
) -> bool:
    verification, crop, limits = track.verification, observation.embedded_crop, config.association
    if verification.unverified_frame_count < limits.max_unverified_frames or crop is None:
        return False
    elapsed = now - verification.unverified_since
    return crop.quality >= config.high_quality or elapsed > limits.timeout_seconds
