"""Identification (1:N) protocols, on still images and on video sequences."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

import cv2
import numpy as np

from isoface import IsofaceError
from isoface.errors import InvalidSampleError
from isoface.media.images import list_images
from isoface.utils.array_types import ImageArray
from isoface_calibration.evaluation.datasets import (
    PointingSubject,
    list_cfp_people,
    load_pointing_people,
)
from isoface_calibration.evaluation.image_loading import ImageReader, show_progress
from isoface_calibration.evaluation.metrics import Rate, estimate_rate
from isoface_calibration.evaluation.results import EvaluationResult, Trial
from isoface_calibration.evaluation.system_under_test import Prediction, SystemUnderTest

SEQUENCE_POSES = [(tilt, pan) for tilt in (-15, 0, 15) for pan in range(-45, 46, 15)]
SEQUENCE_FPS = 15.0
NOISE_STD = {"dim": 28.0, "dark": 45.0}  # gray levels

# Metric name -> (selects the trials of the denominator, selects the hits among them).
TrialPredicate = Callable[[Trial], bool]
METRICS: dict[str, tuple[TrialPredicate, TrialPredicate]] = {
    "strangers named": (lambda t: not t.is_enrolled, lambda t: t.is_misidentified),
    "known named wrongly": (lambda t: t.is_enrolled, lambda t: t.is_misidentified),
    "named": (lambda t: t.is_enrolled and not t.view, lambda t: t.is_identified),
    "rank-1": (lambda t: t.is_enrolled and not t.view, lambda t: t.is_rank_one),
    "frontal named": (lambda t: t.is_enrolled and t.view == "frontal", lambda t: t.is_identified),
    "profile named": (lambda t: t.is_enrolled and t.view == "profile", lambda t: t.is_identified),
    "profile rank-1": (lambda t: t.is_enrolled and t.view == "profile", lambda t: t.is_rank_one),
}


def compute_metrics(trials: Sequence[Trial]) -> dict[str, Rate]:
    """Compute the METRICS that apply to at least one trial."""
    return {
        name: estimate_rate([is_hit(t) for t in selected], [t.person for t in selected])
        for name, (applies, is_hit) in METRICS.items()
        if (selected := [t for t in trials if applies(t)])
    }


class _ProtocolRun:
    """A system under test, with each person enrolled from one reference image."""

    def __init__(self, system: SystemUnderTest, reference_paths: Mapping[str, Path]) -> None:
        self.reader = ImageReader()
        self._system = system
        self._enrollment_errors = []
        for name, path in show_progress(reference_paths.items(), "enrolling"):
            try:
                if (image := self.reader.read_image(path)) is not None:
                    system.enroll(name, image)
            except InvalidSampleError as error:
                self._enrollment_errors.append(f"{path}: {error}")

    def identify_image(self, path: Path) -> Prediction:
        image = self.reader.read_image(path)
        return Prediction() if image is None else self._system.identify_image(image)

    def build_result(self, trials: list[Trial]) -> EvaluationResult:
        return EvaluationResult(
            compute_metrics(trials),
            mated_scores=[t.get_score(mated=True) for t in trials if t.is_enrolled],
            non_mated_scores=[t.get_score(mated=False) for t in trials],
            missed_face_count=sum(not t.prediction.is_detected for t in trials),
            read_errors=self.reader.errors,
            enrollment_errors=self._enrollment_errors,
            trials=trials,
        )


def run_door_protocol(system: SystemUnderTest, directory: Path) -> EvaluationResult:
    """Open-set identification: enroll the first half of CFP's people; the rest are unknown."""
    people = list_cfp_people(directory)
    reference_paths = {
        person.name: person / "frontal" / "01.jpg" for person in people[: len(people) // 2]
    }
    probes = [
        (person.name, view, path)
        for person in people
        for view in ("frontal", "profile")
        for path in list_images(person / view)
        if view == "profile" or path.stem in {"02", "03", "04", "05"}
    ]
    run = _ProtocolRun(system, reference_paths)
    return run.build_result(
        [
            Trial(name, name in reference_paths, run.identify_image(path), view)
            for name, view, path in show_progress(probes, "identifying")
        ]
    )


def run_poses_protocol(system: SystemUnderTest, directory: Path) -> EvaluationResult:
    people = load_pointing_people(directory)
    probes = [(name, *item) for name, subject in people.items() for item in subject.poses.items()]
    run = _ProtocolRun(system, {name: subject.frontal for name, subject in people.items()})
    return run.build_result(
        [
            Trial(name, True, run.identify_image(path), pose=pose)
            for name, pose, path in show_progress(probes, "identifying")
        ]
    )


def run_video_protocol(
    system: SystemUnderTest, directory: Path, noise_std: float, repeat_count: int
) -> EvaluationResult:
    """Identify each person's sequence at half size, `repeat_count` times with new noise."""
    people = load_pointing_people(directory)
    run = _ProtocolRun(system, {name: subject.frontal for name, subject in people.items()})
    trials = []
    for name, subject in show_progress(people.items(), "visits"):
        sequence = _load_sequence(subject, run.reader, directory)
        for repeat in range(repeat_count):
            frames = add_gaussian_noise(sequence, noise_std, seed=(int(name), repeat))
            trials.append(Trial(name, True, system.identify_sequence(frames, SEQUENCE_FPS)))
    return run.build_result(trials)


def _load_sequence(
    subject: PointingSubject, reader: ImageReader, directory: Path
) -> list[ImageArray]:
    if not all(pose in subject.poses for pose in SEQUENCE_POSES):
        raise IsofaceError(
            f"{subject.frontal.parent} lacks poses of the video sequence; "
            f"complete its series 2, or move it out of {directory}."
        )
    return [
        cv2.resize(image, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
        for pose in SEQUENCE_POSES
        if (image := reader.read_image(subject.poses[pose])) is not None
    ]


def add_gaussian_noise(
    frames: Sequence[ImageArray], noise_std: float, seed: Sequence[int]
) -> Iterator[ImageArray]:
    """The noise is independent across pixels, channels and frames."""
    rng = np.random.default_rng(seed)
    for frame in frames:
        yield np.clip(rng.normal(frame, noise_std).round(), 0, 255).astype(np.uint8)


def run_directory_protocol(
    system: SystemUnderTest, people: Mapping[str, Sequence[Path]], groups: Mapping[str, str]
) -> EvaluationResult:
    """Enroll every second person from their first image; the rest are unknown.

    People with one image are always unknown. If they are at least half, all others are enrolled.
    """
    names = sorted((n for n in people if people[n]), key=lambda name: groups.get(name, ""))
    eligible = [name for name in names if len(people[name]) > 1]
    if not eligible or len(names) < 2:
        raise IsofaceError(
            "There are too few images; provide at least two people, one with two or more images."
        )
    enrolled = eligible if 2 * len(eligible) <= len(names) else eligible[::2]
    # A directory name may be invalid as a gallery name, or collide with another one there.
    aliases = {name: str(number) for number, name in enumerate(enrolled, 1)}
    run = _ProtocolRun(system, {aliases[name]: people[name][0] for name in enrolled})
    probes = [(name, path) for name in names for path in people[name][name in aliases :]]
    names_by_alias = {number: name for name, number in aliases.items()}
    return run.build_result(
        [
            Trial(name, name in aliases, run.identify_image(path).map_names(names_by_alias))
            for name, path in show_progress(probes, "identifying")
        ]
    )
