"""Deviation of a graph's outputs from float32, with metrics specific to each model kind."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import onnx

from isoface.backends.graph_optimization.layers import Outputs, run_per_image
from isoface.recognition.embedder import l2_normalize
from isoface.utils.array_types import FloatArray, ImageArray

TOLERANCES = {  # on the RMS error
    "score": 0.03,  # over the anchors above _CANDIDATE_THRESHOLD
    "position": 0.025,  # of their boxes and keypoints, as a fraction of the face size
    "points": 1.0,  # pixels of the 192×192 crop
    "presence": 1.5,  # logit
    "direction": 0.12,  # between unit embeddings; a cosine of 0.993
    "length": 0.03,  # relative embedding norm, from which the pipeline derives face quality
}
_CANDIDATE_THRESHOLD = 0.3
_PRESENCE_RANGE = (-12, 20)  # outside this range, no decision depends on the logit


class Deviation(NamedTuple):
    measure: str
    value: float
    limit: float

    @property
    def limit_ratio(self) -> float:
        """`value` / `limit`, or infinity if that is NaN."""
        return float(np.nan_to_num(self.value / self.limit, nan=np.inf, posinf=np.inf))


class ReferenceOutputs:
    """A float32 graph's outputs on `images`, against which other graphs are compared."""

    def __init__(self, kind: str, model: onnx.ModelProto, images: Sequence[ImageArray]) -> None:
        self._compute_errors, self._images = _COMPARATORS[kind], images
        self._expected = list(run_per_image(model, images))

    def measure_deviations(self, model: onnx.ModelProto) -> list[Deviation]:
        errors: dict[str, list[FloatArray]] = {}
        for expected, actual in zip(
            self._expected, run_per_image(model, self._images), strict=True
        ):
            is_finite = all(np.isfinite(output).all() for output in actual.values())
            with np.errstate(all="ignore"):
                for measure, error in self._compute_errors(expected, actual).items():
                    errors.setdefault(measure, []).append(
                        error if is_finite else np.array([np.nan])
                    )
        return [
            Deviation(name, _compute_rms(parts), TOLERANCES[name]) for name, parts in errors.items()
        ]


def _compute_rms(parts: Sequence[FloatArray]) -> float:
    values = np.concatenate(parts, axis=None, dtype=np.float64)
    return float(np.sqrt(np.square(values).sum() / max(len(values), 1)))


def _compare_detections(expected: Outputs, actual: Outputs, position_errors: FloatArray) -> Outputs:
    is_candidate = np.maximum(expected["scores"], actual["scores"]) > _CANDIDATE_THRESHOLD
    return {
        "score": (actual["scores"] - expected["scores"])[is_candidate],
        "position": position_errors[expected["scores"] > _CANDIDATE_THRESHOLD],
    }


def _compare_yunet(expected: Outputs, actual: Outputs) -> Outputs:
    def decode_outputs(outputs: Outputs) -> FloatArray:
        boxes = outputs["boxes"]
        return np.concatenate([np.exp(boxes[..., 2:]), boxes[..., :2], outputs["points"]], axis=-1)

    reference = decode_outputs(expected)
    return _compare_detections(
        expected, actual, (decode_outputs(actual) - reference) / reference[..., 1:2]
    )


def _compare_blazeface(expected: Outputs, actual: Outputs) -> Outputs:
    reference = expected["regressors"]
    return _compare_detections(
        expected, actual, (actual["regressors"] - reference) / reference[..., 3:4]
    )


def _compare_facemesh(expected: Outputs, actual: Outputs) -> Outputs:
    distances = np.linalg.norm(actual["points"] - expected["points"], axis=-1)
    before, after = (np.clip(o["presence"], *_PRESENCE_RANGE) for o in (expected, actual))
    return {"points": distances[expected["presence"] > 0], "presence": after - before}


def _compare_embeddings(expected: Outputs, actual: Outputs) -> Outputs:
    before, after = expected["embedding"], actual["embedding"]
    return {
        "direction": np.linalg.norm(l2_normalize(after) - l2_normalize(before), axis=-1),
        "length": np.linalg.norm(after, axis=-1) / np.linalg.norm(before, axis=-1) - 1,
    }


_COMPARATORS: dict[str, Callable[[Outputs, Outputs], Outputs]] = {
    "yunet": _compare_yunet,
    "blazeface": _compare_blazeface,
    "facemesh": _compare_facemesh,
    "embedder": _compare_embeddings,
}
