"""The source pack's embeddings of a data set's crops."""

from pathlib import Path

import numpy as np
from tqdm import tqdm

from isoface.pipeline.model_bundle import ModelBundle
from isoface.recognition.embedder import Embedder, l2_normalize
from isoface.utils.array_types import FloatArray, ImageArray
from isoface.utils.atomic_files import write_atomically
from isoface.utils.hashing import hash_values
from isoface_export.dataset.reader import Dataset

BATCH_SIZE = 8


def embed_with_flip(embedder: Embedder, crops: list[ImageArray]) -> FloatArray:
    """(N, D) L2-normalized. Flip augmentation improves the target, and suits mirrored maps too."""
    return l2_normalize(
        embedder.compute_embeddings(crops) + embedder.compute_embeddings(crops, mirrored=True)
    )


def load_teacher_embeddings(
    dataset: Dataset, models: ModelBundle, cache_directory: Path
) -> FloatArray:
    """(images, D) L2-normalized embeddings, cached in `cache_directory`."""
    entries = dataset.photos
    path = (
        cache_directory
        / f"teacher-{hash_values(models.model_id, [entry.id for entry in entries])}.npy"
    )
    if not path.exists():
        batches = [
            embed_with_flip(
                models.embedder, [*map(dataset.crop, entries[start : start + BATCH_SIZE])]
            )
            for start in tqdm(
                range(0, len(entries), BATCH_SIZE), "Teacher", leave=False, disable=None
            )
        ]
        with write_atomically(path) as temporary_path:
            np.save(temporary_path, np.concatenate(batches))
    return np.asarray(np.load(path))
