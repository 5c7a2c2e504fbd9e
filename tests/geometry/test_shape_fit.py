import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from isoface.geometry.shape_fit import LANDMARK_NOISE_MM, MAX_IDENTITY_WEIGHT, ShapeFitter, fit_pose
from support.synthetic_faces import (
    MODEL,
    compute_rms,
    compute_rotation_error,
    euler_angles,
    fast_settings,
    make_pose,
    rngs,
)

FITTER = ShapeFitter(MODEL)
JAW_MODE_INDEX = -5
OPEN_JAW = 2 * MODEL.expression[JAW_MODE_INDEX]


def sample_identity_shape(rng):
    return MODEL.mean + np.tensordot(rng.normal(size=len(MODEL.identity)), MODEL.identity, 1)


def fit_sequence(frames):
    fits = []
    for points in frames:
        fits.append(FITTER.fit_landmarks(points, fits[-1].statistics if fits else None))
    return fits


def compute_shape_error(actual, expected):
    """Return the RMS in millimeters after similarity alignment; monocular scale is ambiguous."""
    return compute_rms(
        fit_pose(expected, actual, MODEL.rigidity).unproject_points(actual) - expected
    )


def compute_observed_modes(modes):
    """Return the (468 × 3, M) `modes` after pose normalization, by finite differences."""
    mean, weights = np.float64(MODEL.mean), np.float64(MODEL.rigidity)
    faces = mean + 1e-4 * np.float64(modes)
    observed = [
        fit_pose(mean, face, weights / weights.sum()).unproject_points(face) for face in faces
    ]
    return (observed - mean).reshape(len(modes), -1).T / 1e-4


@fast_settings
@given(euler_angles, st.floats(0.2, 10))
def test_noise_free_pose_is_recovered(angles, scale):
    expected = make_pose(*angles, scale)
    actual = fit_pose(MODEL.mean, expected.project_vertices(MODEL.mean), MODEL.rigidity)
    assert compute_rotation_error(actual.rotation, expected.rotation) < 0.01
    assert actual.scale == pytest.approx(scale, rel=1e-4)
    np.testing.assert_allclose(actual.origin, expected.origin, atol=0.01)


@fast_settings
@given(rngs)
def test_rotation_matches_kabsch_without_reflection(rng):
    source, target = rng.normal(size=(2, 12, 3))
    weights = rng.dirichlet(np.ones(12))
    expected = Rotation.align_vectors(target - weights @ target, source - weights @ source, weights)
    np.testing.assert_allclose(
        fit_pose(source, target, weights).rotation, expected[0].as_matrix(), atol=1e-6
    )


@fast_settings
@given(rngs, st.floats(-30, 30), st.floats(-180, 180))
def test_pose_and_expression_are_recovered_for_random_identity(rng, yaw, roll):
    face, pose = sample_identity_shape(rng) + OPEN_JAW, make_pose(yaw, 5, roll, 1.7)
    fit = fit_sequence([pose.project_vertices(face)] * 20)[-1]
    assert compute_rotation_error(fit.pose.rotation, pose.rotation) < 3
    assert fit.expression[JAW_MODE_INDEX] == pytest.approx(2, abs=0.3)
    assert (
        compute_rms(fit.pose.project_vertices(fit.vertices) - pose.project_vertices(face))
        / pose.scale
        < 0.5
    )


def test_identity_is_recovered_under_constant_expression():
    """Averaged over identities, because a single shape may correlate with the expression."""
    shapes = [sample_identity_shape(np.random.default_rng(seed)) for seed in range(30)]
    fitted_shapes = [
        fit_sequence([make_pose().project_vertices(p + OPEN_JAW)] * 20)[-1].statistics.shape
        for p in shapes
    ]
    assert sum(map(compute_shape_error, fitted_shapes, shapes)) < 0.5 * sum(
        compute_shape_error(MODEL.mean, p) for p in shapes
    )


def test_identity_error_decreases_over_noisy_frames():
    rng, errors = np.random.default_rng(1), []
    for _ in range(8):
        true_shape = sample_identity_shape(rng)
        fits = fit_sequence(
            make_pose(*rng.uniform(-20, 20, 3)).project_vertices(
                true_shape + rng.normal(0, 4, true_shape.shape)
            )
            for _ in range(25)
        )
        errors.append(
            [compute_shape_error(fits[n].statistics.shape, true_shape) for n in (0, 4, 24)]
        )
    error_1, error_5, error_25 = np.mean(errors, axis=0)
    assert error_1 > error_5 > error_25
    assert error_25 < 0.5 * error_1


def test_incremental_fit_equals_batch_normal_equations():
    """The batch system solves jointly for one identity and one expression per frame."""
    rng = np.random.default_rng(2)
    true_shape = sample_identity_shape(rng)
    fits = fit_sequence(
        make_pose(yaw, 10).project_vertices(
            true_shape + smile * MODEL.expression[0] + rng.normal(size=(468, 3))
        )
        for yaw, smile in [(0, 0), (30, 1), (-45, -0.5), (10, 2)]
    )
    identity, expression = map(compute_observed_modes, (MODEL.identity, MODEL.expression))
    frames = np.eye(len(fits))
    design = np.hstack([np.tile(identity, (len(fits), 1)), np.kron(frames, expression)])
    target = np.concatenate([(fit.observed - MODEL.mean).ravel() for fit in fits])
    # A frame's weight applies to both its landmarks and its expression prior.
    frame_weights = np.diff([0] + [fit.statistics.weight for fit in fits])
    weighted = design.T * frame_weights.repeat(len(identity)) / LANDMARK_NOISE_MM**2
    prior = np.diag(np.r_[np.ones(identity.shape[1]), frame_weights.repeat(expression.shape[1])])
    solution = np.linalg.solve(weighted @ design + prior, weighted @ target)
    shape = MODEL.mean + (identity @ solution[: identity.shape[1]]).reshape(-1, 3)
    np.testing.assert_allclose(fits[-1].statistics.shape, shape, atol=1e-3)
    np.testing.assert_allclose(fits[-1].expression, solution[-expression.shape[1] :], atol=1e-3)
    assert frame_weights[0] > frame_weights[1] > frame_weights[2], "weight must decrease with yaw"


def test_weight_of_old_frames_decays():
    first, second = (sample_identity_shape(np.random.default_rng(seed)) for seed in (3, 4))
    last = fit_sequence(
        make_pose().project_vertices(face) for face in [first] * 200 + [second] * 150
    )[-1]
    assert last.statistics.weight == pytest.approx(MAX_IDENTITY_WEIGHT)
    assert compute_shape_error(last.statistics.shape, second) < 0.15 * compute_shape_error(
        first, second
    )
