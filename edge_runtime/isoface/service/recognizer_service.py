"""The state that all transports of a process share."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

from isoface.messages.serialization import Message
from isoface.service.dispatcher import CommandDispatcher
from isoface.service.event_log import EventLog
from isoface.service.metrics import MetricsCollector
from isoface.types import Event, Result
from isoface.utils.array_types import ImageArray

if TYPE_CHECKING:
    from isoface.recognizer import Recognizer


class RecognizerService:
    """Publish each result once, from one thread. The listeners run on it, so they must not block.

    `source` is the camera's display name.
    """

    def __init__(self, recognizer: Recognizer, source: str) -> None:
        self.recognizer = recognizer
        self.dispatcher = CommandDispatcher(recognizer)
        self.event_log = EventLog()
        self.metrics = MetricsCollector(recognizer, source)
        self.result_listeners: list[Callable[[Result, ImageArray], None]] = []
        self.event_listeners: list[Callable[[Message], None]] = []

    def publish_result(self, result: Result, image: ImageArray) -> None:
        """`image` is the BGR frame of `result`. It is not copied, so do not modify it."""
        self.metrics.record_frame(result.timestamp)
        self.publish_events(result.events)
        for listener in self.result_listeners:
            listener(result, image)
        self.dispatcher.on_result(result)

    def publish_events(self, events: Iterable[Event]) -> None:
        """For events outside a result, such as those of `Recognizer.reset`."""
        for event in events:
            message = self.event_log.append_event(event)
            for listener in self.event_listeners:
                listener(message)
