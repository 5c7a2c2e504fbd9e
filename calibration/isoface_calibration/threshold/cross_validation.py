"""Cross-validate a calibration procedure on people excluded from the fit."""

import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from isoface.recognition.decision import DecisionInput, decide_identity
from isoface.recognition.score_calibration import ScoreCalibration, compute_threshold
from isoface_calibration.evaluation.image_loading import show_progress
from isoface_calibration.evaluation.metrics import Rate, estimate_rate
from isoface_calibration.threshold.estimators import compute_balanced_log_loss
from isoface_calibration.threshold.trials import Cohort, IdentificationTrial


@dataclass(frozen=True)
class ValidationMetrics:
    """The field names are keys of the --json output."""

    people: int  # gallery size
    strangers_named: Rate  # FPIR
    known_named: Rate | None  # TPIR; None if there are no mated probes
    log_loss: float  # of `confidence`


def cross_validate(
    cohort: Cohort, fit: Callable[[Cohort], ScoreCalibration], false_naming_rate: float
) -> list[ValidationMetrics]:
    """Run two-fold cross-validation over people. Return one result per gallery size.

    With more folds, each would have too few people to fill a gallery.
    """
    enrolled = set(cohort.enrolled)
    people = sorted(
        random.Random(0).sample(cohort.people, len(cohort.people)), key=enrolled.__contains__
    )
    halves = [cohort.select_people(set(people[start::2])) for start in (0, 1)]
    folds = [(halves[0], halves[1]), (halves[1], halves[0])]
    fitted_folds = [
        (validation, fit(training)) for training, validation in show_progress(folds, "validating")
    ]
    return [
        _compute_metrics(
            [trial for half, c in fitted_folds for trial in half.run_trials(c, gallery_size)],
            false_naming_rate,
        )
        for gallery_size in min(halves, key=lambda half: len(half.enrolled)).gallery_sizes
    ]


def _compute_metrics(
    trials: Sequence[IdentificationTrial], false_naming_rate: float
) -> ValidationMetrics:
    gallery_size = trials[0].gallery_size
    threshold = compute_threshold(false_naming_rate, gallery_size)
    decisions = [
        decide_identity(DecisionInput(trial.matches, trial.probe.features.quality), threshold)
        for trial in trials
    ]
    is_identified = np.array([decision.status == "known" for decision in decisions])
    is_correct, is_non_mated = np.array(
        [(trial.is_rank_one, trial.is_non_mated) for trial in trials]
    ).T
    people, is_mated = np.array([trial.probe.person for trial in trials]), ~is_non_mated
    return ValidationMetrics(
        gallery_size,
        estimate_rate(is_identified[is_non_mated], people[is_non_mated].tolist()),
        estimate_rate((is_identified & is_correct)[is_mated], people[is_mated].tolist())
        if is_mated.any()
        else None,
        compute_balanced_log_loss(
            np.array([trial.matches[0].confidence for trial in trials]), is_correct, is_non_mated
        ),
    )
