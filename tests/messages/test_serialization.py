import base64
import io
import json
from datetime import datetime, timezone

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from PIL import Image

from isoface.messages import RemoteResult
from isoface.messages.serialization import (
    _make_rounder,
    round_for_json,
    serialize_face,
    serialize_person,
    serialize_result,
)
from isoface.types import Event, Person, Result


def round_trip_json(message):
    return json.loads(json.dumps(message, allow_nan=False))


def test_result_serializes_to_versioned_json(make_face):
    event = Event("recognized", 3, 0.5, "Zoë", "p1")
    serialized = round_trip_json(serialize_result(Result(7, 0.5, [make_face()], [event])))
    assert (serialized["version"], serialized["type"], serialized["frame_id"]) == (1, "result", 7)
    assert serialized["faces"][0]["candidates"] == [{"name": "Zoë", "score": 0.75}]
    assert serialized["faces"][0]["position"] == [0, 0, 1.5]
    assert (serialized["events"][0]["kind"], serialized["events"][0]["name"]) == (
        "recognized",
        "Zoë",
    )


def test_biometric_data_is_neither_serialized_nor_computed_by_default(make_face):
    serialized = serialize_face(make_face(_bgra_texture=None))
    assert not {"landmarks", "texture", "embedding"} & set(serialized)


def test_requested_landmarks_and_texture_round_trip(make_face):
    face = make_face()
    serialized = round_trip_json(serialize_face(face, landmarks=True, texture=True))
    np.testing.assert_array_equal(serialized["landmarks"], face.landmarks)
    png = Image.open(io.BytesIO(base64.b64decode(serialized["texture"])))
    np.testing.assert_array_equal(png, face.texture)


def test_non_finite_number_serializes_to_null(make_face):
    assert round_trip_json(serialize_face(make_face(yaw=np.nan)))["yaw"] is None


def test_person_timestamps_are_iso_8601():
    person = Person(
        "p1", "Ada", datetime(2026, 5, 1, 12, tzinfo=timezone.utc), None, None, 2, False
    )
    serialized = round_trip_json(serialize_person(person))
    assert (serialized["enrolled_at"], serialized["expires"]) == ("2026-05-01T12:00:00+00:00", None)


def test_result_has_released_key_order_and_rounding(make_face):
    result = Result(np.int64(7), 1 / 3, [make_face()], [Event("lost", 2, 1 / 3)])
    assert json.dumps(serialize_result(result)) == (
        '{"version": 1, "type": "result", "frame_id": 7, "timestamp": 0.333333, "faces": ['
        '{"version": 1, "type": "face", "track_id": 3, "box": [220.0, 100.0, 420.0, 310.0], '
        '"status": "known", "name": "Zo\\u00eb", "person_id": "p1", "confidence": 0.9, '
        '"candidates": [{"name": "Zo\\u00eb", "score": 0.75}], "reason": null, "yaw": 10.0, '
        '"pitch": 0.0, "roll": 0.0, "position": [0.0, 0.0, 1.5], "quality": 0.8}], "events": ['
        '{"version": 1, "type": "event", "kind": "lost", "track_id": 2, "timestamp": 0.333333, '
        '"name": null, "person_id": null}]}'
    )


@pytest.mark.parametrize("digits", [1, 2, 3, 4, 6])
@settings(derandomize=True, deadline=None)
@given(st.floats() | st.integers(-(10**9), 10**9))
@example(-1e-9)
def test_field_rounding_equals_builtin_round(digits, value):
    if isinstance(value, int):
        value = (value + 0.5) / 10**digits  # a tie, or the float next to one
    assert repr(_make_rounder(digits)(value)) == repr(round_for_json(value, digits))


def test_client_model_reads_serialized_result_and_ignores_unknown_fields(make_face):
    fields = round_trip_json(serialize_result(Result(7, 0.5, [make_face()], []), landmarks=True))
    fields["future_field"] = fields["faces"][0]["future_field"] = 1
    result = RemoteResult(**fields)
    assert list(dict(result)) == ["frame_id", "timestamp", "faces"]
    [face] = result.faces
    assert (face.box, face.landmarks[0]) == ((220, 100, 420, 310), (320, 200, 0))
    assert (face.candidates[0].score, face.texture) == (0.75, None)
