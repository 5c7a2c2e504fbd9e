"""A bounded log of events with sequence numbers, from which clients replay missed events."""

import math
import secrets
import threading
import time
from collections import deque
from collections.abc import Callable
from dataclasses import replace

from pydantic import Field

from isoface import messages
from isoface.messages.serialization import Message, serialize
from isoface.types import Event, Person
from isoface.utils.validation import ValidatedModel

MAX_RETAINED_EVENTS = 10_000


class ReplayRequest(ValidatedModel):
    run: str | None = None  # if it differs from the log's `run_id`, `after` is treated as 0
    after: int = Field(default=0, ge=0)  # the last sequence number that the client received
    within: float = math.inf  # maximum event age in seconds


class EventLog:
    def __init__(self) -> None:
        self.run_id = secrets.token_hex(8)  # lets a client detect that the sequence has restarted
        self.last_sequence = 0
        self._entries: deque[tuple[int, float, Event]] = deque(maxlen=MAX_RETAINED_EVENTS)
        self._lock = threading.Lock()

    def append_event(self, event: Event) -> Message:
        """`event.name` is not retained, because it would persist after `forget`."""
        with self._lock:
            self.last_sequence += 1
            self._entries.append((self.last_sequence, time.monotonic(), replace(event, name=None)))
            return self._serialize_event(self.last_sequence, event)

    def replay_events(
        self, request: ReplayRequest, list_people: Callable[[], list[Person]]
    ) -> Message:
        with self._lock:
            entries, last_sequence = list(self._entries), self.last_sequence
        after = request.after if request.run in (None, self.run_id) else 0
        min_time = time.monotonic() - request.within
        requested = [
            (sequence, event)
            for sequence, logged_at, event in entries
            if sequence > after and logged_at >= min_time
        ]
        names_by_id = (
            {person.person_id: person.name for person in list_people()} if requested else {}
        )
        events = [
            self._serialize_event(sequence, _resolve_name(event, names_by_id))
            for sequence, event in requested
        ]
        missed_count = requested[0][0] - after - 1 if len(requested) == MAX_RETAINED_EVENTS else 0
        return serialize(
            messages.Events, run=self.run_id, last=last_sequence, missed=missed_count, events=events
        )

    def _serialize_event(self, sequence: int, event: Event) -> Message:
        return serialize(messages.LoggedEvent, event, run=self.run_id, sequence=sequence)


def _resolve_name(event: Event, names_by_id: dict[str, str]) -> Event:
    name = names_by_id.get(event.person_id or "")
    return replace(event, name=name, person_id=event.person_id if name else None)
