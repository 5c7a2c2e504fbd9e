"""Atomic restore of a gallery from a backup, while other processes may have it open."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timezone
from pathlib import Path

from tqdm import tqdm

from isoface.archives.backup import Backup
from isoface.archives.files import write_private_file
from isoface.errors import IsofaceError
from isoface.gallery import CorruptGalleryError, Gallery, codec
from isoface.gallery.codec import StoredPerson, StoredReference
from isoface.gallery.migration import EmbedFunction, reembed_reference
from isoface.types import Person
from isoface.utils.user_paths import expand_home


@dataclass(frozen=True)
class RestoreResult:
    people: list[Person]  # the gallery's contents after the restore
    returned: list[Person]  # the subset that was absent before, possibly because of `forget`
    erased: list[Person]
    expired: list[Person]  # in the backup, but not restored


def restore_backup(
    backup: Backup, path: Path, get_embedder: Callable[[str], EmbedFunction], *, force: bool = False
) -> RestoreResult:
    """`get_embedder` is called with the gallery's model id if it differs from the backup's.

    `force` is required to erase people who are not in `backup`, or to replace a corrupt file.
    """
    try:
        with Gallery(path) as gallery:
            gallery.check_file()
            return _restore_into(gallery, backup, get_embedder, force)
    except CorruptGalleryError:
        if not force:
            raise IsofaceError(
                f"The gallery {path} is corrupt and its people cannot be listed; "
                "add --force to replace it with the backup."
            ) from None
    with write_private_file(path) as temporary_path:
        with Gallery(temporary_path) as gallery:
            result = _restore_into(gallery, backup, get_embedder, force)
        Path(f"{expand_home(path).resolve()}-journal").unlink(missing_ok=True)  # the old file's
    return result


def _restore_into(
    gallery: Gallery, backup: Backup, get_embedder: Callable[[str], EmbedFunction], force: bool
) -> RestoreResult:
    now = datetime.now(timezone.utc)
    expired = {p.person_id: p for p in backup.people if p.expires and p.expires <= now}
    people = [person for person in backup.people if person.person_id not in expired]
    retained_ids = {person.person_id for person in people}

    def check_erasures(existing_people: Sequence[Person]) -> list[Person]:
        erased = [person for person in existing_people if person.person_id not in retained_ids]
        if erased and not force:
            suffix = f" and {len(erased) - 3} more" if len(erased) > 3 else ""
            raise IsofaceError(
                f"Restoring would erase {', '.join(person.name for person in erased[:3])}{suffix}, "
                "who are not in the backup; export them first if needed, and add --force."
            )
        return erased

    check_erasures(gallery.list_people())  # before re-embedding, and again under the lock
    model_id = gallery.get_model_id() or backup.model_id
    all_people: Iterator[StoredPerson] = map(backup.read_person, people)
    if people and model_id and model_id != backup.model_id:
        all_people = _reembed_people(backup, people, get_embedder(model_id))
    previous_people = gallery.replace_all_people(model_id, all_people, check_erasures)
    previous_ids = {person.person_id for person in previous_people}
    returned = [person for person in people if person.person_id not in previous_ids]
    return RestoreResult(people, returned, check_erasures(previous_people), list(expired.values()))


def _reembed_people(
    backup: Backup, people: list[Person], embed: EmbedFunction
) -> Iterator[StoredPerson]:
    """Embed eagerly, before any lock is acquired. Only the features are held in memory."""
    try:
        feature_blobs = [
            [
                reembed_reference(reference, i > 0, embed)
                for i, reference in enumerate(backup.read_person(person).references)
            ]
            for person in tqdm(people, "Re-embedding", unit=" people", leave=False, disable=None)
        ]
    except codec.CorruptDataError as error:
        raise IsofaceError(f"The backup is corrupt ({error}); use another copy.") from None

    def replace_features(person: Person, new_blobs: list[tuple[bytes, bytes]]) -> StoredPerson:
        pairs = zip(new_blobs, backup.read_person(person).references, strict=True)
        return StoredPerson(
            person, *(StoredReference(*blobs, old.appearance) for blobs, old in pairs)
        )

    return map(replace_features, people, feature_blobs)
