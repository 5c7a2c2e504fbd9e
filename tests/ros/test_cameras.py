"""Camera input: encodings, QoS, invalid frames and timeouts."""

import cv2
import numpy as np
import pytest
from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus
from sensor_msgs.msg import CameraInfo, CompressedImage, Image

from isoface import Recognizer
from isoface.backends import choose_backend
from isoface.geometry.camera import Camera
from isoface.media.raw_frames import decode_image_message
from isoface_ros.image_subscriber import to_camera
from support.frames import process_frames
from support.ros_client import CAMERA_TOPIC, get_status_values

ENCODERS = {
    "bgr8": lambda bgr: bgr,
    "rgb8": lambda bgr: bgr[..., ::-1],
    "bgra8": lambda bgr: cv2.cvtColor(bgr, cv2.COLOR_BGR2BGRA),
    "rgba8": lambda bgr: cv2.cvtColor(bgr, cv2.COLOR_BGR2RGBA),
    "mono8": lambda bgr: cv2.cvtColor(bgr, cv2.COLOR_BGR2GRAY),
    "mono16": lambda bgr: (ENCODERS["mono8"](bgr).astype(int) << 8).astype(">u2"),
    "yuv422_yuy2": lambda bgr: cv2.cvtColor(bgr, cv2.COLOR_BGR2YUV_YUYV),
    "yuv422": lambda bgr: cv2.cvtColor(bgr, cv2.COLOR_BGR2YUV_UYVY),
    "nv12": lambda bgr: i420_to_nv12(cv2.cvtColor(bgr, cv2.COLOR_BGR2YUV_I420), len(bgr)),
}


