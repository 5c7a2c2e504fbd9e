"""Verification metrics on the validation people."""

from dataclasses import dataclass

import numpy as np
from sklearn.metrics import roc_curve

from isoface.utils.array_types import FloatArray, IntArray

FALSE_ACCEPT_RATE = 1e-3


@dataclass(frozen=True)
class ValidationMetrics:
    """Field names are JSON keys and CSV columns."""

    accuracy: float  # balanced accuracy of mated and non-mated pairs, at the best threshold
    accepted: float  # true accept rate at FALSE_ACCEPT_RATE
    separation: float  # d′


def compute_d_prime(mated: FloatArray, non_mated: FloatArray) -> float:
    """d′: the distance between the means, in pooled standard deviations."""
    pooled_std = np.sqrt((mated.var() + non_mated.var()) / 2)
    return float((mated.mean() - non_mated.mean()) / max(pooled_std, 1e-9))


def compute_validation_metrics(embeddings: FloatArray, labels: IntArray) -> ValidationMetrics:
    """Scores every pair of (N, D) L2-normalized `embeddings` with (N,) `labels`."""
    pairs = np.triu_indices(len(labels), 1)
    scores, is_mated = (embeddings @ embeddings.T)[pairs], (labels[:, None] == labels)[pairs]
    fpr, tpr, _ = roc_curve(is_mated, scores, drop_intermediate=False)
    return ValidationMetrics(
        accuracy=float((tpr + 1 - fpr).max() / 2),
        accepted=float(tpr[fpr <= FALSE_ACCEPT_RATE].max()),
        separation=compute_d_prime(scores[is_mated], scores[~is_mated]),
    )
