"""Rates with confidence intervals, and the verification rule of LFW and CFP."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.stats import binomtest
from sklearn.metrics import roc_curve

from isoface.utils.array_types import FloatArray, IntArray, MaskArray

RESAMPLE_COUNT = 2000
NO_FACE_SCORE = -2.0  # sentinel for an undetected face, below any cosine similarity


@dataclass(frozen=True)
class Rate:
    """`low` and `high` bound a 95% interval of `value`. All three are fractions from 0 to 1."""

    hits: int
    trials: int
    value: float
    low: float
    high: float

    def __str__(self) -> str:
        return f"{self.value:.2%} ({self.low:.2%} to {self.high:.2%})"


def bootstrap_interval(values: FloatArray, people: Sequence[str]) -> tuple[float, float]:
    """Return a 95% interval for the mean of `values`, by resampling people with replacement."""
    _, person_indices = np.unique(people, return_inverse=True)
    sums, counts = np.bincount(person_indices, values), np.bincount(person_indices)
    samples = np.random.default_rng(0).integers(len(counts), size=(RESAMPLE_COUNT, len(counts)))
    low, high = np.quantile(sums[samples].sum(axis=1) / counts[samples].sum(axis=1), (0.025, 0.975))
    return float(low), float(high)


def estimate_rate(hits: Sequence[bool] | MaskArray, people: Sequence[str]) -> Rate:
    """Return the hit rate of one or more trials; `people` has the person of each trial.

    One person's trials are correlated, so the bootstrap resamples people. Its interval collapses
    when hits or misses are rare, so it is widened to contain the exact binomial interval.
    """
    low, high = bootstrap_interval(np.asarray(hits, float), people)
    hit_count, trial_count = int(np.sum(hits)), len(people)
    exact = binomtest(hit_count, trial_count).proportion_ci()
    return Rate(
        hit_count,
        trial_count,
        hit_count / trial_count,
        float(min(low, exact.low)),
        float(max(high, exact.high)),
    )


def find_best_threshold(scores: FloatArray, is_mated: MaskArray) -> float:
    """Return the threshold of maximum accuracy, midway between the two adjacent scores."""
    fpr, tpr, thresholds = roc_curve(is_mated, scores, drop_intermediate=False)
    best_index = int(np.argmax(tpr * is_mated.sum() - fpr * (~is_mated).sum()))
    return float(np.mean(thresholds[best_index : best_index + 2]))


def cross_validate_pairs(scores: FloatArray, is_mated: MaskArray, folds: IntArray) -> MaskArray:
    """Return whether each pair is classified correctly at the other folds' best threshold.

    A pair with an undetected face is a non-match.
    """
    is_match = np.zeros(len(scores), bool)
    for fold in np.unique(folds):
        is_test = folds == fold
        is_match[is_test] = scores[is_test] >= find_best_threshold(
            scores[~is_test], is_mated[~is_test]
        )
    return np.asarray((is_match & (scores > NO_FACE_SCORE)) == is_mated)
