"""Verifies by embedding that a face is the one that a track has been following."""

from enum import Enum, auto

from isoface.gallery import Gallery
from isoface.recognition.embedder import EmbeddedCrop
from isoface.recognition.matcher import Match, Matcher
from isoface.recognition.probe import ProbeFeatures
from isoface.recognition.score_calibration import ScoreCalibration
from isoface.tracking.config import VerificationConfig
from isoface.tracking.track import IdentityState


class VerificationResult(Enum):
    MATCH = auto()
    INCONCLUSIVE = auto()
    MISMATCH = auto()


class TrackVerifier:
    """Compares a crop with a track's earlier crops, and with the reference of its identity."""

    def __init__(
        self, calibration: ScoreCalibration, gallery: Gallery, config: VerificationConfig
    ) -> None:
        self._calibration, self._gallery, self._config = calibration, gallery, config
        self._matcher = Matcher(calibration, ["crop"])

    def verify_crop(
        self, identity: IdentityState, crop: EmbeddedCrop
    ) -> tuple[VerificationResult, float]:
        """The result, and the z-score of `crop` against the track's probe."""
        result, z_score = self._compare_with_probe(identity.probe, crop)
        if result is VerificationResult.MISMATCH or identity.match is None:
            return result, z_score
        identity_match = self.score_crop(crop, identity.match)
        if result is VerificationResult.MATCH:
            is_match = self._matches_identity(identity, crop, identity_match)
        else:
            is_match = identity_match.z_score >= self._config.conclusive_identity_score
        return VerificationResult.MATCH if is_match else VerificationResult.INCONCLUSIVE, z_score

    def is_contradiction(
        self, identity: IdentityState, crop: EmbeddedCrop, identity_match: Match | None
    ) -> bool:
        """Whether a scheduled `crop`, scored as `identity_match`, makes its track unverified."""
        if self._compare_with_probe(identity.probe, crop)[0] is VerificationResult.MISMATCH:
            return True
        tolerance = self._config.routine_tolerance
        return identity_match is not None and not self._matches_identity(
            identity, crop, identity_match, tolerance
        )

    def score_crop(self, crop: EmbeddedCrop, match: Match) -> Match:
        """`crop` alone against the person of `match`; all zeros if they are not a candidate."""
        gallery, probe = self._gallery, ProbeFeatures.from_crop(crop)
        ranking = self._matcher.rank_candidates(probe, gallery.index, gallery.get_detail)
        unranked = Match(match.person_id, match.name, 0.0, 0.0, 0.0, 0.0)
        return next((m for m in ranking if m.person_id == match.person_id), unranked)

    def _compare_with_probe(
        self, probe: ProbeFeatures, crop: EmbeddedCrop
    ) -> tuple[VerificationResult, float]:
        calibration, config = self._calibration, self._config
        if (anchor := probe.anchor_crop) is None:
            return VerificationResult.INCONCLUSIVE, 0.0
        quality, tolerance = min(probe.quality, crop.quality), calibration.slack
        z_score = calibration.compute_z_score(probe.compute_similarity(crop), quality) + tolerance
        # The anchor detects a gradual change, in which every crop matches its predecessor.
        anchor_quality = min(anchor.quality, crop.quality)
        anchor_score = float(anchor.embedding @ crop.embedding)
        anchor_z_score = calibration.compute_z_score(anchor_score, anchor_quality) + 2 * tolerance
        is_anchor_mismatch = anchor_z_score < config.anchor_mismatch.evaluate_at(anchor_quality)
        if is_anchor_mismatch or z_score < config.probe_mismatch.evaluate_at(quality):
            return VerificationResult.MISMATCH, z_score
        blur = 1 - max(anchor.image_quality.score, crop.image_quality.score)
        is_match = z_score >= config.probe_match.evaluate_at(quality) + config.blur_margin * blur
        return VerificationResult.MATCH if is_match else VerificationResult.INCONCLUSIVE, z_score

    def _matches_identity(
        self, identity: IdentityState, crop: EmbeddedCrop, match: Match, tolerance: float = 0.0
    ) -> bool:
        """Low-quality faces resemble each other, so a crop must match the reference too."""
        config = self._config
        threshold = min(
            config.identity_match.evaluate_at(crop.quality),
            config.max_identity_threshold,
            identity.mean_identity_score - config.max_identity_score_drop,
        )
        return match.z_score + self._calibration.slack >= threshold - tolerance
