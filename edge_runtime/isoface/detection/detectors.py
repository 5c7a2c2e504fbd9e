"""Single-pass inference and output decoding for the face detection networks."""

import math
from functools import lru_cache
from typing import NamedTuple, Protocol

import cv2
import numpy as np

from isoface.backends import Runner
from isoface.models.manifest import YUNET_STRIDES
from isoface.utils.array_types import FloatArray, ImageArray


class Proposals(NamedTuple):
    """Face candidates before non-maximum suppression. Coordinates are in pixels."""

    scores: FloatArray  # (N,)
    centers: FloatArray  # (N, 2)
    sizes: FloatArray  # (N, 2) width and height
    keypoints: FloatArray  # (N, 5, 2) eyes, nose and mouth corners


class Detector(Protocol):
    min_face_size: float  # the minimum face height in pixels for reliable detection
    tile_size: int  # the maximum input side per pass, in pixels

    def propose_faces(self, image: ImageArray, min_score: float) -> Proposals: ...


def _pad_image(image: ImageArray, height: int, width: int) -> ImageArray:
    bottom, right = height - image.shape[0], width - image.shape[1]
    return cv2.copyMakeBorder(image, 0, bottom, 0, right, cv2.BORDER_CONSTANT)[None]


@lru_cache(maxsize=16)
def _make_yunet_priors(height: int, width: int) -> FloatArray:
    """Return the (A, 3) column, row and stride of each YuNet prior."""
    levels = []
    for stride in YUNET_STRIDES:
        rows, columns = np.indices((height // stride, width // stride)).reshape(2, -1)
        levels.append(np.column_stack([columns, rows, np.full_like(rows, stride)]))
    return np.concatenate(levels).astype(np.float32)


class YuNet:
    min_face_size = 19.0
    tile_size = 1024

    def __init__(self, runner: Runner) -> None:
        self._runner = runner

    def propose_faces(self, image: ImageArray, min_score: float) -> Proposals:
        height, width = (32 * math.ceil(side / 32) for side in image.shape[:2])
        output = self._runner.run({"image": _pad_image(image, height, width)})
        indices = np.flatnonzero(output["scores"][0] > min_score)
        priors, boxes = _make_yunet_priors(height, width)[indices], output["boxes"][0, indices]
        corner, stride = priors[:, :2], priors[:, 2:]
        keypoints = output["points"][0, indices].reshape(-1, 5, 2)
        return Proposals(
            output["scores"][0, indices],
            (corner + boxes[:, :2]) * stride,
            np.exp(boxes[:, 2:]) * stride,
            (corner[:, None] + keypoints) * stride[:, None],
        )


class BlazeFace:
    min_face_size = 22.0
    tile_size = 128

    def __init__(self, runner: Runner) -> None:
        self._runner = runner
        self._anchors = np.concatenate(
            [
                (
                    np.indices((grid_size, grid_size))[::-1]
                    .reshape(2, -1)
                    .T.repeat(anchors_per_cell, 0)
                    + 0.5
                )
                * (self.tile_size / grid_size)
                for grid_size, anchors_per_cell in ((16, 2), (8, 6))
            ]
        ).astype(np.float32)

    def propose_faces(self, image: ImageArray, min_score: float) -> Proposals:
        output = self._runner.run({"image": _pad_image(image, self.tile_size, self.tile_size)})
        indices = np.flatnonzero(output["scores"][0] > min_score)
        values, anchors = output["regressors"][0, indices].reshape(-1, 8, 2), self._anchors[indices]
        # BlazeFace predicts only the mouth center, which is used for both mouth corners.
        keypoints = anchors[:, None] + values[:, [2, 3, 4, 5, 5]]
        return Proposals(
            output["scores"][0, indices], anchors + values[:, 0], values[:, 1], keypoints
        )


DETECTORS: dict[str, type[YuNet] | type[BlazeFace]] = {"yunet": YuNet, "blazeface": BlazeFace}
