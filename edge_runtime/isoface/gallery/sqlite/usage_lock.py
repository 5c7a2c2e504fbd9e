"""Detects whether a process has a gallery open with a model, to prevent a concurrent migration.

The lock is SQLite's own, on an empty sidecar file: it is shared, portable, and released when its
process exits. Callers hold a transaction on the gallery, which serializes acquiring and probing.
"""

import sqlite3
from contextlib import closing, suppress
from pathlib import Path


class UsageLock:
    def __init__(self, gallery_path: Path | None) -> None:
        self._path = Path(f"{gallery_path}-lock") if gallery_path else None
        self._connection: sqlite3.Connection | None = None

    def acquire_shared(self) -> None:
        """A no-op if the file cannot be created, as in a read-only directory."""
        if self._path:
            with suppress(sqlite3.Error, OSError):
                if not self._path.exists():
                    self._path.touch(0o600)
                self._connection = self._open_connection(self._path)
                self._connection.executescript("BEGIN; SELECT count(*) FROM sqlite_master")

    def release(self) -> None:
        if connection := self._connection:
            self._connection = None
            connection.close()

    def is_held(self) -> bool:
        """Whether any instance, this one included, holds it. Requires the gallery's write lock."""
        if not (self._path and self._path.exists()):
            return False
        try:
            with closing(self._open_connection(self._path)) as connection:
                connection.executescript("PRAGMA journal_mode = OFF; BEGIN EXCLUSIVE; ROLLBACK")
        except sqlite3.Error as error:
            return "is locked" in str(error)
        return False

    def remove_if_unused(self) -> None:
        """Requires the gallery's write lock."""
        if self._path and not self.is_held():
            self._path.unlink(missing_ok=True)

    @staticmethod
    def _open_connection(path: Path) -> sqlite3.Connection:
        return sqlite3.connect(path, timeout=0, isolation_level=None, check_same_thread=False)
