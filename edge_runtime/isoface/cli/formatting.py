"""Human-readable formatting of faces, events and people."""

import math
from datetime import datetime

from isoface.cli.output import format_count
from isoface.types import EnrollReport, Event, Face, Person


def format_event(event: Event, start_time: float = 0.0) -> str:
    name_suffix = f" {event.name}" if event.name else ""
    return f"{event.timestamp - start_time:8.2f} s  #{event.track_id} {event.kind}{name_suffix}"


def format_face(face: Face) -> str:
    if face.name is not None:
        label = f"{face.name} (confidence {face.confidence:.2f})"
    else:
        label = f"{face.status} ({face.reason})" if face.reason else face.status
    return f"{label}, {math.hypot(*face.position):.1f} m away, yaw {round(face.yaw):+d}°"


def format_person(person: Person) -> str:
    expiry_suffix = f", until {format_local_time(person.expires)}" if person.expires else ""
    return f"{person.name} ({format_count(person.samples, 'sample')}{expiry_suffix})"


def format_person_count(count: int) -> str:
    return "1 person" if count == 1 else f"{count:,} people"


def format_local_time(timestamp: datetime) -> str:
    return f"{timestamp.astimezone():%Y-%m-%d %H:%M}"


def format_duplicate_warning(report: EnrollReport) -> str:
    return (
        f"{report.person.name} also matches {report.lookalike}; "
        "if they are the same person, merge them."
    )
