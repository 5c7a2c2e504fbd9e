"""Batched classification by minimum reconstruction error (Wright et al., 2009)."""

from typing import NamedTuple

import numpy as np

from isoface.utils.array_types import FloatArray, IntArray, MaskArray

MAX_ATOM_COUNT = 10
RIDGE = 1e-5  # renders of adjacent poses can be nearly collinear


class SparseCode(NamedTuple):
    support: IntArray  # (Q, K) atom indices
    weights: FloatArray  # (Q, K)
    cosines: FloatArray  # (Q, K) between the probe and the selected atoms
    gram: FloatArray  # (Q, K, K) between the selected atoms


def compute_sparse_code(
    atoms: FloatArray, cosines: FloatArray, allowed: MaskArray, atom_count: int = MAX_ATOM_COUNT
) -> SparseCode:
    """Orthogonal matching pursuit over (A, D) unit atoms, for Q unit probes.

    `cosines` (Q, A) are the probe-atom similarities, and `allowed` (Q, A) masks each probe's atoms.
    """
    atom_count = min(atom_count, int(allowed.sum(axis=1).min()))
    probes, available, residual_cosines = np.arange(len(cosines)), allowed.copy(), cosines
    selected = np.zeros((len(probes), atom_count), np.intp)
    gram_rows = np.zeros((len(probes), atom_count, len(atoms)), np.float32)
    for step in range(atom_count):
        selected[:, step] = best = np.where(available, np.abs(residual_cosines), -1).argmax(axis=1)
        available[probes, best] = False
        distinct, inverse = np.unique(best, return_inverse=True)
        gram_rows[:, step] = (atoms @ atoms[distinct].T).T[inverse]
        support, support_rows = selected[:, : step + 1], gram_rows[:, : step + 1]
        gram = np.take_along_axis(support_rows, support[:, None], axis=2)
        support_cosines = np.take_along_axis(cosines, support, axis=1)
        weights = np.linalg.solve(gram + RIDGE * np.eye(step + 1), support_cosines[..., None])[
            ..., 0
        ]
        residual_cosines = cosines - (weights[:, None].astype(np.float32) @ support_rows)[:, 0]
    return SparseCode(selected, weights, support_cosines, gram)


def compute_reconstruction_errors(code: SparseCode, labels: IntArray) -> FloatArray:
    """Return (Q, people) residuals ‖y − A δᵢ(x)‖, each using only one person's atoms.

    `labels` (A,) is each atom's zero-based person index.
    """
    in_class = labels[code.support][:, None] == np.arange(labels.max() + 1)[:, None]
    class_weights = code.weights[:, None] * in_class
    squared = 1 + ((class_weights @ code.gram - 2 * code.cosines[:, None]) * class_weights).sum(
        axis=2
    )
    return np.asarray(np.sqrt(squared.clip(0)))
