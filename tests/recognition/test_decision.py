"""Decision, threshold and fusion tests on synthetic scores, without a camera, model or timer."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from isoface import IsofaceError
from isoface.gallery import GalleryIndex
from isoface.recognition.decision import DecisionInput, decide_identities
from isoface.recognition.matcher import Match, fuse_scores
from isoface.recognition.score_calibration import ScoreCalibration, compute_threshold
from isoface.types import PendingReason, QualityIssue

THRESHOLD = 4.0


def make_input(quality=0.9, current_person_id=None, pending_reason=None, **z_scores):
    matches = [
        Match(name, name, s / 10, s, s, 0.9 if s > 3.9 else 0.3) for name, s in z_scores.items()
    ]
    return DecisionInput(
        sorted(matches, key=lambda m: -m.score),
        quality,
        QualityIssue.TOO_SMALL,
        current_person_id,
        pending_reason,
    )


def decide_labels(*inputs):
    return [
        d.match.name if d.match else d.reason.value if d.reason else d.status
        for d in decide_identities(inputs, THRESHOLD)
    ]


def test_best_match_below_threshold_is_unknown():
    assert decide_labels(make_input(ada=3.9, ben=1)) == ["unknown"]
    assert decide_labels(make_input(ada=4.1, ben=1)) == ["ada"]
    assert decide_labels(make_input()) == ["unknown"]


def test_confident_match_below_threshold_is_pending():
    assert decide_labels(make_input(ada=3.95)) == ["not sure enough"]


def test_insufficient_margin_is_pending():
    assert decide_labels(make_input(ada=6.2, ben=6)) == ["resembles two people"]


def test_low_quality_face_is_neither_rejected_nor_identified():
    assert decide_labels(make_input(quality=0.2, ada=2)) == ["too small"]
    assert decide_labels(make_input(quality=0.01, ada=9)) == ["too small"]


def test_hysteresis_retains_current_identity():
    assert decide_labels(make_input(current_person_id="ada", ada=3.5)) == ["ada"]
    assert decide_labels(make_input(current_person_id="ben", ada=3.5, ben=1)) == ["unknown"]
    assert decide_labels(make_input(current_person_id="ada", ada=2.5)) == ["unknown"]


def test_identity_conflict_does_not_fall_back_to_second_candidate():
    assert decide_labels(make_input(ada=5.5, ben=4.5), make_input(ada=8)) == ["unknown", "ada"]


def test_identity_does_not_switch_between_similar_scores():
    assert decide_labels(make_input(ada=6.2), make_input(current_person_id="ada", ada=6)) == [
        "unknown",
        "ada",
    ]


def test_pending_reason_prevents_identification():
    assert decide_labels(make_input(pending_reason=PendingReason.UNVERIFIED, ada=9)) == [
        "may be somebody else"
    ]


@settings(derandomize=True, deadline=None)
@given(st.lists(st.dictionaries(st.sampled_from("abc"), st.floats(-3, 10)), max_size=5))
def test_identities_are_unique_and_above_threshold(frame):
    identified = [
        d.match
        for d in decide_identities([make_input(**scores) for scores in frame], THRESHOLD)
        if d.match
    ]
    assert len({match.name for match in identified}) == len(identified)
    assert all(match.z_score >= THRESHOLD for match in identified)


@pytest.mark.parametrize("person_count", [1, 10, 300])
def test_threshold_meets_target_fpir_at_any_gallery_size(person_count):
    non_mated_scores = np.random.default_rng(0).standard_normal((20_000, person_count), np.float32)
    identified = non_mated_scores.max(axis=1) > compute_threshold(0.02, person_count)
    assert identified.mean() == pytest.approx(0.02, abs=0.003)


def test_fusion_preserves_non_mated_std():
    scores = np.random.default_rng(0).multivariate_normal([0, 0], [[1, 0.7], [0.7, 1]], 50_000)
    fused = fuse_scores({"a": scores[:, 0], "b": scores[:, 1]}, {"a": 1.0, "b": 0.4}, 0.7)
    assert fused.std() == pytest.approx(1, abs=0.01)


def test_equal_candidates_split_confidence():
    assert ScoreCalibration().compute_confidences(np.array([9.0, 9.0]), 1.0, 2) == pytest.approx(
        0.5, abs=0.01
    )


def test_invalid_calibration_error_names_pack_and_field():
    with pytest.raises(IsofaceError, match=r"'custom'.*stranger_spread"):
        ScoreCalibration.from_manifest({"stranger_spread": 0}, "custom")


def test_cohort_offset_is_higher_for_typical_faces_and_regularized():
    # Three embeddings share a component; all others are mutually orthogonal.
    embeddings = np.eye(60)
    embeddings[:3] = 0.6 * embeddings[:3] + 0.8 * embeddings[59]
    embeddings, ids = embeddings[:50], list(map(str, range(50)))
    cohort_offset = GalleryIndex(ids, ids, {}, {"crop": embeddings}, {}).cohort_offset
    assert cohort_offset[0] - cohort_offset[10] == pytest.approx(2 * 0.64 / (50 + 30))
    assert cohort_offset.sum() == pytest.approx(0)
    assert GalleryIndex(ids[:1], ids[:1], {}, {"crop": embeddings[:1]}, {}).cohort_offset == [0]
