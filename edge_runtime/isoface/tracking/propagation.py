"""Propagates landmarks by optical flow, which costs a fifth of a landmark inference."""

from collections.abc import Sequence
from dataclasses import replace

from isoface.detection.landmarks import make_landmarks
from isoface.detection.optical_flow import propagate_pose
from isoface.recognition.observation import Observation
from isoface.tracking.config import MotionConfig, ScheduleConfig, TrackerConfig
from isoface.tracking.frame_analysis import FrameContext
from isoface.tracking.track import Track

_PHASE_STEP = 0.618  # the golden ratio staggers the key frames of any number of tracks evenly


def propagate_tracks(
    tracks: Sequence[Track], frame: FrameContext, config: TrackerConfig
) -> dict[Track, Observation]:
    """Observations of the `tracks` that need no landmark inference in this frame."""
    warming_up = [track for track in tracks if _is_warming_up(track, config.schedule)]
    merging = sorted(warming_up, key=lambda t: t.texture.merge_count)[: config.schedule.max_merges]
    return {
        track: observation
        for track in tracks
        if track.is_verified
        and track.identity.probe.embedding_count
        and track not in merging
        and not _needs_key_frame(track, frame.now, config.motion.max_key_frame_seconds)
        and (observation := _propagate_track(track, frame, config.motion))
    }


def _is_warming_up(track: Track, config: ScheduleConfig) -> bool:
    is_low_confidence = track.motion.landmarks.is_low_confidence
    min_count = config.warmup_embedding_count if is_low_confidence else config.warmup_merge_count
    return not track.identity.match and track.texture.merge_count < min_count


def _needs_key_frame(track: Track, now: float, interval: float) -> bool:
    phase = _PHASE_STEP * track.id
    return int(now / interval + phase) != int(track.motion.last_seen / interval + phase)


def _propagate_track(track: Track, frame: FrameContext, config: MotionConfig) -> Observation | None:
    """The key frame's landmarks, moved rigidly. None if the flow or the thumbnail check fails."""
    motion = track.motion
    if not (motion.key_frame and frame.is_continuous):
        return None
    tolerance = config.low_confidence_flow_tolerance if motion.landmarks.is_low_confidence else 1.0
    pose = propagate_pose(motion.key_frame, frame.image, motion.predict_roi(frame.now), tolerance)
    if pose is None:
        return None
    points, fit = pose.project_vertices(motion.fit.observed), replace(motion.fit, pose=pose)
    landmarks = make_landmarks(points, motion.landmarks.presence)
    observation = Observation(frame.image, landmarks, fit, is_propagated=True)
    is_match = track.verification.matches_thumbnail(observation.thumbnail, frame.noise)
    return observation if is_match else None
