"""Small datasets in the official layouts, in which an image's gray level encodes the person."""

import numpy as np
import pytest

from isoface import IsofaceError
from isoface.errors import InvalidSampleError
from isoface.media.images import save_image
from isoface.types import Candidate
from isoface_calibration.evaluation.datasets import list_images_by_person
from isoface_calibration.evaluation.identification import SEQUENCE_POSES, run_directory_protocol
from isoface_calibration.evaluation.protocols import run_protocol
from isoface_calibration.evaluation.system_under_test import Prediction

NO_FACE = 0


class GrayLevelSystem:
    def __init__(self):
        self.people, self.template_count, self.sequences = {}, 0, []

    def extract_template(self, image):
        self.template_count += 1
        if (level := round(image.mean() / 20)) == NO_FACE:
            raise InvalidSampleError("No face was found.")
        return level

    def compare_templates(self, first, second):
        return float(first == second)

    def enroll(self, name, image):
        self.people[self.extract_template(image)] = name

    def identify_image(self, image):
        level = round(image.mean() / 20)
        name = self.people.get(level)
        return Prediction(level != NO_FACE, name, [Candidate(name, 1.0)] if name else [])

    def identify_sequence(self, frames, frame_rate):
        self.sequences.append(np.array(list(frames)))
        return self.identify_image(self.sequences[-1])


def write_gray_image(path, level):
    path.parent.mkdir(parents=True, exist_ok=True)
    save_image(path, np.full((16, 24, 3), 20 * level, np.uint8))


def get_counts(result):
    return {name: (rate.hits, rate.trials) for name, rate in result.metrics.items()}


@pytest.fixture
def lfw(tmp_path):
    for name, levels in {"A": (1, 1), "B": (2, NO_FACE), "C": (3, 3), "D": (4, 4)}.items():
        for number, level in enumerate(levels, 1):
            write_gray_image(tmp_path / name / f"{name}_{number:04d}.jpg", level)
    folds = ["A 1 2", "B 1 2", "A 1 B 1", "A 2 B 2"], ["C 1 2", "D 1 2", "C 1 D 1", "C 1 E 1"]
    (tmp_path / "pairs.txt").write_text("\n".join(["2 2", *folds[0], *folds[1]]).replace(" ", "\t"))
    return tmp_path


@pytest.fixture
def cfp(tmp_path):
    # Person 2's reference has no face. Persons 1 and 3 (unknown) each have a mislabeled profile.
    overrides = {(2, "frontal", 1): NO_FACE, (1, "profile", 2): 9, (3, "profile", 1): 1}
    for view, image_count in (("frontal", 6), ("profile", 2)):
        paths = []
        for person in range(1, 5):
            for n in range(1, image_count + 1):
                paths.append(f"Data/Images/{person:03d}/{view}/{n:02d}.jpg")
                write_gray_image(tmp_path / paths[-1], overrides.get((person, view, n), person))
        (tmp_path / "Protocol").mkdir(exist_ok=True)
        list_text = "".join(f"{n} ../{path}\r\n" for n, path in enumerate(paths, 1))
        (tmp_path / f"Protocol/Pair_list_{view[0].upper()}.txt").write_text(list_text)
    for fold, same, different in (("01", "1,1\n8,3\n2,2", "1,3"), ("02", "13,6\n19,7", "13,7")):
        (split := tmp_path / "Protocol/Split/FP" / fold).mkdir(parents=True)
        (split / "same.txt").write_text(same)
        (split / "diff.txt").write_text(different)
    return tmp_path


@pytest.fixture
def pointing(tmp_path):
    for person in (5, 7):
        directory = tmp_path / f"Person{person:02d}"
        write_gray_image(directory / f"person{person:02d}146+0+0.jpg", person)
        write_gray_image(directory / f"person{person:02d}147+0+15.jpg", 1)
        for n, (tilt, pan) in enumerate([*SEQUENCE_POSES, (90, 0)]):
            name = f"person{person:02d}2{n:02d}{tilt:+d}{pan:+d}.jpg"
            write_gray_image(directory / name, NO_FACE if tilt == 90 else person)
    return tmp_path


