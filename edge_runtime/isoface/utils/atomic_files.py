"""Files that are replaced atomically, by one process at a time."""

import contextlib
import os
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

from filelock import FileLock

from isoface.errors import IsofaceError
from isoface.utils.hashing import hash_values


@contextlib.contextmanager
def lock_path(path: Path) -> Iterator[None]:
    """Hold an inter-process lock on `path`, and convert an OSError to an IsofaceError."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(f"{path}.lock"):
            # A killed process leaves its temporary directory behind.
            for stale_directory in path.parent.glob(f"{_get_temp_prefix(path)}*"):
                shutil.rmtree(stale_directory, ignore_errors=True)
            yield
    except OSError as error:
        raise IsofaceError(
            f"Cannot write to {path.parent} ({error.strerror}): "
            "free some space, or set XDG_CACHE_HOME to a writable directory."
        ) from error


@contextlib.contextmanager
def write_atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary path, and rename it to `path` unless the block raises."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(
        dir=path.parent, prefix=_get_temp_prefix(path)
    ) as temp_directory:
        temp_path = Path(temp_directory) / path.name
        yield temp_path
        with temp_path.open("rb+") as file:
            os.fsync(file.fileno())  # for durability across a power loss
        temp_path.replace(path)


def _get_temp_prefix(path: Path) -> str:
    return f".partial-{hash_values(path.name)}-"
