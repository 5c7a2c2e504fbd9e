"""The fields of each message, in wire order.

`serialization` writes them, the ZeroMQ client reads them, and OpenAPI publishes them with their
class names and docstrings. Fields may be added within a version, and none is renamed or removed,
so a reader ignores unknown fields.
"""

from dataclasses import dataclass
from datetime import datetime
from typing import Annotated, Literal

from pydantic import BaseModel, Field

from isoface.types import EventKind, RejectedSample, Status


@dataclass(frozen=True)
class Digits:
    """The decimal places to which the writer rounds each number of a field."""

    count: int


class RemoteCandidate(BaseModel):
    name: str
    score: Annotated[float, Digits(4)]


class RemoteFace(BaseModel):
    """The fields of `isoface.Face`, in its units."""

    track_id: int  # null only in the output of `isoface identify`
    box: Annotated[tuple[float, float, float, float], Digits(1)]
    status: Status
    name: str | None
    person_id: str | None
    confidence: Annotated[float, Digits(4)]
    candidates: list[RemoteCandidate]
    reason: str | None
    yaw: Annotated[float, Digits(1)]
    pitch: Annotated[float, Digits(1)]
    roll: Annotated[float, Digits(1)]
    position: Annotated[tuple[float, float, float], Digits(3)]
    quality: Annotated[float, Digits(3)]
    landmarks: Annotated[list[tuple[float, float, float]] | None, Digits(2)] = None  # --landmarks
    texture: str | None = None  # with --texture: a base64 PNG


class RemoteResult(BaseModel):
    frame_id: int
    timestamp: Annotated[float, Digits(6)]
    faces: list[RemoteFace]  # nearest first


class Envelope(BaseModel):
    version: int
    type: str


class Done(Envelope):
    type: Literal["done"]


class Error(Envelope):
    type: Literal["error"]
    error: str = Field(description="One sentence that gives the cause and the fix.")


class Face(RemoteFace, Envelope):
    type: Literal["face"]


class Event(Envelope):
    type: Literal["event"]
    kind: EventKind
    track_id: int
    timestamp: Annotated[float, Digits(6)]
    name: str | None
    person_id: str | None


class LoggedEvent(Event):
    run: str
    sequence: int


class Events(Envelope):
    type: Literal["events"]
    run: str = Field(description="The run id, which changes when the server restarts.")
    last: int = Field(description="The last sequence number; pass it as `after` next time.")
    missed: int = Field(description="The number of requested events evicted from the log.")
    events: list[LoggedEvent]


class Result(RemoteResult, Envelope):
    type: Literal["result"]
    faces: list[Face] = Field(description="Nearest first.")  # type: ignore[assignment]
    events: list[Event]


class Map(BaseModel):
    track_id: int
    coverage: Annotated[float, Digits(3)] = Field(
        description="The covered fraction of the texture map."
    )
    picture: str = Field(description="A base64 PNG thumbnail, transparent where not covered.")


class View(Envelope):
    type: Literal["view"]
    run: str = Field(description="The run id. Track ids are valid only within this run.")
    width: int = Field(description="The width of the source frame, to which boxes and axes refer.")
    height: int
    picture: str = Field(description="A base64 JPEG of the frame, downscaled if it is large.")
    result: Result
    axes: list[list[tuple[int, int]]] = Field(
        description="Per face: the nose tip, then the ends of the lateral, up and forward axes."
    )
    maps: list[Map]


class Health(Envelope):
    type: Literal["health"]
    camera: Literal["waiting", "live", "silent"]
    source: str
    problem: str | None = Field(description="Why no frames arrive, if known.")
    frames: int
    rate: Annotated[float, Digits(1)] = Field(description="Frames per second.")
    now: Annotated[float | None, Digits(3)] = Field(
        description="The current time, in the time base of the timestamps."
    )
    stage_ms: Annotated[dict[str, float], Digits(2)] = Field(
        description="Milliseconds per frame, by stage."
    )
    backend: str
    pack: str
    on_request: bool
    isoface: str = Field(description="The package version.")


class Person(Envelope):
    type: Literal["person"]
    person_id: str
    name: str
    enrolled_at: datetime
    consent: str | None
    expires: datetime | None
    samples: int
    has_learned: bool


class People(Envelope):
    type: Literal["people"]
    total: int = Field(description="The number of matches, before `offset` and `limit`.")
    people: list[Person]


class Progress(Envelope):
    type: Literal["progress"]
    ticket: str
    track_id: int | None
    hint: str = Field(description='An instruction for the subject, such as "turn left".')
    coverage: Annotated[float, Digits(3)]


class Enrollment(Envelope):
    type: Literal["enrollment"]
    person: Person
    accepted: int
    refused: list[RejectedSample]
    coverage: Annotated[float, Digits(3)]
    lookalike: str | None = Field(description="Another person whom this face also matches.")
