"""Fuzz tests: for any input, each parser returns a valid value or raises an IsofaceError."""

import argparse
import json
import os
import unicodedata
import zlib
from contextlib import suppress
from datetime import datetime, timezone
from importlib.resources import files

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from isoface import Camera, IsofaceError, Settings
from isoface.archives.person import export_head, read_person, write_person
from isoface.cli.commands.enroll import parse_expiry
from isoface.gallery import clean_name, codec
from isoface.io.zmq import codec as zmq_codec
from isoface.io.zmq.address import CHANNELS, parse_address
from isoface.media.camera_info import format_camera_info, read_camera_info
from isoface.models.manifest import read_manifest
from isoface.service.dispatcher import REQUEST_TYPES
from isoface.utils.redaction import redact_credentials
from support.archives import FORMAT_1, create_zip, read_members, replace_manifest_field

FUZZ_SETTINGS = settings(
    derandomize=True, deadline=None, max_examples=2000 if os.environ.get("SOAK") == "full" else 100
)
EDGE_CASES = [
    "",
    "~nobody-here/x",
    "a\0b",
    "\ud800",
    "x" * 5000,
    10**400,
    1e308,
    "0001-01-01T00:00+09:00",
]
SCALARS = st.sampled_from(EDGE_CASES) | st.none() | st.booleans() | st.integers() | st.floats()
VALUES = st.recursive(
    SCALARS | st.text(max_size=8),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=2)
    ),
    max_leaves=4,
)
CAMERA_FILE = format_camera_info(
    Camera.from_camera_info(640, 480, [500, 0, 320, 0, 500, 240, 0, 0, 1], [0.1] * 5, "plumb_bob"),
    "front",
)
MANIFEST = json.loads((files("isoface.models") / "packs/standard.json").read_text())
EXPORT = (FORMAT_1 / "person.zip").read_bytes()


def iterate_paths(value, path=()):
    """Yield the key path of each nested value; in a list, only of the first item."""
    items = value.items() if isinstance(value, dict) else ()
    for key, child in enumerate(value[:1]) if isinstance(value, list) else items:
        yield (*path, key)
        yield from iterate_paths(child, (*path, key))


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    return tmp_path_factory.mktemp("parsers") / "file"


@FUZZ_SETTINGS
@given(
    st.integers(0, len(CAMERA_FILE)),
    st.integers(0, 12),
    st.sampled_from(
        ["nan", "-", "1e999", "9" * 400, "[", "{", "*a", "&a", "!!x", ": ", "\n", "\0"]
    ),
)
def test_edited_camera_file_is_valid_or_rejected(file, offset, deleted_count, text):
    file.write_text(CAMERA_FILE[:offset] + text + CAMERA_FILE[offset + deleted_count :])
    with suppress(IsofaceError):
        camera = read_camera_info(file)
        assert np.isfinite([camera.cx, camera.cy, *camera.distortion]).all()
        assert all(0 < value < np.inf for value in (camera.fx, camera.fy, camera.width))


@FUZZ_SETTINGS
@given(st.sampled_from([*Settings.model_fields]), VALUES)
def test_settings_value_is_valid_or_rejected(file, name, value):
    file.write_text(
        f"{name} = {json.dumps(value).replace('NaN', 'nan').replace('Infinity', 'inf')}"
    )
    with suppress(IsofaceError):
        loaded = Settings.load(file)
        assert Settings.load(**loaded.model_dump()) == loaded


@FUZZ_SETTINGS
@given(st.sampled_from([*iterate_paths(MANIFEST)]), VALUES)
def test_pack_manifest_value_is_valid_or_rejected(file, path, value):
    edited = replace_manifest_field(create_zip({"pack.json": json.dumps(MANIFEST)}), path, value)
    file.write_bytes(read_members(edited)["pack.json"])
    with suppress(IsofaceError):
        models = read_manifest(file).models
        assert {"detector", "landmarks"} <= models.keys()
        assert all(min(*spec.input_size, *spec.std) > 0 for spec in models.values())


@FUZZ_SETTINGS
@given(st.sampled_from([*iterate_paths(json.loads(read_members(EXPORT)["person.json"]))]), VALUES)
def test_export_value_is_valid_or_rejected(path, value):
    try:
        person_samples = read_person(replace_manifest_field(EXPORT, path, value))
    except IsofaceError:
        return
    assert export_head(person_samples).startswith(b"glTF")
    assert read_person(write_person(person_samples)).person == person_samples.person


