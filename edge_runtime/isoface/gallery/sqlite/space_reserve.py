"""A sidecar file that reserves disk space for the journal of an erasure on a full disk."""

import os
from contextlib import suppress
from pathlib import Path

# A journal contains the erased pages and those that auto_vacuum relocates: at most about twice
# a person's 1.5 MB, and never much more than the gallery file.
MAX_RESERVE_BYTES = 4 * 2**20
_OVERHEAD_BYTES = 64 * 2**10


class SpaceReserve:
    """Best effort: a read-only directory or a full disk leaves the reserve absent or undersized."""

    def __init__(self, gallery_path: Path | None) -> None:
        self._gallery_path = gallery_path
        self._path = Path(f"{gallery_path}-reserve") if gallery_path else None

    def allocate_space(self) -> None:
        if not (self._path and self._gallery_path):
            return
        with suppress(OSError):
            size = min(self._gallery_path.stat().st_size + _OVERHEAD_BYTES, MAX_RESERVE_BYTES)
            with os.fdopen(os.open(self._path, os.O_WRONLY | os.O_CREAT, 0o600), "wb") as file:
                # Random bytes, because a compressing file system allocates no space for zeros.
                file.write(os.urandom(max(size - file.seek(0, os.SEEK_END), 0)))

    def release_space(self) -> None:
        if self._path:
            with suppress(OSError):
                self._path.unlink()
