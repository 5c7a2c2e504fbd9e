"""Building a data set from images grouped by person."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack
from itertools import groupby
from pathlib import Path

from isoface.errors import IsofaceError
from isoface.media.images import save_image
from isoface.pipeline.model_bundle import ModelBundle
from isoface.recognition.reference import RECIPE_VERSION
from isoface.settings import Settings
from isoface.texture.correction import DEFAULT_MODEL_PATH, Corrector
from isoface.utils.hashing import hash_content, hash_values
from isoface_export.dataset.blending import get_rotating_window
from isoface_export.dataset.contact_sheet import SHEET_FILE, render_contact_sheet
from isoface_export.dataset.files import write_bytes
from isoface_export.dataset.index import (
    INDEX_FILE,
    KINDS,
    DatasetIndex,
    ImageEntry,
    Kind,
    MapEntry,
    MapSource,
    SkippedEntry,
)
from isoface_export.dataset.jobs import ImageJob, JobProcessor, MapJob
from isoface_export.dataset.output_directory import lock_output_directory, remove_stale_files
from isoface_export.dataset.people import ImagesByPerson
from isoface_export.dataset.pool import run_jobs
from isoface_export.dataset.reader import Dataset

MIN_RATING = 0.2  # the minimum that enrollment accepts
WINDOW_SIZES: dict[Kind, int] = {"A": 1, "B": 4, "C": 2, "D": 1}
BLENDING_VERSION = 2  # increment whenever the same sources give a different map of kind B, C or D


def build_dataset(
    people: ImagesByPerson,
    output_directory: Path,
    settings: Settings,
    *,
    kinds: Collection[str] = KINDS,
    min_rating: float = MIN_RATING,
    corrector_path: Path | None = None,
    worker_count: int = 1,
) -> Dataset:
    """Update `output_directory` to match `people`, reusing the files of earlier runs."""
    settings = settings.model_copy(update={"threads": 1})
    corrector_path = corrector_path or DEFAULT_MODEL_PATH
    versions: dict[Kind, object] = {
        kind: BLENDING_VERSION for kind in KINDS if kind in {"A", *kinds}
    }
    if "D" in versions:
        Corrector(corrector_path)  # reject an invalid file before any work
        versions["D"] = (BLENDING_VERSION, hash_content(corrector_path))
    processor = JobProcessor(
        output_directory, settings, _compute_pipeline_id(settings), min_rating, corrector_path
    )
    with lock_output_directory(output_directory):
        jobs = [ImageJob(person, path) for person, paths in people.items() for path in paths]
        image_entries, skipped = _deduplicate_images(
            run_jobs(processor, JobProcessor.process_image, jobs, worker_count, "Images")
        )
        if not image_entries:
            raise IsofaceError(
                f"None of the {len(jobs)} images is usable; use clear images of faces. "
                f"{skipped[0].source}: {skipped[0].reason}"
            )
        maps = [
            m
            for kind, version in versions.items()
            for m in _plan_maps(image_entries, kind, version)
        ]
        missing = [
            MapJob(entry, [image_entries[source.photo] for source in entry.sources])
            for entry in maps
            if not (output_directory / entry.get_path(entry.kind)).exists()
        ]
        run_jobs(processor, JobProcessor.process_map, missing, worker_count, "Maps")
        index = DatasetIndex(
            pack=settings.pack,
            photos=tuple(image_entries),
            maps=tuple(maps),
            skipped=tuple(skipped),
        )
        write_bytes(output_directory / INDEX_FILE, index.model_dump_json().encode())
        remove_stale_files(output_directory, index)
        dataset = Dataset(output_directory)
        save_image(output_directory / SHEET_FILE, render_contact_sheet(dataset))
    return dataset


def _compute_pipeline_id(settings: Settings) -> str:
    """Opening the pack here also downloads and converts it once, before the workers start."""
    with ExitStack() as resources:
        models = ModelBundle(settings, resources)
    graph_keys = [models.pack.get_graph_key(role) for role in ("detector", "landmarks")]
    shape_modes = models.fitter.model.identity.tobytes()
    return hash_values(
        RECIPE_VERSION, graph_keys, shape_modes, settings.min_face, settings.max_faces
    )


def _deduplicate_images(
    results: Sequence[ImageEntry | SkippedEntry],
) -> tuple[list[ImageEntry], list[SkippedEntry]]:
    """Retains one of each set of duplicates, or none if they are labeled as different people."""
    people_by_id = defaultdict(set)
    for entry in results:
        if isinstance(entry, ImageEntry):
            people_by_id[entry.id].add(entry.person)
    image_entries: dict[str, ImageEntry] = {}
    skipped = []
    for result in results:
        if isinstance(result, SkippedEntry):
            skipped.append(result)
        elif len(people_by_id[result.id]) > 1:
            reason = f"It is filed under {' and '.join(sorted(people_by_id[result.id]))}."
            skipped.append(SkippedEntry(source=result.source, reason=reason))
        elif (first := image_entries.setdefault(result.id, result)) is not result:
            skipped.append(
                SkippedEntry(source=result.source, reason=f"It is a copy of {first.source}.")
            )
    return list(image_entries.values()), skipped


def _plan_maps(
    image_entries: Sequence[ImageEntry], kind: Kind, version: object
) -> Iterator[MapEntry]:
    """Yields one map per image. Each person's `image_entries` must be contiguous."""
    for person, group in groupby(
        range(len(image_entries)), lambda index: image_entries[index].person
    ):
        indices = list(group)
        for start, lead in enumerate(indices):
            members = [
                (indices[i], mirrored)
                for i, mirrored in get_rotating_window(start, len(indices), WINDOW_SIZES[kind])
            ]
            key = hash_values(version, [(image_entries[i].id, mirrored) for i, mirrored in members])
            yield MapEntry(
                id=image_entries[lead].id if kind == "A" else key,
                person=person,
                kind=kind,
                sources=tuple(MapSource(photo=i, mirrored=mirrored) for i, mirrored in members),
            )
