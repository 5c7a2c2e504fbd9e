"""A gallery backup as a zip: a manifest of the people, and their stored blobs."""

from dataclasses import asdict
from datetime import datetime, timezone
from typing import IO

from pydantic import Field

from isoface.archives.zip_file import (
    ArchiveReader,
    ArchiveWriter,
    Manifest,
    PersonMetadata,
    UtcDatetime,
)
from isoface.errors import IsofaceError
from isoface.gallery import Gallery
from isoface.gallery.codec import CorruptDataError, StoredPerson, StoredReference
from isoface.gallery.integrity import IntegrityChecker, verify_checksums
from isoface.types import Person

MAX_PEOPLE = 100_000
_REFERENCE_KINDS = ("enrolled", "learned")


class BackupEntry(PersonMetadata):
    samples: int
    has_learned: bool


class BackupManifest(Manifest):
    member_name = "backup.json"
    export_command = "isoface gallery backup"

    made_at: UtcDatetime
    model_id: str | None = Field(max_length=200)
    people: list[BackupEntry] = Field(max_length=MAX_PEOPLE)


def write_backup(gallery: Gallery, file: IO[bytes]) -> list[Person]:
    """Write a snapshot of `gallery` to `file`. It blocks writes, but not frame processing."""
    people = []
    with ArchiveWriter(file) as archive, gallery.open_snapshot() as (model_id, all_people):
        for stored in all_people:
            try:
                verify_checksums(stored)
            except CorruptDataError as error:
                raise IsofaceError(
                    f"The record of {stored.person.name} is corrupt ({error}), so no backup was "
                    "made; restore an earlier one, or forget and re-enroll that person."
                ) from None
            for kind, reference in zip(_REFERENCE_KINDS, stored.references, strict=False):
                for column, blob in reference._asdict().items():
                    archive.add_member(f"{stored.person.person_id}/{kind}.{column}", blob)
            people.append(stored.person)
        entries = [BackupEntry(**asdict(person)) for person in people]
        now = datetime.now(timezone.utc)
        archive.add_manifest(BackupManifest(made_at=now, model_id=model_id, people=entries))
    return people


class Backup:
    """A backup, fully validated on opening. People are read one at a time to bound memory use."""

    def __init__(self, file: IO[bytes], label: str) -> None:
        self._archive = archive = ArchiveReader(file, label, BackupManifest)
        self.made_at, self.model_id = archive.manifest.made_at, archive.manifest.model_id
        self.people = [
            entry.to_person(entry.samples, entry.has_learned) for entry in archive.manifest.people
        ]
        names, ids = {p.name for p in self.people}, {p.person_id for p in self.people}
        checker = IntegrityChecker()
        with archive.translate_errors():
            if not len(names) == len(ids) == len(self.people):
                raise CorruptDataError("a name or person_id is listed twice")
            if self.people and not self.model_id:
                raise CorruptDataError("the manifest has no model_id")
            for person in self.people:
                checker.check_person(self.read_person(person))

    def read_person(self, person: Person) -> StoredPerson:
        stems = [
            f"{person.person_id}/{kind}" for kind in _REFERENCE_KINDS[: 1 + person.has_learned]
        ]
        return StoredPerson(person, *map(self._read_reference, stems))

    def _read_reference(self, stem: str) -> StoredReference:
        return StoredReference(
            *(self._archive.read_member(f"{stem}.{name}") for name in StoredReference._fields)
        )