def i420_to_nv12(planes, height):
    return np.vstack([planes[:height], planes[height:].reshape(2, -1).T.reshape(height // 2, -1)])


def make_raw_message(bgr, encoding, padding=0):
    array = np.ascontiguousarray(ENCODERS[encoding](bgr))
    rows = np.pad(array.reshape(len(array), -1).view("u1"), ((0, 0), (0, padding)), "edge")
    height, width = bgr.shape[:2]
    message = Image(
        height=height, width=width, encoding=encoding, step=rows.shape[1], is_bigendian=1
    )
    message.data.frombytes(rows.tobytes())
    return message


def make_compressed_message(bgr, suffix):
    message = CompressedImage(format=suffix[1:])
    message.data.frombytes(cv2.imencode(suffix, bgr)[1].tobytes())
    return message


def wait_for_status(client, reports, condition, on_poll=lambda: None):
    def find_statuses():
        return [report.status[0] for report in reports if condition(report.status[0])]

    return client.wait_until(find_statuses, on_poll)[0]


def test_all_encodings_are_decoded_and_identified(client, eileen):
    client.enroll_image("Eileen", eileen)
    debug_images = client.collect_messages(Image, "/isoface/debug_image")
    client.process_until(eileen, lambda: debug_images)
    for encoding in ENCODERS:
        for padding in (0, 24):
            message = make_raw_message(eileen, encoding, padding)
            client.process_frame(np.zeros_like(eileen), skip_count=90)  # ends the track
            assert client.get_labels(message, 3) == ["Eileen"], (encoding, padding)
            client.wait_until(lambda: debug_images[-1].header == client.identities[-1].header)
            expected = eileen if "mono" not in encoding else ENCODERS["mono8"](eileen)[..., None]
            error = np.abs(decode_image_message(debug_images[-1]).astype(int) - expected)[
                180:300, 280:360
            ]
            assert np.median(error) <= 2, (encoding, padding)


def test_rgb_frame_results_match_the_library(client, tmp_path, carphone):
    frames = [cv2.resize(frame, None, fx=2, fy=2) for frame in carphone[:1] + carphone[60:66]]
    client.enroll_image("Ben", frames[0])
    actual = [client.process_frame(make_raw_message(frame, "rgb8"))[0] for frame in frames[1:]][-1]
    with Recognizer(gallery=tmp_path / "people.db") as recognizer:
        (expected,) = process_frames(recognizer, frames[1:])[-1].faces
    assert (actual.name, actual.confidence) == ("Ben", pytest.approx(expected.confidence, abs=1e-4))
    assert (actual.quality, actual.yaw_deg) == pytest.approx(
        (expected.quality, expected.yaw), abs=1e-3
    )


def test_compressed_frames(activate_node, eileen):
    client = activate_node(image_compressed=True)
    client.enroll_image("Eileen", eileen)
    camera = client.node.create_publisher(CompressedImage, f"{CAMERA_TOPIC}/compressed", 1)
    for suffix in (".jpg", ".png"):
        client.publish_frame(CompressedImage(format="jpeg", data=b"\xff\xd8 truncated"), camera)
        faces = [
            client.process_frame(make_compressed_message(eileen, suffix), camera) for _ in range(3)
        ]
        assert [face.name for face in faces[-1]] == ["Eileen"]
    client.node.destroy_publisher(camera)


def test_default_qos_receives_from_reliable_publisher(client, eileen):
    camera = client.node.create_publisher(Image, CAMERA_TOPIC, 1)
    assert len(client.process_frame(eileen, camera)) == 1
    client.node.destroy_publisher(camera)


def test_qos_mismatch_logs_topic_and_publisher_qos(activate_node, node_process, eileen):
    client = activate_node(reliability="reliable", camera_timeout=0.1)
    expected = (
        f"No frames on {CAMERA_TOPIC}: test_client offers sensor_msgs/msg/Image as best_effort"
    )
    client.wait_until(
        lambda: f"{expected}, and isoface requests Image as reliable" in node_process.log
    )
    camera = client.node.create_publisher(Image, CAMERA_TOPIC, 1)
    assert len(client.process_frame(eileen, camera)) == 1
    client.node.destroy_publisher(camera)


def test_topic_without_publisher_logs_available_image_topics(activate_node, node_process):
    client = activate_node(image_compressed=True, camera_timeout=0.1)
    client.wait_until(
        lambda: f"has no publisher; set image:= to one of {CAMERA_TOPIC}." in node_process.log
    )


def test_invalid_frames_are_skipped_and_track_persists(client, node_process, eileen):
    reports = client.collect_messages(DiagnosticArray, "/diagnostics")
    (before,) = client.process_frame(eileen)
    truncated, unsupported, bad_step = (make_raw_message(eileen, "bgr8") for _ in range(3))
    del truncated.data[1000:]
    unsupported.encoding, bad_step.step = "32FC1", 7
    invalid_messages = [
        truncated,
        unsupported,
        bad_step,
        Image(),
        Image(width=2**32 - 1, height=9, encoding="rgb8"),
    ]
    for message in invalid_messages:
        client.publish_frame(message)
        assert [face.track_id for face in client.process_frame(eileen)] == [before.track_id]
    warning = wait_for_status(
        client,
        reports,
        lambda status: "Skipped" in status.message,
        lambda: client.publish_frame(Image()),
    )
    assert warning.level == DiagnosticStatus.WARN
    assert int(get_status_values(warning)["frames_bad"]) > 0
    assert f"Skipped a frame of {CAMERA_TOPIC}." in node_process.log


def test_camera_timeout_ends_tracks_and_recovers(activate_node, eileen):
    client = activate_node(camera_timeout=0.5)
    reports = client.collect_messages(DiagnosticArray, "/diagnostics")
    (before,) = client.process_frame(eileen)
    outage = wait_for_status(
        client,
        reports,
        lambda status: (
            status.level == status.ERROR and get_status_values(status)["frames_received"] != "0"
        ),
    )
    assert CAMERA_TOPIC in outage.message
    client.wait_until(
        lambda: ("lost", before.face_id) in [(e.kind, e.face_id) for e in client.events]
    )
    client.wait_until(lambda: not client.identities[-1].identities)
    assert client.process_frame(eileen)[0].track_id > before.track_id
    report = get_status_values(
        wait_for_status(
            client,
            reports,
            lambda status: status.level == status.OK and get_status_values(status)["faces"] == "1",
            lambda: client.process_frame(eileen),
        )
    )
    assert min(float(report["rate_hz"]), float(report["latency_mean_ms"])) > 0
    assert report["backend"] == choose_backend("auto", 1).name


def test_burst_processes_latest_frame_and_counts_drops(client, portrait):
    reports = client.collect_messages(DiagnosticArray, "/diagnostics")
    multi_face_message = make_raw_message(np.tile(portrait[40:200, 40:200], (3, 4, 1)), "mono8")
    client.process_frame(multi_face_message)
    for _ in range(40):
        last = client.publish_frame(multi_face_message)
    client.wait_until(lambda: client.identities[-1].header == last.header)
    processed_count = str(len(client.identities))
    report = get_status_values(
        wait_for_status(
            client,
            reports,
            lambda status: get_status_values(status)["frames_processed"] == processed_count,
        )
    )
    assert (
        int(report["frames_dropped"]) == int(report["frames_received"]) - int(processed_count) > 0
    )


def test_processing_rate_skips_frames(activate_node, eileen):
    client = activate_node(processing_rate=0.01)
    reports = client.collect_messages(DiagnosticArray, "/diagnostics")
    client.process_frame(eileen)
    small = eileen[:8, :8]
    report = wait_for_status(
        client,
        reports,
        lambda status: int(get_status_values(status)["frames_received"]) > 9,
        lambda: client.publish_frame(small),
    )
    assert (
        get_status_values(report)["frames_processed"],
        get_status_values(report)["frames_dropped"],
    ) == ("1", "0")


def test_frames_with_no_timestamp_and_no_frame_id(client, eileen):
    message = make_raw_message(eileen, "bgr8")
    client.process_frame(eileen)
    client.camera.publish(message)
    client.wait_until(lambda: client.identities[-1].header.frame_id == "camera")
    assert len(client.identities[-1].identities) == 1


def test_rectified_topic_uses_projection_matrix():
    info = CameraInfo(width=640, height=480, distortion_model="equidistant", d=[0.1, 0.0, 0.0, 0.0])
    info.k[:] = [300, 0, 321, 0, 300, 242, 0, 0, 1]
    info.p[:] = [250, 0, 330, -9, 0, 251, 235, 0, 0, 0, 1, 0]
    assert to_camera(info, "/left/image_rect_color") == Camera(640, 480, 250, 251, 330, 235)
    raw = Camera(640, 480, 300, 300, 321, 242, (0.1, 0, 0, 0), "equidistant")
    assert to_camera(info, "/direct/image_raw") == raw
