"""The thread that processes the frames, in order."""

import secrets
import string
import sys
import traceback
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from rclpy.node import Node
from std_msgs.msg import Header

from isoface import IsofaceError, Recognizer
from isoface.media.raw_frames import decode_image_message
from isoface.settings import Settings
from isoface.types import Result
from isoface.utils.array_types import ImageArray
from isoface_ros.conversions.frame_output import FrameOutput
from isoface_ros.conversions.images import resolve_camera_topics
from isoface_ros.diagnostics import DiagnosticsCollector
from isoface_ros.image_subscriber import ImageSubscriber
from isoface_ros.parameters import Options
from isoface_ros.publishers.base import FramePublisher
from isoface_ros.publishers.identities import IdentityPublisher

if TYPE_CHECKING:
    from isoface.io.web import Console

T = TypeVar("T")
DEFAULT_FRAME_ID = "camera"  # TF rejects an empty parent frame id


class Worker:
    """Call `process_frame` and `publish_all_lost` only through `submit_job` or `run_job`."""

    def __init__(self, node: Node, options: Options, settings: Settings) -> None:
        self._node, self.options = node, options
        min_face = round(settings.min_face / options.image_scale)
        with ExitStack() as resources:
            settings = settings.model_copy(update={"min_face": min_face})
            self.recognizer = resources.enter_context(Recognizer(settings))
            self.console = self._open_console(resources) if options.web else None
            self._resources = resources.pop_all()
        self.latest_result = Result(0, 0.0, [], [])
        self._frame_id = DEFAULT_FRAME_ID
        # A random prefix, so that face ids do not collide with those from before a restart.
        letters = [secrets.choice(string.ascii_lowercase) for _ in range(5)]
        self._face_id_prefix = "f" if options.deterministic_ids else "".join(letters)
        self._publishers: list[FramePublisher] = [IdentityPublisher(node)]
        self.has_hri = options.ros4hri and find_spec("hri_msgs") is not None
        if self.has_hri:
            from isoface_ros.publishers.hri import HriPublisher

            self._publishers.append(HriPublisher(node, options.confidence_threshold))
        self._executor = ThreadPoolExecutor(max_workers=1, thread_name_prefix="isoface")

    def _open_console(self, resources: ExitStack) -> "Console":
        from isoface.io.web import Console, Door  # needs the web extra

        path_options = self.options.web_certificate, self.options.web_token_file
        paths = [Path(option) if option else None for option in path_options]
        listener = resources.enter_context(Door(self.options.web_address, *paths))
        topic, _ = resolve_camera_topics(self._node)
        console = resources.enter_context(Console(listener, self.recognizer, topic))
        # Bypasses the logger: any node on the ROS domain can read /rosout.
        print(listener.format_startup_message(sys.stderr), file=sys.stderr, flush=True)
        return console

    def close(self) -> None:
        self._executor.shutdown()
        for publisher in self._publishers:
            publisher.close()
        self._resources.close()

    def run_job(self, job: Callable[..., T], *arguments: Any) -> T:
        return self._executor.submit(job, *arguments).result()

    def submit_job(self, job: Callable[..., object], *arguments: Any) -> None:
        self._executor.submit(job, *arguments)

    def process_frame(
        self,
        subscriber: ImageSubscriber,
        diagnostics: DiagnosticsCollector,
        on_result: Callable[[Result], None],
    ) -> None:
        message, camera, receive_time = subscriber.take_latest()
        try:
            timestamp = message.header.stamp.sec + message.header.stamp.nanosec / 1e9
            image = decode_image_message(message)
            result = self.recognizer.process(image, timestamp or receive_time, camera)
            self._frame_id = message.header.frame_id = message.header.frame_id or DEFAULT_FRAME_ID
            self._publish_result(result, message.header, image)
            diagnostics.record_frame(receive_time, len(result.faces))
            on_result(result)
        except Exception as error:  # an error in one frame must not affect the next
            diagnostics.record_failed_frame(str(error))
            # Logged at powers of two; the diagnostics count every failure.
            if diagnostics.failed_count.bit_count() == 1:
                detail = error if isinstance(error, IsofaceError) else traceback.format_exc()
                self._node.get_logger().warning(f"Skipped a frame of {subscriber.topic}. {detail}")

    def publish_all_lost(self) -> None:
        """Ends all tracks, and publishes their `lost` events with an empty result."""
        header = Header(stamp=self._node.get_clock().now().to_msg(), frame_id=self._frame_id)
        self._publish_result(Result(0, 0.0, [], self.recognizer.reset()), header, None)

    def _publish_result(self, result: Result, header: Header, image: ImageArray | None) -> None:
        self.latest_result = result
        faces = {self._format_face_id(face.track_id or 0): face for face in result.faces}
        events = [(self._format_face_id(event.track_id), event) for event in result.events]
        for publisher in self._publishers:
            publisher.publish_frame(FrameOutput(header, faces, events, image))
        if self.console and image is not None:
            self.console.publish(result, image)
        elif self.console:
            self.console.service.publish_events(result.events)

    def _format_face_id(self, track_id: int) -> str:
        if self.options.deterministic_ids:
            return f"{self._face_id_prefix}{track_id - 1:05}"
        return f"{self._face_id_prefix}{track_id}"
