"""The contract of REP-155."""

import json
import re
from pathlib import Path

import cv2
import numpy as np
import pytest
from ament_index_python import get_package_share_path
from hri_msgs.msg import FacialLandmarks, IdsList, IdsMatch, NormalizedRegionOfInterest2D
from sensor_msgs.msg import Image

from isoface import Recognizer
from isoface.geometry.mesh import KEYPOINT_WEIGHTS
from isoface.media.raw_frames import decode_image_message
from support.frames import compose_frame

TYPE_HASHES = {  # of the upstream packages
    "hri_msgs/IdsList": ("7e0812d1ac945c98fd3e393568d581ad0ab567f37b24eff633eab778c1bfe62d"),
    "hri_msgs/IdsMatch": ("1c649d4a87ca2d4fe5f606395e83a863640e411c9192dfda6d399a68019966f0"),
    "hri_msgs/NormalizedRegionOfInterest2D": (
        "2e50c93f1ca166ee77af9a5424dc951ae4e452b740162a7f83c082d917dcaff5"
    ),
    "hri_msgs/NormalizedPointOfInterest2D": (
        "cc1d2f720c82afeb850ff1dbf66f41ecb7caf19f842987f1247e66160cf03953"
    ),
    "hri_msgs/FacialLandmarks": (
        "f1d6b0ba159f4d6be1632e5dfc9cb79ce5e35da73888da2a4789bd9b35112a63"
    ),
    "tf2_msgs/TFMessage": ("e369d0f05a23ae52508854b66f6aa0437f3449d652e8cbf22d5abe85d020f087"),
}


def list_face_topics(client):
    topics = client.node.get_publisher_names_and_types_by_node("isoface", "/")
    return [name for name, _ in topics if re.match(r"/humans/faces/\w+/", name)]


@pytest.mark.parametrize("type_name", TYPE_HASHES)
def test_stub_type_hashes_match_upstream(type_name):
    package, name = type_name.split("/")
    description = json.loads((get_package_share_path(package) / f"msg/{name}.json").read_text())
    hashes = {entry["type_name"]: entry["hash_string"] for entry in description["type_hashes"]}
    assert hashes[f"{package}/msg/{name}"] == f"RIHS01_{TYPE_HASHES[type_name]}"


def test_per_face_topics(client, portrait):
    frame = compose_frame((portrait, 400, 200, 150, 25))
    tracked = client.collect_messages(IdsList, "/humans/faces/tracked")
    client.process_until(frame, lambda: tracked)
    (face_id,) = tracked[-1].ids
    assert re.fullmatch("[a-z][a-z0-9]+", face_id)
    message_types = {
        "roi": NormalizedRegionOfInterest2D,
        "landmarks": FacialLandmarks,
        "cropped": Image,
        "aligned": Image,
    }
    received = [
        client.collect_messages(message_type, f"/humans/faces/{face_id}/{name}")
        for name, message_type in message_types.items()
    ]
    client.process_until(frame, lambda: all(received))
    box, header = client.process_frame(frame)[0].box, client.identities[-1].header
    client.wait_until(
        lambda: all(messages[-1].header == header for messages in [tracked, *received])
    )
    roi, landmarks, cropped, aligned = (messages[-1] for messages in received)

    corners = [box.x_offset, box.y_offset, box.x_offset + box.width, box.y_offset + box.height]
    roi_corners = np.multiply([roi.xmin, roi.ymin, roi.xmax, roi.ymax], (640, 480) * 2)
    np.testing.assert_allclose(roi_corners, corners, atol=0.51)

    assert (landmarks.width, landmarks.height) == (640, 480)
    assert [point.c for point in landmarks.landmarks] == [1] * 68 + [0, 0]
    points = np.array([(point.x * 640, point.y * 480) for point in landmarks.landmarks])
    right_eye, left_eye, chin = points[36:42].mean(axis=0), points[42:48].mean(axis=0), points[8]
    np.testing.assert_allclose(points[68:], [right_eye, left_eye], atol=2)
    assert right_eye[0] < left_eye[0]
    assert chin[1] > left_eye[1] + 50

    assert {(crop.encoding, crop.width, crop.height) for crop in (cropped, aligned)} == {
        ("bgr8", 128, 128)
    }
    columns = np.flatnonzero(decode_image_message(cropped).any(axis=(0, 2)))
    assert len(columns) == pytest.approx(128 * box.width / box.height, abs=3)
    assert columns[0] == 127 - columns[-1] > 0
    with Recognizer() as recognizer:
        (aligned_face,) = recognizer.identify(decode_image_message(aligned))
    dx, dy, _ = (KEYPOINT_WEIGHTS[1] - KEYPOINT_WEIGHTS[0]) @ aligned_face.landmarks
    assert abs(dy / dx) < 0.07

    topics = client.node.get_topic_names_and_types()
    assert not [name for name, _ in topics if name.startswith("/humans/persons")]
    client.change_state("deactivate")
    client.wait_until(lambda: tracked[-1].ids == [])
    client.wait_until(lambda: not list_face_topics(client))


