"""One connection to a gallery file: opening, locking and error translation.

The file uses a rollback journal. A write-ahead log would retain erased people for as long as any
reader is active, and could not be opened in a read-only directory.
"""

import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from isoface.errors import IsofaceError
from isoface.gallery.codec import CorruptDataError
from isoface.gallery.sqlite import schema
from isoface.gallery.sqlite.transaction import Transaction
from isoface.utils.user_paths import expand_home

LOCK_TIMEOUT_SECONDS = 30.0  # how long a command waits for another process's lock
_RETRY_INTERVAL_SECONDS = 0.001

# A rollback does not restore free pages, so face data written there would survive `forget_person`.
# With auto_vacuum there are none. EXPLAIN sets it for a new file without writing yet.
_PRAGMAS = f"""
    PRAGMA page_size = {schema.PAGE_SIZE};
    EXPLAIN PRAGMA auto_vacuum = FULL;
    PRAGMA secure_delete = ON;
    PRAGMA temp_store = MEMORY;
    PRAGMA synchronous = EXTRA;
    PRAGMA busy_timeout = 0;
"""


class LockPolicy(NamedTuple):
    thread_timeout: float  # seconds to wait for another thread's transaction
    file_timeout: float  # seconds to wait for another process's lock
    may_write: bool = True


COMMAND = LockPolicy(LOCK_TIMEOUT_SECONDS, LOCK_TIMEOUT_SECONDS)
# Waits for threads, because every frame's read would otherwise make it fail at random.
BACKGROUND = LockPolicy(LOCK_TIMEOUT_SECONDS, 0)
FRAME = LockPolicy(0, 0, may_write=False)


class UnavailableError(IsofaceError):
    """The file is valid, but is read-only, on a full disk or locked."""


class BusyError(UnavailableError):
    """Another connection or thread holds the lock."""


class WriteRequiredError(BusyError):
    """The operation needs a write, which its LockPolicy does not allow."""


class DiskFullError(UnavailableError):
    """The disk has no space for the journal or for the change."""


class CorruptGalleryError(IsofaceError):
    """The file is a gallery, but its contents are corrupt."""


