"""A copy of a track as an enrollment would store it, which later frames cannot change."""

from dataclasses import dataclass, replace

from isoface.gallery.records import SampleSet
from isoface.pipeline.enrollment import Sample, has_frontal_crop, is_occluded
from isoface.recognition.duplicates import is_consistent_sample, is_verified_mate
from isoface.recognition.embedder import EmbeddedCrop
from isoface.recognition.probe import ProbeFeatures
from isoface.recognition.reference import make_stored_crop
from isoface.recognition.score_calibration import ScoreCalibration
from isoface.texture.coverage import compute_coverage, select_pose_hint
from isoface.tracking.config import VerificationConfig
from isoface.tracking.track import Track
from isoface.types import Guidance, Hint, QualityIssue

MIN_ANCHOR_QUALITY = 0.2  # below it, an embedding neither confirms nor contradicts an identity
QUALITY_HINTS = {
    QualityIssue.TOO_SMALL: Hint.COME_CLOSER,
    QualityIssue.TOO_BLURRED: Hint.HOLD_STILL,
    QualityIssue.TOO_DARK: Hint.INCREASE_LIGHT,
    QualityIssue.OUT_OF_FRAME: Hint.MOVE_TO_CENTER,
    QualityIssue.NOT_FRONTAL: Hint.FACE_CAMERA,
    QualityIssue.OCCLUDED: Hint.UNCOVER_FACE,
}


@dataclass(frozen=True, eq=False)
class TrackSnapshot:
    track_id: int
    sample: Sample
    quality_issue: QualityIssue | None  # why it cannot be enrolled
    guidance: Guidance


def snapshot_track(track: Track, calibration: ScoreCalibration) -> TrackSnapshot:
    """It omits crops that are occluded, or that do not match the track's anchor embedding."""
    probe, texture = track.identity.probe, track.texture.image
    pose_bins = {
        key: replace(pose_bin)
        for key, pose_bin in probe.pose_bins.items()
        if (anchor := probe.anchor_crop) and _is_consistent(calibration, anchor, pose_bin.best)
    }
    crops = tuple(
        make_stored_crop(crop)
        for crop in (pose_bin.best for pose_bin in pose_bins.values())
        if not (crop.image_quality.enrollment_issue or is_occluded(crop))
    )
    sample_set = SampleSet(crops, texture, track.motion.fit.statistics.shape)
    sample = Sample(f"track {track.id}", sample_set, replace(probe, pose_bins=pose_bins))
    issue, alpha = _find_quality_issue(track, sample), texture[..., 3].copy()
    hint = QUALITY_HINTS[issue] if issue else select_pose_hint(alpha)
    guidance = Guidance(issue is None, compute_coverage(alpha), hint.value if hint else None)
    return TrackSnapshot(track.id, sample, issue, guidance)


def _find_quality_issue(track: Track, sample: Sample) -> QualityIssue | None:
    is_empty = not (sample.probe.pose_bins and track.texture.merge_count)
    if is_empty or track.verification.unverified_frame_count:
        return QualityIssue.OCCLUDED
    best, sample_set = sample.probe.best, sample.sample_set
    if not sample_set.crops:
        return best.image_quality.enrollment_issue or QualityIssue.OCCLUDED
    if is_occluded(best, sample_set.texture):
        return QualityIssue.OCCLUDED
    return None if has_frontal_crop(sample_set) else QualityIssue.NOT_FRONTAL


def is_same_subject(
    calibration: ScoreCalibration, earlier: TrackSnapshot, later: TrackSnapshot
) -> bool:
    """Two tracks must verify as one person. A single track only must not contradict itself."""
    first, second = earlier.sample.probe, later.sample.probe
    if earlier.track_id != later.track_id:
        return _is_verified(calibration, first, second)
    anchor, later_anchor = first.anchor_crop, second.anchor_crop
    if not (anchor and later_anchor) or anchor.quality < MIN_ANCHOR_QUALITY:
        return True
    return _is_consistent(calibration, anchor, later_anchor)


def _is_consistent(
    calibration: ScoreCalibration, first: EmbeddedCrop, second: EmbeddedCrop
) -> bool:
    score = float(first.embedding @ second.embedding)
    return is_consistent_sample(calibration, score, min(first.quality, second.quality))


def _is_verified(
    calibration: ScoreCalibration, first: ProbeFeatures, second: ProbeFeatures
) -> bool:
    if not (first.pose_bins and second.pose_bins):
        return False
    blur = 1 - max(first.best.image_quality.score, second.best.image_quality.score)
    score = float(first.crop_embedding @ second.crop_embedding)
    quality = min(first.quality, second.quality)
    return is_verified_mate(calibration, score, quality, VerificationConfig.blur_margin * blur)
