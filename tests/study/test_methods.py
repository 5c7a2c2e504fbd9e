import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.linear_model import orthogonal_mp

from isoface.geometry.pose import Pose, ViewAngles, rotation_to_euler
from isoface.recognition.embedder import l2_normalize
from isoface.recognition.pose_dictionary import score_renders
from isoface_calibration.study import bsif
from isoface_calibration.study.conclusions import evaluate_claim
from isoface_calibration.study.features import Descriptor, FeatureInput, make_extractors
from isoface_calibration.study.images import perturb_pose
from isoface_calibration.study.normalization import MaskedCosine
from isoface_calibration.study.rendering import EMBEDDER_GRID, PAPER_GRID, compute_scores_by_rule
from isoface_calibration.study.results import fuse_scores, is_rank_one
from isoface_calibration.study.sparse import compute_reconstruction_errors, compute_sparse_code

fast_settings = settings(max_examples=20, derandomize=True, deadline=None)
seeds = st.integers(0, 10_000)


@fast_settings
@given(seeds)
def test_sparse_reconstruction_errors_match_scikit_learn(seed):
    rng = np.random.default_rng(seed)
    atoms, probes = (l2_normalize(rng.normal(0.5, 1, (count, 40))) for count in (30, 3))
    allowed, labels = rng.random((3, 30)) < 0.7, np.arange(30) % 4
    code = compute_sparse_code(atoms, probes @ atoms.T, allowed, atom_count=5)
    for probe, usable, errors in zip(
        probes, allowed, compute_reconstruction_errors(code, labels), strict=True
    ):
        weights = np.zeros(30)
        weights[usable] = orthogonal_mp(atoms[usable].T, probe, n_nonzero_coefs=5)
        expected = [np.linalg.norm(probe - (weights * (labels == i)) @ atoms) for i in range(4)]
        assert errors == pytest.approx(expected, abs=1e-3)


def test_sparse_coding_identifies_probe_between_two_poses():
    # Ordered by pose, then person. The second person's first render is the nearest atom.
    atoms = l2_normalize(np.array([[1, 0, 0], [1, 1, 0.9], [0, 1, 0], [0, 0, 1]], np.float32))
    by_rule = compute_scores_by_rule(
        l2_normalize(np.array([[1.0, 1, 0]])), atoms, np.ones((1, 2), bool), [0]
    )
    top_ranked = {rule: scores.argmax() for rule, scores in by_rule.items()}
    assert top_ranked == {
        "sparse coding": 0,
        "nearest pose": 1,
        "best in window": 1,
        "mean of window": 0,
    }


def test_mean_rule_matches_runtime_scores_within_each_window():
    rng = np.random.default_rng(0)
    renders = l2_normalize(rng.normal(0.5, 1, (4, 3, 16)))  # (views, people, D)
    probes = l2_normalize(rng.normal(0.5, 1, (5, 16)))
    windows = np.array([[1, 1, 1, 0], [0, 0, 1, 1], [1, 1, 1, 0], [0, 1, 0, 0], [1, 1, 1, 1]], bool)
    by_rule = compute_scores_by_rule(probes, renders.reshape(-1, 16), windows, [1, 2, 1, 1, 2])
    expected = [
        score_renders(probe, renders[window].swapaxes(0, 1))
        for probe, window in zip(probes, windows, strict=True)
    ]
    assert by_rule["mean of window"] == pytest.approx(np.array(expected), abs=1e-6)


def test_pose_window_matches_paper():
    window = PAPER_GRID.list_window(ViewAngles(29, -7))
    assert (len(window), window[0], window[24], window[-1]) == (49, (16, -20), (28, -8), (40, 4))
    assert {view.yaw for view in PAPER_GRID.list_window(ViewAngles(120, 0))} == {80, 84, 88, 92}
    assert {view.pitch for view in EMBEDDER_GRID.list_window(ViewAngles(0, 5))} == {-12, 0, 12}


@fast_settings
@given(seeds)
def test_masked_cosine_matches_hamming_distance_on_visible_bits(seed):
    rng = np.random.default_rng(seed)
    bits, visibility = rng.random((2, 30, 8)) < 0.5, rng.random((2, 30)) < 0.8
    first, second = (Descriptor(2 * bits[i].astype(np.int8) - 1, visibility[i]) for i in (0, 1))
    hamming = (bits[0] != bits[1])[visibility.all(axis=0)].mean()
    assert MaskedCosine([first])(second) == pytest.approx([1 - 2 * hamming], abs=1e-5)


@pytest.mark.parametrize("name", ["hog", "lbp", "bsif"])
def test_invisible_sites_are_excluded_from_comparison(name, face_images):
    face = face_images["001"][64:176, 64:176]
    occluded = face.copy()
    occluded[:, :40] = np.random.default_rng(0).integers(0, 255, (112, 40, 3))
    extract = make_extractors(None, np.random.default_rng(0).normal(size=(8, 7, 7)))[name]
    gallery = MaskedCosine([extract(FeatureInput(face, None, None))])
    right_half = np.indices((112, 112))[1] >= 56
    assert gallery(extract(FeatureInput(occluded, None, None, right_half))) == pytest.approx(
        1, abs=1e-4
    )
    assert gallery(extract(FeatureInput(occluded, None, None))) < 0.95


def test_bsif_bits_are_balanced_and_uncorrelated(face_images):
    first, second = (cv2.cvtColor(image, cv2.COLOR_BGR2GRAY) for image in face_images.values())
    filters = bsif.learn_filters([first])
    assert np.abs(filters.sum(axis=(1, 2))).max() < 1e-4  # invariant to brightness
    bits = bsif.compute_bits(second, filters, (slice(60, 180), slice(70, 170))).reshape(-1, 8)
    assert bits.mean(axis=0) == pytest.approx(0.5, abs=0.15)
    assert np.abs(np.corrcoef(bits.T) - np.eye(8)).max() < 0.5


def test_perturb_pose_rotates_about_pivot():
    pose, pivot = Pose(np.eye(3), 2.0, np.array([50.0, 60, 0])), np.array([0.0, 30, -10])
    perturbed = perturb_pose(pose, np.array([6.0, -3, 9]), pivot)
    assert rotation_to_euler(perturbed.rotation) == pytest.approx((6, -3, 9), abs=1e-3)
    assert perturbed.project_vertices(pivot) == pytest.approx((50, 120, -20), abs=1e-3)


def test_ties_and_unenrolled_people_are_rank_one_misses():
    scores = np.array([[2.0, 1], [0, 0], [2, 1], [2, 1]])
    is_mated = np.array([[1, 0], [1, 0], [0, 1], [0, 0]], bool)
    assert is_rank_one(scores, is_mated).tolist() == [True, False, False, False]


def test_fusion_is_scale_invariant():
    confident, ambiguous = np.array([[0.03, 0, 0]]), np.array([[90.0, 100, 0]])
    assert fuse_scores([confident, ambiguous]).argmax() == 0


def test_gain_from_one_person_is_undecided():
    people = np.repeat(list("abcdefgh"), 50).tolist()
    uniform, clustered = np.tile([1.0] + [0] * 9, 40), np.array([1.0] * 40 + [0] * 360)
    verdicts = [evaluate_claim("", gains, people) for gains in (uniform, -uniform, clustered)]
    assert [(conclusion.difference, conclusion.verdict) for conclusion in verdicts] == [
        (10, "holds"),
        (-10, "reversed"),
        (10, "undecided"),
    ]
