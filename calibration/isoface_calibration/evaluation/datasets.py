"""Loaders for the public datasets, complete or partial, and for one directory per person."""

import re
from pathlib import Path
from typing import NamedTuple

from isoface import IsofaceError
from isoface.media.images import list_images, list_visible_entries

PoseLabel = tuple[int, int]  # tilt, pan in degrees; positive is up and toward image-left
POINTING_FILENAME = re.compile(r"personn?e?(\d\d)([12])\d\d([+-]\d+)([+-]\d+)", re.IGNORECASE)


class VerificationPair(NamedTuple):
    first_path: Path
    second_path: Path
    is_mated: bool
    fold: int
    person: str  # the person in `first_path`


class PointingSubject(NamedTuple):
    """One person of Pointing'04."""

    frontal: Path  # of series 1
    poses: dict[PoseLabel, Path]  # series 2


def load_lfw_pairs(directory: Path) -> list[VerificationPair]:
    """Read pairs.txt from `directory` or its parent."""
    list_file = directory / "pairs.txt"
    if not list_file.exists() and (directory.resolve().parent / "pairs.txt").exists():
        list_file = directory.resolve().parent / "pairs.txt"
    pairs = []
    try:
        header, *rows = _read_rows(list_file)
        fold_size = 2 * int(header[-1])
        for index, row in enumerate(rows):
            name1, number1, name2, number2 = row if len(row) == 4 else (*row[:2], *row[::2])
            first_path = directory / name1 / f"{name1}_{int(number1):04d}.jpg"
            second_path = directory / name2 / f"{name2}_{int(number2):04d}.jpg"
            pairs.append(
                VerificationPair(first_path, second_path, name1 == name2, index // fold_size, name1)
            )
    except (ValueError, ZeroDivisionError):
        raise IsofaceError(f"{list_file} is not in LFW's format; use View 2's pairs.txt.") from None
    return pairs


def load_cfp_pairs(directory: Path) -> list[VerificationPair]:
    """Read the frontal-profile pairs."""
    protocol_directory, pairs = directory / "Protocol", []
    try:
        frontal, profile = (
            {
                number: protocol_directory / path
                for number, path in _read_rows(protocol_directory / f"Pair_list_{view}.txt")
            }
            for view in "FP"
        )
        for fold, split in enumerate(list_subdirectories(protocol_directory / "Split" / "FP")):
            for kind in ("same", "diff"):
                for frontal_id, profile_id in _read_rows(split / f"{kind}.txt"):
                    person = frontal[frontal_id].parent.parent.name
                    pairs.append(
                        VerificationPair(
                            frontal[frontal_id], profile[profile_id], kind == "same", fold, person
                        )
                    )
    except (ValueError, KeyError):
        raise IsofaceError(
            f"The pair lists in {protocol_directory} are corrupt; extract CFP again."
        ) from None
    return pairs


def list_cfp_people(directory: Path) -> list[Path]:
    """Return each person's directory, which contains frontal/ and profile/."""
    if len(people := list_subdirectories(directory / "Data" / "Images")) < 2:
        raise IsofaceError(f"{directory} has fewer than two people; pass CFP's root directory.")
    return people


def load_pointing_people(directory: Path) -> dict[str, PointingSubject]:
    series: dict[str, dict[str, dict[PoseLabel, Path]]] = {}
    for person_directory in list_subdirectories(directory):
        for path in list_images(person_directory):
            if match := POINTING_FILENAME.fullmatch(path.stem):
                person, number, tilt, pan = match.groups()
                series.setdefault(person, {"1": {}, "2": {}})[number][int(tilt), int(pan)] = path
    # Front/ in the official archive duplicates the frontal images, including absent people's.
    people = {
        person: PointingSubject(by_series["1"][0, 0], by_series["2"])
        for person, by_series in sorted(series.items())
        if (0, 0) in by_series["1"] and len(by_series["2"]) > 1
    }
    if not people:
        raise IsofaceError(
            f"{directory} has no person with both series of Pointing'04; "
            "pass the directory that contains Person01."
        )
    return people


def list_images_by_person(directory: Path) -> dict[str, list[Path]]:
    """Map each subdirectory's name to its images. A list may be empty."""
    if not (
        people := {person.name: list_images(person) for person in list_subdirectories(directory)}
    ):
        raise IsofaceError(
            f"{directory} contains no subdirectories; create one subdirectory per person."
        )
    return people


def list_subdirectories(directory: Path) -> list[Path]:
    return [path for path in list_visible_entries(directory) if path.is_dir()]


def _read_rows(list_file: Path) -> list[list[str]]:
    try:
        text = list_file.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise IsofaceError(
            f"Cannot read {list_file} ({error.strerror}); pass the dataset's root directory."
        ) from None
    return [row for line in text.splitlines() if (row := line.replace(",", " ").split())]
