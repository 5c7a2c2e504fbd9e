import pytest

from isoface import IsofaceError, Recognizer
from isoface.recognition.matcher import Matcher
from support.frames import compose_frame, get_events, get_names, process_frames, sort_left_to_right


@pytest.fixture
def on_request_recognizer(eileen, grace):
    with Recognizer(on_request=True) as recognizer:
        recognizer.enroll("Eileen", [eileen])
        recognizer.enroll("Grace", [grace])
        yield recognizer


def test_tracks_are_not_matched_until_requested(on_request_recognizer, eileen, grace, monkeypatch):
    frame = compose_frame((eileen, 160, 240), (grace, 480, 240))
    with monkeypatch.context() as patch:
        patch.delattr(Matcher, "rank_candidates")
        before = process_frames(on_request_recognizer, [frame] * 80)
    faces = sort_left_to_right(before[-1].faces)
    assert [(f.status, f.reason, f.candidates, f.confidence) for f in faces] == [
        ("pending", "not requested", [], 0)
    ] * 2
    on_request_recognizer.recognize(faces[1].track_id)
    after = process_frames(on_request_recognizer, [frame] * 3, 80)
    assert get_names(after) == [[None, "Grace"]] * 3
    assert get_events(after) == [("recognized", faces[1].track_id, "Grace")]


def test_a_request_ends_with_its_track(on_request_recognizer, eileen, grace):
    track_id = (
        process_frames(on_request_recognizer, [compose_frame((eileen, 320, 240))] * 3)[-1]
        .faces[0]
        .track_id
    )
    on_request_recognizer.recognize(track_id)
    assert get_names(
        process_frames(on_request_recognizer, [compose_frame((eileen, 320, 240))], 3)
    ) == [["Eileen"]]
    assert (
        get_names(process_frames(on_request_recognizer, [compose_frame((grace, 320, 240))] * 40, 4))
        == [[None]] * 40
    )
    with pytest.raises(IsofaceError, match="no track"):
        on_request_recognizer.recognize(track_id)
