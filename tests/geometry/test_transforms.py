import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from isoface.geometry.transforms import (
    RotatedRoi,
    clip_box,
    fit_similarity,
    intersection_over_minimum,
    warp_roi,
)
from support.synthetic_faces import fast_settings, rngs


def test_intersection_is_relative_to_smaller_box():
    assert intersection_over_minimum((0, 0, 10, 10), (8, 6, 12, 14)) == 8 / 32
    assert intersection_over_minimum((0, 0, 10, 10), (2, 2, 3, 3)) == 1
    assert intersection_over_minimum((0, 0, 10, 10), (10, 0, 20, 10)) == 0
    assert intersection_over_minimum((0, 0, 10, 10), (20, 20, 30, 30)) == 0


def test_box_is_clipped_to_image():
    assert clip_box((-5, 3, 70, 50), np.zeros((40, 60, 3))) == (0, 3, 60, 40)


def test_roi_angle_is_clockwise():
    image = np.arange(25, dtype=np.uint8).reshape(5, 5)
    assert (warp_roi(image, RotatedRoi(2, 2, 5, 0).compute_transform(5), 5) == image).all()
    # The warp inverts the ROI's rotation, so the content rotates counterclockwise.
    assert (
        warp_roi(image, RotatedRoi(2, 2, 5, math.pi / 2).compute_transform(5), 5) == np.rot90(image)
    ).all()


def test_roi_misalignment_wraps_angle_and_scales_shift():
    assert RotatedRoi(5, 5, 10, 3).compute_misalignment(
        RotatedRoi(5, 5, 10, 3 - math.tau)
    ) == pytest.approx(0)
    assert RotatedRoi(5, 5, 10, 0).compute_misalignment(RotatedRoi(8, 9, 10, 0)) == pytest.approx(
        0.5
    )


@fast_settings
@given(rngs)
def test_similarity_matches_least_squares_solution(rng):
    source, target = rng.uniform(-100, 100, (2, 5, 2))
    rows = [row for x, y in source for row in ([x, -y, 1, 0], [y, x, 0, 1])]
    a, b, x, y = np.linalg.lstsq(np.array(rows), target.ravel(), rcond=None)[0]
    np.testing.assert_allclose(fit_similarity(source, target), [[a, -b, x], [b, a, y]], atol=1e-4)


@fast_settings
@given(st.floats(8, 160), st.floats(-math.pi, math.pi))
def test_warp_roi_follows_transform_at_any_scale(side, angle):
    coordinates = np.dstack(np.meshgrid(*[np.arange(300, dtype=np.float32)] * 2))
    to_frame = RotatedRoi(151.3, 148.6, side, angle).compute_transform(16)
    expected = coordinates[:16, :16] @ to_frame[:, :2].T + to_frame[:, 2]
    # OpenCV 4 interpolates in steps of 1/32 of a source pixel.
    np.testing.assert_allclose(
        warp_roi(coordinates, to_frame, 16), expected, atol=0.01 + side / 400
    )


def test_downscaling_warp_does_not_alias():
    stripes = np.tile(np.array([0, 255], np.uint8), (400, 200))
    downscaled = warp_roi(stripes, RotatedRoi(200.5, 200.5, 128, 0).compute_transform(32), 32)
    assert np.abs(downscaled - 127.5).max() < 1


@pytest.mark.parametrize("center", [(-500, 20), (20, 900), (0, 0)])
@pytest.mark.parametrize("shape", [(1, 1), (3, 200), (50, 60)])
def test_warp_roi_handles_out_of_bounds_roi(center, shape):
    image = np.full((*shape, 3), 77, np.uint8)
    assert (warp_roi(image, RotatedRoi(*center, 300, 0.4).compute_transform(16), 16) == 77).all()
