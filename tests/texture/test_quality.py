"""The texture quality scores of Danner et al. (2020), section 2.1."""

import cv2
import numpy as np
import pytest

from isoface.texture.extraction import extract_texture
from isoface.texture.quality import (
    TextureQuality,
    assess_quality,
    compute_eye_position_score,
    compute_histogram_score,
    compute_pose_score,
    get_eye_positions,
)


@pytest.fixture
def texture(fit_face, astronaut):
    fit = fit_face(astronaut)
    return extract_texture(astronaut, fit.observed, fit.pose)


def test_equation_1_pose():
    assert compute_pose_score(np.array([[255, 0], [51, 102]], np.uint8)) == pytest.approx(0.4)


@pytest.mark.parametrize(
    ("gray_levels", "expected"),
    [
        (range(256), 1),
        ([7, 7, 7, 7, 9, 9, 254], (1 + 0.5 + 0.25) / 254),
        ([0] * 50 + [255] * 50 + [1, 2], 2 / 254),
        ([0, 255], 0),
    ],
    ids=["uniform", "peaked", "bins 0 and 255 excluded", "no valid texels"],
)
def test_equations_2_and_5_histogram(gray_levels, expected):
    assert compute_histogram_score(np.array([gray_levels], np.uint8)) == pytest.approx(expected)


@pytest.mark.parametrize(("detected", "expected"), [((70, 80), 1), ((74, 74), 0.75), ((0, 0), 0)])
def test_equations_3_and_4_eye_position(detected, expected):
    assert compute_eye_position_score(detected, (70, 80)) == pytest.approx(expected)


def test_overall_score_is_mean_of_available_scores():
    assert TextureQuality(0.6, 0.2, 1, 0.8, 0.7, 0.3).overall == pytest.approx(0.6)
    assert TextureQuality(0.6, 0.2, None, 0, 0.7, 0.5).overall == pytest.approx(0.4)
    assert TextureQuality(0.6, 0.2, None, None, None, None).overall == pytest.approx(0.4)


def test_real_eyes_are_detected_at_expected_positions(texture):
    quality = assess_quality(texture)
    assert min(quality.left_eye, quality.right_eye) > 0.85
    assert quality.eye_detection > 0.5
    assert 0 < quality.eye_histogram < 1


def test_eye_positions_come_from_texture_not_mesh(texture):
    before, after = assess_quality(texture), assess_quality(np.roll(texture, (6, 10), axis=(0, 1)))
    for unshifted, shifted in [
        (before.left_eye, after.left_eye),
        (before.right_eye, after.right_eye),
    ]:
        assert 1 - shifted == pytest.approx(16 / 40, abs=1 - unshifted + 1e-6)


@pytest.mark.parametrize("occluder", [(150, 160, 190, 255), None], ids=["occluded", "zero alpha"])
def test_undetected_eye_is_excluded(texture, occluder):
    original = assess_quality(texture)
    x, y = map(round, get_eye_positions()[0])
    patch = texture[y - 32 : y + 32, x - 40 : x + 40]
    patch[:] = occluder or patch * (1, 1, 1, 0)
    quality = assess_quality(texture)
    assert (quality.left_eye, quality.right_eye) == (None, original.right_eye)
    remaining_scores = (
        quality.pose,
        quality.histogram,
        quality.right_eye,
        quality.eye_detection,
        quality.eye_histogram,
    )
    assert quality.overall == pytest.approx(sum(remaining_scores) / 5)


def test_histogram_excludes_zero_alpha_texels(texture):
    texture[:, :112, 3] = 0
    before = assess_quality(texture).histogram
    texture[:, :112, :3] = 99
    assert assess_quality(texture).histogram == before


def test_low_contrast_map_scores_lower_and_empty_map_zero(texture):
    low_contrast = cv2.addWeighted(texture, 0.2, texture * 0 + 128, 0.8, 0)
    low_contrast[..., 3] = texture[..., 3]
    assert assess_quality(low_contrast).overall < assess_quality(texture).overall
    assert assess_quality(texture * 0) == TextureQuality(0, 0, None, None, None, None)


def test_quality_is_comparable_across_skin_tones(fit_face, data_dir):
    results = []
    for path in sorted((data_dir / "london/neutral_front").iterdir()):
        fit = fit_face(image := cv2.imread(str(path)))
        texture = extract_texture(image, fit.observed, fit.pose)
        results.append((np.median(texture[100:150, 50:174, :3]), assess_quality(texture).overall))
    scores = [score for _, score in sorted(results)]
    assert min(scores[:8]) > 0.75 * np.median(scores)
