"""The gallery file at a path, with its sidecar files."""

import threading
from collections.abc import Callable
from contextlib import AbstractContextManager, closing, suppress
from pathlib import Path

from isoface.errors import IsofaceError
from isoface.gallery.migration import EmbedFunction, migrate_to_model
from isoface.gallery.sqlite.connection import (
    BACKGROUND,
    BusyError,
    Database,
    DiskFullError,
    LockPolicy,
    UnavailableError,
)
from isoface.gallery.sqlite.space_reserve import SpaceReserve
from isoface.gallery.sqlite.transaction import Transaction
from isoface.gallery.sqlite.usage_lock import UsageLock


class GalleryStore:
    """Transactions on the file that `path` currently refers to.

    `on_replaced` is called whenever the data read so far belongs to a replaced or deleted file.
    """

    def __init__(
        self, path: Path | None, model_id: str | None, on_replaced: Callable[[], None]
    ) -> None:
        self._model_id, self._on_replaced = model_id, on_replaced
        self._database = database = Database(path)
        self.label, self.translate_errors = database.label, database.translate_errors
        self._usage_lock, self._reserve = UsageLock(database.path), SpaceReserve(database.path)
        self._reopen_lock = threading.Lock()

    def open_file(self, embed: EmbedFunction | None, force_conversion: bool) -> None:
        """Initialize a new file, or migrate one of another model."""
        self._initialize_database(self._database, embed, force_conversion)

    def close(self) -> None:
        self._usage_lock.release()
        if self._model_id is not None:
            with (
                suppress(IsofaceError, OSError),
                self._database.begin_transaction(True, BACKGROUND),
            ):
                self._usage_lock.remove_if_unused()
        self._database.close()

    def begin_transaction(
        self, write: bool, policy: LockPolicy, memory_journal: bool = False
    ) -> AbstractContextManager[Transaction]:
        self.reopen_if_replaced(policy)
        return self._database.begin_transaction(write, policy, memory_journal=memory_journal)

    def run_deletion(self, commit: Callable[[bool], None]) -> None:
        """Call `commit(memory_journal)`. On a full disk, retry with the reserve, then in memory."""
        try:
            return commit(False)
        except BusyError:
            raise
        except UnavailableError:
            self._reserve.release_space()
        try:
            with suppress(DiskFullError):
                return commit(False)
            commit(True)
        except BaseException:
            self._reserve.allocate_space()  # a successful `commit` calls `update_reserve`
            raise

    def update_reserve(self, has_people: bool) -> None:
        if has_people:
            self._reserve.allocate_space()
        else:
            self._reserve.release_space()

    def reopen_if_replaced(self, policy: LockPolicy) -> None:
        database = self._database
        if not database.is_replaced():
            return
        self._on_replaced()  # also if reopening fails
        with database.hold_lock(self._reopen_lock, policy):
            if database.is_replaced():  # another thread may have reopened it already
                with closing(Database(database.path, policy)) as new_database:
                    self._initialize_database(new_database)
                    with database.hold_lock(database.lock, policy):
                        database.swap_connection(new_database)
                        self._on_replaced()

    def _initialize_database(
        self, database: Database, embed: EmbedFunction | None = None, force: bool = False
    ) -> None:
        database.initialize_file()
        if self._model_id is not None:
            lock = self._usage_lock
            lock.release()
            migrate_to_model(database, self._model_id, embed, lambda: not force and lock.is_held())
            with database.begin_transaction():
                lock.acquire_shared()
