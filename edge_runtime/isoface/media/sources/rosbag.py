"""A ROS 1 or ROS 2 bag as a source of frames, read without ROS."""

import logging
import posixpath
from collections.abc import Generator, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any

from isoface.errors import IsofaceError
from isoface.geometry.camera import Camera
from isoface.media.raw_frames import decode_image_message
from isoface.media.sources.base import DEFAULT_FPS, Frame, Source

log = logging.getLogger(__name__)

IMAGE_TYPE, COMPRESSED_TYPE = "sensor_msgs/msg/Image", "sensor_msgs/msg/CompressedImage"
CAMERA_INFO_TYPE = "sensor_msgs/msg/CameraInfo"


class RosbagSource(Source):
    """Yields one topic's images with their header timestamps. CameraInfo updates `camera`."""

    def __init__(self, path: Path, topic: str | None) -> None:
        try:
            from rosbags.highlevel import AnyReader
            from rosbags.typesys import Stores, get_typestore
        except ImportError:
            raise IsofaceError(
                "Reading a bag requires the rosbags library; run: pip install 'isoface[rosbag]'."
            ) from None
        self.name = str(path)
        self._has_warned = False
        with ExitStack() as resources, self._translate_read_errors():
            # Humble's sqlite3 bags contain no message definitions.
            reader = AnyReader([path], default_typestore=get_typestore(Stores.ROS2_HUMBLE))
            self._reader = resources.enter_context(reader)
            self._topic = self._select_topic(topic)
            self._image_connections = self._get_connections(
                self._topic, IMAGE_TYPE, COMPRESSED_TYPE
            )
            # As in image_transport, /a/image and /a/image/compressed use /a/camera_info.
            namespace, basename = posixpath.split(self._topic.removesuffix("/compressed"))
            self._info_connections = self._get_connections(
                posixpath.join(namespace, "camera_info"), CAMERA_INFO_TYPE
            )
            self._is_rectified = "rect" in basename.split("_")
            self.frame_count = sum(connection.msgcount for connection in self._image_connections)
            fps = self.frame_count / max(reader.duration * 1e-9, 1e-9)
            self.fps = fps if 1 <= fps <= 1000 else DEFAULT_FPS
            if self._info_connections:  # the first image may precede the first CameraInfo
                with closing(self._read_messages(self._info_connections)) as info_messages:
                    self._update_camera(next(info_messages)[2])
            self._resources = resources.pop_all()

    def __iter__(self) -> Iterator[Frame]:
        decoded_count, skipped_count, last_error = 0, 0, ""
        with closing(
            self._read_messages(self._image_connections + self._info_connections)
        ) as messages:
            for message_type, record_time_ns, message in messages:
                if message_type == CAMERA_INFO_TYPE:
                    self._update_camera(message)
                    continue
                try:
                    image = decode_image_message(message)
                except IsofaceError as error:
                    skipped_count, last_error = skipped_count + 1, str(error)
                    if skipped_count == 1:
                        log.warning("Skipping invalid frames of %s: %s", self.name, last_error)
                    continue
                decoded_count += 1
                stamp = message.header.stamp  # some publishers leave it at zero
                yield Frame(image, stamp.sec + stamp.nanosec / 1e9 or record_time_ns / 1e9)
        if not decoded_count:
            raise IsofaceError(f"No frame of {self._topic} can be decoded. {last_error}".strip())
        if skipped_count:
            log.warning(
                "Skipped %d of the %d frames of %s.", skipped_count, self.frame_count, self.name
            )

    def close(self) -> None:
        self._resources.close()

    def _select_topic(self, topic: str | None) -> str:
        topics = [
            t
            for t in sorted(self._reader.topics)
            if self._get_connections(t, IMAGE_TYPE, COMPRESSED_TYPE)
        ]
        if not topics:
            raise IsofaceError(f"{self.name} has no images; record an Image or CompressedImage.")
        matches = [t for t in topics if topic is None or t.lstrip("/") == topic.lstrip("/")]
        if len(matches) != 1:
            problem = "several image topics" if matches else f"no images on {topic}"
            raise IsofaceError(
                f"{self.name} has {problem}; set --topic to one of {', '.join(topics)}."
            )
        return matches[0]

    def _get_connections(self, topic: str, *message_types: str) -> list[Any]:
        connections = self._reader.connections
        return [
            c for c in connections if c.topic == topic and c.msgtype in message_types and c.msgcount
        ]

    def _read_messages(self, connections: list[Any]) -> Generator[tuple[str, int, Any], None, None]:
        """Yield (message_type, record_time_ns, message) in recording order."""
        with self._translate_read_errors():
            for connection, record_time_ns, data in self._reader.messages(connections):
                message_type = connection.msgtype
                yield message_type, record_time_ns, self._reader.deserialize(data, message_type)

    def _update_camera(self, info: Any) -> None:
        k, d, p = (info.k, info.d, info.p) if self._reader.is2 else (info.K, info.D, info.P)
        model = info.distortion_model
        if self._is_rectified:  # a pinhole projection, even if the lens is a fisheye
            k, d, model = p.reshape(3, 4)[:, :3].ravel(), (), "plumb_bob"
        roi = info.roi  # K refers to the full sensor
        k = k - (0, 0, roi.x_offset, 0, 0, roi.y_offset, 0, 0, 0)
        width, height = roi.width or info.width, roi.height or info.height
        try:
            self.camera = Camera.from_camera_info(width, height, k, d, model)
        except IsofaceError as error:
            if not self._has_warned:
                log.warning("Ignoring the CameraInfo of %s: %s", self.name, error)
            self.camera, self._has_warned = None, True

    @contextmanager
    def _translate_read_errors(self) -> Iterator[None]:
        try:
            yield
        except IsofaceError:
            raise
        except Exception as error:  # corruption raises a SQLite, zstd, struct or YAML error
            cause = " ".join(str(error).split())[:200].rstrip(".") or type(error).__name__
            raise IsofaceError(
                f"Cannot read the bag {self.name} ({cause}); if it is truncated, "
                "repair it with 'ros2 bag reindex' or 'rosbag reindex'."
            ) from error
