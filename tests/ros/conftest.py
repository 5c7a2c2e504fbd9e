"""One node process serves most tests; each test reconfigures it with an empty gallery."""

from contextlib import ExitStack
from pathlib import Path

import pytest
import rclpy

from isoface.cli.demo_assets import PORTRAIT_FACE_CENTER, fetch_portrait
from isoface.media.images import load_image
from support.frames import compose_frame, crop_portrait
from support.ros_client import CAMERA_TOPIC, NodeClient, NodeProcess

DEFAULT_PARAMETERS = {
    "camera_timeout": 600,
    "commands": True,
    "confidence_threshold": 0,
    "deterministic_ids": False,
    "field_of_view": 65,
    "image_compressed": False,
    "image_scale": 1,
    "on_request": False,
    "pack": "standard",
    "processing_rate": 0,
    "reliability": "best_effort",
    "web": False,
}


@pytest.fixture(scope="session", autouse=True)
def _ros():
    # Kernels with tunnel drivers list idle devices in every network, so check the routes.
    if len(Path("/proc/net/route").read_text().splitlines()) > 1:
        pytest.exit("DDS would reach the network; run these tests with `make test-ros`.", 1)
    rclpy.init()
    yield
    rclpy.shutdown()


@pytest.fixture(scope="session")
def node_process(tmp_path_factory):
    log_directory = tmp_path_factory.mktemp("node")
    with NodeProcess(
        "recognizer", log_directory, f"image:={CAMERA_TOPIC}", autostart=False
    ) as process:
        yield process
        assert process.stop_and_wait() == 0
        assert "Traceback" not in process.log


@pytest.fixture(scope="session")
def shared_client():
    return NodeClient()


@pytest.fixture
def activate_node(node_process, shared_client, tmp_path):
    def configure_and_activate(**parameters):
        results = shared_client.set_parameters(
            **DEFAULT_PARAMETERS | {"gallery": str(tmp_path / "people.db")} | parameters
        )
        assert [result.reason for result in results if not result.successful] == []
        shared_client.identities.clear()
        shared_client.events.clear()
        assert shared_client.change_state("configure", "activate"), node_process.log
        return shared_client

    log_offset = len(node_process.log)
    yield configure_and_activate
    print(node_process.log[log_offset:])
    shared_client.destroy_subscriptions()
    shared_client.change_state("deactivate", "cleanup")
    shared_client.wait_until(lambda: not shared_client.node.count_publishers("/isoface/events"))


@pytest.fixture
def client(activate_node):
    return activate_node()


@pytest.fixture
def spawn_node(tmp_path):
    """Starts additional node processes, which are killed after the test."""
    with ExitStack() as processes:
        yield lambda name, *remaps, **parameters: processes.enter_context(
            NodeProcess(name, tmp_path, *remaps, **parameters)
        )


@pytest.fixture(scope="session")
def portrait():
    """Eileen Collins, 240×240, with a face 100 pixels tall."""
    return crop_portrait(load_image(fetch_portrait()), *PORTRAIT_FACE_CENTER, 100)


@pytest.fixture(scope="session")
def eileen(portrait):
    """A VGA frame with `portrait` at its center."""
    return compose_frame((portrait, 320, 240, 150))
