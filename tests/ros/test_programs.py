"""Lifecycle, parameters, and the executables from startup to SIGINT."""

import os
import signal
import subprocess

import cv2
from diagnostic_msgs.msg import DiagnosticArray
from lifecycle_msgs.msg import Transition
from rcl_interfaces.srv import DescribeParameters

from isoface.geometry.camera import Camera
from isoface.media.camera_info import format_camera_info
from isoface.settings import Settings
from support.ros_client import TIMEOUT_SECONDS, NodeClient, get_status_values


def test_lifecycle(client, eileen):
    client.enroll_image("Eileen", eileen)
    (first,) = client.process_frame(eileen)
    # Transition 1 is configure, which is invalid in the active state.
    assert not client.call_service("change_state", transition=Transition(id=1)).success
    assert client.change_state("deactivate")
    client.wait_until(lambda: client.events and client.events[-1].kind == "lost")
    client.wait_until(lambda: not client.identities[-1].identities)
    client.wait_until(lambda: not client.camera.get_subscription_count())
    assert (client.state, client.list_people()) == ("inactive", ["Eileen"])
    assert client.change_state("activate")
    assert client.process_frame(eileen)[0].track_id > first.track_id
    assert client.change_state("deactivate", "cleanup")
    assert "not active" in client.call_service("list_people").message
    client.wait_until(lambda: not client.node.count_publishers("/isoface/identities"))
    assert client.change_state("configure", "activate")
    assert client.get_labels(eileen) == ["Eileen"]
    assert client.process_frame(eileen)[0].face_id != first.face_id


def test_parameters_are_described_and_validated(client, node_process):
    names = [*Settings.model_fields, "autostart", "processing_rate", "image_compressed"]
    descriptors = client.call_service(
        "describe_parameters", DescribeParameters, names=names
    ).descriptors
    assert [descriptor.name for descriptor in descriptors if descriptor.description] == names
    assert "deactivate it" in client.set_parameters(min_face=40)[0].reason

    client.change_state("deactivate", "cleanup")
    invalid = {"min_face": -1, "reliability": "sure", "streams": ["smell"], "learn": "perhaps"}
    for name, result in zip(invalid, client.set_parameters(**invalid), strict=True):
        assert not result.successful
        assert f"'{name}'" in result.reason
    assert all(
        result.successful for result in client.set_parameters(field_of_view=65, pack="missing")
    )
    assert not client.change_state("configure")
    assert client.state == "unconfigured"
    assert "'missing'" in node_process.log


def test_camera_recognizer_and_greeter_work_without_hri_msgs(
    spawn_node, carphone_path, carphone, tmp_path
):
    cv2.imwrite(str(tmp_path / "ben.png"), cv2.resize(carphone[0], None, fx=2, fy=2))
    subprocess.run(["isoface", "enroll", "Ben", tmp_path / "ben.png"], check=True)
    calibration = Camera(176, 144, 500.0, 500.0, 88.0, 72.0)
    (tmp_path / "lens.yaml").write_text(format_camera_info(calibration, "eye"))
    paths = [path for path in os.environ["PYTHONPATH"].split(":") if "hri_msgs" not in path]
    remaps = ("__ns:=/r2", "image:=eye/image/compressed")
    node = spawn_node("recognizer", *remaps, env={"PYTHONPATH": ":".join(paths)}, min_fase=3)
    greeter = spawn_node("greeter", *remaps)
    camera = spawn_node("camera", *remaps, source=carphone_path, camera_info=tmp_path / "lens.yaml")
    client = NodeClient("/r2/isoface")
    reports = client.collect_messages(DiagnosticArray, "/diagnostics")
    client.wait_until(lambda: "Hello! Ben is 1." in greeter.log)
    client.wait_until(
        lambda: reports and get_status_values(reports[-1].status[0])["calibrated"] == "True"
    )
    assert "ROS4HRI is off" in node.log
    assert "Ignoring 'min_fase'" in node.log

    assert node.stop_and_wait() == 0
    client.wait_until(lambda: "Goodbye, Ben." in greeter.log)
    client.wait_until(lambda: client.identities and not client.identities[-1].identities)
    assert (camera.stop_and_wait(signal.SIGTERM), greeter.stop_and_wait()) == (0, 0)
    assert "Traceback" not in node.log + camera.log + greeter.log
    client.node.destroy_node()


def test_startup_failure_logs_cause_without_traceback(spawn_node, tmp_path):
    (tmp_path / "notes.txt").write_text("Not a gallery. " * 100)
    failures = {
        "notes.txt": spawn_node("recognizer", "__ns:=/a", gallery=tmp_path / "notes.txt"),
        "'threads'": spawn_node("recognizer", "__ns:=/b", threads=0),
        "no source 'missing.mp4'": spawn_node("camera", source="missing.mp4"),
    }
    for expected, node_process in failures.items():
        assert node_process.process.wait(TIMEOUT_SECONDS) == 1
        assert expected in node_process.log
        assert "Traceback" not in node_process.log


def test_shutdown_transition(spawn_node):
    node, client = spawn_node("recognizer", "__ns:=/c"), NodeClient("/c/isoface")
    assert client.state == "active"
    assert client.change_state("shutdown")
    assert client.state == "finalized"
    client.wait_until(lambda: not client.node.count_publishers("/c/isoface/identities"))
    assert node.stop_and_wait() == 0
    client.node.destroy_node()
