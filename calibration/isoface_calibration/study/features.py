"""The paper's six features and the pack's embedder, behind one interface.

A descriptor has one vector per site (block, pixel or landmark). Bits are stored as ±1, so that
the cosine of two binary descriptors is 1 − 2 × their normalized Hamming distance.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple

import cv2
import numpy as np
from skimage.feature import local_binary_pattern

from isoface.gallery.records import CROP_SIZE
from isoface.recognition.embedder import Embedder
from isoface.utils.array_types import FloatArray, ImageArray, MaskArray
from isoface_calibration.study import bsif
from isoface_calibration.study.conditions import EMBEDDER

REGION_SIZE = 90
REGION = (slice(14, 14 + REGION_SIZE), slice(11, 11 + REGION_SIZE))
HOG_CELL_SIZE = 10
LBP_RADIUS = 2
CODE_SITES = (slice(1, None, 3), slice(1, None, 3))  # adjacent pixels' codes are mostly redundant
# Each of these keypoint sizes describes a patch about 30 pixels wide.
SIFT_SIZE, BRISK_SIZE, FREAK_SIZE = 5.0, 12.0, 7.0
KEYPOINT_PADDING = 32  # BRISK and FREAK drop a keypoint whose pattern crosses the image border


@dataclass(frozen=True, eq=False)
class FeatureInput:
    image: ImageArray  # (112, 112, 3)
    landmarks: FloatArray  # (9, 2) pixels
    landmark_visibility: MaskArray  # (9,)
    visibility: MaskArray | None = None  # (112, 112); None if all pixels are visible
    frontal_render: ImageArray | None = None  # the embedder's input if `image` is a texture map

    @cached_property
    def gray(self) -> ImageArray:
        return cv2.cvtColor(self.image, cv2.COLOR_BGR2GRAY)

    @cached_property
    def region_visibility(self) -> MaskArray:
        return (
            np.ones((REGION_SIZE, REGION_SIZE), bool)
            if self.visibility is None
            else self.visibility[REGION]
        )


class Descriptor(NamedTuple):
    values: FloatArray  # (sites, width); int8 for bits
    visibility: MaskArray  # (sites,)

    @property
    def vector(self) -> FloatArray:
        """(sites × width,), with 0 at invisible sites."""
        return np.asarray(self.values * self.visibility[:, None]).ravel()


Extractors = Mapping[str, Callable[[FeatureInput], Descriptor]]


def _bits_to_signs(bits: MaskArray) -> FloatArray:
    return np.asarray(2 * bits.astype(np.int8) - 1)


def _extract_hog(hog: Any, face: FeatureInput) -> Descriptor:
    cell_count = REGION_SIZE // HOG_CELL_SIZE
    coverage = face.region_visibility.reshape(
        cell_count, HOG_CELL_SIZE, cell_count, HOG_CELL_SIZE
    ).mean(axis=(1, 3))
    blocks = (coverage[1:, 1:] + coverage[1:, :-1] + coverage[:-1, 1:] + coverage[:-1, :-1]) / 4
    values = hog.compute(np.ascontiguousarray(face.gray[REGION]))
    # OpenCV lists the blocks column by column.
    return Descriptor(values.reshape(blocks.size, -1), blocks.T.ravel() > 0.5)


def _make_binary_descriptor(face: FeatureInput, bits: MaskArray) -> Descriptor:
    return Descriptor(
        _bits_to_signs(bits.reshape(-1, 8)), face.region_visibility[CODE_SITES].ravel()
    )


def _extract_lbp(face: FeatureInput) -> Descriptor:
    gray = face.gray[REGION]
    codes = local_binary_pattern(gray, 8, LBP_RADIUS)  # type: ignore[no-untyped-call]
    return _make_binary_descriptor(face, np.unpackbits(codes[CODE_SITES].astype(np.uint8)))


def _extract_bsif(filters: FloatArray, face: FeatureInput) -> Descriptor:
    return _make_binary_descriptor(face, bsif.compute_bits(face.gray[REGION], filters, CODE_SITES))


def _extract_at_landmarks(
    extractor: Any, size: float, padding: int, face: FeatureInput
) -> Descriptor:
    padded = cv2.copyMakeBorder(face.gray, padding, padding, padding, padding, cv2.BORDER_REPLICATE)
    points = face.landmarks.clip(0, CROP_SIZE - 1) + padding
    _, values = extractor.compute(padded, [cv2.KeyPoint(x, y, size, 0) for x, y in points.tolist()])
    if values.dtype == np.uint8:
        values = _bits_to_signs(np.unpackbits(values, axis=1))
    return Descriptor(values, face.landmark_visibility)


def _extract_embedding(embedder: Embedder, face: FeatureInput) -> Descriptor:
    image = face.image if face.frontal_render is None else face.frontal_render
    return Descriptor(embedder.compute_embeddings([image]), np.ones(1, bool))


def make_extractors(embedder: Embedder, bsif_filters: FloatArray) -> Extractors:
    opencv: Any = cv2  # the type stubs cover only one OpenCV version
    cell, block = (HOG_CELL_SIZE, HOG_CELL_SIZE), (2 * HOG_CELL_SIZE, 2 * HOG_CELL_SIZE)
    # OpenCV 5 moved BRISK to the contrib modules.
    brisk = getattr(cv2, "BRISK_create", None) or opencv.xfeatures2d.BRISK_create
    freak = opencv.xfeatures2d.FREAK_create(orientationNormalized=False)  # the faces are upright
    return {
        "hog": partial(
            _extract_hog, opencv.HOGDescriptor((REGION_SIZE, REGION_SIZE), block, cell, cell, 9)
        ),
        "bsif": partial(_extract_bsif, bsif_filters),
        "lbp": _extract_lbp,
        "sift": partial(_extract_at_landmarks, opencv.SIFT_create(), SIFT_SIZE, 0),
        "brisk": partial(_extract_at_landmarks, brisk(), BRISK_SIZE, KEYPOINT_PADDING),
        "freak": partial(_extract_at_landmarks, freak, FREAK_SIZE, KEYPOINT_PADDING),
        EMBEDDER: partial(_extract_embedding, embedder),
    }
