"""Archive file I/O. Archives contain face data, so they are written atomically with mode 0600."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from isoface.errors import IsofaceError
from isoface.utils.atomic_files import write_atomically
from isoface.utils.user_paths import expand_home


def open_archive(path: str | os.PathLike[str]) -> IO[bytes]:
    file = expand_home(path)
    try:
        if file.exists() and not file.is_file():
            raise IsofaceError(f"{path} is a directory or a device; specify the zip file.")
        return file.open("rb")
    except OSError as error:
        raise IsofaceError(f"Cannot read {path} ({error.strerror}); check the path.") from None


@contextmanager
def write_private_file(path: Path) -> Iterator[Path]:
    """Yield an empty temporary file of mode 0600, which is renamed to `path` on success."""
    target = expand_home(path).resolve()
    if target.exists() and not target.is_file():
        raise IsofaceError(f"{path} is a directory or a device; specify a file name.")
    try:
        with write_atomically(target) as temporary_path:
            temporary_path.touch(0o600)
            yield temporary_path
        directory_fd = os.open(target.parent, os.O_RDONLY)
        try:
            os.fsync(directory_fd)  # makes the rename durable across a power failure
        finally:
            os.close(directory_fd)
    except OSError as error:
        raise IsofaceError(
            f"Cannot write {path} ({error.strerror}); "
            "check the directory's permissions and the free space on its disk."
        ) from error