def test_match_is_retracted_when_face_is_lost_or_forgotten(activate_node, eileen):
    client = activate_node(deterministic_ids=True)
    person = client.enroll_image("Eileen", eileen)
    matches = client.collect_messages(IdsMatch, "/humans/candidate_matches")
    client.process_until(eileen, lambda: matches)
    match = matches[0]
    assert (match.id1, match.id1_type) == (person.person_id, 1)
    assert (match.id2, match.id2_type) == ("f00000", 2)
    assert 0.5 < match.confidence <= 1
    client.process_frame(np.zeros_like(eileen), skip_count=90)
    client.wait_until(lambda: matches[-1].confidence == 0)
    assert (matches[-1].id1, matches[-1].id2) == (person.person_id, "f00000")

    client.process_until(eileen, lambda: matches[-1].confidence > 0.5)
    client.call_service("forget", name="Eileen")
    client.process_frame(eileen)
    client.wait_until(lambda: matches[-1].confidence == 0)
    assert (matches[-1].id1, matches[-1].id2) == (person.person_id, "f00001")


def test_image_scale_excludes_small_faces(activate_node, portrait):
    client = activate_node(image_scale=0.2)
    assert (
        len(client.get_labels(compose_frame((portrait, 120, 240, 40), (portrait, 420, 240, 180))))
        == 1
    )


def test_1000_tracks_leak_no_publishers_or_resources(client, node_process, portrait):
    multi_face_frame = np.tile(
        cv2.resize(portrait[40:200, 50:190], None, fx=0.5, fy=0.5), (5, 8, 1)
    )
    proc_directory = Path(f"/proc/{node_process.process.pid}")

    def measure_after_tracks(track_count):
        """The node's megabytes, threads and open files after `track_count` tracks have ended."""
        while sum(event.kind == "lost" for event in client.events) < track_count:
            assert client.process_frame(multi_face_frame)
            client.process_frame(np.zeros_like(multi_face_frame), skip_count=90)
        client.wait_until(lambda: not list_face_topics(client))
        megabytes = (
            int(re.search(r"RssAnon:\s*(\d+)", (proc_directory / "status").read_text())[1]) / 1024
        )
        return np.array(
            [megabytes, *(len([*(proc_directory / n).iterdir()]) for n in ("task", "fd"))]
        )

    faces = client.process_frame(multi_face_frame)
    client.wait_until(lambda: len(list_face_topics(client)) >= 4 * len(faces) > 0)
    baseline = measure_after_tracks(200)
    growth = measure_after_tracks(1000) - baseline
    assert (growth < (20, 3, 3)).all(), growth
    ids = [event.face_id for event in client.events if event.kind == "appeared"]
    assert len(ids) == len(set(ids)) >= 1000
