"""The training/validation split, and the stream of training examples."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import torch

from isoface.errors import IsofaceError
from isoface.recognition.embedder import l2_normalize
from isoface.texture.network_input import compose_network_input
from isoface.texture.uv_layout import MAP_SIZE
from isoface.utils.array_types import FloatArray, ImageArray, IntArray
from isoface.utils.hashing import hash_values
from isoface_export.dataset.index import MapEntry
from isoface_export.dataset.reader import Dataset
from isoface_export.training.augmentation import FaceSample, augment_face
from isoface_export.training.recipes import Recipe

MIN_PERSON_COUNT = 2  # on each side of the split
MAX_VALIDATION_PEOPLE, MAX_IMAGES_PER_PERSON = 300, 10  # validation scores all pairs of images

Example = tuple[ImageArray, FloatArray, int]  # the panels, the teacher's embedding and the label


@dataclass(frozen=True)
class Split:
    """Indices into `Dataset.photos`. The two sets have no person in common."""

    training: list[int]
    validation: list[int]


def split_people(dataset: Dataset, validation_fraction: float) -> Split:
    """Splits by a hash of the name, so that every seed has the same validation people."""
    by_person = defaultdict(list)
    for index, entry in enumerate(dataset.photos):
        by_person[entry.person].append(index)
    eligible = sorted(
        (person for person in by_person if len(by_person[person]) > 1), key=hash_values
    )
    validation_people = eligible[
        : min(
            max(round(validation_fraction * len(eligible)), MIN_PERSON_COUNT), MAX_VALIDATION_PEOPLE
        )
    ]
    if min(len(validation_people), len(by_person) - len(validation_people)) < MIN_PERSON_COUNT:
        raise IsofaceError(
            f"Training requires {MIN_PERSON_COUNT} people with two images for validation, and "
            f"{MIN_PERSON_COUNT} others; add people to these {len(by_person)}, or lower --held-out."
        )
    validation = [
        index
        for person in validation_people
        for index in by_person.pop(person)[:MAX_IMAGES_PER_PERSON]
    ]
    return Split([index for indices in by_person.values() for index in indices], validation)


def encode_labels(dataset: Dataset, image_indices: Sequence[int]) -> IntArray:
    """(len(image_indices),) class labels: one integer from 0 per person."""
    return np.unique(
        [dataset.photos[index].person for index in image_indices], return_inverse=True
    )[1]


def load_face(dataset: Dataset, image_index: int, entry: MapEntry | None = None) -> FaceSample:
    """The texture is the map of `entry`, whose lead is `image_index`, or else the plain map."""
    lead = dataset.photos[image_index]
    return FaceSample(
        dataset.texture(entry or lead), dataset.crop(lead), dataset.geometry(lead).shape
    )


def get_input_size(panels: Sequence[str]) -> tuple[int, int]:
    return MAP_SIZE * len(panels), MAP_SIZE


def make_network_input(face: FaceSample, panels: Sequence[str]) -> ImageArray:
    return compose_network_input(
        panels, get_input_size(panels), face.texture, face.crop, face.shape
    )


@lru_cache(maxsize=2)
def _shuffle_epoch(seed: int, epoch: int, image_count: int) -> IntArray:
    return np.random.default_rng([seed, epoch]).permutation(image_count)


class TrainingDataset(torch.utils.data.Dataset[Example]):
    """An infinite stream. Each example is a function of the seed and its index only.

    The weights are therefore independent of resuming, of `num_workers` and of `world_size`.
    `teacher_embeddings` (images, D) are L2-normalized; D is 0 if there is no teacher.
    """

    def __init__(
        self,
        dataset: Dataset,
        image_indices: list[int],
        recipe: Recipe,
        teacher_embeddings: FloatArray,
    ) -> None:
        self._dataset = dataset
        self._recipe = recipe
        self.image_indices = image_indices
        self.teacher_embeddings = teacher_embeddings
        self._maps = [dataset.maps(kind) for kind in recipe.kinds]
        self.labels = encode_labels(dataset, image_indices)

    def __getitem__(self, index: int) -> Example:
        epoch, position = divmod(index, len(self.image_indices))
        row = _shuffle_epoch(self._recipe.seed, epoch, len(self.image_indices))[position]
        rng = np.random.default_rng([self._recipe.seed, epoch, position, 1])
        image_index = self.image_indices[row]
        entry = self._maps[rng.integers(len(self._maps))][image_index]
        face = augment_face(
            load_face(self._dataset, image_index, entry),
            self._dataset.photos[image_index].view,
            rng,
        )
        return (
            make_network_input(face, self._recipe.panels),
            self.compute_target(entry),
            int(self.labels[row]),
        )

    def compute_target(self, entry: MapEntry) -> FloatArray:
        """The teacher's embeddings of `entry.sources`, averaged with their merge weights."""
        sources = [source.photo for source in entry.sources]
        weights = np.array([self._dataset.photos[index].trust for index in sources], np.float32)
        return l2_normalize(weights @ self.teacher_embeddings[sources])
