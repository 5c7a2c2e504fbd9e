"""Duplicate faces and names, back end failures, metadata, and withdrawn names."""

import unicodedata
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timezone

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from isoface import IsofaceError
from isoface.backends.errors import BackendError
from isoface.backends.onnx_runner import OnnxRunner
from isoface.gallery.validation import fold_name
from support.frames import compose_frame, get_events, process_frames


def test_enrolled_face_is_rejected_under_a_second_name(recognizer, rider):
    people = [recognizer.enroll("Alex", rider[0]).person]
    track_id = process_frames(recognizer, rider[50:60])[-1].faces[0].track_id
    with pytest.raises(IsofaceError, match="matches the enrolled 'Alex'"):
        recognizer.enroll("Alec", rider[60])
    with pytest.raises(IsofaceError, match="matches the enrolled 'Alex'"):
        recognizer.enroll_track("Alec", track_id)
    assert recognizer.people() == people


def test_concurrent_enrollments_of_one_face_store_one_person(recognizer, eileen):
    with ThreadPoolExecutor(2) as pool:
        futures = [pool.submit(recognizer.enroll, name, eileen) for name in ("Alex", "Alec")]
    assert sorted(future.exception() is None for future in futures) == [False, True]
    assert len(recognizer.people()) == 1


def test_equivalent_names_are_taken(recognizer, eileen, grace):
    recognizer.enroll("Zoë Li", eileen)
    recognizer.enroll("Grace", grace)
    for name in ("ZOË LI", "Zoë  Li", "Zoë\u00a0Li", "ZoëLi", "\uff3aoë Li", "Zo\u200bë Li"):
        with pytest.raises(IsofaceError, match="is taken"):
            recognizer.enroll(name, eileen, force=True)
        with pytest.raises(IsofaceError, match="is taken"):
            recognizer.rename("Grace", name)
    recognizer.rename("Zoë Li", "ZOË LI")
    recognizer.rename("Grace", "Zoe Li")


@settings(max_examples=200, derandomize=True, deadline=None)
@given(st.text(max_size=8), st.sampled_from(["NFC", "NFD", "NFKC", "NFKD"]))
def test_folded_name_ignores_unicode_form_and_surrounding_spaces(name, form):
    assert fold_name(f"{unicodedata.normalize(form, name)} ") == fold_name(name)


def test_backend_failure_aborts_enrollment(recognizer, eileen, monkeypatch):
    def generate_images():
        yield eileen
        with monkeypatch.context() as patch:
            patch.setattr(OnnxRunner, "run", raise_backend_error)
            yield eileen
        yield eileen

    def raise_backend_error(*_):
        raise BackendError("The GPU failed")

    images = generate_images()
    with pytest.raises(BackendError, match="The GPU failed"):
        recognizer.enroll("Eileen", images)
    images.close()
    assert recognizer.people() == []


def test_metadata_is_retained_unless_explicitly_cleared(recognizer, eileen):
    def enroll_with(**options):
        person = recognizer.enroll("Eileen", eileen, **options).person
        assert recognizer.people() == [person]
        return person.consent, person.expires

    expires = datetime(2999, 1, 1, tzinfo=timezone.utc)
    assert (
        enroll_with(consent="signed", expires=expires)
        == enroll_with(consent=" ")
        == ("signed", expires)
    )
    assert enroll_with(expires="never") == ("signed", None)
    assert enroll_with(clear_consent=True) == (None, None)


def test_withdrawn_event_reports_a_name_that_the_track_loses(recognizer, eileen):
    recognizer.enroll("Eileen", eileen)
    process_frames(recognizer, [compose_frame((eileen, 160, 240, 70))] * 4)
    recognizer.enroll("Twin", eileen, force=True)
    recognizer.enroll("Eileen", eileen[:, ::-1], force=True)
    results = process_frames(recognizer, [compose_frame((eileen, 160, 240, 70))] * 3, 4)
    assert results[-1].faces[0].name != "Eileen"
    assert get_events(results)[0] == ("withdrawn", 1, "Eileen")


def test_events_reproduce_the_name_of_every_face_in_every_frame(recognizer, eileen, grace):
    recognizer.enroll("Eileen", eileen)
    recognizer.enroll("Grace", grace)
    portraits = [eileen] * 5 + [grace] * 5 + [np.uint8(eileen / 2 + grace / 2)] * 3 + [eileen] * 5
    results = process_frames(
        recognizer, [compose_frame((portrait, 320, 240, 30)) for portrait in portraits]
    )
    names_by_track = {}
    for result in results:
        for event in result.events:
            if event.kind == "withdrawn":
                assert names_by_track[event.track_id] == event.name
            names_by_track[event.track_id] = event.name if event.kind == "recognized" else None
        assert [face.name for face in result.faces] == [
            names_by_track[face.track_id] for face in result.faces
        ]
    assert "withdrawn" in {kind for kind, _, _ in get_events(results)}
