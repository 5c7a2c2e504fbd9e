from types import SimpleNamespace

import pytest

from isoface import EnrollReport, Guidance, IsofaceError, Person, Result
from isoface.service import EnrollLive, EnrollmentSession
from isoface.service.dispatcher import SESSION_TIMEOUT_SECONDS, CommandDispatcher


class FakeRecognizer:
    """Returns the guidance hint `hints[track_id]` for each track, and records enrollments."""

    def __init__(self, hints):
        self.hints, self.stored = hints, []

    def find_snapshot(self, track_id):
        if track_id not in self.hints:
            return None
        return SimpleNamespace(
            track_id=track_id, guidance=Guidance(True, 0.5, self.hints[track_id])
        )

    def snapshot_track(self, track_id):
        if track_id not in self.hints:
            raise IsofaceError("There is no track.")
        return self.find_snapshot(track_id)

    def is_same_subject(self, earlier, later):
        return earlier.track_id == later.track_id

    def enroll_snapshot(self, name, snapshot, options):
        self.stored.append((name, snapshot.track_id))
        return EnrollReport(Person("p1", name, None, None, None, 1, False), 1, [], 0.5, None)


def make_result(timestamp, *heights):
    """A result with tracks 1, 2, ... of these face heights. A height of 0 omits the track."""
    faces = [
        SimpleNamespace(track_id=i, box=(0, 0, 1, height))
        for i, height in enumerate(heights, 1)
        if height
    ]
    return Result(0, timestamp, faces, [])


def test_session_waits_for_single_foreground_face_and_returns_hints():
    recognizer = FakeRecognizer({1: "look up", 2: "turn left"})
    session = EnrollmentSession(recognizer, EnrollLive(name="Ada"))
    assert session.update(make_result(0)).hint == "face the camera"
    assert session.update(make_result(1, 80, 100)).hint == "one person at a time"
    assert session.update(make_result(2, 40, 100)).hint == "turn left"
    recognizer.hints[2] = None
    assert session.update(make_result(3, 200, 100)).done
    assert not recognizer.stored
    session.finish()
    assert recognizer.stored == [("Ada", 2)]


def test_elapsed_time_uses_result_timestamps_and_ignores_rewinds():
    session = EnrollmentSession(FakeRecognizer({1: "look up"}), EnrollLive(name="Ada", seconds=3))
    assert [session.update(make_result(timestamp, 100)).done for timestamp in (50, 52, 0, 1)] == [
        False
    ] * 3 + [True]


def test_requested_track_is_not_replaced_when_lost():
    recognizer = FakeRecognizer({1: "look up", 2: None})
    session = EnrollmentSession(recognizer, EnrollLive(name="Ada", track_id=1))
    assert session.update(make_result(0, 30, 100)).track_id == 1
    del recognizer.hints[1]
    with pytest.raises(IsofaceError, match="was lost"):
        session.update(make_result(1, 0, 100))
    with pytest.raises(IsofaceError, match="has ended"):
        session.finish()
    assert not recognizer.stored


@pytest.mark.parametrize(
    ("command", "fields", "expected_error"),
    [
        ("dance", {}, "Unknown command"),
        ("forget", {}, "'name'"),
        ("forget", {"name": 3}, "'name'"),
        ("forget", {"name": "Ada", "self": 1}, "'self'"),
        ("rename", {"name": "Ada", "new_name": " "}, "empty"),
        ("enroll_track", {"name": "Ada", "track_id": True}, "'track_id'"),
        ("enroll_images", {"name": "Ada", "images": ["ada.jpg"]}, "'images'"),
        ("enroll_images", {"name": "Ada", "images": [b""] * 101}, "100"),
        ("enroll_live", {"name": "Ada", "expires": "2001-01-01"}, "passed"),
        ("enroll_live", {"name": "Ada", "consent": "a", "clear_consent": True}, "only one"),
        ("enroll_live", {"name": "Ada", "seconds": float("nan")}, "'seconds'"),
        ("enroll_live", {"name": "Ada", "track_id": 9}, "no track"),
    ],
)
def test_invalid_request_is_rejected_before_execution(command, fields, expected_error):
    with pytest.raises(IsofaceError, match=expected_error):
        CommandDispatcher(FakeRecognizer({})).handle_request(command, fields)


def test_client_or_frame_timeout_ends_session_without_enrolling():
    recognizer, now = FakeRecognizer({1: None}), 0.0
    dispatcher = CommandDispatcher(recognizer, lambda: now)
    session_id = dispatcher.handle_request("enroll_live", {"name": "Ada"})["ticket"]
    dispatcher.on_result(make_result(0, 100))
    with pytest.raises(IsofaceError, match="Another enrollment"):
        dispatcher.handle_request("enroll_live", {"name": "Ben"})
    now += SESSION_TIMEOUT_SECONDS + 1
    with pytest.raises(IsofaceError, match="has ended"):
        dispatcher.handle_request("enroll_progress", {"ticket": session_id})

    session_id = dispatcher.handle_request("enroll_live", {"name": "Ben"})["ticket"]
    now += SESSION_TIMEOUT_SECONDS
    assert (
        dispatcher.handle_request("enroll_progress", {"ticket": session_id})["hint"]
        == "face the camera"
    )
    now += 1
    with pytest.raises(IsofaceError, match="No frames"):
        dispatcher.handle_request("enroll_progress", {"ticket": session_id})
    assert not recognizer.stored


def test_cancel_after_the_enrollment_is_stored_is_an_error():
    dispatcher = CommandDispatcher(FakeRecognizer({1: None}))
    session_id = dispatcher.handle_request("enroll_live", {"name": "Ada"})["ticket"]
    dispatcher.on_result(make_result(0, 100))
    assert (
        dispatcher.handle_request("enroll_progress", {"ticket": session_id})["type"] == "enrollment"
    )
    with pytest.raises(IsofaceError, match="cannot be canceled"):
        dispatcher.handle_request("enroll_cancel", {"ticket": session_id})
