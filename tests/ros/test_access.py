"""Access control for commands, and that commands do not block frame processing."""

import sqlite3
from contextlib import closing

import pytest
from isoface_msgs import srv

from isoface_ros.access import is_domain_restricted
from support.ros_client import NodeClient


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ("", False),
        ("AUTOMATIC_DISCOVERY_RANGE=SUBNET", False),
        ("AUTOMATIC_DISCOVERY_RANGE=LOCALHOST", True),
        ("AUTOMATIC_DISCOVERY_RANGE=LOCALHOST DISTRO=humble", False),
        ("AUTOMATIC_DISCOVERY_RANGE=LOCALHOST STATIC_PEERS=localhost;laptop", False),
        ("LOCALHOST_ONLY=1 DISTRO=humble", True),
        ("LOCALHOST_ONLY=1 DISTRO=kilted", False),
        ("LOCALHOST_ONLY=1 DISCOVERY_SERVER=server:11811", False),
        ("SECURITY_ENABLE=true", False),
        ("SECURITY_ENABLE=true SECURITY_STRATEGY=Enforce", True),
    ],
)
def test_domain_restriction(variables, expected):
    environment = dict(
        f"ROS_{variable}".split("=") for variable in ["DISTRO=jazzy", *variables.split()]
    )
    assert is_domain_restricted(environment) is expected


def test_commands_are_rejected_by_default_on_unrestricted_domain(activate_node):
    client = activate_node(commands="")
    for service in ("list_people", "forget", "enroll_image", "enroll_track", "merge", "rename"):
        response = client.call_service(service)
        assert not response.success
        assert "commands:=true" in response.message


def test_commands_are_allowed_by_default_with_local_discovery(spawn_node, tmp_path):
    variables = {"ROS_AUTOMATIC_DISCOVERY_RANGE": "LOCALHOST"}
    spawn_node("recognizer", "__ns:=/local", env=variables, gallery=tmp_path / "people.db")
    # A distinct name: destroying a second "test_client" would hide the first from the ROS graph.
    local_client = NodeClient("/local/isoface", "local_client")
    try:
        local_client.wait_until(lambda: local_client.state == "active")
        assert local_client.call_service("list_people").success
    finally:
        local_client.node.destroy_node()


def test_frames_continue_while_a_service_waits_for_the_gallery(client, eileen, tmp_path):
    client.enroll_image("Eileen", eileen)
    with closing(sqlite3.connect(tmp_path / "people.db", isolation_level=None)) as connection:
        connection.execute("BEGIN EXCLUSIVE")
        future = client._get_service_client("forget", srv.Forget).call_async(
            srv.Forget.Request(name="Eileen")
        )
        assert client.get_labels(eileen) == ["Eileen"]
        assert not future.done()
    assert client.wait_for_result(future).success


def test_enrollment_flags_reach_the_gallery(client, eileen):
    client.enroll_image("Eileen", eileen, consent="signed", expires="2999-01-01")
    retained = client.enroll_image("Eileen", eileen)
    assert (retained.consent, retained.expires[:3]) == ("signed", "299")
    cleared = client.enroll_image("Eileen", eileen, clear_consent=True, expires="never")
    assert (cleared.consent, cleared.expires) == ("", "")
    client.enroll_image("Twin", eileen, force=True, expires="2999-01-01")
    assert not client.call_service("merge", name="Twin", into="Eileen").success
    assert client.call_service("merge", name="Twin", into="Eileen", ignore_expiry=True).success