class Database:
    def __init__(self, path: Path | None, policy: LockPolicy = COMMAND) -> None:
        """`policy` applies to opening the file, and is the default of a transaction."""
        self._policy = policy
        self.label = f"The gallery {path}" if path else "The in-memory gallery"
        self.lock = threading.Lock()
        self._created_file = False
        self._inode: tuple[int, int] | None = None
        with self.translate_errors(OSError):
            self.path = expand_home(path).resolve() if path else None
            uri = self._prepare_file(self.path) if self.path else ":memory:"
            self._connection = sqlite3.connect(
                uri,
                timeout=policy.file_timeout,
                isolation_level=None,
                check_same_thread=False,
                uri=True,
            )

    def initialize_file(self) -> None:
        """Configure the connection, and create the tables in a new file."""
        with self.translate_errors(UnicodeDecodeError):  # SQLite's error quotes a corrupt schema
            self._connection.executescript(_PRAGMAS)
        with self.begin_transaction() as transaction:
            is_uninitialized = transaction.is_uninitialized()
            has_trailing_bytes = self._get_file_size() > transaction.get_used_bytes()
        if is_uninitialized:
            with self.begin_transaction(write=True) as transaction:
                if transaction.is_uninitialized():
                    transaction.create_tables()
                    transaction.commit()
        elif has_trailing_bytes:  # a process crashed between an erasure and its truncation
            policy = self._policy._replace(file_timeout=min(self._policy.file_timeout, 1))
            with (
                suppress(UnavailableError),
                self.begin_transaction(True, policy) as transaction,
            ):
                transaction.request_truncation()
                transaction.commit()

    @contextmanager
    def begin_transaction(
        self, write: bool = False, policy: LockPolicy | None = None, *, memory_journal: bool = False
    ) -> Iterator[Transaction]:
        """Hold the thread lock and the file lock. Uncommitted statements are rolled back.

        A `memory_journal` needs no disk space, but cannot roll back after a crash in a commit.
        """
        policy = policy or self._policy
        if write:
            self._require_write_access(policy)
        with self.translate_errors():
            self._begin_with_retry(write, policy, memory_journal)
            try:
                yield Transaction(self._connection)
            finally:
                self._end_transaction(memory_journal)

    @contextmanager
    def translate_errors(self, *extra_types: type[Exception]) -> Iterator[None]:
        """Convert storage errors and `extra_types` to an IsofaceError that names this gallery."""
        error_types: tuple[type[Exception], ...] = (sqlite3.Error, CorruptDataError, *extra_types)
        try:
            yield
        except error_types as error:
            raise self._translate_error(error) from error

    @contextmanager
    def hold_lock(self, lock: "threading.Lock", policy: LockPolicy) -> Iterator[None]:
        """Hold a thread `lock`. Raise BusyError after the timeout of `policy`."""
        if not lock.acquire(timeout=policy.thread_timeout):
            raise self._make_busy_error()
        try:
            yield
        finally:
            lock.release()

    def is_replaced(self) -> bool:
        """Whether `path` now refers to a different inode, or does not exist."""
        try:
            return bool(self.path and self._inode and _get_inode(self.path) != self._inode)
        except OSError as error:  # an unreadable directory does not imply a replaced file
            return isinstance(error, FileNotFoundError)

    def swap_connection(self, other: "Database") -> None:
        """Swap connections with `other`. The caller holds `lock`."""
        self._connection, other._connection = other._connection, self._connection
        self._inode, other._inode = other._inode, self._inode
        self._created_file, other._created_file = other._created_file, self._created_file

    def close(self) -> None:
        """Also delete the file if this instance created it and no person was ever stored."""
        if self._created_file and self.path and not self.is_replaced():
            with (
                suppress(IsofaceError, OSError),
                self.begin_transaction(policy=BACKGROUND) as transaction,
            ):
                if transaction.is_uninitialized() or not transaction.read_state()[1]:
                    self.path.unlink()  # the shared lock excludes writers
        with self.lock:
            self._created_file, self._inode = False, None
            self._connection.close()

    def _get_file_size(self) -> int:
        with suppress(OSError):
            return self.path.stat().st_size if self.path else 0
        return 0

    def _translate_error(self, error: Exception) -> IsofaceError:
        # Python 3.10 does not expose SQLite's error codes.
        reason = error.strerror if isinstance(error, OSError) else str(error)
        if _is_busy(error):
            return self._make_busy_error()
        if isinstance(error, sqlite3.ProgrammingError):
            return IsofaceError(f"{self.label} is closed; open it again.")
        if "not a database" in str(error):
            return self._make_unrecognized_format_error()
        if isinstance(error, OSError) or any(
            fragment in str(error)
            for fragment in ("readonly", "disk is full", "disk I/O", "unable to open")
        ):
            error_class = DiskFullError if "disk is full" in str(error) else UnavailableError
            return error_class(
                f"{self.label} cannot be written or opened ({reason}); "
                "check its permissions and the free space on its disk."
            )
        return CorruptGalleryError(
            f"{self.label} is corrupt; restore a backup or create a new gallery."
        )

    def _prepare_file(self, path: Path) -> str:
        """Create the file or validate its header, and return its URI."""
        if not path.exists():
            self._require_write_access(self._policy)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.touch(0o600)  # SQLite gives the journal the same mode
            self._created_file = True
        if not path.is_file():
            raise self._make_unrecognized_format_error()
        self._inode = _get_inode(path)
        if path.stat().st_size:
            self._check_header(path)
        else:
            path.chmod(0o600)
        return f"{path.as_uri()}?mode=rw"

    def _check_header(self, path: Path) -> None:
        # A normal connection would replay an unrecognized file's journal, and closing a plain file
        # object would release the POSIX locks of this process's other connections.
        with closing(sqlite3.connect(f"{path.as_uri()}?immutable=1", uri=True)) as connection:
            connection.execute("PRAGMA writable_schema = ON")  # tolerates a commit in progress
            [(application_id,)] = connection.execute("PRAGMA application_id")
            [(version,)] = connection.execute("PRAGMA user_version")
        if application_id != schema.APPLICATION_ID:
            raise self._make_unrecognized_format_error()
        if version > schema.FORMAT_VERSION:
            raise IsofaceError(f"{self.label} has the newer format {version}; upgrade isoface.")

    def _require_write_access(self, policy: LockPolicy) -> None:
        if not policy.may_write:
            raise WriteRequiredError(f"{self.label} must be written before it can be read.")

    def _begin_with_retry(self, write: bool, policy: LockPolicy, memory_journal: bool) -> None:
        # Sleep with the thread lock released, so that frames can read meanwhile.
        start_time = time.monotonic()
        while not self._try_begin(write, start_time + policy.thread_timeout, memory_journal):
            if time.monotonic() >= start_time + policy.file_timeout:
                raise self._make_busy_error()
            time.sleep(_RETRY_INTERVAL_SECONDS)

    def _try_begin(self, write: bool, deadline: float, memory_journal: bool) -> bool:
        if not self.lock.acquire(timeout=max(0, deadline - time.monotonic())):
            return False
        try:
            if memory_journal:
                self._connection.execute("PRAGMA journal_mode = MEMORY").close()
            self._connection.execute("BEGIN EXCLUSIVE" if write else "BEGIN")
            self._connection.execute("SELECT 1 FROM sqlite_master LIMIT 0")  # takes the shared lock
        except BaseException as error:
            self._end_transaction(memory_journal)
            if not _is_busy(error):
                raise
            return False
        return True

    def _end_transaction(self, memory_journal: bool) -> None:
        try:
            if self._connection.in_transaction:
                self._connection.execute("ROLLBACK")
            if memory_journal:
                self._connection.execute("PRAGMA journal_mode = DELETE").close()
        finally:
            self.lock.release()

    def _make_busy_error(self) -> IsofaceError:
        return BusyError(f"{self.label} is locked by another process; retry when it has finished.")

    def _make_unrecognized_format_error(self) -> IsofaceError:
        return IsofaceError(f"{self.label} is not an isoface gallery file; choose another path.")


def _get_inode(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_dev, status.st_ino


def _is_busy(error: BaseException) -> bool:
    return isinstance(error, sqlite3.OperationalError) and "is locked" in str(error)
