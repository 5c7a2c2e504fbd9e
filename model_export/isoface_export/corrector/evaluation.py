"""Landmark error before and after correction."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from isoface.texture.correction import get_canonical_landmarks
from isoface.utils.array_types import FloatArray, ImageArray
from isoface_export.corrector.faces import FittedFace
from isoface_export.corrector.perturbation import make_perturbed_map

MIN_MAP_COUNT = 500
BOOTSTRAP_SAMPLE_COUNT = 1000


class CorrectorMetrics(NamedTuple):
    """Field names are JSON keys."""

    people: int
    maps: int
    before: float  # mean distance in texels of visible landmarks from their canonical positions
    after: float  # the same from the predicted positions, which the warp maps to the canonical ones
    share_left: tuple[float, float]  # 95% interval of after / before, bootstrapped over people


def evaluate_corrector(
    locate_landmarks: Callable[[ImageArray], FloatArray],
    faces: Sequence[FittedFace],
    strength: float = 1.0,
) -> CorrectorMetrics:
    """The perturbations use a fixed seed."""
    rng, repeat_count = np.random.default_rng(0), -(-MIN_MAP_COUNT // len(faces))
    sums: dict[str, FloatArray] = defaultdict(lambda: np.zeros(3))
    for face in [*faces] * repeat_count:
        texture, ground_truth, visible = make_perturbed_map(face, strength, rng)
        errors = np.linalg.norm(
            np.array([get_canonical_landmarks(), locate_landmarks(texture)]) - ground_truth, axis=2
        )
        sums[face.person] += [*errors[:, visible].sum(axis=1), visible.sum()]
    person_sums = np.array(list(sums.values()))
    before, after, visible_count = person_sums.sum(axis=0)
    resampled = np.array(
        [
            rng.choice(person_sums, len(person_sums)).sum(axis=0)
            for _ in range(BOOTSTRAP_SAMPLE_COUNT)
        ]
    )
    low, high = np.percentile(resampled[:, 1] / resampled[:, 0].clip(1e-9), (2.5, 97.5)).tolist()
    map_count = len(faces) * repeat_count
    return CorrectorMetrics(
        len(person_sums),
        map_count,
        float(before / visible_count),
        float(after / visible_count),
        (low, high),
    )
