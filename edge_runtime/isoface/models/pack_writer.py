"""Creates a pack directory atomically, without overwriting existing files."""

import contextlib
import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

from isoface.errors import IsofaceError
from isoface.models.manifest import MANIFEST_NAME, Manifest, ModelSpec
from isoface.models.pack import Pack

_LICENSE_PREFIXES = ("licen", "notice", "copying")  # of lowercased file names


def require_empty_directory(directory: Path, argument_name: str = "--out") -> None:
    if directory.exists() and (not directory.is_dir() or any(directory.iterdir())):
        raise IsofaceError(
            f"{directory} exists and is not an empty directory; choose another {argument_name}."
        )
    if directory.resolve() == Path.cwd():  # the user's shell would be left in a deleted directory
        raise IsofaceError(
            f"A pack cannot replace the working directory; choose another {argument_name}."
        )


@contextlib.contextmanager
def create_pack_directory(
    directory: Path, source: Pack, argument_name: str = "--out"
) -> Iterator[Path]:
    """Yield a staging directory with `source`'s licenses. Rename it to `directory` on success."""
    require_empty_directory(directory, argument_name)
    target = directory.resolve()
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=target.parent, prefix=".partial-") as temp_directory:
            (staging_directory := Path(temp_directory) / "pack").mkdir()
            source_directory = source.resolver.pack_directory
            for path in source_directory.iterdir() if source_directory else ():
                if path.name.lower().startswith(_LICENSE_PREFIXES):
                    (shutil.copytree if path.is_dir() else shutil.copyfile)(
                        path, staging_directory / path.name
                    )
            yield staging_directory
            for path in filter(Path.is_file, staging_directory.rglob("*")):
                with path.open("rb") as file:
                    os.fsync(file.fileno())
            staging_directory.rename(target)  # fails if `target` is no longer empty
    except OSError as error:
        raise IsofaceError(
            f"Cannot write {directory} ({error.strerror}); choose another {argument_name}."
        ) from error


def copy_local_models(source: Pack, models: Iterable[ModelSpec], staging_directory: Path) -> None:
    """Copy those `models` that are in `source`'s directory: a manifest cannot point outside it."""
    source_directory = source.resolver.pack_directory
    for spec in models:
        if source_directory and (source_directory / spec.file).exists():
            (staging_directory / spec.file).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(source_directory / spec.file, staging_directory / spec.file)


def write_manifest(directory: Path, manifest: Manifest) -> None:
    text = manifest.model_dump_json(indent=2, exclude_none=True)
    (directory / MANIFEST_NAME).write_text(text + "\n", encoding="utf-8")
