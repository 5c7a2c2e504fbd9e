"""Score normalization and thresholds, from the "calibration" section of a pack's manifest."""

from collections.abc import Mapping
from statistics import NormalDist
from typing import Any

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, NonNegativeFloat, ValidationError

from isoface.errors import IsofaceError
from isoface.utils.array_types import FloatArray

# A track is evaluated on many correlated frames; this is the effective number of attempts.
ATTEMPTS_PER_TRACK = 4.0
MIN_EFFECTIVE_GALLERY_SIZE = 5


class ScoreCalibration(BaseModel):
    """Converts cosine scores to z-scores: standard deviations above the non-mated mean.

    The field names are stored manifest keys. The defaults are conservative values for an embedder
    of the ArcFace family.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    # Prior mean of the non-mated scores at quality 1, used until the gallery is large enough to
    # estimate it. Non-mated scores are higher within one camera than across cameras.
    stranger_mean: float = 0.12
    # Standard deviation of the non-mated scores, fitted to the upper tail (the false matches).
    stranger_spread: float = Field(default=0.098, gt=0)
    # Weight of the prior mean in the cohort mean, as a pseudo-count of people.
    prior_people: float = Field(default=7.0, gt=0)
    # The log-likelihood ratio is slope * (z_score - even_odds - even_odds_per_quality * quality).
    slope: float = Field(default=4.0, gt=0)  # logistic slope per unit of z-score
    even_odds: float = 2.3  # logistic midpoint: the z-score at likelihood ratio 1 and quality 0
    even_odds_per_quality: float = 0.6  # increase of the midpoint per unit of quality
    # Embedding norms that map to quality 0 and 1; None if the norm does not predict quality.
    lengths: tuple[float, float] | None = None
    # Tolerance for a weak embedder: the z-score by which mated consistency checks are relaxed.
    slack: float = Field(default=0.0, ge=0)
    # Fusion weight per stream. That of "texture" applies to an accumulated texture map.
    weights: Mapping[str, float] = {"crop": 1.0, "normalized": 0.8, "rendered": 0.4, "texture": 0.8}
    # Correlation of the non-mated scores between streams.
    stream_correlation: float = Field(default=0.75, ge=0, le=1)
    # Affine map from texture cosines to the crop score scale: offset + scale * cosine.
    texture_offset: float = 0.0
    texture_scale: float = Field(default=1.0, gt=0)
    # Fusion weights of the texture stream for a single frontal and a single off-axis view.
    texture_single_view: tuple[NonNegativeFloat, NonNegativeFloat] = (0.8, 0.0)
    # Correlation of the texture stream's non-mated scores with those of the other streams.
    texture_correlation: float = Field(default=0.75, ge=0, le=1)

    @classmethod
    def from_manifest(cls, values: Mapping[str, Any], pack_name: str) -> "ScoreCalibration":
        try:
            return cls(**values)
        except ValidationError as error:
            first_error = error.errors()[0]
            raise IsofaceError(
                f"The pack '{pack_name}' has an invalid calibration value "
                f"'{first_error['loc'][0]}' ({first_error['msg'].lower()}); correct its manifest."
            ) from None

    def rescale_cosines(self, stream: str, cosines: FloatArray) -> FloatArray:
        """Map the `cosines` of `stream` to the crop score scale, which all other fields use."""
        return (
            self.texture_offset + self.texture_scale * cosines if stream == "texture" else cosines
        )

    def compute_non_mated_mean(self, quality: float) -> float:
        """Return the prior mean of the non-mated scores, which increases with `quality`."""
        return self.stranger_mean * (0.55 + 0.45 * quality)

    def compute_non_mated_std(self, quality: float) -> float:
        """Return the standard deviation of the non-mated scores, which increases with `quality`."""
        return self.stranger_spread * (0.82 + 0.18 * quality)

    def estimate_cohort_mean(self, quality: float, cohort_sum: float, cohort_size: int) -> float:
        """Estimate a probe's non-mated mean from its cohort scores, shrunk toward the prior."""
        prior_count = self.prior_people
        return (prior_count * self.compute_non_mated_mean(quality) + cohort_sum) / (
            prior_count + cohort_size
        )

    def compute_z_score(self, score: float, quality: float) -> float:
        """Normalize `score` with the prior alone, for a comparison without a cohort."""
        return (score - self.compute_non_mated_mean(quality)) / self.compute_non_mated_std(quality)

    def compute_pair_score(self, z_score: float, quality: float) -> float:
        """Return the cosine at quality 1 with the likelihood ratio of `z_score` at `quality`."""
        quality_offset = self.even_odds_per_quality * (1 - quality)
        return self.stranger_mean + self.stranger_spread * (z_score + quality_offset)

    def compute_confidences(
        self, z_scores: FloatArray, quality: float, person_count: int
    ) -> FloatArray:
        """Return (K,) posterior probabilities, with a prior of 0.5 that the probe is non-mated."""
        midpoint = self.even_odds + self.even_odds_per_quality * quality
        odds = (
            np.exp(np.minimum(self.slope * (z_scores - midpoint), 60), dtype=float) / person_count
        )
        return np.asarray(odds / (1 + odds.sum()))


def compute_identification_threshold(
    target_fpir: float, person_count: int, attempt_count: float = 1.0
) -> float:
    """Return the 1:N z-score threshold, with a floor on `person_count`: small cohorts are noisy."""
    return compute_threshold(
        target_fpir, max(person_count, MIN_EFFECTIVE_GALLERY_SIZE), attempt_count
    )


def compute_threshold(target_fpir: float, person_count: int, attempt_count: float = 1.0) -> float:
    """Return the z-score threshold for `target_fpir` over all people and attempts (union bound)."""
    return -NormalDist().inv_cdf(target_fpir / (max(person_count, 1) * attempt_count))
