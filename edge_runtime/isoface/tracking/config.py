"""The tracker's tuning constants. Measure any change with benchmarks/bench_tracking.py.

Z-scores are in standard deviations of non-mated scores, and qualities range from 0 to 1.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class QualityThreshold:
    """A z-score threshold that rises with quality, because clear mated faces score higher."""

    intercept: float
    slope: float

    def evaluate_at(self, quality: float) -> float:
        return self.intercept + self.slope * quality


@dataclass(frozen=True)
class MotionConfig:
    max_extrapolation_seconds: float = 0.4  # how long an occluded face is assumed to keep moving
    velocity_decay: float = 0.5
    velocity_gain: float = 0.4
    max_step: float = 0.4  # in ROI sides; a larger jump is not extrapolated
    max_key_frame_seconds: float = 0.165  # between two landmark inferences: 5 frames at 30 Hz
    low_confidence_flow_tolerance: float = 2.0  # flow is noisy there, and so are the landmarks


@dataclass(frozen=True)
class VerificationConfig:
    # Thumbnail distances: 0.01 to 0.03 between successive frames, 0.06 or more between two people.
    initial_distance: float = 0.02
    min_distance_threshold: float = 0.04
    max_distance_threshold: float = 0.07
    distance_per_noise_std: float = 1 / 400
    outlier_factor: float = 2.2  # times the track's running mean distance
    distance_update_rate: float = 0.2
    thumbnail_decay: float = 0.6

    # A crop against the track's earlier crops.
    anchor_mismatch: QualityThreshold = QualityThreshold(-1.0, 3.6)
    probe_mismatch: QualityThreshold = QualityThreshold(-0.4, 4.4)
    probe_match: QualityThreshold = QualityThreshold(3.0, 2.0)
    blur_margin: float = 3.0  # the z-score that any two fully blurred faces gain

    # A crop against the reference of the track's identity.
    identity_match: QualityThreshold = QualityThreshold(1.2, 3.0)
    max_identity_threshold: float = 3.6
    max_identity_score_drop: float = 1.8  # below the track's running mean
    identity_score_update_rate: float = 0.3
    conclusive_identity_score: float = 4.5  # verifies a crop that differs from the earlier ones
    routine_tolerance: float = 0.6  # for a scheduled crop, whose thumbnail matched


@dataclass(frozen=True)
class AssociationConfig:
    min_size_fraction: float = 0.6  # of the setting `min_face`; smaller landmarks are discarded
    min_in_frame_fraction: float = 0.3
    max_detection_misalignment: float = 0.3  # for a detection to continue an unidentified track
    max_distance: float = 0.6  # in ROI sides, for a match by position alone
    max_distance_penalty: float = 2.0
    max_embeddings: int = 4  # per frame
    max_embeddings_after_gap: int = 16  # a gap unverifies every track, and leaves time for it
    grace_frames: int = 1  # an identity is still reported for this many unverified frames
    max_unverified_frames: int = 2  # then a high-quality face starts a new track
    retry_interval_frames: int = 3  # and a low-quality one is embedded this rarely
    timeout_seconds: float = 3.0  # until it starts a new track too
    low_quality: float = 0.5


@dataclass(frozen=True)
class ScheduleConfig:
    """Work runs at a priority of 1 or more, highest first. Priorities grow with time and change."""

    texture_memory_frames: float = 16.0  # frontal frames that a texel averages over
    max_merges: int = 4  # per frame
    warmup_merge_count: int = 24  # merged on every frame, unless the track has converged
    warmup_merge_priority: float = 100.0
    merge_interval_seconds: float = 0.6
    merge_interval_degrees: float = 11.0

    max_first_embeddings: int = 4  # per frame, of new tracks
    max_embeddings: int = 2  # per frame, in all, unless new or unverified tracks need more
    warmup_embedding_count: int = 3
    warmup_crop_priority: float = 10.0
    drift_priority: float = 5.0
    min_drift_seconds: float = 0.4
    crop_interval_degrees: float = 15.0
    crop_interval_growth: float = 1.25  # of the face's size, while its quality is below the next
    sufficient_quality: float = 0.9
    crop_interval_seconds: tuple[float, float] = (0.4, 1.0)  # min and max
    converged_crop_interval_seconds: tuple[float, float] = (1.0, 3.0)
    crop_backoff_seconds: float = 0.02  # the min interval grows by this with every embedding

    first_texture_priority: float = 9.0
    texture_interval: tuple[float, float] = (1.35, 2.0)  # growth of the merged weight, and seconds
    converged_texture_interval: tuple[float, float] = (10.0, 12.0)
    max_unknown_confidence: float = 0.05  # a high-quality track below it has converged as unknown


@dataclass(frozen=True)
class TrackerConfig:
    motion: MotionConfig = MotionConfig()
    verification: VerificationConfig = VerificationConfig()
    association: AssociationConfig = AssociationConfig()
    schedule: ScheduleConfig = ScheduleConfig()
    high_quality: float = 0.7
    max_pause_seconds: float = 10.0  # between two frames of one track
