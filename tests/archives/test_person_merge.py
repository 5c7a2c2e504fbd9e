from dataclasses import replace
from datetime import datetime, timedelta, timezone

import numpy as np
import pytest

from isoface import IsofaceError
from isoface.gallery import Gallery, GalleryIndex
from isoface.recognition import duplicates
from isoface.recognition.embedder import l2_normalize
from isoface.recognition.score_calibration import ScoreCalibration
from support.archives import make_full_size_reference
from support.frames import get_events, process_frames
from support.records import read_directory_bytes

TOMORROW = (datetime.now(timezone.utc) + timedelta(days=1)).replace(microsecond=0)


def test_merged_duplicate_records_are_identified_as_one_person(recognizer, astronaut):
    first = recognizer.enroll("Eileen", astronaut, consent="by letter").person
    second = recognizer.enroll(
        "Collins", astronaut[:, ::-1], consent="in person", expires=TOMORROW, force=True
    ).person
    frames = [astronaut[:300]] * 6
    assert process_frames(recognizer, frames)[-1].faces[0].name is None
    with pytest.raises(IsofaceError, match="other way round"):
        recognizer.merge("Collins", "Eileen")
    merged = recognizer.merge("Eileen", "Collins")
    merged_fields = {
        "enrolled_at": first.enrolled_at,
        "consent": "in person; by letter",
        "samples": 2,
    }
    assert recognizer.people() == [merged] == [replace(second, **merged_fields)]
    assert ("recognized", 1, "Collins") in get_events(process_frames(recognizer, frames, 6))


def test_non_mated_records_are_merged_only_with_force(recognizer, astronaut, hopper):
    people = [
        recognizer.enroll("Eileen", astronaut).person,
        recognizer.enroll("Grace", hopper).person,
    ]
    for name, into, message in [
        ("Grace", "Eileen", "do not verify"),
        ("Grace", people[1].person_id, "one record"),
        ("Grace", "Nobody", "Nobody is enrolled"),
    ]:
        with pytest.raises(IsofaceError, match=message):
            recognizer.merge(name, into)
    assert recognizer.people() == people
    assert recognizer.merge("Grace", "Eileen", force=True).samples == 2


def test_merge_is_retried_after_concurrent_change_and_erases_source(tmp_path):
    with Gallery(path := tmp_path / "people.db", "old") as gallery:
        gallery.enroll_person("Ada", lambda _: make_full_size_reference(1))
        gallery.enroll_person("Double", lambda _: make_full_size_reference(2))
        source_yaws = []

        def build_with_conflict(source, target):
            source_yaws.append(source.enrolled.samples.crops[0].yaw)
            if len(source_yaws) == 1:
                gallery.enroll_person("Double", lambda _: make_full_size_reference(3))
            return replace(target, enrolled=source.enrolled)

        gallery.merge_people("Double", "Ada", build_with_conflict)
        assert source_yaws == [2, 3]
        assert gallery.read_samples("Ada").enrolled.crops[0].yaw == 3
        assert b"Double" not in read_directory_bytes(path)


def test_duplicate_candidates_are_found_across_blocks_and_listed_once():
    rng = np.random.default_rng(0)
    crops = l2_normalize(rng.normal(size=(600, 128)) + 0.35).astype(np.float32)
    crops[599] = l2_normalize(crops[3] + 0.05 * rng.normal(size=128))
    crops[300] = crops[301] = crops[255]
    names = [str(row) for row in range(600)]
    index = GalleryIndex(names, names, {name: int(name) for name in names}, {"crop": crops}, {})
    candidates = duplicates.find_duplicate_candidates(index, ScoreCalibration(), 0.003)
    assert {pair[:2] for pair in candidates} == {("3", "599"), ("255", "300"), ("300", "301")}
    assert candidates[-1].score == pytest.approx(crops[3] @ crops[599])


def test_ignore_expiry_keeps_the_face_check(recognizer, astronaut, hopper):
    recognizer.enroll("Eileen", astronaut)
    recognizer.enroll("Grace", hopper, expires=TOMORROW)
    recognizer.enroll("Collins", astronaut[:, ::-1], expires=TOMORROW, force=True)
    with pytest.raises(IsofaceError, match="do not verify as one person; check"):
        recognizer.merge("Grace", "Eileen", ignore_expiry=True)
    assert recognizer.merge("Collins", "Eileen", ignore_expiry=True).expires is None


@pytest.mark.parametrize("pair", [("025", "082"), ("016", "086")])
def test_similar_people_from_one_studio_are_neither_merged_nor_mixed(recognizer, data_dir, pair):
    image_paths = [
        next(data_dir.glob(f"london/neutral_front/{subject_id}*")) for subject_id in pair
    ]
    for subject_id, image_path in zip(pair, image_paths, strict=True):
        recognizer.enroll(subject_id, image_path, force=True)
    with pytest.raises(IsofaceError, match="do not verify"):
        recognizer.merge(*pair)
    recognizer.forget(pair[1])
    with pytest.raises(IsofaceError, match="does not match the enrolled"):
        recognizer.enroll(pair[0], image_paths[1])
    recognizer.enroll(
        "Smiling", next(data_dir.glob(f"london/smiling_front/{pair[0]}*")), force=True
    )
    assert recognizer.merge("Smiling", pair[0]).samples == 2


def test_merge_does_not_truncate_a_consent_note(recognizer, astronaut):
    people = [recognizer.enroll(c, astronaut, consent=c * 1500, force=True).person for c in "AB"]
    with pytest.raises(IsofaceError, match="consent notes"):
        recognizer.merge("A", "B", force=True)
    assert recognizer.people() == people


def test_import_rejects_and_reports_a_duplicate_face(recognizer, astronaut, hopper):
    recognizer.enroll("Grace", hopper)
    recognizer.enroll("Eileen", astronaut)
    export = recognizer.export_person("Eileen")
    assert recognizer.import_person(export, merge=True).lookalike is None
    with pytest.raises(IsofaceError, match="matches the enrolled 'Eileen'"):
        recognizer.import_person(export, "Collins")
    assert recognizer.import_person(export, "Collins", force=True).lookalike == "Eileen"
