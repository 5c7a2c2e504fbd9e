"""Selects the texture merges and embeddings of a frame, within its budget. It changes no track."""

import math
from collections.abc import Mapping, Sequence

from isoface.recognition.embedder import TEXTURE_MAP_STREAMS
from isoface.recognition.observation import Observation
from isoface.tracking.config import TrackerConfig
from isoface.tracking.embedding_requests import CropRequest, EmbeddingRequest, TextureRequest
from isoface.tracking.track import LastUpdate, Track

Visible = Mapping[Track, Observation]  # nearest first


class WorkScheduler:
    def __init__(self, streams: Sequence[str], config: TrackerConfig) -> None:
        self._config, self._high_quality = config.schedule, config.high_quality
        self._has_crop_stream = "crop" in streams
        self._texture_stream_count = len(TEXTURE_MAP_STREAMS.intersection(streams))

    def select_merges(self, visible: Visible, now: float) -> list[Track]:
        priorities = {t: self._compute_merge_priority(t, now) for t in _select_eligible(visible)}
        return _select_by_priority(priorities, self._config.max_merges)

    def request_embeddings(self, visible: Visible, now: float) -> list[EmbeddingRequest]:
        """Crops that verification has embedded count against the budget, and are requested too."""
        config, eligible = self._config, _select_eligible(visible)
        used_count = sum(o.embedded_crop is not None for o in visible.values())
        verified = [track for track in eligible if visible[track].embedded_crop]
        remaining = [track for track in eligible if track not in verified]
        new = [track for track in remaining if not track.identity.probe.embedding_count]
        first = new[: max(config.max_first_embeddings - used_count, 0)]
        # One texture runs outside the budget, or crops that are always scheduled would starve it.
        textures = _select_by_priority(
            {track: self._compute_texture_priority(track, now) for track in eligible}, 1
        )
        used_count += len(first) + len(textures) * self._texture_stream_count
        routine = _select_by_priority(
            {t: self._compute_crop_priority(t, now) for t in remaining if t not in new},
            config.max_embeddings - used_count,
        )
        return [
            *(_create_texture_request(track, now) for track in textures),
            *(
                CropRequest(t.id, _create_update(t, now), visible[t])
                for t in verified + first + routine
            ),
        ]

    def _has_converged(self, track: Track) -> bool:
        """Whether more data is unlikely to change the decision."""
        identity = track.identity
        # An unknown person may be about to enroll, which needs a complete texture map.
        return identity.match is not None or (
            track.texture.merge_count >= self._config.warmup_merge_count
            and identity.probe.quality >= self._high_quality
            and identity.top_confidence < self._config.max_unknown_confidence
        )

    def _compute_merge_priority(self, track: Track, now: float) -> float:
        config, count, last = self._config, track.texture.merge_count, track.texture.last_merge
        has_converged = self._has_converged(track)
        if count < (config.warmup_embedding_count if has_converged else config.warmup_merge_count):
            return config.warmup_merge_priority - count
        return max(
            (now - last.time) / config.merge_interval_seconds,
            track.motion.fit.pose.view.compute_distance(last.view) / config.merge_interval_degrees,
        )

    def _compute_crop_priority(self, track: Track, now: float) -> float:
        config, probe, last = self._config, track.identity.probe, track.identity.last_crop
        elapsed, view = now - last.time, track.motion.fit.pose.view
        has_converged = self._has_converged(track)
        if not has_converged and probe.embedding_count < config.warmup_embedding_count:
            return config.warmup_crop_priority
        if elapsed > config.min_drift_seconds and track.verification.has_drifted():
            return config.drift_priority
        change = 0.0
        if not (track.identity.match and probe.has_pose_bin(view)):
            change += view.compute_distance(last.view) / config.crop_interval_degrees
        if probe.quality < config.sufficient_quality:
            growth = track.motion.landmarks.size / last.face_size
            change += max(math.log(growth, config.crop_interval_growth), 0)
        # The max interval catches changes that the thumbnail check misses.
        min_seconds, max_seconds = config.converged_crop_interval_seconds
        if not has_converged:
            min_seconds, max_seconds = config.crop_interval_seconds
            min_seconds = min(config.crop_backoff_seconds * probe.embedding_count, min_seconds)
        return 0.0 if elapsed < min_seconds else max(change, elapsed / max_seconds)

    def _compute_texture_priority(self, track: Track, now: float) -> float:
        config, last = self._config, track.identity.last_texture
        weight, has_crops = track.texture.last_merge.merged_weight, track.identity.probe.latest
        if not (self._texture_stream_count and has_crops) or weight == last.merged_weight:
            return 0.0
        if not last.merged_weight:
            is_ready = track.texture.merge_count >= config.warmup_embedding_count
            return config.first_texture_priority if is_ready or not self._has_crop_stream else 0.0
        growth, seconds = (
            config.converged_texture_interval
            if self._has_converged(track)
            else config.texture_interval
        )
        return max(weight / last.merged_weight / growth, (now - last.time) / seconds)


def _select_eligible(visible: Visible) -> list[Track]:
    return [
        t for t, observation in visible.items() if t.is_verified and not observation.is_propagated
    ]


def _select_by_priority(priorities: Mapping[Track, float], limit: int) -> list[Track]:
    """The sort is stable, so the nearest face wins a tie."""
    scheduled = [track for track, priority in priorities.items() if priority >= 1]
    return sorted(scheduled, key=lambda track: -priorities[track])[: max(limit, 0)]


def _create_update(track: Track, now: float) -> LastUpdate:
    motion, merged_weight = track.motion, track.texture.last_merge.merged_weight
    return LastUpdate(now, motion.fit.pose.view, motion.landmarks.size, merged_weight)


def _create_texture_request(track: Track, now: float) -> TextureRequest:
    return TextureRequest(
        track.id,
        _create_update(track, now),
        track.texture.image,
        track.identity.probe.best.crop,
        track.motion.fit.statistics.shape,
        track.texture.compute_fusion_weight(),
    )
