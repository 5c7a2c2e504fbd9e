"""The pose dictionary of Wu et al. (2016), section 3.2, on a coarse grid."""

import numpy as np

from isoface.gallery.records import VIEWS
from isoface.geometry.pose import ViewAngles
from isoface.recognition.embedder import l2_normalize
from isoface.texture.quality import compute_pose_score
from isoface.utils.array_types import FloatArray, ImageArray

NEIGHBOR_COUNT = 4


def find_nearest_views(view: ViewAngles) -> list[int]:
    """Return the indices of the NEIGHBOR_COUNT entries of VIEWS nearest to `view`."""
    return sorted(range(len(VIEWS)), key=lambda i: VIEWS[i].compute_distance(view))[:NEIGHBOR_COUNT]


def score_renders(embedding: FloatArray, render_embeddings: FloatArray) -> FloatArray:
    """Return (K,) cosines of a (D,) `embedding` with the means of (K, V, D) `render_embeddings`.

    Averaging suppresses rendering artifacts. Max pooling and sparse coding are both less accurate.
    """
    return np.asarray(l2_normalize(render_embeddings.sum(axis=1)) @ embedding)


def compute_render_weight(texture: ImageArray) -> float:
    """Return 0 to 1 for renders of a BGRA `texture`; low if a tight crop omits ears and hair."""
    return float(np.interp(compute_pose_score(texture[..., 3]), (0.39, 0.46), (0.1, 1)))
