"""Validates a GPU runner's outputs against float32 inference on the CPU."""

from collections.abc import Iterable
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from isoface.backends.batching import NamedArrays, Shape
from isoface.backends.errors import BackendError
from isoface.backends.onnx_runner import OnnxRunner
from isoface.backends.protocol import Runner
from isoface.utils.array_types import ImageArray

_FACE_ELLIPSES = (  # center and semi-axes in percent of the image size, and BGR color
    ((50, 42), (33, 36), (30, 40, 60)),
    ((50, 53), (28, 35), (135, 160, 205)),
    ((37, 38), (8, 2), (40, 50, 70)),
    ((63, 38), (8, 2), (40, 50, 70)),
    ((37, 46), (6, 3), (225, 225, 230)),
    ((63, 46), (6, 3), (225, 225, 230)),
    ((37, 46), (3, 3), (30, 30, 40)),
    ((63, 46), (3, 3), (30, 30, 40)),
    ((50, 61), (6, 3), (95, 115, 165)),
    ((50, 73), (11, 3), (80, 80, 165)),
)


class ReferenceGraph(NamedTuple):
    """A pack's unmodified graph, which the CPU runs in float32 to compute the expected outputs."""

    path: Path
    kind: str
    is_strict: bool  # for a precision that isoface selected, and that no export has validated

    def get_tolerance(self, output_name: str) -> float:
        """As a fraction of the output's norm."""
        if (self.kind, output_name) == ("facemesh", "points"):
            return 0.004 if self.is_strict else 0.02  # about 0.5 and 2.5 pixels
        return 0.03 if self.is_strict else 0.25  # a cosine of 0.9995 and 0.97


def make_test_images(shape: Shape) -> ImageArray:
    """Distinct synthetic faces. Noise would fall outside the INT8 calibration ranges."""
    image_count, height, width, _ = shape
    face = np.full((100, 100, 3), 150, np.uint8)
    for center, axes, color in _FACE_ELLIPSES:
        cv2.ellipse(face, center, axes, 0, 0, 360, color, -1, cv2.LINE_AA)
    side = min(height, width)
    images = []
    for roll, scale in np.random.default_rng(0).uniform((-12, 0.9), (12, 1.1), (image_count, 2)):
        transform = cv2.getRotationMatrix2D((50, 50), roll, scale) * side / 100
        images.append(cv2.warpAffine(face, transform, (width, height), borderValue=(150,) * 3))
    return np.stack(images)


def compute_deviations(actual: NamedArrays, expected: NamedArrays) -> dict[str, float]:
    """Each output's relative error. Norms are clamped to at least 1, for outputs near zero."""
    return {
        name: float(
            np.linalg.norm(actual[name] - reference) / max(float(np.linalg.norm(reference)), 1)
        )
        if name in actual and actual[name].shape == reference.shape
        else np.inf
        for name, reference in expected.items()
    }


def check_agreement(runner: Runner, reference: ReferenceGraph, shapes: Iterable[Shape]) -> float:
    """The runner's largest deviation from the reference, as a fraction of an output's norm.

    Raises BackendError if an output exceeds its tolerance at any of the `shapes`.
    """
    max_deviation = 0.0
    with closing(OnnxRunner(reference.path, thread_count=1, disable_qdq_fusion=True)) as cpu_runner:
        for shape in dict.fromkeys(shapes):
            inputs = {"image": make_test_images(shape)}
            for name, deviation in compute_deviations(
                runner.run(inputs), cpu_runner.run(inputs)
            ).items():
                if not deviation <= (tolerance := reference.get_tolerance(name)):
                    raise BackendError(
                        f"The GPU's '{name}' is {deviation:.1%} off float32 for an input of "
                        f"{shape}, and the tolerance is {tolerance:.1%}"
                    )
                max_deviation = max(max_deviation, deviation)
    return max_deviation
