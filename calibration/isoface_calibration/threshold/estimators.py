"""Estimators for the fields of `ScoreCalibration`."""

import random
from collections.abc import Sequence

import numpy as np
from scipy.optimize import minimize
from scipy.stats import linregress, spearmanr

from isoface.recognition.score_calibration import ScoreCalibration, compute_threshold
from isoface.utils.array_types import FloatArray, MaskArray
from isoface_calibration.threshold.trials import Cohort, IdentificationTrial

MIN_TAIL_COUNT = 10  # independent cases required beyond an estimated quantile
MAX_TAIL_PROBABILITY = 0.1
MIN_MATED_PERSON_COUNT = 20  # people with a mated probe, required to fit confidence and norms
MIN_NORM_CORRELATION = 0.3
CONFIDENCE_SAMPLE_SIZE = 700  # trials per class (mated, non-mated)
CONFIDENCE_PRIOR_WEIGHT = 1.0  # L2 penalty; keeps the parameters finite on separable data


def fit_calibration(
    cohort: Cohort, initial: ScoreCalibration, fpir: float, *, allow_relaxing: bool
) -> ScoreCalibration:
    """Without `allow_relaxing`, the result identifies no face that `initial` would reject."""
    mean = fit_non_mated_mean(cohort, initial)
    fitted = _update_rounded(
        initial, stranger_mean=mean if allow_relaxing else max(mean, initial.stranger_mean)
    )
    std = fit_non_mated_std(cohort, fitted, fpir)
    if not allow_relaxing:
        return _update_rounded(fitted, stranger_spread=max(std, initial.stranger_spread))
    fitted = _update_rounded(fitted, stranger_spread=std)
    if not has_enough_mated_people(cohort):
        return fitted
    return fit_confidence(
        [t for size in cohort.gallery_sizes for t in cohort.run_trials(fitted, size)], fitted
    )


def has_enough_mated_people(cohort: Cohort) -> bool:
    return len({probe.person for probe in cohort.mated_probes}) >= MIN_MATED_PERSON_COUNT


def fit_non_mated_mean(cohort: Cohort, initial: ScoreCalibration) -> float:
    """Solve for a mean non-mated z-score of 0 at gallery size 1. z is linear in `stranger_mean`."""
    at_zero, at_one = (
        _get_non_mated_z_scores(
            cohort.run_trials(_update_rounded(initial, stranger_mean=mean), 1)
        ).mean()
        for mean in (0, 1)
    )
    return float(at_zero / (at_zero - at_one))


def fit_non_mated_std(cohort: Cohort, initial: ScoreCalibration, fpir: float) -> float:
    """Return the minimum standard deviation that meets `fpir` at every gallery size."""
    scales = []
    for size in cohort.gallery_sizes:
        # More images of the same two people are not independent cases, nor is the reversed pair.
        case_count = len(cohort.people) * cohort.count_galleries_per_probe(size) / 2
        scales.append(
            estimate_tail_scale(
                _get_non_mated_z_scores(cohort.run_trials(initial, size)), size, fpir, case_count
            )
        )
    return initial.stranger_spread * max(*scales, 0.01)


def estimate_tail_scale(
    z_scores: FloatArray, gallery_size: int, fpir: float, case_count: float
) -> float:
    """Return observed / expected top non-mated z-score, at the deepest estimable quantile."""
    probability = max(
        min(fpir, MAX_TAIL_PROBABILITY), min(MIN_TAIL_COUNT / case_count, MAX_TAIL_PROBABILITY)
    )
    return float(np.quantile(z_scores, 1 - probability)) / compute_threshold(
        probability, gallery_size
    )


def fit_confidence(
    trials: Sequence[IdentificationTrial], initial: ScoreCalibration
) -> ScoreCalibration:
    """Fit the parameters of `confidence` by maximum likelihood, with equal class priors."""
    classes = [[t for t in trials if t.is_non_mated == non_mated] for non_mated in (True, False)]
    sampled = [
        t
        for group in classes
        for t in random.Random(0).sample(group, min(len(group), CONFIDENCE_SAMPLE_SIZE))
    ]
    cases = [
        (np.array([match.z_score for match in t.matches]), t.probe.features.quality, t.gallery_size)
        for t in sampled
    ]
    is_correct, is_non_mated = np.array([(t.is_rank_one, t.is_non_mated) for t in sampled]).T
    initial_params = np.array(
        [np.log(initial.slope), initial.even_odds, initial.even_odds_per_quality]
    )

    def unpack_params(params: FloatArray) -> dict[str, float]:
        return {
            "slope": np.exp(params[0]),
            "even_odds": params[1],
            "even_odds_per_quality": params[2],
        }

    def compute_loss(params: FloatArray) -> float:
        calibration = initial.model_copy(update=unpack_params(params))
        confidences = np.array([calibration.compute_confidences(*case)[0] for case in cases])
        prior = CONFIDENCE_PRIOR_WEIGHT * float(np.square(params - initial_params).sum())
        return len(cases) * compute_balanced_log_loss(confidences, is_correct, is_non_mated) + prior

    solution = minimize(compute_loss, initial_params, method="L-BFGS-B", tol=1e-5)
    return _update_rounded(initial, **unpack_params(solution.x))


def compute_balanced_log_loss(
    confidences: FloatArray, is_correct: MaskArray, is_non_mated: MaskArray
) -> float:
    """In nats, with equal weight for mated and non-mated trials, as `confidence` assumes."""
    losses = -np.log(np.where(is_correct, confidences, 1 - confidences) + 1e-9)
    return float(
        np.mean([losses[mask].mean() for mask in (is_non_mated, ~is_non_mated) if mask.any()])
    )


def fit_norm_range(
    norms: FloatArray, scores: FloatArray, floor_score: float
) -> tuple[float, float] | None:
    """Return the embedding norms of quality 0 and 1, or None if `norms` do not predict `scores`.

    Quality 0 is the norm at which the expected mated score is `floor_score`.
    """
    if not np.ptp(norms) > 1e-3 * norms.mean():  # the embedder normalizes its output
        return None
    line = linregress(norms, scores)
    if not (spearmanr(norms, scores)[0] >= MIN_NORM_CORRELATION and line.slope > 0):
        return None
    low, high = np.quantile(norms, (0.05, 0.9))
    # High-quality images say little about low-quality ones, so the extrapolation is limited.
    min_norm = np.clip((floor_score - line.intercept) / line.slope, low / 2, low)
    return round(float(min_norm), 3), round(float(high), 3)


def _get_non_mated_z_scores(trials: Sequence[IdentificationTrial]) -> FloatArray:
    return np.array([t.matches[0].z_score for t in trials if t.is_non_mated])


def _update_rounded(calibration: ScoreCalibration, **values: float) -> ScoreCalibration:
    """Copy with `values` rounded to the manifest's precision; unchanged values stay exact."""
    changed = {
        name: round(float(value), 4)
        for name, value in values.items()
        if value != getattr(calibration, name)
    }
    return calibration.model_copy(update=changed)
