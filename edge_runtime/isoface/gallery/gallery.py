"""The operations on enrolled people."""

import secrets
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import replace
from datetime import datetime, timezone
from functools import partial
from pathlib import Path

from isoface.errors import IsofaceError
from isoface.gallery import codec
from isoface.gallery.cache import GalleryCache
from isoface.gallery.cached_store import CachedStore
from isoface.gallery.codec import StoredPerson, StoredReference
from isoface.gallery.index import GalleryIndex
from isoface.gallery.integrity import IntegrityChecker
from isoface.gallery.migration import EmbedFunction
from isoface.gallery.records import PersonRecord, PersonSamples, Reference
from isoface.gallery.sqlite.connection import BACKGROUND, UnavailableError
from isoface.gallery.sqlite.transaction import PersonRow, Transaction
from isoface.gallery.validation import MetadataUpdate, clean_name, normalize_text
from isoface.types import Expiry, Person
from isoface.utils.array_types import FloatArray

ReferenceBuilder = Callable[[Reference | None], Reference]  # receives the existing reference


def _get_utc_now() -> datetime:
    return datetime.now(timezone.utc)


class Gallery(AbstractContextManager["Gallery"]):
    """The enrolled people. Threads may share one instance, and processes one file.

    If `path` is None the gallery is in memory. A file with a different `model_id` is re-embedded
    with `embed`, unless it is open elsewhere with that model and `force_conversion` is false.
    If `model_id` is None, no reference can be stored and the index has no embeddings.

    Frames use `index`, `refresh`, `get_detail` and `queue_adaptation`, which neither write nor
    wait for a transaction. Every other method first waits for the queued writes.
    """

    def __init__(
        self,
        path: Path | None,
        model_id: str | None = None,
        embed: EmbedFunction | None = None,
        now: Callable[[], datetime] = _get_utc_now,
        *,
        force_conversion: bool = False,
    ) -> None:
        self._model_id = model_id
        self._store = CachedStore(path, model_id, embed, now, force_conversion)

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._store.close()

    def flush(self) -> None:
        """Wait for the adaptations and erasures that have been queued so far."""
        self._store.worker.flush()

    @property
    def index(self) -> GalleryIndex:
        """The latest snapshot; a new object after every change. It does not read the file."""
        return self._store.get_index()

    def refresh(self) -> None:
        """Load other processes' changes unless the file is locked. Queue erasing expired people."""
        self._store.refresh()

    def get_detail(self, person_id: str) -> Mapping[str, FloatArray]:
        """Return the enrolled detail, read-only; empty if unknown, or uncached and locked."""
        return self._store.get_detail(person_id)

    def queue_adaptation(self, person_id: str, build: ReferenceBuilder) -> None:
        """Store `build(learned)` from the gallery thread, unless the person has a job pending."""
        self._store.worker.submit_job(
            f"Adaptation of {person_id}", lambda: self._update_learned(person_id, build)
        )

    def get_model_id(self) -> str | None:
        """Return the id of the models that computed the stored features."""
        with self._store.begin_read() as (transaction, _):
            return transaction.read_state()[0]

    def list_people(self) -> list[Person]:
        """Return all people in enrollment order."""
        with self._store.begin_read() as (_, cache):
            return [row.person for row in cache.list_rows()]

    def get_person(self, name: str) -> Person | None:
        with self._store.begin_read() as (_, cache):
            row = cache.by_name.get(normalize_text(name))
        return row.person if row else None

    def read_samples(self, name: str) -> PersonSamples:
        """Return the metadata and samples of the person whose name or id is `name`."""
        with self._store.begin_read() as (transaction, cache):
            record = codec.decode_person(transaction.read_person(cache.find_row(name)))
        learned = record.learned.samples if record.learned else None
        return PersonSamples(record.person, record.enrolled.samples, learned)

    def enroll_person(
        self,
        name: str,
        build: ReferenceBuilder,
        consent: str | None = None,
        expires: Expiry = None,
        clear_consent: bool = False,
    ) -> Person:
        """Store `build(existing)`, where `existing` is the enrolled reference of `name` or None.

        `build` runs with no lock held. If another writer changes that reference meanwhile, `build`
        is called again with the new one.
        """
        self._require_model()
        name, now = clean_name(name), self._store.get_current_time()
        metadata = MetadataUpdate(consent, expires, clear_consent).validate_at(now)

        def read(transaction: Transaction, cache: GalleryCache) -> StoredReference | None:
            row = cache.find_for_enrollment(name)
            return transaction.read_reference(row.key, learned=False) if row else None

        def write(transaction: Transaction, cache: GalleryCache, stored: StoredReference) -> Person:
            self._require_matching_dimensions(cache, stored)
            row = cache.by_name.get(name)
            person = metadata.apply_to(row.person if row else self._create_person(name))
            person = replace(person, samples=codec.count_crops(stored))
            transaction.write_enrollment(row.key if row else None, person, stored)
            return person

        return self._store.commit_update(read, partial(_rebuild_reference, build), write)

    def merge_people(
        self, name: str, into: str, build: Callable[[PersonRecord, PersonRecord], PersonRecord]
    ) -> Person:
        """Erase `name` and replace `into` with `build(source, target)`, in one transaction.

        `build` runs with no lock held, and again if either record has changed meanwhile.
        """

        def find_rows(cache: GalleryCache) -> list[PersonRow]:
            source, target = cache.find_row(name), cache.find_row(into)
            if source is target:
                raise IsofaceError(
                    f"{name!r} and {into!r} refer to one record; specify two different people."
                )
            return [source, target]

        return self._replace_people(find_rows, build)

    def import_person(
        self, name: str, build: Callable[[PersonRecord | None], PersonRecord]
    ) -> Person:
        """Like `enroll_person`, but `build` receives and returns a complete PersonRecord."""
        name = clean_name(name)

        def build_record(existing: PersonRecord | None = None) -> PersonRecord:
            record = build(existing)
            person_id = (existing.person if existing else self._create_person(name)).person_id
            return replace(record, person=replace(record.person, person_id=person_id, name=name))

        return self._replace_people(
            lambda cache: [row] if (row := cache.find_for_enrollment(name)) else [], build_record
        )

    def drop_learned(self, name: str) -> None:
        self._store.commit_deletion(
            lambda transaction, cache: transaction.delete_learned(cache.find_row(name).key)
        )

    def rename_person(self, old_name: str, new_name: str) -> Person:
        new_name = clean_name(new_name)
        with self._store.begin_write() as (transaction, cache):
            row = cache.find_row(old_name)
            if cache.by_name.get(new_name, row) is not row:
                raise IsofaceError(
                    f"Another person is already enrolled as {new_name!r}; choose another name."
                )
            if new_name != row.person.name:
                cache.require_distinct_name(new_name, ignored_name=row.person.name)
            transaction.write_name(row.key, new_name)
        return replace(row.person, name=new_name)

    def forget_person(self, name: str) -> None:
        """Erase the person whose name or id is `name`."""
        self._store.commit_deletion(
            lambda transaction, cache: transaction.delete_person(cache.find_row(name).key)
        )

    @contextmanager
    def open_snapshot(self) -> Iterator[tuple[str | None, Iterator[StoredPerson]]]:
        """Yield the model id and all stored people. Blocks other processes' writes, not reads."""
        with self._store.begin_read() as (transaction, cache):
            yield transaction.read_state()[0], map(transaction.read_person, cache.list_rows())

    def replace_all_people(
        self,
        model_id: str | None,
        all_people: Iterable[StoredPerson],
        check_existing: Callable[[list[Person]], object],
    ) -> list[Person]:
        """Replace the contents with `all_people` in one transaction. Return the previous people.

        `check_existing` receives the previous people and may raise to abort. Unchanged people are
        not written, so no process reloads them.
        """
        with self._store.begin_write() as (transaction, cache):
            if transaction.read_state()[0] not in (None, model_id):
                raise IsofaceError(f"{self._store.label} was re-embedded concurrently; try again.")
            remaining_rows = dict(cache.by_id)
            previous_people = [row.person for row in cache.list_rows()]
            check_existing(previous_people)
            transaction.write_model_id(model_id)
            for stored in all_people:
                row = remaining_rows.pop(stored.person.person_id, None)
                with suppress(codec.CorruptDataError):
                    if row and transaction.read_person(row) == stored:
                        continue
                transaction.write_person(row.key if row else None, stored)
            for row in remaining_rows.values():
                transaction.delete_person(row.key)
        return previous_people

    def check_file(self) -> None:
        """Raise CorruptGalleryError if the structure of the SQLite file is invalid."""
        with self._store.begin_read() as (transaction, _):
            transaction.check_structure()

    def find_corrupt_people(self) -> dict[str, str]:
        """Return error messages by name. One transaction per person lets other processes write."""
        checker, errors_by_name = IntegrityChecker(), {}
        for person in self.list_people():
            with self._store.begin_read() as (transaction, cache):
                try:
                    if row := cache.by_id.get(person.person_id):
                        checker.check_person(transaction.read_person(row))
                except codec.CorruptDataError as error:
                    errors_by_name[person.name] = str(error)
        return errors_by_name

    def _replace_people(
        self,
        find_rows: Callable[[GalleryCache], list[PersonRow]],
        build: Callable[..., PersonRecord],
    ) -> Person:
        """Replace the people of `find_rows` with `build(*records)`, under the last one's key."""
        self._require_model()

        def write(transaction: Transaction, cache: GalleryCache, stored: StoredPerson) -> Person:
            self._require_matching_dimensions(cache, stored.enrolled)
            keys = [row.key for row in find_rows(cache)]
            for key in keys[:-1]:
                transaction.delete_person(key)
            transaction.write_person(keys[-1] if keys else None, stored)
            return stored.person

        return self._store.commit_update(
            lambda transaction, cache: [transaction.read_person(row) for row in find_rows(cache)],
            lambda people: codec.encode_person(build(*map(codec.decode_person, people))),
            write,
        )

    def _update_learned(self, person_id: str, build: ReferenceBuilder) -> None:
        self._require_model()

        def read(transaction: Transaction, cache: GalleryCache) -> StoredReference | None:
            row = cache.by_id.get(person_id)
            return transaction.read_reference(row.key, learned=True) if row else None

        def write(transaction: Transaction, cache: GalleryCache, stored: StoredReference) -> None:
            if row := cache.by_id.get(person_id):
                self._require_matching_dimensions(cache, stored)
                transaction.write_learned(row.key, stored)

        try:
            self._store.commit_update(read, partial(_rebuild_reference, build), write, BACKGROUND)
        except UnavailableError as error:
            self._store.worker.warn_once("The learned reference was not saved", error)

    def _create_person(self, name: str) -> Person:
        now = self._store.get_current_time()
        return Person(f"p{secrets.token_hex(10)}", name, now, None, None, 0, False)

    def _require_model(self) -> None:
        if self._model_id is None:
            raise IsofaceError(
                f"{self._store.label} was opened without a model; pass model_id to add faces."
            )

    def _require_matching_dimensions(self, cache: GalleryCache, stored: StoredReference) -> None:
        if not cache.has_matching_dimensions(codec.unpack_arrays(stored.summary)):
            raise IsofaceError(
                f"{self._store.label} contains embeddings of a different dimension; "
                "use a separate model_id for each model."
            )


def _rebuild_reference(build: ReferenceBuilder, stored: StoredReference | None) -> StoredReference:
    return codec.encode_reference(build(codec.decode_reference(stored) if stored else None))
