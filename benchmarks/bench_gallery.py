"""Times the gallery's operations, for the table in docs/gallery.md.

python benchmarks/bench_gallery.py [PEOPLE ...]     10,000 people need 8 GB of temporary space
"""

import argparse
import itertools
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from datetime import datetime, timezone
from functools import partial
from pathlib import Path

import numpy as np

from isoface import Person, Recognizer
from isoface.archives.backup import Backup, write_backup
from isoface.archives.person import read_person, write_person
from isoface.archives.restore import restore_backup
from isoface.cli.output import format_table, print_stderr
from isoface.gallery import Gallery, codec
from isoface.gallery.records import Reference
from isoface.recognition.duplicates import find_duplicate_candidates
from isoface.recognition.embedder import l2_normalize
from isoface.recognition.score_calibration import ScoreCalibration

SAMPLE_ARCHIVE = Path(__file__).parents[1] / "tests/archives/format1/person.zip"
MAX_REEMBEDDED_PEOPLE = 100  # re-embedding is linear in the gallery size, and dominates the run

Timing = tuple[str, float]


def time_operation(
    label: str,
    operation: Callable[[], object],
    repeat_count: int = 15,
    setup: Callable[[], object] = lambda: None,
) -> Timing:
    """Returns `label` and the median CPU seconds of `operation`."""
    durations = []
    for _ in range(repeat_count):
        setup()
        start = time.process_time()
        operation()
        durations.append(time.process_time() - start)
    return label, statistics.median(durations)


def fill_gallery(gallery: Gallery, reference: Reference, person_count: int) -> None:
    """Every person gets the samples of `reference`, and random summary embeddings."""
    rng, stored = np.random.default_rng(0), codec.encode_reference(reference)
    now, sample_count = datetime.now(timezone.utc), len(reference.samples.crops)

    def make_person(index: int) -> codec.StoredPerson:
        shapes = {
            stream: embedding.shape for stream, embedding in reference.features.summary.items()
        }
        summary = {
            s: l2_normalize(rng.normal(size=shape).astype("f4")) for s, shape in shapes.items()
        }
        metadata = Person(f"p{index}", f"Person {index}", now, None, None, sample_count, False)
        return codec.StoredPerson(metadata, stored._replace(summary=codec.pack_arrays(summary)))

    gallery.replace_all_people(
        gallery.get_model_id(), map(make_person, range(person_count)), lambda _: None
    )


def time_storage_operations(gallery: Gallery, path: Path, reference: Reference) -> Iterator[Timing]:
    model_id, counter = gallery.get_model_id(), itertools.count()

    def enroll_person() -> None:
        gallery.enroll_person(f"New {next(counter)}", lambda _: reference)

    yield time_operation("open", lambda: Gallery(path, model_id).close(), 5)
    yield time_operation("refresh, no change", gallery.refresh, 1000)
    yield time_operation("list", gallery.list_people)
    yield time_operation("enrol, storage only", enroll_person)
    with Gallery(path, model_id) as second_gallery:
        yield time_operation(
            "refresh after an enrolment elsewhere", second_gallery.refresh, setup=enroll_person
        )
    new_ids = list(gallery.index.person_ids[-30:])

    def adapt_person() -> None:
        gallery.queue_adaptation(new_ids[next(counter) % 30], lambda _: reference)
        gallery.flush()

    yield time_operation("learn", adapt_person)
    yield time_operation(
        "rename", lambda: gallery.rename_person(new_ids[0], f"Renamed {next(counter)}")
    )
    yield time_operation("forget", lambda: gallery.forget_person(new_ids.pop(0)), 30)


def check_integrity(gallery: Gallery) -> None:
    gallery.check_file()
    assert not gallery.find_corrupt_people()


def time_maintenance_operations(
    recognizer: Recognizer, path: Path, person_archive: bytes
) -> Iterator[Timing]:
    archive, new_path = path.with_name("backup.zip"), path.with_name("fresh.db")

    def create_backup() -> None:
        with Gallery(path) as gallery, archive.open("wb") as file:
            write_backup(gallery, file)

    def restore_to(target: Path) -> None:
        with archive.open("rb") as file:
            restore_backup(Backup(file, "The backup"), target, lambda _: NotImplemented, force=True)

    yield time_operation("export", lambda: recognizer.export_person("Person 0"), 5)
    yield time_operation("backup", create_backup, 1)
    names = iter(["Double", "Twin"])
    yield time_operation(
        "import", lambda: recognizer.import_person(person_archive, next(names), force=True), 2
    )
    yield time_operation("merge", lambda: recognizer.merge("Double", "Twin"), 1)
    yield time_operation("restore, one person differs", partial(restore_to, path), 1)
    yield time_operation("restore to a new file", partial(restore_to, new_path), 1)
    new_path.unlink()
    with Gallery(path, recognizer.model_id) as gallery:
        yield time_operation("check for damage", partial(check_integrity, gallery), 1)
        search_duplicates = partial(
            find_duplicate_candidates, gallery.index, ScoreCalibration(), 0.003
        )
        yield time_operation("check for lookalikes", search_duplicates, 1)


def time_all_operations(directory: Path, person_count: int) -> Iterator[Timing]:
    path, sample = directory / "people.db", read_person(SAMPLE_ARCHIVE)
    enrolled = replace(sample.enrolled, crops=sample.enrolled.crops * 3)
    person_archive = write_person(replace(sample, enrolled=enrolled))
    with (
        Recognizer(gallery=path, threads=1) as recognizer,
        Gallery(path, recognizer.model_id) as gallery,
    ):
        recognizer.import_person(person_archive)
        with gallery.open_snapshot() as (_, all_people):
            reference = codec.decode_reference(next(all_people).enrolled)
        fill_gallery(gallery, reference, person_count)
        yield from time_storage_operations(gallery, path, reference)
        yield from time_maintenance_operations(recognizer, path, person_archive)
    if person_count <= MAX_REEMBEDDED_PEOPLE:
        Gallery(path, "another", lambda *_: reference.features).close()
        yield time_operation("re-embed", lambda: Recognizer(gallery=path, threads=1).close(), 1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("people", nargs="*", type=int, default=[1, 100, 10_000])
    sizes = parser.parse_args().people
    rows: dict[str, list[str]] = {"CPU ms, by people": [f"{size:,}" for size in sizes]}
    for column, size in enumerate(sizes):
        with tempfile.TemporaryDirectory() as directory:
            for label, seconds in time_all_operations(Path(directory), size):
                rounded = float(f"{1000 * seconds:.2g}")
                print_stderr(f"{size:,} people, {label}: {rounded:,g} ms")
                rows.setdefault(label, [""] * len(sizes))[column] = f"{rounded:,g}"
    print(*format_table([[label, *cells] for label, cells in rows.items()]), sep="\n")


if __name__ == "__main__":
    main()
