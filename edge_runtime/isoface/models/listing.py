"""Pack listing and source file copying for the `isoface models` commands."""

import shutil
from dataclasses import dataclass
from pathlib import Path

from isoface.errors import IsofaceError
from isoface.models.manifest import BUILT_IN_PACKS, find_manifest, read_built_in_manifest
from isoface.models.resolver import SourceResolver
from isoface.utils.atomic_files import write_atomically


@dataclass(frozen=True)
class FileInfo:
    role: str
    file: str
    licence: str
    present: bool  # on this machine, with a matching checksum


@dataclass(frozen=True)
class PackInfo:
    name: str
    description: str
    files: tuple[FileInfo, ...]
    present: bool  # every file is present


def list_packs(models_dir: Path | None = None) -> list[PackInfo]:
    """The built-in packs, and which of their files are present. Downloads nothing."""
    resolver = SourceResolver(models_dir=models_dir)
    packs = []
    for manifest in map(read_built_in_manifest, BUILT_IN_PACKS):
        files = tuple(
            FileInfo(role, spec.file, spec.licence, resolver.has_file(spec))
            for role, spec in manifest.models.items()
        )
        present = all(file.present for file in files)
        packs.append(PackInfo(manifest.name, manifest.description, files, present))
    return packs


def copy_sources(
    name_or_directory: str, output_directory: Path, models_dir: Path | None = None
) -> list[Path]:
    """Copy a pack's source files to `output_directory`, for use as ISOFACE_MODELS."""
    manifest, pack_directory = find_manifest(name_or_directory)
    resolver = SourceResolver(pack_directory, models_dir)
    copies = {
        output_directory / spec.file: resolver.get_verified_path(spec)
        for spec in manifest.models.values()
    }
    try:
        for destination, source in copies.items():
            with write_atomically(destination) as temp_path:
                shutil.copyfile(source, temp_path)
    except OSError as error:
        raise IsofaceError(
            f"Cannot write to {output_directory} ({error.strerror}): "
            "choose a writable directory with free space."
        ) from error
    return list(copies)
