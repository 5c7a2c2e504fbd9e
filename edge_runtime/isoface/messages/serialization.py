"""Serializes results to JSON-compatible values: one format for the CLI and all transports.

Every message has `version` and `type`. Landmarks and textures are included only on request, and
embeddings never.
"""

import base64
import io
import math
from collections.abc import Callable
from dataclasses import asdict
from datetime import datetime
from functools import cache
from typing import Any, TypeAlias, get_args

from pydantic import BaseModel
from pydantic.fields import FieldInfo

from isoface.messages import models
from isoface.types import EnrollReport, Event, Face, Person, Result

VERSION = 1
Message: TypeAlias = dict[str, Any]
Encoder: TypeAlias = Callable[[Any], Any]


def make_message(message_type: str, /, **fields: Any) -> Message:
    """For a message that has no model, because nothing but its one writer lists its fields."""
    return {"version": VERSION, "type": message_type, **fields}


def serialize(model: type[BaseModel], source: object = None, /, **fields: Any) -> Message:
    """Write the fields of `model`, each from `fields` or else from that attribute of `source`.

    An optional field is written only if it is in `fields`. `model` is not instantiated: validating
    and dumping it would double the time on the frame path.
    """
    header, layout = _compile_layout(model)
    message = header.copy()
    for name, is_required, encode in layout:
        if name in fields:
            value = fields[name]
        elif is_required:
            value = getattr(source, name)
        else:
            continue
        message[name] = encode(value) if encode else value
    return message


def serialize_result(result: Result, *, landmarks: bool = False, texture: bool = False) -> Message:
    return serialize(
        models.Result,
        result,
        frame_id=int(result.frame_id),
        faces=[serialize_face(face, landmarks=landmarks, texture=texture) for face in result.faces],
        events=[serialize_event(event) for event in result.events],
    )


def serialize_face(face: Face, *, landmarks: bool = False, texture: bool = False) -> Message:
    """With `texture`, the RGBA texture map is included as a base64 PNG."""
    fields: Message = {
        "candidates": [serialize(models.RemoteCandidate, c) for c in face.candidates]
    }
    if landmarks:
        fields["landmarks"] = face.landmarks.tolist()
    if texture:
        from PIL import Image  # `isoface doctor` uses this module, and must run without Pillow

        png = io.BytesIO()
        Image.fromarray(face.texture).save(png, "PNG", compress_level=1)
        fields["texture"] = base64.b64encode(png.getvalue()).decode()
    return serialize(models.Face, face, **fields)


def serialize_event(event: Event) -> Message:
    return serialize(models.Event, event)


def serialize_person(person: Person) -> Message:
    return serialize(models.Person, person)


def serialize_enrollment(report: EnrollReport) -> Message:
    refused = [asdict(rejection) for rejection in report.refused]
    return serialize(
        models.Enrollment, report, person=serialize_person(report.person), refused=refused
    )


def round_for_json(value: float, digits: int) -> float | None:
    """A built-in float, or None if `value` is not finite: JSON has no NumPy scalars, NaN or inf."""
    return round(float(value), digits) if math.isfinite(value) else None


@cache
def _compile_layout(
    model: type[BaseModel],
) -> tuple[Message, list[tuple[str, bool, Encoder | None]]]:
    """The constant `version` and `type`, if any, and (name, is required, encoder) of the rest."""
    fields = model.model_fields
    header = make_message(*get_args(fields["type"].annotation)) if "type" in fields else {}
    return header, [
        (name, field.is_required(), _select_encoder(field))
        for name, field in fields.items()
        if name not in header
    ]


def _select_encoder(field: FieldInfo) -> Encoder | None:
    match field.metadata:
        case [models.Digits(count)]:
            return _make_rounder(count)
    if field.annotation in (datetime, datetime | None):
        return lambda value: value and value.isoformat(timespec="seconds")
    return None


def _make_rounder(digits: int) -> Encoder:
    """`round_for_json` for a number, None, or nested containers of numbers."""
    scale = 10.0**digits

    def round_value(value: Any) -> Any:
        if type(value) is float:
            scaled = value * scale
            nearest = (scaled + 0.5) // 1
            # Faster than `round`, and equal to it except for ties, signed zeros and huge values.
            if nearest and -0.5 < scaled - nearest < 0.5 and -1e15 < scaled < 1e15:
                return nearest / scale
        elif isinstance(value, (list, tuple)):
            return [round_value(item) for item in value]
        elif isinstance(value, dict):
            return {key: round_value(item) for key, item in value.items()}
        return None if value is None else round_for_json(value, digits)

    return round_value
