"""Section 3.1: both faces are mapped to UV space and compared where both are visible."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from isoface.utils.array_types import FloatArray
from isoface_calibration.study.conditions import (
    NORMALIZATION,
    Scores,
    get_noise_levels,
    make_condition,
)
from isoface_calibration.study.data import StudyData
from isoface_calibration.study.features import Descriptor


class MaskedCosine:
    """The cosine similarity of a probe with each gallery descriptor, over jointly visible sites."""

    def __init__(self, gallery: Sequence[Descriptor]) -> None:
        self._vectors = np.array([descriptor.vector for descriptor in gallery], np.float32)
        self._visibility = np.array([descriptor.visibility for descriptor in gallery], np.float32)
        self._energy = np.square(self._vectors).reshape(*self._visibility.shape, -1).sum(axis=2)

    def __call__(self, probe: Descriptor) -> FloatArray:
        vector = probe.vector.astype(np.float32)
        energy = np.square(vector).reshape(len(probe.visibility), -1).sum(axis=1)
        norms = np.sqrt((self._visibility @ energy) * (self._energy @ probe.visibility))
        return np.asarray(self._vectors @ vector / (norms + 1e-9))


def compute_normalization_scores(data: StudyData, shape: str) -> Scores:
    references = [face.normalize_pose(image, shape) for image, face in data.iter_references()]
    galleries = {
        name: MaskedCosine([*map(extract, references)]) for name, extract in data.extractors.items()
    }
    scores: Scores = defaultdict(data.make_zero_scores)
    for row, image, face, error in data.iter_probes(f"normalizing, {shape} shape"):
        for noise in get_noise_levels(NORMALIZATION, shape):
            normalized = face.normalize_pose(image, shape, noise * error)
            for name, extract in data.extractors.items():
                condition = make_condition(NORMALIZATION, name, shape, noise)
                scores[condition][row] = galleries[name](extract(normalized))
    return scores
