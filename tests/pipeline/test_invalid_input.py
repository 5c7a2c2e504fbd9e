from datetime import date, timedelta

import numpy as np
import pytest

from isoface import IsofaceError, Recognizer
from isoface.gallery import Gallery
from support.frames import compose_frame, get_names, process_frames


def test_a_generator_may_reuse_its_buffer(recognizer, eileen, grace):
    def generate_frames():
        buffer = np.empty_like(eileen)
        for image in (eileen, eileen[:, ::-1], grace):
            buffer[:] = image
            yield buffer

    report = recognizer.enroll("Eileen", generate_frames())
    assert (report.accepted, [rejected.source for rejected in report.refused]) == (2, ["image 3"])
    assert [recognizer.identify(face)[0].name for face in (eileen, grace)] == ["Eileen", None]
    with pytest.raises(IsofaceError, match="no images"):
        recognizer.enroll("Empty", iter([]))


def test_reset_omits_name_of_externally_erased_person(eileen, tmp_path):
    with Recognizer(gallery=tmp_path / "people.db") as recognizer:
        recognizer.enroll("Eileen", eileen)
        assert get_names(process_frames(recognizer, [compose_frame((eileen, 320, 240))])) == [
            ["Eileen"]
        ]
        with Gallery(tmp_path / "people.db") as other:
            other.forget_person("Eileen")
        assert [(e.kind, e.name, e.person_id) for e in recognizer.reset()] == [("lost", None, None)]


def test_metadata_of_wrong_type_is_rejected(recognizer, eileen):
    for options, label in [
        ({"name": 7}, "name"),
        ({"consent": True}, "consent note"),
        ({"expires": "2999-01-01"}, "expiry"),
        ({"expires": date(2999, 1, 1)}, "expiry"),
        ({"expires": timedelta(days=1)}, "expiry"),
    ]:
        with pytest.raises(IsofaceError, match=f"The {label} cannot be"):
            recognizer.enroll(**{"name": "Eileen", "images": eileen} | options)
    with pytest.raises(IsofaceError, match="give a string"):
        recognizer.forget(None)
    assert recognizer.people() == []


def test_path_as_settings_is_rejected():
    with pytest.raises(IsofaceError, match="gallery="):
        Recognizer("people.db")


def test_min_face_that_would_exhaust_memory_is_rejected():
    with pytest.raises(IsofaceError, match=r"min_face.* 8"):
        Recognizer(min_face=1)
