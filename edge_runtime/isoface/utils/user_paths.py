"""Paths in the user's home directory, which a container or a service account may not have."""

import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Literal

import platformdirs

from isoface.errors import IsofaceError


class NoHomeDirectoryError(IsofaceError):
    """A path depends on a home directory that does not exist."""


def get_user_directory(kind: Literal["cache", "config", "data"]) -> Path:
    """Return isoface's per-user directory for `kind`. It may not exist yet."""
    find_path: Callable[..., Path] = getattr(platformdirs, f"user_{kind}_path")
    with suppress(RuntimeError):
        # For compatibility with 0.1.0, only the cache has no author directory (Windows only).
        path = find_path("isoface", appauthor=False if kind == "cache" else None)
        if path.is_absolute():  # an older platformdirs returns the unexpanded "~/..."
            return path
    raise NoHomeDirectoryError(
        f"This user has no home directory for isoface's {kind}; "
        f"set HOME or XDG_{kind.upper()}_HOME to a writable directory."
    )


def expand_home(path: str | os.PathLike[str]) -> Path:
    try:
        return Path(path).expanduser()
    except (RuntimeError, ValueError):
        raise NoHomeDirectoryError(
            f"Cannot resolve the home directory in {os.fspath(path)!r}; use an absolute path."
        ) from None
