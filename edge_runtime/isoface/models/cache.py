"""The cache directory. Files are written atomically under a lock, and verified on use."""

import contextlib
from pathlib import Path

from isoface.utils.hashing import hash_content, hash_values
from isoface.utils.user_paths import get_user_directory


def get_cache_directory() -> Path:
    return get_user_directory("cache")


def get_file_sha256(path: Path) -> str | None:
    """A file's SHA-256, or None if it is unreadable. Cached in a sidecar until the file changes."""
    sidecar = _get_sidecar_path(path)
    try:
        file_stat = path.stat()
        signature = f"{file_stat.st_size} {file_stat.st_mtime_ns} {file_stat.st_ctime_ns} "
        cached = read_text_or_empty(sidecar)
        if cached.startswith(signature) and len(cached) == len(signature) + 64:
            return cached[len(signature) :]
        digest = hash_content(path)
    except OSError:
        return None
    with contextlib.suppress(OSError):  # a read-only cache only costs the time to hash again
        sidecar.parent.mkdir(parents=True, exist_ok=True)
        sidecar.write_text(signature + digest)
    return digest


def invalidate_checksum(path: Path) -> None:
    """Make the next `get_file_sha256(path)` rehash the file."""
    with contextlib.suppress(OSError):
        _get_sidecar_path(path).unlink()


def _get_sidecar_path(path: Path) -> Path:
    return get_cache_directory() / "checksums" / hash_values(str(path.absolute()))


def read_text_or_empty(path: Path) -> str:
    """The text of a small file; empty if it is missing or unreadable."""
    try:
        return path.read_text(errors="replace")
    except OSError:
        return ""