def test_lfw_reads_images_once_and_skips_missing_pairs(lfw):
    result = run_protocol("lfw", system := GrayLevelSystem(), lfw)
    assert get_counts(result) == {"accuracy": (6, 7)}
    assert (system.template_count, result.missed_face_count, result.missing_pair_count) == (8, 1, 1)


def test_unreadable_image_is_reported_and_counts_as_miss(lfw):
    (lfw / "D/D_0002.jpg").write_text("corrupt")
    result = run_protocol("lfw", GrayLevelSystem(), lfw)
    assert get_counts(result) == {"accuracy": (5, 7)}
    assert ["D_0002.jpg" in line for line in result.read_errors] == [True]


@pytest.mark.parametrize(
    ("list_text", "expected_error"),
    [
        ("", "format"),
        ("1 1\nA 1", "format"),
        ("x\nA 1 2", "format"),
        ("1\nA 1 2\nA 1 B 1", "folds"),
    ],
)
def test_invalid_pairs_file_is_rejected(lfw, list_text, expected_error):
    (lfw / "pairs.txt").write_text(list_text)
    with pytest.raises(IsofaceError, match=expected_error):
        run_protocol("lfw", GrayLevelSystem(), lfw)


def test_cfp_accuracy(cfp):
    assert get_counts(run_protocol("cfp", GrayLevelSystem(), cfp)) == {"accuracy": (6, 7)}


def test_door_counts_failure_to_enroll_as_misses(cfp):
    result = run_protocol("door", GrayLevelSystem(), cfp)
    assert get_counts(result) == {
        "strangers named": (1, 12),
        "known named wrongly": (0, 12),
        "frontal named": (4, 8),
        "profile named": (1, 4),
        "profile rank-1": (1, 4),
    }
    assert len(result.enrollment_errors) == 1


def test_poses_uses_only_series_2_as_probes(pointing):
    result = run_protocol("poses", GrayLevelSystem(), pointing)
    assert get_counts(result)["named"] == (42, 44)
    assert {trial.pose for trial in result.trials if not trial.is_identified} == {(90, 0)}


@pytest.mark.parametrize(("protocol", "noise"), [("dim", 28), ("dark", 45)])
def test_sequences_are_half_size_with_seeded_noise(pointing, protocol, noise):
    first, second = GrayLevelSystem(), GrayLevelSystem()
    assert get_counts(run_protocol(protocol, first, pointing, repeat_count=2))["named"] == (4, 4)
    run_protocol(protocol, second, pointing, repeat_count=2)
    assert first.sequences[0].shape == (21, 8, 12, 3)
    assert first.sequences[-1].std() == pytest.approx(noise, rel=0.04)
    assert np.array_equal(first.sequences, second.sequences)
    assert not np.array_equal(first.sequences[0], first.sequences[1])


@pytest.mark.parametrize("protocol", ["lfw", "cfp", "door", "poses", "dim"])
def test_wrong_directory_layout_is_rejected(tmp_path, protocol):
    with pytest.raises(IsofaceError, match=tmp_path.name):
        run_protocol(protocol, GrayLevelSystem(), tmp_path)


def test_every_group_has_enrolled_and_unknown_people(tmp_path):
    groups = {"a": "x", "b": "y", "c": "x", "d": "y"}
    for level, name in enumerate(groups, 1):
        for index in range(3):
            write_gray_image(tmp_path / name / f"{index}.png", level)
    result = run_directory_protocol(GrayLevelSystem(), list_images_by_person(tmp_path), groups)
    assert {trial.person for trial in result.trials if trial.is_enrolled} == {"a", "b"}
    assert (get_counts(result)["named"], get_counts(result)["strangers named"]) == ((4, 4), (0, 6))
