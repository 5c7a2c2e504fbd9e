"""A working directory with an exclusive lock and owner-only permissions."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from isoface.errors import IsofaceError
from isoface.media.images import list_visible_entries


@contextmanager
def lock_directory(
    directory: Path, marker_file: str, *, unrecognized_message: str, locked_message: str
) -> Iterator[None]:
    """Rejects a non-empty `directory` without `marker_file`, since it holds the user's files."""
    lacks_marker = directory.exists() and not (directory / marker_file).exists()
    if lacks_marker and (directory.is_file() or list_visible_entries(directory)):
        raise IsofaceError(unrecognized_message)
    directory.mkdir(mode=0o700, parents=True, exist_ok=True)
    (directory / marker_file).touch()
    try:
        with FileLock(directory / f"{marker_file}.lock", timeout=0):
            yield
    except Timeout:
        raise IsofaceError(locked_message) from None
