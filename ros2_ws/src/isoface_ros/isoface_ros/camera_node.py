"""Publishes a camera, a video or an image directory, so that isoface runs without a driver."""

import threading
import time
from typing import Any

import cv2
from rcl_interfaces.msg import ParameterDescriptor
from rclpy.node import Node
from sensor_msgs.msg import CameraInfo, CompressedImage, Image
from std_msgs.msg import Header

from isoface import IsofaceError
from isoface.geometry.camera import Camera
from isoface.media.camera_info import read_camera_info
from isoface.media.sources import Source, open_source
from isoface.utils.array_types import ImageArray
from isoface.utils.user_paths import expand_home
from isoface_ros.conversions.images import (
    COMPRESSED_SUFFIX,
    resolve_camera_topics,
    to_image_message,
)
from isoface_ros.publishers.base import LazyPublisher
from isoface_ros.runner import run_node


class CameraNode(Node):
    def __init__(self) -> None:
        super().__init__("isoface_camera")
        self._source = str(
            self._declare_read_only("source", 0, "A camera index, video, directory or URL.")
        )
        self._loop = self._declare_read_only("loop", True, "Restart a recording when it ends.")
        self._frame_id = str(
            self._declare_read_only("frame_id", "camera", "The optical frame's name.")
        )
        info_path = self._declare_read_only(
            "camera_info", "", "A camera_info YAML file to publish."
        )
        self._camera = read_camera_info(expand_home(str(info_path))) if info_path else None
        image_topic, info_topic = resolve_camera_topics(self)
        is_compressed = image_topic.endswith(COMPRESSED_SUFFIX)
        self._encode_image = _to_jpeg_message if is_compressed else to_image_message
        self._image_publisher = LazyPublisher(
            self, CompressedImage if is_compressed else Image, image_topic, 2
        )
        self._info_publisher = LazyPublisher(self, CameraInfo, info_topic)
        self._playback_error: Exception | None = None
        self._error_condition = self.create_guard_condition(self._raise_playback_error)
        self._stop_event = threading.Event()
        self._playback_thread = threading.Thread(
            target=self._run_playback, args=[open_source(self._source)]
        )
        self._playback_thread.daemon = True
        self._playback_thread.start()

    def destroy_node(self) -> None:
        self._stop_event.set()
        self._playback_thread.join(timeout=2)  # a stalled camera blocks it indefinitely
        super().destroy_node()

    def _declare_read_only(self, name: str, default: Any, description: str) -> Any:
        descriptor = ParameterDescriptor(
            description=description, read_only=True, dynamic_typing=True
        )
        return self.declare_parameter(name, default, descriptor).value

    def _run_playback(self, source: Source) -> None:
        try:
            while self._publish_frames(source) and self._loop:
                source = open_source(self._source)
        except IsofaceError as error:
            self._playback_error = error
            self._error_condition.trigger()

    def _raise_playback_error(self) -> None:
        if self._playback_error:
            raise self._playback_error

    def _publish_frames(self, source: Source) -> bool:
        """Returns False if `_stop_event` interrupted the playback."""
        with source:
            start_time = time.monotonic() + 1 / source.fps
            for image, timestamp in source:
                if self._stop_event.wait(
                    0 if source.is_live else start_time + timestamp - time.monotonic()
                ):
                    return False
                header = Header(stamp=self.get_clock().now().to_msg(), frame_id=self._frame_id)
                if self._camera:
                    self._info_publisher.publish_if_subscribed(
                        _to_camera_info, self._camera, header
                    )
                self._image_publisher.publish_if_subscribed(self._encode_image, image, header)
        return True


def _to_jpeg_message(image: ImageArray, header: Header) -> CompressedImage:
    message = CompressedImage(header=header, format="bgr8; jpeg compressed bgr8")
    message.data.frombytes(cv2.imencode(".jpg", image)[1].tobytes())
    return message


def _to_camera_info(camera: Camera, header: Header) -> CameraInfo:
    fx, fy, cx, cy = map(float, (camera.fx, camera.fy, camera.cx, camera.cy))
    return CameraInfo(
        header=header,
        width=camera.width,
        height=camera.height,
        distortion_model=camera.distortion_model,
        d=[*map(float, camera.distortion)],
        k=[fx, 0.0, cx, 0.0, fy, cy, 0.0, 0.0, 1.0],
        r=[1.0, 0.0, 0.0, 0.0, 1.0, 0.0, 0.0, 0.0, 1.0],
        p=[fx, 0.0, cx, 0.0, 0.0, fy, cy, 0.0, 0.0, 0.0, 1.0, 0.0],
    )


def main() -> None:
    run_node(CameraNode)
