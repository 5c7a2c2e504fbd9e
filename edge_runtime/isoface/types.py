"""The value types that a Recognizer returns."""

from __future__ import annotations

from dataclasses import dataclass, field
from datetime import datetime
from enum import Enum
from functools import cached_property
from typing import Literal, NamedTuple

from isoface.utils.array_types import FloatArray, ImageArray

Status = Literal["known", "unknown", "pending"]
EventKind = Literal["appeared", "recognized", "withdrawn", "lost"]
Expiry = datetime | Literal["never"] | None  # None keeps a stored expiry, and "never" clears it


class QualityIssue(Enum):
    """Why a face cannot be identified or enrolled. `Face.reason` holds the value."""

    TOO_SMALL = "too small"
    TOO_BLURRED = "too blurred"
    TOO_DARK = "too dark"
    OUT_OF_FRAME = "partly out of the picture"
    TURNED_AWAY = "turned away"
    UNCLEAR = "unclear"
    NOT_FRONTAL = "turned too far"
    OCCLUDED = "covered or unclear"


class PendingReason(Enum):
    """Why a face of sufficient quality is pending. `Face.reason` holds the value."""

    BELOW_THRESHOLD = "not sure enough"
    AMBIGUOUS = "resembles two people"
    UNVERIFIED = "may be somebody else"
    NOT_EMBEDDED = "not examined yet"
    NOT_REQUESTED = "not requested"


class Hint(Enum):
    """An instruction to the person being enrolled. `Guidance.hint` holds the value."""

    COME_CLOSER = "come closer"
    HOLD_STILL = "hold still"
    INCREASE_LIGHT = "find more light"
    MOVE_TO_CENTER = "move to the middle of the picture"
    UNCOVER_FACE = "uncover your face"
    FACE_CAMERA = "look at the camera"
    TURN_LEFT = "turn left"
    TURN_RIGHT = "turn right"
    TILT_UP = "look up"
    TILT_DOWN = "look down"


class Candidate(NamedTuple):
    name: str
    score: float


@dataclass(frozen=True, eq=False)
class Face:
    """One face in one frame. The camera frame is x right, y down, z forward.

    The angles are relative to the line of sight: a face directed at the lens has a yaw and pitch
    of 0 anywhere in the image. `rotation` is relative to the camera's axes.
    """

    track_id: int | None  # None for a still image
    box: tuple[float, float, float, float]  # x0, y0, x1, y1 in pixels, inside the image
    status: Status
    name: str | None
    person_id: str | None
    confidence: float  # the probability that the top candidate is correct
    candidates: list[Candidate]  # by descending score, including those below the threshold
    reason: str | None  # why the face is pending
    yaw: float  # degrees; positive faces image-left
    pitch: float  # degrees; positive looks up
    roll: float  # degrees; positive leans clockwise in the image
    position: tuple[float, float, float]  # meters; the midpoint between the eyes
    quality: float  # 0 to 1
    landmarks: FloatArray = field(repr=False)  # (468, 3): x, y in pixels, depth in the same unit
    rotation: FloatArray = field(repr=False)  # (3, 3), head to camera; identity faces along -z
    _bgra_texture: ImageArray = field(repr=False)  # shared with the track, which never modifies it

    @cached_property
    def texture(self) -> ImageArray:
        """The track's texture map as of this frame: (224, 224, 4) RGBA."""
        return self._bgra_texture.take([2, 1, 0, 3], axis=2)


@dataclass(frozen=True)
class Event:
    kind: EventKind
    track_id: int
    timestamp: float
    name: str | None = None
    person_id: str | None = None


@dataclass(frozen=True)
class Result:
    frame_id: int
    timestamp: float
    faces: list[Face]  # nearest first
    events: list[Event]


@dataclass(frozen=True)
class Person:
    person_id: str  # a letter, then letters and digits; never reused
    name: str
    enrolled_at: datetime  # UTC
    consent: str | None
    expires: datetime | None  # UTC
    samples: int
    has_learned: bool


@dataclass(frozen=True)
class RejectedSample:
    source: str  # a path, or "image 2" for an array
    reason: str


@dataclass(frozen=True)
class EnrollReport:
    person: Person
    accepted: int
    refused: list[RejectedSample]
    coverage: float  # the fraction of the texture map that is well observed
    lookalike: str | None  # another enrolled person whom this face also matches


@dataclass(frozen=True)
class Guidance:
    """The progress of a live enrollment."""

    usable: bool  # `enroll_track` would accept the track now
    coverage: float
    hint: str | None  # an instruction for the person, such as "turn left"; None when complete


@dataclass(frozen=True)
class Verdict:
    same: bool
    score: float
    threshold: float
