"""The services, and live enrollment."""

import cv2
import numpy as np
import pytest
from action_msgs.msg import GoalStatus
from isoface_msgs.action import EnrollLive
from rclpy.action import ActionClient
from sensor_msgs.msg import CompressedImage, Image

from support.frames import compose_frame, crop_portrait


@pytest.fixture(scope="module")
def send_goal(shared_client):
    action = ActionClient(shared_client.node, EnrollLive, "/isoface/enroll_live")

    def send_enroll_goal(**fields):
        """Returns the goal handle, a list that collects its hints, and its result future."""
        hints = []
        shared_client.wait_until(action.server_is_ready)
        goal_future = action.send_goal_async(
            EnrollLive.Goal(**fields), lambda message: hints.append(message.feedback.hint)
        )
        goal = shared_client.wait_for_result(goal_future)
        return goal, hints, goal.get_result_async()

    return send_enroll_goal


def test_enroll_track_rename_list_and_forget(client, eileen, tmp_path):
    assert client.get_labels(eileen) == ["unknown"]
    track_id = client.process_frame(eileen)[0].track_id
    metadata = {"consent": "asked at the door", "expires": "2099-05-01T12:00:00Z"}
    response = client.call_service("enroll_track", name="Eileen", track_id=track_id, **metadata)
    assert response.success, response.message
    assert client.get_labels(eileen) == ["Eileen"]

    assert client.call_service("rename", name="Eileen", new_name="Commander 柯林斯").success
    assert client.get_labels(eileen, 1) == ["Commander 柯林斯"]
    (person,) = client.call_service("list_people").people
    assert person.person_id == response.enrollment.person.person_id
    assert (person.consent, person.expires) == (metadata["consent"], "2099-05-01T12:00:00+00:00")

    assert client.call_service("forget", name="Commander 柯林斯").success
    assert not any(face.name for face in client.process_frame(eileen))
    assert client.list_people() == []
    assert not any(b"Commander" in file.read_bytes() for file in tmp_path.glob("people.db*"))
    assert client.get_labels(eileen, 20) == ["unknown"]  # a new track starts
    assert client.call_service("enroll_track", name="Nearest person").success


def test_enroll_image_reports_rejected_images(client, eileen):
    jpegs = [cv2.imencode(".jpg", item)[1].tobytes() for item in (eileen, np.zeros_like(eileen))]
    messages = [CompressedImage(data=data) for data in [*jpegs, b"not an image"]]
    report = client.call_service(
        "enroll_image", name="Eileen", compressed_images=messages
    ).enrollment
    assert report.accepted == 1
    assert [item[:7] for item in report.refused] == ["image 2", "image 3"]
    assert client.get_labels(eileen) == ["Eileen"]


def test_invalid_requests_report_error_and_leave_gallery_unchanged(client, eileen, portrait):
    client.enroll_image("Eileen", eileen)
    client.get_labels(compose_frame((portrait, 160, 240), (portrait, 480, 240)))
    tiny = Image(width=1, height=1, encoding="mono8", data=[0])
    for service, fields, expected in [
        ("forget", {"name": "Nobody"}, "Nobody"),
        ("rename", {"name": "Eileen", "new_name": " "}, "name"),
        ("enroll_track", {"name": "Ada", "track_id": 2**63}, "no track"),
        ("enroll_track", {"name": "Ada"}, "no single face"),
        ("enroll_track", {"name": "Ada", "expires": "soon"}, "expires"),
        ("enroll_track", {"name": "Ada", "expires": "2001-01-01"}, "already passed"),
        ("enroll_image", {"name": "Ada"}, "no images"),
        ("enroll_image", {"name": "Ada", "images": [Image(encoding="x")]}, "encoding"),
        ("enroll_image", {"name": "Ada", "images": [tiny] * 101}, "100"),
    ]:
        response = client.call_service(service, **fields)
        assert not response.success
        assert expected in response.message
    assert client.list_people() == ["Eileen"]


