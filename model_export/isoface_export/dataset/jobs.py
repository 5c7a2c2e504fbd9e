"""The workers' jobs: processing one image, and building one map. Existing results are reused."""

from contextlib import ExitStack
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import cv2

from isoface.errors import InvalidSampleError
from isoface.media.images import load_image
from isoface.models.cache import read_text_or_empty
from isoface.settings import Settings
from isoface.texture.correction import Corrector
from isoface.texture.quality import assess_quality
from isoface.utils.hashing import hash_content, hash_values
from isoface_export.dataset import files
from isoface_export.dataset.blending import alpha_merge, poisson_blend
from isoface_export.dataset.index import ImageEntry, MapEntry, SkippedEntry
from isoface_export.dataset.mapper import Mapper
from isoface_export.dataset.people import escape_path

MIN_PRESENCE = 0.0  # the landmark model's logit; below it, the landmarks are unreliable


class ImageJob(NamedTuple):
    person: str
    path: Path


class MapJob(NamedTuple):
    entry: MapEntry
    image_entries: list[ImageEntry]  # one per item of `entry.sources`


@dataclass
class JobProcessor:
    """Each worker has a copy, which loads the networks lazily."""

    output_directory: Path
    settings: Settings
    pipeline_id: str  # changes whenever the same image would give different files
    min_rating: float
    corrector_path: Path

    def __post_init__(self) -> None:
        self.resources = ExitStack()

    @cached_property
    def _mapper(self) -> Mapper:
        return Mapper(self.settings, self.resources)

    @cached_property
    def _corrector(self) -> Corrector:
        return Corrector(self.corrector_path)

    def process_image(self, job: ImageJob) -> ImageEntry | SkippedEntry:
        source = escape_path(job.path.absolute())
        if not job.path.is_file():
            return SkippedEntry(source=source, reason="It is not a file, or a link to none.")
        try:
            key = hash_values(self.pipeline_id, hash_content(job.path))
        except OSError as error:
            return SkippedEntry(source=source, reason=f"It cannot be read: {error.strerror}.")
        entry = ImageEntry(id=key, person=job.person, source=source)
        result = self._load_cached(entry) or self._extract_texture(entry, job.path)
        if isinstance(result, ImageEntry) and result.rating < self.min_rating:
            reason = f"Its map is rated {result.rating:.2f}, below --min-rating."
            return SkippedEntry(source=source, reason=reason)
        return result

    def _load_cached(self, entry: ImageEntry) -> ImageEntry | None:
        if not all((self.output_directory / file).exists() for file in list_entry_files(entry)):
            return None
        try:
            cached = ImageEntry.model_validate_json(
                read_text_or_empty(self.output_directory / entry.get_path("ratings", ".json"))
            )
        except ValueError:
            return None
        return cached.model_copy(update={"person": entry.person, "source": entry.source})

    def _extract_texture(self, entry: ImageEntry, path: Path) -> ImageEntry | SkippedEntry:
        try:
            image = load_image(path)
        except InvalidSampleError as error:
            return SkippedEntry(source=entry.source, reason=escape_path(str(error)))
        if (mapped := self._mapper.map(image)) is None:
            return SkippedEntry(source=entry.source, reason="No face was found.")
        if not mapped.is_unambiguous:
            return SkippedEntry(source=entry.source, reason="It is unclear which face is meant.")
        if mapped.observation.landmarks.presence <= MIN_PRESENCE:
            return SkippedEntry(source=entry.source, reason="The face is in profile, or covered.")
        fit = mapped.observation.fit
        metrics = {
            "rating": assess_quality(mapped.texture).overall,
            "trust": mapped.observation.compute_merge_weight(),
        }
        entry = entry.model_copy(update=metrics | fit.pose.view._asdict())
        map_path, crop_path, fit_path, sidecar_path = (
            self.output_directory / file for file in list_entry_files(entry)
        )
        files.write_image(map_path, mapped.texture)
        files.write_image(crop_path, mapped.observation.extract_crop()[0])
        files.write_geometry(fit_path, files.Geometry(fit.statistics.shape, fit.observed, fit.pose))
        # The image may be moved or relabeled, so the sidecar must not retain its path or person.
        anonymized = entry.model_copy(update={"person": "", "source": ""})
        files.write_bytes(sidecar_path, anonymized.model_dump_json().encode())
        return entry

    def process_map(self, job: MapJob) -> None:
        entry, image_entries = job
        maps = [
            files.read_image(self.output_directory / source.get_path("A"))
            for source in image_entries
        ]
        maps = [
            cv2.flip(m, 1) if s.mirrored else m for m, s in zip(maps, entry.sources, strict=True)
        ]
        if entry.kind == "D":
            texture = self._corrector.correct(maps[0])
        else:
            blend = alpha_merge if entry.kind == "B" else poisson_blend
            texture = blend(maps, [source.trust for source in image_entries])
        files.write_image(self.output_directory / entry.get_path(entry.kind), texture)


def list_entry_files(entry: ImageEntry) -> list[Path]:
    return [
        entry.get_path("A"),
        entry.get_path("crops"),
        entry.get_path("fits", ".npz"),
        entry.get_path("ratings", ".json"),
    ]
