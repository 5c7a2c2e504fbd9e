import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from isoface_export.dataset.blending import (
    alpha_merge,
    get_rotating_window,
    poisson_blend,
    solve_poisson,
)


def make_uniform_map(color, alpha):
    texture = np.full((224, 224, 4), color, np.uint8)
    texture[..., 3] = alpha
    return texture


def test_rotating_window_matches_paper_example():
    windows = [[index + 1 for index, _ in get_rotating_window(start, 5, 4)] for start in range(3)]
    assert windows == [[1, 2, 3, 4], [2, 3, 4, 5], [3, 4, 5, 1]]
    assert get_rotating_window(2, 3, 4) == [(2, False), (0, False), (1, False), (2, True)]
    assert get_rotating_window(0, 1, 4) == [(0, False), (0, True)]


@settings(derandomize=True)
@given(st.integers(1, 9), st.sampled_from([1, 2, 4]), st.integers(0, 8))
def test_window_is_unique_and_mirrors_only_when_images_are_too_few(image_count, size, start):
    members = get_rotating_window(start % image_count, image_count, size)
    assert members[0] == (start % image_count, False)
    assert len(set(members)) == len(members) == min(size, 2 * image_count)
    assert any(mirrored for _, mirrored in members) == (image_count < size)


def test_alpha_merge_weights_by_alpha_and_map_weight():
    merged = alpha_merge(
        [make_uniform_map(100, 200), make_uniform_map(200, 100), make_uniform_map(7, 0)],
        [0.75, 0.5, 1],
    )
    assert merged[5, 5].tolist() == [125, 125, 125, 200]  # (150 × 100 + 50 × 200) / 200


@settings(derandomize=True, max_examples=20, deadline=None)
@given(st.integers(2, 6), st.integers(2, 6), st.floats(0.5, 24), st.integers(0, 999))
def test_poisson_solution_matches_least_squares(height, width, decay_length, seed):
    rng, basis = np.random.default_rng(seed), np.eye(height * width).reshape(height, width, -1)
    anchor = rng.normal(size=(height, width, 1))
    gradients = [rng.normal(size=(height - 1, width, 1)), rng.normal(size=(height, width - 1, 1))]
    rows = [np.diff(basis, axis=0), np.diff(basis, axis=1), basis / decay_length]
    matrix = np.vstack([part.reshape(-1, height * width) for part in rows])
    targets = np.concatenate([part.ravel() for part in (*gradients, anchor / decay_length)])
    expected = np.linalg.lstsq(matrix, targets, rcond=None)[0]
    assert solve_poisson(gradients, anchor, decay_length).ravel() == pytest.approx(
        expected, abs=1e-3
    )


def test_blend_uses_gradients_of_higher_alpha_and_colors_of_first_map():
    primary, secondary = make_uniform_map(160, 200), make_uniform_map(60, 0)
    primary[:, 112:, 3], secondary[:, 100:, 3] = 60, 220
    secondary[100:104, 170:174, :3] -= 40  # a mole
    merged, blended = (
        blend([primary, secondary], [1, 1])[..., 0].astype(int)
        for blend in (alpha_merge, poisson_blend)
    )
    assert np.abs(np.diff(merged[20])).max() > 30
    assert np.abs(np.diff(blended[20])).max() <= 1
    assert blended[20, 200] == pytest.approx(155, abs=5)
    assert blended[102, 168] - blended[102, 172] == pytest.approx(40, abs=3)


def test_unobserved_texels_stay_zero_and_do_not_darken_neighbors():
    primary, secondary = make_uniform_map(160, 200), make_uniform_map(160, 200)
    primary[:, 150:], secondary[:, 150:] = (9, 250, 9, 0), (250, 9, 9, 0)
    blended = poisson_blend([primary, secondary], [1, 1])
    assert not blended[:, 150:].any()
    assert np.abs(blended[:, :150, :3].astype(int) - 160).max() <= 1
