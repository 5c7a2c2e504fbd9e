"""Rank-1 identification results and score fusion."""

from collections.abc import Sequence

import numpy as np

from isoface.utils.array_types import FloatArray, MaskArray
from isoface_calibration.study.conditions import Condition
from isoface_calibration.study.datasets import StudyDataset
from isoface_calibration.study.stages import StudyScores

LARGE_POSE_DEGREES = 45  # a labeled off-axis angle above this is a large pose


def is_rank_one(scores: FloatArray, is_mated: MaskArray) -> MaskArray:
    """Return (Q,) whether the mated score is the highest. A tie is a miss. Inputs are (Q, P)."""
    mated, non_mated = (
        np.where(mask, scores, -np.inf).max(axis=1) for mask in (is_mated, ~is_mated)
    )
    return np.asarray(mated > non_mated)


def fuse_scores(scores: Sequence[FloatArray]) -> FloatArray:
    """Sum (Q, P) score matrices, each z-normalized over the gallery. Nothing is fitted."""
    centered = [matrix - matrix.mean(axis=1, keepdims=True) for matrix in scores]
    return np.asarray(
        sum(matrix / (matrix.std(axis=1, keepdims=True) + 1e-9) for matrix in centered)
    )


class IdentificationResults:
    def __init__(self, dataset: StudyDataset, study_scores: StudyScores) -> None:
        self.dataset, self.study_scores = dataset, study_scores
        self.people = np.array([probe.person for probe in dataset.probes])
        self.is_large_pose = np.array(
            [probe.off_axis_angle > LARGE_POSE_DEGREES for probe in dataset.probes]
        )
        self._is_mated = self.people[:, None] == np.array(study_scores.enrolled)

    def compute_hits(self, *conditions: Condition) -> MaskArray:
        """Return (Q,) rank-1 hits under one condition, or under the fusion of several."""
        return is_rank_one(
            fuse_scores([self.study_scores.scores[condition] for condition in conditions]),
            self._is_mated,
        )
