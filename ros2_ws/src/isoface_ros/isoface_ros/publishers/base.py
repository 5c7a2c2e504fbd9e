"""The interface of the per-frame publishers, and the lazy publisher that they use."""

from collections.abc import Callable
from typing import Any, Protocol

from rclpy.duration import Duration
from rclpy.node import Node, PublisherEventCallbacks  # its own module differs by distribution

from isoface_ros.conversions.frame_output import FrameOutput


class FramePublisher(Protocol):
    def publish_frame(self, output: FrameOutput) -> None: ...

    def close(self) -> None: ...


class LazyPublisher:
    """A reliable publisher that builds a message only while the topic has a subscriber."""

    def __init__(self, node: Node, message_type: type, topic: str, depth: int = 1) -> None:
        self._node = node
        # Without event handlers the executor holds no reference, so any thread may destroy it.
        no_callbacks = PublisherEventCallbacks(use_default_callbacks=False)
        self._publisher = node.create_publisher(
            message_type, topic, depth, event_callbacks=no_callbacks
        )

    def publish_if_subscribed(self, make_message: Callable[..., Any], *arguments: Any) -> None:
        if self._publisher.get_subscription_count():
            self._publisher.publish(make_message(*arguments))

    def close(self, *, flush: bool = False) -> None:
        """`flush` waits up to 0.2 s for the last message to be acknowledged."""
        if flush:
            self._publisher.wait_for_all_acked(Duration(seconds=0.2))
        self._node.destroy_publisher(self._publisher)
