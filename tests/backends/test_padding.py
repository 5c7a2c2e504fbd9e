"""Inputs of any shape on the fixed shapes of the cuda back end, computed on the CPU."""

from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from isoface.backends.onnx_runner import OnnxRunner
from isoface.backends.padding import YUNET_STRIDES, list_fixed_shapes, run_padded
from isoface.detection.detectors import YuNet
from isoface.detection.landmarks import Landmarker
from isoface.detection.localizer import FaceLocalizer
from support.frames import compose_frame, crop_portrait


def sample_anchor_pixels(inputs):
    """Outputs in YuNet's order, each of which is the top left pixel of its cell."""
    levels = [inputs["image"][:, ::stride, ::stride].reshape(1, -1, 3) for stride in YUNET_STRIDES]
    return {"pixels": np.concatenate(levels, axis=1)}


@settings(max_examples=30, derandomize=True, deadline=None)
@given(row_count=st.integers(1, 32), column_count=st.integers(1, 32))
def test_cropped_outputs_belong_to_the_anchors_of_the_unpadded_image(pack, row_count, column_count):
    functions = dict.fromkeys(list_fixed_shapes(pack.models["detector"]), sample_anchor_pixels)
    shape = (1, 32 * row_count, 32 * column_count, 3)
    images = np.random.default_rng(0).integers(0, 256, shape, np.uint8)
    expected = sample_anchor_pixels({"image": images})["pixels"]
    np.testing.assert_array_equal(run_padded(functions, images)["pixels"], expected)


@pytest.mark.parametrize("center", [(320, 240), (610, 240), (320, 450), (600, 440)])
def test_padding_preserves_landmarks_of_faces_at_the_padded_borders(pack, astronaut, center):
    """Padding shifts the detector's keypoints by up to 4 pixels, which the mesh must tolerate."""
    runner = OnnxRunner(pack.graph("detector"), 1)
    functions = dict.fromkeys(list_fixed_shapes(pack.models["detector"]), runner.run)
    padded_runner = SimpleNamespace(run=lambda inputs: run_padded(functions, inputs["image"]))
    landmarker = Landmarker(OnnxRunner(pack.graph("landmarks"), 1))
    frame = compose_frame((crop_portrait(astronaut, 224, 122, 105), *center))
    (expected,), (actual,) = (
        FaceLocalizer(YuNet(detector_runner), landmarker).find_faces(frame, 30, 5)
        for detector_runner in (runner, padded_runner)
    )
    assert np.linalg.norm(actual.points - expected.points, axis=1).mean() < 2
