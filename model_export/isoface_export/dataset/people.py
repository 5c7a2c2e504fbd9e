"""Collecting a data set's image paths by person."""

import logging
import os
from collections.abc import Collection, Sequence
from pathlib import Path

from isoface.errors import IsofaceError
from isoface.media.images import IMAGE_SUFFIXES, list_images, list_visible_entries
from isoface_calibration.evaluation.datasets import list_images_by_person, load_lfw_pairs

log = logging.getLogger(__name__)

ImagesByPerson = dict[str, list[Path]]


def collect_people(
    directories: Sequence[Path], folds: Collection[int] | None = None
) -> ImagesByPerson:
    """A name that occurs in several `directories` is one person.

    With `folds` (1-based), every person that a pairs.txt lists in another fold is excluded.
    """
    people: ImagesByPerson = {}
    for directory in directories:
        directory_people = (
            _list_london_set(directory)
            if is_london_set(directory)
            else _list_by_directory(directory)
        )
        if duplicates := sorted(directory_people.keys() & people.keys()):
            log.warning(
                "%d names in %s, such as %s, occur in an earlier directory; each is one person.",
                *(len(duplicates), directory, duplicates[0]),
            )
        for name, paths in directory_people.items():
            people.setdefault(name, []).extend(paths)
    test_people = _find_test_people(directories, folds)
    people = {name: paths for name, paths in people.items() if paths and name not in test_people}
    if not people:
        raise IsofaceError("No images were found; put each person's images in a subdirectory.")
    return people


def is_london_set(directory: Path) -> bool:
    return (directory / "neutral_front").is_dir()


def escape_path(path: os.PathLike[str] | str) -> str:
    """A JSON-serializable form of `path`, with bytes that are not UTF-8 escaped."""
    return os.fsencode(path).decode(errors="backslashreplace")


def _list_by_directory(directory: Path) -> ImagesByPerson:
    people = {
        escape_path(name): _list_images_recursively(directory / name)
        for name in list_images_by_person(directory)
    }
    if unassigned := list_images(directory):
        log.warning(
            "Skipped %d images in %s that are in no subdirectory.", len(unassigned), directory
        )
    return people


def _list_images_recursively(directory: Path) -> list[Path]:
    """VoxCeleb has one directory per clip. Directory symlinks are skipped to avoid cycles."""
    paths = []
    for path in list_visible_entries(directory):
        if not path.is_dir():
            paths += [path] if path.suffix.lower() in IMAGE_SUFFIXES else []
        elif not path.is_symlink():
            paths += _list_images_recursively(path)
    return paths


def _list_london_set(directory: Path) -> ImagesByPerson:
    """The London Set has one directory per view, and the person's id in the file name."""
    people: ImagesByPerson = {}
    for paths in list_images_by_person(directory).values():
        for path in paths:
            people.setdefault(escape_path(f"london-{path.name.split('_')[0]}"), []).append(path)
    return people


def _find_test_people(directories: Sequence[Path], folds: Collection[int] | None) -> set[str]:
    lfw_directories = [
        directory
        for directory in directories
        if any(
            (parent / "pairs.txt").exists() for parent in (directory, directory.resolve().parent)
        )
    ]
    if folds is None:
        if lfw_directories:
            log.warning(
                "%s has a pairs.txt; use --folds to reserve test people.", lfw_directories[0]
            )
        return set()
    if not lfw_directories:
        raise IsofaceError("--folds requires LFW's pairs.txt; put it in DIR.")
    pairs = [pair for directory in lfw_directories for pair in load_lfw_pairs(directory)]
    if max(folds) > (fold_count := max((pair.fold + 1 for pair in pairs), default=0)):
        raise IsofaceError(
            f"pairs.txt has only {fold_count} folds; remove {max(folds)} from --folds."
        )
    test_pairs = [pair for pair in pairs if pair.fold + 1 not in folds]
    return {path.parent.name for pair in test_pairs for path in (pair.first_path, pair.second_path)}
