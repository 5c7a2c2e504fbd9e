"""Transactions that keep the cache consistent with the file, and the reads of a frame."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, suppress
from datetime import datetime, timedelta, timezone
from pathlib import Path
from types import MappingProxyType
from typing import TypeVar

from isoface.errors import IsofaceError
from isoface.gallery.cache import GalleryCache
from isoface.gallery.codec import unpack_arrays
from isoface.gallery.index import GalleryIndex
from isoface.gallery.migration import EmbedFunction
from isoface.gallery.sqlite.connection import (
    BACKGROUND,
    COMMAND,
    FRAME,
    BusyError,
    LockPolicy,
    UnavailableError,
    WriteRequiredError,
)
from isoface.gallery.sqlite.store import GalleryStore
from isoface.gallery.sqlite.transaction import Transaction
from isoface.gallery.worker import GalleryWorker
from isoface.utils.array_types import FloatArray

_PURGE_RETRY_INTERVAL = timedelta(seconds=10)  # after a failure on a read-only file or full disk

State = TypeVar("State")
Change = TypeVar("Change")
Result = TypeVar("Result")


class CachedStore:
    """Each transaction first brings the cache up to date. A COMMAND also waits for queued jobs."""

    def __init__(
        self,
        path: Path | None,
        model_id: str | None,
        embed: EmbedFunction | None,
        clock: Callable[[], datetime],
        force_conversion: bool,
    ) -> None:
        self._model_id, self._clock = model_id, clock
        self._cache = GalleryCache(with_features=model_id is not None)
        self._next_purge_time = datetime.min.replace(tzinfo=timezone.utc)
        self.worker = GalleryWorker(is_inline=path is None)
        self._store = GalleryStore(path, model_id, self._reset_cache)
        self.label, self.translate_errors = self._store.label, self._store.translate_errors
        try:
            self._store.open_file(embed, force_conversion)
            with self.begin_read() as (transaction, cache):
                has_people = transaction.has_people()
            if model_id is not None:
                self._store.update_reserve(has_people)
            if cache.expired_keys:
                self._purge_expired()
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self.worker.close()
        self._store.close()
        self._reset_cache()

    def get_current_time(self) -> datetime:
        return self._clock().astimezone(timezone.utc)

    def get_index(self) -> GalleryIndex:
        return self._cache.get_index(self.get_current_time())

    def refresh(self) -> None:
        try:
            with self.begin_read(FRAME) as (_, cache):
                needs_purge = (
                    cache.expired_keys and self._next_purge_time <= self.get_current_time()
                )
        except WriteRequiredError:
            self.worker.submit_job(
                "Reopening the gallery", lambda: self._store.reopen_if_replaced(BACKGROUND)
            )
        except BusyError:
            pass  # a thread of this process that holds the lock updates the cache itself
        else:
            if needs_purge:
                self.worker.submit_job("Erasing expired people", self._purge_expired)

    def get_detail(self, person_id: str) -> Mapping[str, FloatArray]:
        if person_id not in self.get_index().row_by_id:
            return {}
        if (detail := self._cache.get_cached_detail(person_id)) is None:
            with suppress(BusyError), self.begin_read(FRAME) as (transaction, cache):
                if row := cache.by_id.get(person_id):
                    detail = MappingProxyType(unpack_arrays(transaction.read_detail(row.key)))
                    cache.cache_detail(person_id, detail)
        return detail or {}

    @contextmanager
    def begin_read(
        self, policy: LockPolicy = COMMAND
    ) -> Iterator[tuple[Transaction, GalleryCache]]:
        with self._begin_transaction(False, policy) as transaction:
            yield transaction, self._sync_cache(transaction)

    @contextmanager
    def begin_write(
        self, policy: LockPolicy = COMMAND, memory_journal: bool = False
    ) -> Iterator[tuple[Transaction, GalleryCache]]:
        """Commit the body's statements, and update the cache only if the commit succeeds."""
        with self._begin_transaction(True, policy, memory_journal) as transaction:
            cache = self._sync_cache(transaction)
            for key in cache.expired_keys:  # first, because the body may reuse their names
                transaction.delete_person(key)
            yield transaction, cache
            changes, has_people = transaction.read_changes(cache.revision), transaction.has_people()
            transaction.commit()
            if changes.revision != cache.revision:
                cache.apply_changes(changes, self.get_current_time())
        self._store.update_reserve(has_people)

    def commit_update(
        self,
        read: Callable[[Transaction, GalleryCache], State],
        prepare: Callable[[State], Change],
        write: Callable[[Transaction, GalleryCache, Change], Result],
        policy: LockPolicy = COMMAND,
    ) -> Result:
        """`write` the change that `prepare` derives from the result of `read`.

        `prepare` is slow, so it runs with no lock held, and again if that result has changed.
        """
        while True:
            with self.begin_read(policy) as (transaction, cache):
                state = read(transaction, cache)
            with self.translate_errors():
                change = prepare(state)
            with self.begin_write(policy) as (transaction, cache):
                if read(transaction, cache) == state:
                    return write(transaction, cache, change)

    def commit_deletion(
        self, delete: Callable[[Transaction, GalleryCache], None], policy: LockPolicy = COMMAND
    ) -> None:
        """Commit `delete`, on a full disk too."""

        def commit(memory_journal: bool) -> None:
            with self.begin_write(policy, memory_journal) as (transaction, cache):
                delete(transaction, cache)

        self._store.run_deletion(commit)

    def _begin_transaction(
        self, write: bool, policy: LockPolicy, memory_journal: bool = False
    ) -> AbstractContextManager[Transaction]:
        if policy is COMMAND:
            self.worker.flush()
        return self._store.begin_transaction(write, policy, memory_journal)

    def _sync_cache(self, transaction: Transaction) -> GalleryCache:
        """Return the cache for the whole transaction: another thread may replace `_cache`."""
        stored_model_id, revision = transaction.read_state()
        if self._model_id not in (None, stored_model_id):
            self._reset_cache()  # later deletions would not reach it
            raise IsofaceError(
                f"{self.label} has been re-embedded for other models by another "
                "process; restart with the same pack, or use a gallery for each pack."
            )
        if revision < self._cache.revision:  # an older copy has been written over the file
            self._reset_cache()
        cache, now = self._cache, self.get_current_time()
        if revision != cache.revision:
            cache.apply_changes(transaction.read_changes(cache.revision), now)
        else:
            cache.remove_expired(now)
        return cache

    def _purge_expired(self) -> None:
        try:
            with suppress(BusyError):  # the next refresh retries
                self.commit_deletion(lambda *_: None, BACKGROUND)  # every write purges
        except UnavailableError as error:
            self._next_purge_time = self.get_current_time() + _PURGE_RETRY_INTERVAL
            self.worker.warn_once("Expired people are hidden but not yet erased", error)

    def _reset_cache(self) -> None:
        self._cache = GalleryCache(with_features=self._model_id is not None)