@FUZZ_SETTINGS
@given(
    st.sampled_from([(c, f) for c, kind in REQUEST_TYPES.items() for f in kind.model_fields]),
    VALUES,
)
def test_command_value_is_valid_or_rejected(command_and_field, value):
    command, field = command_and_field
    defaults = {
        "name": "A",
        "new_name": "B",
        "into": "B",
        "track_id": 1,
        "images": [],
        "ticket": "t",
    }
    fields = {
        name: defaults[name] for name in defaults.keys() & REQUEST_TYPES[command].model_fields
    }
    data = zmq_codec.encode_message({"version": 1, "type": command, **fields, field: value})
    with suppress(IsofaceError):
        kind, fields = zmq_codec.decode_message(data)
        request = REQUEST_TYPES[kind](**fields)
        assert type(request)(**request.model_dump()) == request


@FUZZ_SETTINGS
@given(st.text(st.characters(), max_size=6) | st.text(" \u200d\u0301\u2000\x85e\u202e", max_size=6))
def test_clean_name_is_single_line_and_idempotent(text):
    try:
        name = clean_name(text)
    except IsofaceError:
        return
    assert name.encode().decode().splitlines() == [name]
    assert clean_name(name) == clean_name(unicodedata.normalize("NFD", text)) == name


@FUZZ_SETTINGS
@given(
    st.from_regex(r"\d{1,25} ?[hdw]", fullmatch=True)
    | st.from_regex(r"(0001|9999|2999)-(01|12|13)-(01|31)(T23:59(Z|[+-]23:00)?)?", fullmatch=True)
    | st.sampled_from(["never", "NEVER"])
    | st.text(max_size=6)
)
def test_expiry_is_unlimited_future_or_rejected(text):
    before = datetime.now(timezone.utc)
    with suppress(argparse.ArgumentTypeError):
        expiry = parse_expiry(text)
        assert expiry == "never" if text.lower() == "never" else expiry > before


HOSTS = ["localhost", "127.0.0.1", "[::1]", "*", "127.0.0.1.example", "[::ffff:1.2.3.4]", "0"]


@FUZZ_SETTINGS
@given(
    st.builds("tcp://{}:{}".format, st.sampled_from(HOSTS), st.integers(-1, 70_000))
    | st.builds("{}{}".format, st.sampled_from(["ipc://", "tcp://", ""]), SCALARS | st.text())
)
@example("ipc://~nobody-here/x")
def test_address_without_keys_is_local(text):
    try:
        address = parse_address(text, has_keys=False)
    except IsofaceError:
        return
    assert address.directory or address.host in ("127.0.0.1", "[::1]")
    assert 0 <= address.port <= 2**16 - len(CHANNELS)
    assert parse_address(str(address), has_keys=False) == address


@FUZZ_SETTINGS
@given(*[st.text("a:/@?&= #%", max_size=6)] * 3)
def test_any_password_is_redacted(user, before, after):
    assert "SECRET" not in redact_credentials(f"rtsp://{user}:{before}SECRET{after}@camera/front")


@FUZZ_SETTINGS
@given(
    st.dictionaries(
        st.text(max_size=3),
        arrays(st.sampled_from(["u1", "<f4", "<f8"]), array_shapes(min_side=0, max_side=3)),
        max_size=3,
    )
)
def test_blob_round_trip_preserves_arrays(named_arrays):
    def describe_arrays(arrays_by_name):
        return {
            name: (array.dtype, array.shape, array.tobytes())
            for name, array in arrays_by_name.items()
        }

    assert describe_arrays(codec.unpack_arrays(codec.pack_arrays(named_arrays))) == describe_arrays(
        named_arrays
    )


@FUZZ_SETTINGS
@given(VALUES | st.just("a"), VALUES | st.sampled_from(["<f4", "|O"]), VALUES | st.lists(SCALARS))
def test_blob_with_valid_checksum_and_any_layout_is_bounded_or_rejected(name, dtype, shape):
    body = json.dumps([[name, dtype, shape]]).encode() + b"\n" + bytes(16)
    with suppress(codec.CorruptDataError):
        [array] = codec.unpack_arrays(zlib.crc32(body).to_bytes(4, "little") + body).values()
        assert array.nbytes <= 16
        assert not array.dtype.hasobject
