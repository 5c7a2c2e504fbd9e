"""Duplicate enrollment detection and sample consistency checks."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from isoface.errors import DuplicateFaceError
from isoface.gallery import Gallery, GalleryIndex
from isoface.recognition.matcher import Matcher
from isoface.recognition.probe import ProbeFeatures
from isoface.recognition.score_calibration import (
    ScoreCalibration,
    compute_identification_threshold,
    compute_threshold,
)
from isoface.utils.array_types import FloatArray

DUPLICATE_MARGIN = 0.5  # standard deviations above the identification threshold
VERIFICATION_FMR = 1e-5  # nominal; the actual FMR is higher for samples from a single studio
_BLOCK_ROW_COUNT = 256  # rows compared per block: 10 MB of scores for 10,000 people


class DuplicateCandidate(NamedTuple):
    first_name: str
    second_name: str
    score: float


def is_consistent_sample(calibration: ScoreCalibration, score: float, quality: float) -> bool:
    """Whether a crop with cosine `score` may join a reference. Low `quality` relaxes the test."""
    return calibration.compute_z_score(score, quality) >= 1.5 + 2.8 * quality - calibration.slack


def is_verified_mate(
    calibration: ScoreCalibration, score: float, quality: float, margin: float = 0.0
) -> bool:
    """Strict 1:1 verification, with no tolerance for low quality or a weak embedder."""
    return (
        calibration.compute_z_score(score, quality)
        >= compute_threshold(VERIFICATION_FMR, 1) + margin
    )


def find_duplicate_candidates(
    index: GalleryIndex, calibration: ScoreCalibration, target_fpir: float
) -> list[DuplicateCandidate]:
    """Pair each row with its most similar later row, if above threshold; highest score first.

    Thus n references of one face yield n - 1 pairs, not O(n²).
    """
    if len(index.names) < 2:
        return []
    embeddings, candidates = index.enrolled["crop"], []
    thresholds = _compute_duplicate_thresholds(embeddings, calibration, target_fpir)
    for start in range(0, len(embeddings), _BLOCK_ROW_COUNT):
        scores = embeddings[start : start + _BLOCK_ROW_COUNT] @ embeddings[start:].T
        scores[np.tril_indices(len(scores))] = -np.inf
        for row, column in enumerate(scores.argmax(axis=1).tolist()):
            first, second, score = start + row, start + column, float(scores[row, column])
            if score >= (thresholds[first] + thresholds[second]) / 2:
                candidates.append(
                    DuplicateCandidate(index.names[first], index.names[second], score)
                )
    return sorted(candidates, key=lambda pair: -pair.score)


def check_duplicate(
    name: str,
    probes: Sequence[ProbeFeatures],
    gallery: Gallery,
    matcher: Matcher,
    target_fpir: float,
    force: bool,
) -> str | None:
    """Another person whom a probe matches. Unless `force`, one who outranks `name` is an error."""
    gallery.get_person(name)  # unlike `refresh`, it waits for the latest state
    index, duplicate_name = gallery.index, None
    threshold = compute_identification_threshold(target_fpir, len(index.person_ids), len(probes))
    for probe in probes:
        ranking = matcher.rank_candidates(probe, index, gallery.get_detail)
        names = [match.name for match in ranking if match.z_score >= threshold]
        if names and names[0] != name and not force:
            raise DuplicateFaceError(
                f"The face submitted for {name!r} matches the enrolled {names[0]!r}, and would be "
                f"identified as neither; add it to {names[0]!r}, or use force for a different "
                "person, such as a twin."
            )
        duplicate_name = duplicate_name or next((n for n in names if n != name), None)
    return duplicate_name


def _compute_duplicate_thresholds(
    embeddings: FloatArray, calibration: ScoreCalibration, target_fpir: float
) -> list[float]:
    """Return the cohort-normalized cosine threshold for each row of (P, D) `embeddings`."""
    person_count = len(embeddings)
    z_threshold = compute_identification_threshold(target_fpir, person_count) + DUPLICATE_MARGIN
    cohort_sums = embeddings @ embeddings.sum(axis=0) - 1  # excluding self-similarity
    return [
        calibration.estimate_cohort_mean(1.0, cohort_sum, person_count - 1)
        + z_threshold * calibration.compute_non_mated_std(1.0)
        for cohort_sum in cohort_sums.tolist()
    ]
