"""A node subprocess, and a client with a camera publisher that reaches it only through DDS."""

import itertools
import os
import signal
import subprocess
import time
from pathlib import Path

import rclpy
from ament_index_python import get_package_prefix
from isoface_msgs import srv
from isoface_msgs.msg import Event, Identities
from lifecycle_msgs.msg import Transition
from lifecycle_msgs.srv import ChangeState, GetState
from rcl_interfaces.srv import SetParameters
from rclpy.executors import SingleThreadedExecutor
from rclpy.parameter import Parameter
from rclpy.qos import qos_profile_sensor_data
from sensor_msgs.msg import Image
from std_msgs.msg import Header

from isoface_ros.conversions.images import to_image_message

TIMEOUT_SECONDS = 40  # reached only by a failing test
CAMERA_TOPIC = "/head/image_raw"
SERVICE_TYPES = {
    "enroll_image": srv.EnrollImage,
    "enroll_track": srv.EnrollTrack,
    "forget": srv.Forget,
    "rename": srv.Rename,
    "merge": srv.Merge,
    "recognize": srv.Recognize,
    "list_people": srv.ListPeople,
    "change_state": ChangeState,
    "get_state": GetState,
    "set_parameters": SetParameters,
}


class NodeProcess:
    """One of the installed executables, in a subprocess."""

    def __init__(self, executable, log_directory, *remaps, env=None, **parameters):
        path = Path(get_package_prefix("isoface_ros")) / "lib/isoface_ros" / executable
        options = [part for remap in remaps for part in ("-r", remap)]
        options += [part for pair in parameters.items() for part in ("-p", "{}:={}".format(*pair))]
        self._log_path = log_directory / f"{executable}-{time.monotonic_ns()}.log"
        with self._log_path.open("w") as log:
            self.process = subprocess.Popen(
                [path, "--ros-args", *options],
                stdout=log,
                stderr=log,
                env=os.environ | {"ROS_PYTHON_CHECK_FIELDS": "1"} | (env or {}),
            )

    @property
    def log(self):
        return self._log_path.read_text()

    def stop_and_wait(self, signal_number=signal.SIGINT):
        """Sends SIGINT repeatedly, as the terminal and then `ros2 launch` do."""
        deadline = time.monotonic() + TIMEOUT_SECONDS
        self.process.send_signal(signal_number)
        while (
            signal_number == signal.SIGINT
            and self.process.poll() is None
            and time.monotonic() < deadline
        ):
            self.process.send_signal(signal_number)
            time.sleep(0.01)
        return self.process.wait(TIMEOUT_SECONDS)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        print(self.log)


class NodeClient:
    def __init__(self, target_name="/isoface", node_name="test_client"):
        self.target_name, self.node = target_name, rclpy.create_node(node_name)
        self._executor = SingleThreadedExecutor()
        self._executor.add_node(self.node)
        self._clients, self._subscriptions, self._frame_indices = {}, [], itertools.count(30)
        self.camera = self.node.create_publisher(Image, CAMERA_TOPIC, qos_profile_sensor_data)
        self.identities, self.events = [], []
        self.node.create_subscription(
            Identities, f"{target_name}/identities", self.identities.append, 100
        )
        self.node.create_subscription(Event, f"{target_name}/events", self.events.append, 5000)

    def wait_until(self, condition, on_poll=lambda: None):
        deadline = time.monotonic() + TIMEOUT_SECONDS
        while not (value := condition()):
            assert time.monotonic() < deadline, f"condition not met within {TIMEOUT_SECONDS} s"
            on_poll()
            self._executor.spin_once(0.02)
        return value

    def wait_for_result(self, future):
        self.wait_until(future.done)
        return future.result()

    def collect_messages(self, message_type, topic):
        """Returns a list to which the messages of `topic` are appended."""
        received = []
        subscription = self.node.create_subscription(message_type, topic, received.append, 1000)
        self._subscriptions.append(subscription)
        self.wait_until(subscription.get_publisher_count)
        return received

    def destroy_subscriptions(self):
        while self._subscriptions:
            self.node.destroy_subscription(self._subscriptions.pop())

    def _get_service_client(self, service, service_type):
        if service not in self._clients:
            self._clients[service] = self.node.create_client(
                service_type, f"{self.target_name}/{service}"
            )
            self.wait_until(self._clients[service].service_is_ready)
            time.sleep(0.2)  # DDS drops the response if the node has not yet discovered the client
        self.wait_until(self._clients[service].service_is_ready)
        return self._clients[service]

    def call_service(self, service, service_type=None, /, **fields):
        service_type = service_type or SERVICE_TYPES[service]
        return self.wait_for_result(
            self._get_service_client(service, service_type).call_async(
                service_type.Request(**fields)
            )
        )

    def change_state(self, *labels):
        responses = [
            self.call_service("change_state", transition=Transition(label=label))
            for label in labels
        ]
        return all(response.success for response in responses)

    @property
    def state(self):
        """Retries every 2 s: a starting node may be slow to discover the client."""
        client = self._get_service_client("get_state", SERVICE_TYPES["get_state"])
        request, futures = client.srv_type.Request(), {}

        def send_request():
            if not futures or time.monotonic() > max(futures) + 2:
                futures[time.monotonic()] = client.call_async(request)

        completed = self.wait_until(
            lambda: [future for future in futures.values() if future.done()], send_request
        )
        return completed[0].result().current_state.label

    def set_parameters(self, **values):
        parameters = [Parameter(name, value=v).to_parameter_msg() for name, v in values.items()]
        return self.call_service("set_parameters", parameters=parameters).results

    def list_people(self):
        return [person.name for person in self.call_service("list_people").people]

    def enroll_image(self, name, image, **options):
        response = self.call_service(
            "enroll_image", name=name, images=[to_image_message(image, Header())], **options
        )
        assert response.success, response.message
        return response.enrollment.person

    def publish_frame(self, frame, camera=None, skip_count=0):
        """Publishes an array or a message as the next 30 Hz frame, after `skip_count` omitted."""
        message = frame if hasattr(frame, "header") else to_image_message(frame, Header())
        frame_index = next(itertools.islice(self._frame_indices, skip_count, None))
        message.header.frame_id = "head_optical"
        message.header.stamp.sec, message.header.stamp.nanosec = (
            frame_index // 30,
            frame_index % 30 * 33_333_333,
        )
        (camera or self.camera).publish(message)
        return message

    def process_frame(self, frame, camera=None, skip_count=0):
        """Publishes `frame` and returns its faces. Retries every 2 s, in case discovery is late."""
        camera = camera or self.camera
        self.wait_until(camera.get_subscription_count)
        message, publish_time = self.publish_frame(frame, camera, skip_count), time.monotonic()

        def republish_frame():
            nonlocal publish_time
            if time.monotonic() > publish_time + 2:
                camera.publish(message)
                publish_time = time.monotonic()

        results = self.wait_until(
            lambda: [result for result in self.identities[-5:] if result.header == message.header],
            republish_frame,
        )
        return results[0].identities

    def process_until(self, frame, condition):
        return self.wait_until(condition, lambda: self.process_frame(frame))

    def get_labels(self, frame, frame_count=6):
        """Each face's name or status, left to right, after `frame_count` repeats of `frame`."""
        faces = [self.process_frame(frame) for _ in range(frame_count)][-1]
        return [
            face.name or face.status for face in sorted(faces, key=lambda face: face.box.x_offset)
        ]


def get_status_values(status):
    return {entry.key: entry.value for entry in status.values}
