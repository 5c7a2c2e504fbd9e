"""The summary embeddings of all people as matrices, published in immutable snapshots."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from types import MappingProxyType

import numpy as np

from isoface.types import Person
from isoface.utils.array_types import FloatArray

Summary = Mapping[str, FloatArray]  # stream name to (D,)
COHORT_PRIOR_COUNT = 30  # people; shrinks `cohort_offset`, which is mostly noise in a small gallery


@dataclass(frozen=True, eq=False)
class GalleryIndex:
    """A snapshot of the gallery: row i of every matrix belongs to person_ids[i].

    Both mappings have the same streams, and none while the gallery is empty.
    """

    person_ids: Sequence[str]
    names: Sequence[str]
    row_by_id: Mapping[str, int]
    enrolled: Mapping[str, FloatArray]  # stream name to (P, D)
    learned: Mapping[str, FloatArray]  # likewise; a zero row where there is no learned reference

    @cached_property
    def cohort_offset(self) -> FloatArray:
        """(P,) each person's mean crop similarity to the gallery, minus the mean of all people."""
        crops = self.enrolled["crop"]
        sums = crops @ crops.sum(axis=0)
        return np.asarray((sums - sums.mean()) / (len(crops) + COHORT_PRIOR_COUNT))


class IndexBuilder:
    """Appends into spare rows outside all snapshots; published rows are copy-on-write."""

    def __init__(self) -> None:
        self._ids: list[str] = []
        self._names: list[str] = []
        self._row_by_id: dict[str, int] = {}
        self._enrolled: dict[str, FloatArray] = {}  # stream name to (capacity, D)
        self._learned: dict[str, FloatArray] = {}

    def has_matching_dimensions(self, summary: Summary) -> bool:
        return all(
            len(embedding) == self._enrolled[stream].shape[1]
            for stream, embedding in summary.items()
            if stream in self._enrolled
        )

    def upsert_people(
        self, people: Sequence[Person], enrolled: Sequence[Summary], learned: Sequence[Summary]
    ) -> None:
        """Add or replace `people`."""
        published_count = len(self._ids)
        rows = [self._assign_row(person) for person in people]
        dimensions = {stream: matrix.shape[1] for stream, matrix in self._enrolled.items()}
        dimensions |= {
            stream: len(v) for summary in (*enrolled, *learned) for stream, v in summary.items()
        }
        for matrices, summaries in ((self._enrolled, enrolled), (self._learned, learned)):
            for stream, dimension in dimensions.items():
                matrix = matrices.get(stream, np.zeros((0, dimension), np.float32))
                embeddings = [summary.get(stream) for summary in summaries]
                matrices[stream] = _set_rows(
                    matrix, rows, embeddings, published_count, len(self._ids)
                )

    def remove_people(self, person_ids: Collection[str]) -> None:
        rows = sorted((self._row_by_id[person_id] for person_id in person_ids), reverse=True)
        for row in rows:
            del self._ids[row], self._names[row]
        self._row_by_id = {person_id: row for row, person_id in enumerate(self._ids)}
        self._enrolled, self._learned = (
            {stream: np.delete(matrix, rows, 0) for stream, matrix in matrices.items() if self._ids}
            for matrices in (self._enrolled, self._learned)
        )

    def create_snapshot(self) -> GalleryIndex:
        enrolled, learned = (
            MappingProxyType(
                {stream: _make_read_only(m[: len(self._ids)]) for stream, m in matrices.items()}
            )
            for matrices in (self._enrolled, self._learned)
        )
        row_by_id = MappingProxyType(self._row_by_id.copy())
        return GalleryIndex(tuple(self._ids), tuple(self._names), row_by_id, enrolled, learned)

    def _assign_row(self, person: Person) -> int:
        row = self._row_by_id.setdefault(person.person_id, len(self._ids))
        if row == len(self._ids):
            self._ids.append(person.person_id)
            self._names.append(person.name)
        else:
            self._names[row] = person.name
        return row


def _set_rows(
    matrix: FloatArray,
    rows: list[int],
    embeddings: list[FloatArray | None],
    published_count: int,
    row_count: int,
) -> FloatArray:
    """Set `rows` to `embeddings` (None is zeros). Copies `matrix` if a published row changes."""
    is_shared = len(matrix) >= row_count
    if not is_shared:
        previous = matrix
        matrix = np.zeros((row_count + row_count // 4, matrix.shape[1]), np.float32)
        matrix[: len(previous)] = previous
    for row, embedding in zip(rows, embeddings, strict=True):
        if row < published_count:
            value = 0 if embedding is None else embedding
            if is_shared and (matrix[row] != value).any():
                matrix, is_shared = matrix.copy(), False
            if not is_shared:
                matrix[row] = value
        elif embedding is not None:
            matrix[row] = embedding
    return matrix


def _make_read_only(view: FloatArray) -> FloatArray:
    view.flags.writeable = False
    return view
