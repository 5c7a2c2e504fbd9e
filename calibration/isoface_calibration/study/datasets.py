"""Load Pointing'04 or the London Set, complete or partial, as references and probes."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from isoface import IsofaceError
from isoface.media.images import list_images, list_visible_entries
from isoface_calibration.evaluation.datasets import (
    POINTING_FILENAME,
    list_subdirectories,
    load_pointing_people,
)

POINTING, LONDON = "Pointing'04", "the London Set"
LONDON_REFERENCE_VIEW = "neutral_front"
LONDON_EXPRESSIONS = ("neutral", "smiling")
# The dataset labels its views by name; these pan angles are nominal.
LONDON_PANS = {
    "left_profile": 90,
    "left_3quarter": 45,
    "front": 0,
    "right_3quarter": -45,
    "right_profile": -90,
}


class Probe(NamedTuple):
    person: str
    path: Path
    tilt: int  # degrees, as labeled; positive is up
    pan: int
    expression: str = "neutral"

    @property
    def off_axis_angle(self) -> float:
        return math.hypot(self.tilt, self.pan)


@dataclass(frozen=True)
class StudyDataset:
    name: str
    reference_paths: dict[str, Path]  # by person
    probes: list[Probe]


def load_dataset(directory: Path) -> StudyDataset:
    subdirectories = list_subdirectories(directory)
    if directory / LONDON_REFERENCE_VIEW in subdirectories:
        dataset = _load_london(directory)
    elif any(
        POINTING_FILENAME.fullmatch(file.stem)
        for child in subdirectories
        for file in list_visible_entries(child)
    ):
        dataset = _load_pointing(directory)
    else:
        raise IsofaceError(
            f"{directory} is neither {POINTING} nor {LONDON}; "
            f"pass the directory that contains Person01 or {LONDON_REFERENCE_VIEW}."
        )
    if len(dataset.reference_paths) < 2 or not dataset.probes:
        raise IsofaceError(
            f"{directory} has too few images of {dataset.name}; "
            "provide frontal images of at least two people, and other views of them."
        )
    return dataset


def _load_pointing(directory: Path) -> StudyDataset:
    people = load_pointing_people(directory)
    probes = [
        Probe(person, path, *pose)
        for person, subject in people.items()
        for pose, path in subject.poses.items()
    ]
    return StudyDataset(
        POINTING, {person: subject.frontal for person, subject in people.items()}, probes
    )


def _load_london(directory: Path) -> StudyDataset:
    def list_view_images(view: str) -> dict[str, Path]:
        paths = list_images(directory / view) if (directory / view).is_dir() else []
        return {path.stem.split("_")[0]: path for path in paths}

    reference_paths = list_view_images(LONDON_REFERENCE_VIEW)
    probes = [
        Probe(person, path, 0, pan, expression)
        for expression in LONDON_EXPRESSIONS
        for view, pan in LONDON_PANS.items()
        for person, path in list_view_images(f"{expression}_{view}").items()
        if reference_paths.get(person, path) != path
    ]
    return StudyDataset(LONDON, reference_paths, probes)
