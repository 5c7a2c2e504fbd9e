"""Compare the metrics with analytic values or with an independent method."""

import numpy as np
import pytest

from isoface.types import Candidate
from isoface_calibration.evaluation.head_pose import compute_angle_errors, find_accurate_range
from isoface_calibration.evaluation.identification import compute_metrics
from isoface_calibration.evaluation.metrics import (
    NO_FACE_SCORE,
    cross_validate_pairs,
    estimate_rate,
    find_best_threshold,
)
from isoface_calibration.evaluation.plots import compute_accept_rates
from isoface_calibration.evaluation.results import EvaluationResult, Trial
from isoface_calibration.evaluation.system_under_test import Prediction, select_main_box


def test_zero_hits_give_exact_binomial_upper_bound():
    rate = estimate_rate([False] * 100, [str(n) for n in range(100)])
    assert (rate.value, rate.low) == (0, 0)
    assert rate.high == pytest.approx(1 - 0.025 ** (1 / 100))


def test_bootstrap_resamples_people_not_trials():
    # 5 of 10 people always succeed. Binomial(10, 0.5) has its 2.5% and 97.5% points at 2 and 8.
    rate = estimate_rate([n < 500 for n in range(1000)], [str(n // 100) for n in range(1000)])
    assert (rate.hits, rate.value, rate.low, rate.high) == (500, 0.5, 0.2, 0.8)


def test_best_threshold_maximizes_accuracy():
    rng = np.random.default_rng(1)
    is_mated = rng.random(300) < 0.3
    scores = rng.normal(is_mated * 0.3, 0.2).round(2)
    max_correct = max(((scores >= t) == is_mated).sum() for t in scores)
    assert ((scores >= find_best_threshold(scores, is_mated)) == is_mated).sum() == max_correct


def test_fold_threshold_is_fitted_on_other_folds():
    # Each fold is separable. Fold 0 yields a threshold of 0.2 for fold 1, which yields 0.7.
    scores, is_mated = np.array([0.1, 0.3, 0.6, 0.8]), np.array([False, True, False, True])
    is_correct = cross_validate_pairs(scores, is_mated, np.array([0, 0, 1, 1]))
    assert is_correct.tolist() == [True, False, False, True]


def test_undetected_faces_are_always_non_matches():
    is_mated = np.array([True, True, False] * 2)
    is_correct = cross_validate_pairs(np.full(6, NO_FACE_SCORE), is_mated, np.arange(6) // 3)
    assert is_correct.tolist() == (~is_mated).tolist()


def test_roc_never_accepts_undetected_face():
    far, tar = compute_accept_rates(
        EvaluationResult({}, [0.9, 0.4, NO_FACE_SCORE, NO_FACE_SCORE], [0.5, 0.1], 2, [])
    )
    assert far.tolist() == [0, 0, 0.5, 0.5, 1]
    assert tar.tolist() == [0, 0.25, 0.25, 0.5, 0.5]


def test_misidentification_in_any_frame_fails_sequence():
    ada = [Candidate("ada", 0.7)]
    trials = [
        Trial("ada", True, Prediction(True, "ada", ada, name_history=frozenset({"ada"}))),
        Trial("ada", True, Prediction(True, "ada", ada, name_history=frozenset({"ada", "ben"}))),
        Trial("ada", True, Prediction(True, None, ada, name_history=frozenset({"ada"}))),
        Trial("ada", True, Prediction()),
    ]
    hits = {name: rate.hits for name, rate in compute_metrics(trials).items()}
    assert hits == {"known named wrongly": 1, "named": 1, "rank-1": 3}


def test_main_box_is_most_central_of_large_boxes():
    boxes = [(0, 0, 40, 40), (45, 45, 55, 55), (50, 20, 80, 50)]
    assert select_main_box(boxes, np.zeros((100, 100, 3))) == 2


def test_head_pose_error_by_angle():
    samples = [
        (0, 0, 2),
        (0, 0, -4),
        (0, 15, 10),
        (0, 30, 15),
        (0, 45, 44),
        (0, -15, -9),
        (60, 0, 50),
    ]
    trials = [
        Trial("a", True, Prediction(True, angles=(yaw, 0.0)), pose=(tilt, pan))
        for tilt, pan, yaw in samples
    ]
    errors = compute_angle_errors(trials)
    assert [(e.label, e.mean, e.error) for e in errors["yaw"]][:3] == [
        (-15, -9, 6),
        (0, -1, 3),
        (15, 10, 5),
    ]
    assert find_accurate_range(errors["yaw"]) == (-15, 15)
    assert [(e.label, e.faces, e.error) for e in errors["pitch"]] == [(0, 5, 0), (60, 1, 60)]