def test_two_records_of_one_person_are_merged(client, eileen):
    client.enroll_image("Eileen", eileen)
    client.enroll_image("Collins", eileen[:, ::-1].copy(), force=True)
    assert "one record" in client.call_service("merge", name="Eileen", into="Eileen").message
    response = client.call_service("merge", name="Collins", into="Eileen")
    assert (response.person.name, response.person.samples) == ("Eileen", 2), response.message
    assert client.list_people() == ["Eileen"]
    assert client.get_labels(eileen) == ["Eileen"]


def test_on_request_defers_identification_until_requested(activate_node, eileen):
    client = activate_node(on_request=True)
    client.enroll_image("Eileen", eileen)
    assert "no single face" in client.call_service("recognize").message
    assert client.get_labels(eileen) == ["pending"]
    assert "no track" in client.call_service("recognize", track_id=99).message
    track_id = client.process_frame(eileen)[0].track_id
    assert client.call_service("recognize").track_id == track_id
    assert client.get_labels(eileen) == ["Eileen"]


def test_commands_can_be_disabled(activate_node, send_goal):
    client = activate_node(commands=False)
    assert "commands:=true" in client.call_service("list_people").message
    assert "no track" in client.call_service("recognize", track_id=1).message
    assert "commands:=true" in client.wait_for_result(send_goal(name="Ada")[2]).result.message


def test_live_enrollment_sends_hints_then_stores_person(client, send_goal, carphone):
    _, hints, result_future = send_goal(name="Ben", timeout=3.0)
    portraits = [crop_portrait(frame, 86, 64, 58) for frame in carphone]
    distant_frame = compose_frame((portraits[0], 320, 240, 30))
    client.wait_until(
        lambda: any("closer" in hint for hint in hints), lambda: client.process_frame(distant_frame)
    )
    assert client.list_people() == []
    frames = [
        compose_frame((crop, 320, 240, min(30 + 3 * i, 120))) for i, crop in enumerate(portraits)
    ]
    remaining = iter(frames)
    client.wait_until(result_future.done, lambda: client.process_frame(next(remaining, frames[-1])))
    assert result_future.result().status == GoalStatus.STATUS_SUCCEEDED, (
        result_future.result().result.message
    )
    assert any(hint.startswith(("turn", "look")) for hint in hints)
    assert result_future.result().result.enrollment.person.name == "Ben"
    assert client.get_labels(frames[-1]) == ["Ben"]


def test_live_enrollment_is_exclusive_and_can_be_canceled(client, send_goal, eileen):
    goal, hints, result_future = send_goal(name="Eileen")
    client.process_until(eileen, lambda: hints)
    second = client.wait_for_result(send_goal(name="Ada")[2])
    assert second.status == GoalStatus.STATUS_ABORTED
    assert "Another live enrollment" in second.result.message
    assert client.wait_for_result(goal.cancel_goal_async()).goals_canceling
    assert client.wait_for_result(result_future).status == GoalStatus.STATUS_CANCELED
    client.process_frame(eileen, skip_count=900)
    assert client.list_people() == []


def test_live_enrollment_aborts_on_track_loss_or_deactivation(client, send_goal, eileen):
    _, hints, result_future = send_goal(
        name="Eileen", track_id=client.process_frame(eileen)[0].track_id
    )
    client.process_until(eileen, lambda: hints)
    client.process_until(np.zeros_like(eileen), result_future.done)
    assert "was lost" in result_future.result().result.message

    _, hints, result_future = send_goal(name="Eileen")
    client.process_until(eileen, lambda: hints)
    client.change_state("deactivate")
    assert "deactivated" in client.wait_for_result(result_future).result.message
    assert "not active" in client.wait_for_result(send_goal(name="Eileen")[2]).result.message
    assert client.list_people() == []


def test_live_enrollment_aborts_on_camera_timeout(activate_node, send_goal):
    client = activate_node(camera_timeout=0.1)
    response = client.wait_for_result(send_goal(name="Eileen")[2])
    assert response.status == GoalStatus.STATUS_ABORTED
    assert "No frames" in response.result.message
