"""The camera subscriptions. They retain only the latest frame, without decoding it."""

import threading
import time
from collections.abc import Callable
from typing import NamedTuple

from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from rclpy.qos import QoSProfile, ReliabilityPolicy, qos_profile_sensor_data
from sensor_msgs.msg import CameraInfo, CompressedImage, Image

from isoface import IsofaceError
from isoface.geometry.camera import Camera
from isoface_ros.conversions.images import COMPRESSED_SUFFIX, resolve_camera_topics
from isoface_ros.diagnostics import DiagnosticsCollector
from isoface_ros.parameters import Options

IMAGE_TYPES = {"sensor_msgs/msg/Image", "sensor_msgs/msg/CompressedImage"}


class ReceivedImage(NamedTuple):
    message: Image | CompressedImage
    camera: Camera | None
    receive_time: float  # monotonic seconds


class ImageSubscriber:
    """`on_frame` is called once for each frame that `take_latest` will return."""

    def __init__(
        self,
        node: Node,
        options: Options,
        diagnostics: DiagnosticsCollector,
        on_frame: Callable[["ImageSubscriber"], object],
    ) -> None:
        self._node, self._diagnostics, self._on_frame = node, diagnostics, on_frame
        self.period_seconds = 1 / options.processing_rate if options.processing_rate else 0.0
        self._next_frame_time = 0.0
        self._lock = threading.Lock()
        self._pending: list[ReceivedImage] = []
        self.camera: Camera | None = None
        self.topic, info_topic = resolve_camera_topics(node)
        if options.image_compressed:
            self.topic = self.topic.removesuffix(COMPRESSED_SUFFIX) + COMPRESSED_SUFFIX
        self._message_type = CompressedImage if self.topic.endswith(COMPRESSED_SUFFIX) else Image
        self._qos = QoSProfile(depth=5, reliability=ReliabilityPolicy[options.reliability.upper()])
        # A separate node: rclpy's per-message cost grows with a node's services, which may block.
        self._subscriber_node = subscriber = Node(
            f"{node.get_name()}_feed",
            namespace=node.get_namespace(),
            use_global_arguments=False,
            start_parameter_services=False,
        )
        subscriber.create_subscription(
            CameraInfo, info_topic, self._on_camera_info, qos_profile_sensor_data
        )
        subscriber.create_subscription(self._message_type, self.topic, self._on_image, self._qos)
        self._executor, self._closed = SingleThreadedExecutor(), threading.Event()
        self._executor.add_node(subscriber)
        self._thread = threading.Thread(target=self._spin_until_closed, daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._executor.create_task(self._closed.set)
        self._thread.join()
        self._executor.shutdown()
        self._subscriber_node.destroy_node()

    def _spin_until_closed(self) -> None:
        while not self._closed.is_set():
            self._executor.spin_once()

    def take_latest(self) -> ReceivedImage:
        with self._lock:
            return self._pending.pop()

    def _on_image(self, message: Image | CompressedImage) -> None:
        now = time.monotonic()
        self._diagnostics.received_count += 1
        if now < self._next_frame_time:
            return
        # Half a period of tolerance, so that jitter skips no frame of a camera at processing_rate.
        self._next_frame_time = (
            max(self._next_frame_time, now - self.period_seconds / 2) + self.period_seconds
        )
        with self._lock:
            superseded, self._pending = self._pending, [ReceivedImage(message, self.camera, now)]
        if superseded:
            self._diagnostics.dropped_count += 1
        else:
            self._on_frame(self)

    def _on_camera_info(self, info: CameraInfo) -> None:
        try:
            self.camera = to_camera(info, self.topic)
        except IsofaceError as error:
            self.camera = None
            self._node.get_logger().warning(
                f"Ignoring the CameraInfo. {error}", throttle_duration_sec=30
            )

    def diagnose_outage(self) -> str:
        """Describes the likely cause of missing frames, based on the ROS graph."""
        if publishers := self._node.get_publishers_info_by_topic(self.topic):
            offers = ", ".join(
                f"{publisher.node_name} offers {publisher.topic_type} as "
                f"{_format_reliability(publisher.qos_profile)}"
                for publisher in publishers
            )
            return (
                f"No frames on {self.topic}: {offers}, and isoface requests "
                f"{self._message_type.__name__} as {_format_reliability(self._qos)}; "
                "check the camera, the parameters reliability and image_compressed, "
                "and the camera's DDS profile."
            )
        image_topics = [
            topic
            for topic, types in self._node.get_topic_names_and_types()
            if IMAGE_TYPES.intersection(types)
            and any(
                publisher.node_name != self._node.get_name()
                for publisher in self._node.get_publishers_info_by_topic(topic)
            )
        ]
        hint = (
            f"set image:= to one of {', '.join(image_topics)}"
            if image_topics
            else "start the camera"
        )
        return f"No frames on {self.topic}, which has no publisher; {hint}."


def _format_reliability(qos: QoSProfile) -> str:
    return str(qos.reliability.name.lower())


def to_camera(info: CameraInfo, image_topic: str) -> Camera | None:
    """Uses P instead of K and D for a rectified image, by convention on a topic image_rect*."""
    is_rectified = "/image_rect" in image_topic and info.p[0] != 0
    k = (info.p.reshape(3, 4)[:, :3] if is_rectified else info.k).ravel().tolist()
    # K and P refer to the full sensor. An ROI shifts the principal point; binning is a resize.
    roi = info.roi
    k[2], k[5] = k[2] - roi.x_offset, k[5] - roi.y_offset
    size = roi.width or info.width, roi.height or info.height
    if is_rectified:
        return Camera.from_camera_info(*size, k)
    return Camera.from_camera_info(*size, k, info.d, info.distortion_model)
