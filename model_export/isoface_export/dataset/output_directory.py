"""Locking the output directory and removing its stale files."""

import re
import shutil
from contextlib import AbstractContextManager
from pathlib import Path

from isoface_export.dataset.index import ID_PATTERN, KINDS, DatasetIndex
from isoface_export.dataset.jobs import list_entry_files
from isoface_export.workspace import lock_directory

MARKER_FILE = ".isoface-dataset"
SUBDIRECTORIES = (*KINDS, "crops", "fits", "ratings")
MANAGED_FILE_PATTERN = re.compile(rf"{ID_PATTERN}\.(png|npz|json)")


def lock_output_directory(directory: Path) -> AbstractContextManager[None]:
    """Create `directory` with owner-only permissions, and lock it against other runs."""
    unrecognized = f"{directory} is neither empty nor a data set; pass a new directory as OUT."
    locked = f"Another run is writing {directory}; wait for it to finish."
    return lock_directory(
        directory, MARKER_FILE, unrecognized_message=unrecognized, locked_message=locked
    )


def remove_stale_files(directory: Path, index: DatasetIndex) -> None:
    """Delete the managed files that `index` does not list, such as a removed person's."""
    listed = {file for entry in index.photos for file in list_entry_files(entry)}
    listed |= {entry.get_path(entry.kind) for entry in index.maps}
    for path in (path for name in SUBDIRECTORIES for path in list(directory.glob(f"{name}/??/*"))):
        if path.name.startswith(".partial-"):  # left by a killed run
            shutil.rmtree(path)
        elif (
            MANAGED_FILE_PATTERN.fullmatch(path.name) and path.relative_to(directory) not in listed
        ):
            path.unlink()
