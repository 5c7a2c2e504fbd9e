import gc
from datetime import datetime, timedelta, timezone

import cv2
import numpy as np
import pytest

from isoface import IsofaceError, Recognizer
from isoface.gallery import Gallery
from isoface.recognition.matcher import Match
from isoface.tracking.track import Track
from support.frames import compose_frame, get_events, get_names, process_frames


@pytest.mark.parametrize(
    ("degrade", "reason"),
    [
        (lambda face, _: compose_frame((face, 100, 100, 28), size=(200, 200)), "too small"),
        (lambda face, _: cv2.GaussianBlur(face, (0, 0), 3), "too blurred"),
        (lambda face, _: cv2.blur(face, (15, 1)), "too blurred"),
        (lambda face, _: compose_frame((face, 8, 240)), "partly out of the picture"),
        (lambda face, other: compose_frame((face, 200, 240), (other, 450, 240)), "several faces"),
        (
            lambda face, _: cv2.rectangle(face.copy(), (70, 85), (170, 120), (30,) * 3, -1),
            "covered",
        ),
        (lambda face, _: np.zeros_like(face), "no face"),
        (lambda face, _: face.astype(float), "uint8"),
        (lambda *_: "missing.jpg", "missing.jpg"),
    ],
)
def test_low_quality_sample_is_rejected_with_its_reason(recognizer, eileen, grace, degrade, reason):
    with pytest.raises(IsofaceError, match=reason):
        recognizer.enroll("Eileen", [degrade(eileen, grace)])
    assert recognizer.people() == []
    report = recognizer.enroll("Eileen", [eileen, degrade(eileen, grace)])
    assert (report.accepted, len(report.refused)) == (1, 1)


def test_secondary_face_does_not_prevent_enrollment(recognizer, eileen, grace):
    recognizer.enroll("Eileen", compose_frame((eileen, 320, 240), (grace, 540, 240, 120)))
    recognizer.enroll("Grace", compose_frame((grace, 120, 240, 160), (eileen, 320, 240, 60)))
    assert [recognizer.identify(face)[0].name for face in (eileen, grace)] == ["Eileen", "Grace"]


def test_non_mated_sample_is_rejected(recognizer, rider, grace):
    report = recognizer.enroll("Rider", [grace, rider[0], rider[60]])
    assert [rejected.source for rejected in report.refused] == ["image 1"]
    with pytest.raises(IsofaceError, match="does not match the enrolled Rider"):
        recognizer.enroll("Rider", [grace])
    assert recognizer.enroll("Rider", [rider[100]]).person.samples == 3
    assert recognizer.identify(grace)[0].status == "unknown"


def test_one_face_forced_under_two_names_is_reported_and_identified_as_neither(recognizer, eileen):
    recognizer.enroll("Eileen", [eileen])
    assert recognizer.enroll("Commander", [eileen], force=True).lookalike == "Eileen"
    assert recognizer.identify(eileen)[0].reason == "resembles two people"


def test_enrolled_track_has_metadata_and_is_identified_immediately(recognizer, rider):
    track_id = process_frames(recognizer, rider[:10])[-1].faces[0].track_id
    guidance = recognizer.guidance(track_id)
    assert guidance.usable
    assert guidance.hint.startswith("turn")
    expires = datetime.now(timezone.utc) + timedelta(days=1)
    person = recognizer.enroll_track("Rider", track_id, consent="asked", expires=expires).person
    assert (person.consent, person.expires) == ("asked", expires)
    assert get_events(process_frames(recognizer, rider[10:12], 10)) == [
        ("recognized", track_id, "Rider")
    ]


def test_low_quality_or_missing_track_is_not_enrolled(recognizer, eileen):
    track_id = (
        process_frames(recognizer, [compose_frame((eileen, 320, 240, 30))] * 3)[-1]
        .faces[0]
        .track_id
    )
    assert recognizer.guidance(track_id).hint == "come closer"
    with pytest.raises(IsofaceError, match="too small; come closer"):
        recognizer.enroll_track("Eileen", track_id)
    with pytest.raises(IsofaceError, match="no track 99"):
        recognizer.enroll_track("Eileen", 99)
    assert recognizer.people() == []


def test_unknown_people_are_never_stored(rider, eileen, tmp_path):
    with Recognizer(gallery=tmp_path / "people.db") as recognizer:
        recognizer.enroll("Eileen", [eileen])
        stored = (tmp_path / "people.db").read_bytes()
        process_frames(recognizer, rider)
    assert (tmp_path / "people.db").read_bytes() == stored


def test_adaptation_raises_score_and_can_be_dropped(recognizer, rider):
    def compute_score():
        return recognizer.identify(rider[-1])[0].candidates[0].score

    recognizer.enroll("Rider", [rider[0]])
    before = compute_score()
    process_frames(recognizer, rider + rider[::-1])
    (person,) = recognizer.people()
    assert (person.has_learned, person.samples) == (True, 1)
    assert compute_score() > before
    recognizer.drop_learned("Rider")
    assert compute_score() == before


def test_match_near_threshold_does_not_adapt_reference(rider):
    # At this rate the threshold lies a little under the rider's own scores.
    with Recognizer(false_naming_rate=1e-15) as recognizer:
        recognizer.enroll("Rider", [rider[0]])
        assert ["Rider"] in get_names(process_frames(recognizer, rider[20:] + rider[:20:-1]))
        assert not recognizer.people()[0].has_learned


def test_external_gallery_changes_reach_active_tracks(eileen, tmp_path):
    path = tmp_path / "people.db"
    with Recognizer(gallery=path) as running, Recognizer(gallery=path) as writer:
        observed_names = get_names(process_frames(running, [eileen] * 5))[-1]
        for change in (
            lambda: writer.enroll("Eileen", [eileen]),
            lambda: writer.rename("Eileen", "Commander"),
            lambda: writer.forget("Commander"),
        ):
            change()
            observed_names += get_names(process_frames(running, [eileen], 4 + len(observed_names)))[
                0
            ]
    assert observed_names == [None, "Eileen", "Commander", None]


def test_forget_leaves_nothing_in_the_file_or_the_process(eileen, tmp_path):
    with Recognizer(gallery=tmp_path / "people.db") as recognizer:
        recognizer.enroll("Zebulon", [eileen])
        process_frames(recognizer, [eileen] * 5 + [np.zeros_like(eileen)])
        recognizer.forget("Zebulon")
        assert not [o for o in gc.get_objects() if type(o) is Match and o.name == "Zebulon"]
        assert not [o for o in gc.get_objects() if type(o) is Track]
        assert [event.name for event in recognizer.reset()] == [None]
        assert all(b"Zebulon" not in file.read_bytes() for file in tmp_path.iterdir())


def test_gallery_is_reembedded_for_another_pack_and_back(rider, grace, tmp_path):
    path = tmp_path / "people.db"
    with Recognizer(gallery=path) as recognizer:
        recognizer.enroll("Rider", [rider[0]])
        before = recognizer.identify(rider[5])[0].candidates
    stored = path.read_bytes()
    with pytest.raises(IsofaceError, match="use its pack"):
        Recognizer(gallery=path, pack="classic", reembed=False)
    assert path.read_bytes() == stored
    for pack in ("classic", "standard"):
        with Recognizer(gallery=path, pack=pack) as recognizer:
            (face,), (unknown_face,) = recognizer.identify(rider[5]), recognizer.identify(grace)
        assert (face.name, unknown_face.name) == ("Rider", None)
    assert face.candidates == before
    with Gallery(path) as gallery:
        assert [person.name for person in gallery.list_people()] == ["Rider"]
