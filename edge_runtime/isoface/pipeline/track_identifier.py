"""Identifies the visible tracks of a frame, and adapts the references of those identified."""

from collections.abc import Sequence

from isoface.gallery import Gallery, GalleryIndex
from isoface.gallery.records import SampleSet
from isoface.recognition.adaptation import adapt_reference, can_adapt
from isoface.recognition.decision import Decision, DecisionInput, decide_identities
from isoface.recognition.embedder import TEXTURE_MAP_STREAMS
from isoface.recognition.matcher import Matcher
from isoface.recognition.reference import make_stored_crop
from isoface.recognition.score_calibration import (
    ATTEMPTS_PER_TRACK,
    compute_identification_threshold,
)
from isoface.settings import Settings
from isoface.tracking.track import Track
from isoface.tracking.verification import TrackVerifier
from isoface.types import PendingReason

MIN_ADAPTATION_TRACK_SECONDS, ADAPTATION_INTERVAL_SECONDS = 2.0, 30.0


class TrackIdentifier:
    def __init__(
        self,
        matcher: Matcher,
        verifier: TrackVerifier,
        gallery: Gallery,
        settings: Settings,
        grace_frames: int,
    ) -> None:
        self._matcher, self._verifier, self._gallery = matcher, verifier, gallery
        self._settings, self._grace_frames = settings, grace_frames
        has_texture_stream = not TEXTURE_MAP_STREAMS.isdisjoint(matcher.streams)
        self._requires_texture = has_texture_stream and "crop" not in matcher.streams

    def identify_tracks(
        self, tracks: Sequence[Track], index: GalleryIndex
    ) -> list[tuple[DecisionInput, Decision]]:
        inputs = [self._create_input(track, index) for track in tracks]
        decisions = decide_identities(inputs, self._compute_threshold(index))
        for track, decision in zip(tracks, decisions, strict=True):
            track.identity.apply_decision(
                decision.match, track.is_verified, self._verifier.score_crop
            )
        return list(zip(inputs, decisions, strict=True))

    def adapt_references(self, tracks: Sequence[Track], index: GalleryIndex, now: float) -> None:
        """At most one per frame, and only with a new crop that passes the check by itself too."""
        for track in tracks:
            identity, probe = track.identity, track.identity.probe
            scheduled_time = max(
                track.motion.first_seen + MIN_ADAPTATION_TRACK_SECONDS,
                identity.last_adaptation_time + ADAPTATION_INTERVAL_SECONDS,
            )
            match, crop = identity.match, probe.latest
            if not (match and crop and scheduled_time <= now == identity.last_crop.time):
                continue
            matches = [match, self._verifier.score_crop(crop, match)]
            if can_adapt(matches, crop.quality, self._compute_threshold(index)):
                identity.record_adaptation(now)
                if (samples := _collect_samples(track)).crops:
                    adapt_reference(self._gallery, match.person_id, samples, probe)
                return

    def _compute_threshold(self, index: GalleryIndex) -> float:
        fpir, person_count = self._settings.false_naming_rate, len(index.person_ids)
        return compute_identification_threshold(fpir, person_count, ATTEMPTS_PER_TRACK)

    def _create_input(self, track: Track, index: GalleryIndex) -> DecisionInput:
        identity, probe = track.identity, track.identity.probe
        if self._settings.on_request and not identity.is_requested:
            return DecisionInput([], 0.0, pending_reason=PendingReason.NOT_REQUESTED)
        if probe.latest is None or (self._requires_texture and not probe.texture_embeddings):
            return DecisionInput([], 0.0, pending_reason=PendingReason.NOT_EMBEDDED)
        ranking = identity.get_ranking(
            index, lambda: self._matcher.rank_candidates(probe, index, self._gallery.get_detail)
        )
        is_past_grace = track.verification.unverified_frame_count > self._grace_frames
        return DecisionInput(
            ranking,
            probe.quality,
            probe.latest.image_quality.quality_issue,
            identity.match.person_id if identity.match else None,
            PendingReason.UNVERIFIED if is_past_grace else None,
        )


def _collect_samples(track: Track) -> SampleSet:
    """The best storable crop of each pose bin, with the texture map and the shape."""
    best = [pose_bin.best for pose_bin in track.identity.probe.pose_bins.values()]
    crops = tuple(make_stored_crop(c) for c in best if not c.image_quality.enrollment_issue)
    return SampleSet(crops, track.texture.image, track.motion.fit.statistics.shape)
