import io
import json
import struct
import zipfile
from contextlib import suppress
from dataclasses import replace

import cv2
import numpy as np
import pytest
import trimesh
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from isoface import IsofaceError
from isoface.archives.person import MAX_EXPORT_BYTES, export_head, read_person, write_person
from isoface.geometry import mesh
from isoface.texture.rendering import inpaint_texture
from support.archives import FORMAT_1, create_zip, read_members, replace_manifest_field


def encode_black_png(*shape, dtype=np.uint8):
    return cv2.imencode(".png", np.zeros(shape, dtype))[1].tobytes()


def get_contents(person_samples):
    return person_samples.person, [
        (
            samples.texture.tobytes(),
            samples.shape.tobytes(),
            crop.image.tobytes(),
            crop.yaw,
            crop.quality,
        )
        for samples in (person_samples.enrolled, person_samples.learned)
        for crop in samples.crops
    ]


def test_export_is_lossless_and_uses_standard_formats(export):
    person_samples = read_person(export)
    person_samples = replace(
        person_samples, person=replace(person_samples.person, name='../李 "<b>"')
    )
    rewritten = write_person(person_samples)
    assert get_contents(read_person(rewritten)) == get_contents(person_samples)
    files = read_members(rewritten)
    assert json.loads(files["person.json"])["person"]["name"] == person_samples.person.name
    image = np.array(Image.open(io.BytesIO(files["enrolled/texture.png"])))
    np.testing.assert_array_equal(image[..., [2, 1, 0, 3]], person_samples.enrolled.texture)
    infos = zipfile.ZipFile(io.BytesIO(rewritten)).infolist()
    assert {info.external_attr >> 16 & 0o777 for info in infos} == {0o600}
    assert {name.rpartition(".")[2] for name in files} == {"json", "png", "glb"}


def test_head_mesh_has_correct_axes_scale_and_normals(export):
    person_samples = replace(read_person(export), learned=None)
    model = trimesh.load(
        io.BytesIO(export_head(person_samples)), "glb", force="mesh", process=False
    )
    points, uv = model.vertices, model.visual.uv  # trimesh's v axis points up
    assert points[mesh.FOREHEAD, 1] > points[mesh.CHIN, 1]
    assert points[mesh.NOSE_TIP, 2] == pytest.approx(points[:, 2].max(), abs=0.002)
    assert 0.07 < points[mesh.RIGHT_EYE_OUTER, 0] - points[mesh.LEFT_EYE_OUTER, 0] < 0.11
    assert uv[mesh.FOREHEAD, 1] > uv[mesh.CHIN, 1]
    assert uv[mesh.RIGHT_EYE_OUTER, 0] > uv[mesh.LEFT_EYE_OUTER, 0]
    assert (model.face_normals[:, 2] > 0).mean() > 0.9
    image = np.array(model.visual.material.baseColorTexture)
    np.testing.assert_array_equal(
        image[..., ::-1], inpaint_texture(person_samples.enrolled.texture)
    )


def test_edited_and_rezipped_export_is_readable(export):
    files = read_members(export)
    files["person.json"] = b"\xef\xbb\xbf" + files["person.json"].replace(b"\n", b"\r\n")
    nested = {f"Grace/{name}": data for name, data in files.items()}
    rewritten = create_zip(nested | {"__MACOSX/Grace/._person.json": b"?"}, zipfile.ZIP_DEFLATED)
    assert get_contents(read_person(rewritten)) == get_contents(read_person(export))


def make_member_replacer(name, data, compression=zipfile.ZIP_STORED):
    return lambda export: create_zip(read_members(export) | {name: data}, compression)


def make_field_replacer(*path, to):
    return lambda export: replace_manifest_field(export, path, to)


HUGE_PNG = (
    encode_black_png(1, 1, 3)[:16]
    + struct.pack(">II", 30_000, 30_000)
    + encode_black_png(1, 1, 3)[24:]
)


@pytest.mark.parametrize(
    ("corrupt", "message"),
    [
        (lambda export: b"", "was not made by"),
        (lambda export: export[:-30], "incomplete"),
        (lambda export: create_zip({"notes.txt": "hello"}), "was not made by"),
        (lambda export: (FORMAT_1 / "backup.zip").read_bytes(), "'isoface gallery export'"),
        (lambda export: export.replace(b"Grace", b"Grade"), "CRC"),
        (lambda export: export + bytes(MAX_EXPORT_BYTES), "16 MiB"),
        (
            lambda export: create_zip(read_members(export), zipfile.ZIP_BZIP2),
            "not stored or deflated",
        ),
        (
            make_member_replacer("padding", bytes(90 * 2**20), zipfile.ZIP_DEFLATED),
            "would decompress to",
        ),
        (make_member_replacer("person.json", "[" * 100_000), "is corrupt"),
        (make_member_replacer("learned/crop0.png", None), "learned/crop0.png is missing"),
        (make_member_replacer("enrolled/crop0.png", bytes(2**20 + 1)), "over the limit"),
        (make_member_replacer("enrolled/crop0.png", HUGE_PNG), "too large"),
        (make_member_replacer("enrolled/crop0.png", encode_black_png(112, 100, 3)), "112 pixels"),
        (
            make_member_replacer(
                "enrolled/crop0.png", encode_black_png(112, 112, 3, dtype=np.uint16)
            ),
            "8-bit",
        ),
        (make_member_replacer("enrolled/texture.png", encode_black_png(224, 224, 3)), "RGBA"),
        (make_field_replacer("version", to=2), "upgrade isoface"),
        (make_field_replacer("person", "name", to="a\nb"), "control character"),
        (make_field_replacer("person", "expires", to="2999-01-01T00:00"), "person.expires"),
        (make_field_replacer("person", "expires", to="2001-01-01T00:00Z"), "expired on 2001-01-01"),
        (make_field_replacer("enrolled", "crops", 0, "quality", to=9), "out of range"),
        (make_field_replacer("enrolled", "shape", 0, 0, to=float("nan")), "finite"),
        (make_field_replacer("enrolled", "shape", to=[[0, 0, 0]] * 468), "not a face"),
    ],
)
def test_invalid_export_is_rejected_and_not_stored(recognizer, export, corrupt, message):
    with pytest.raises(IsofaceError, match=message):
        recognizer.import_person(corrupt(export))
    assert recognizer.people() == []


@settings(derandomize=True, deadline=None)
@given(st.integers(-700, 100) | st.integers(0, 400_000), st.integers(1, 255))
def test_modified_byte_is_rejected_or_has_no_effect(export, offset, xor_mask):
    corrupted = bytearray(export)
    corrupted[offset] ^= xor_mask  # the zip's central directory is at the end
    with suppress(IsofaceError):
        assert get_contents(read_person(bytes(corrupted))) == get_contents(read_person(export))


def test_name_conflict_requires_new_name_or_merge(recognizer, export, hopper, astronaut):
    existing = recognizer.enroll("Grace Hopper", hopper, consent="asked here").person
    with pytest.raises(IsofaceError, match="already enrolled"):
        recognizer.import_person(export)
    with pytest.raises(IsofaceError, match="outlast its expiry"):
        recognizer.import_person(export, merge=True)
    assert recognizer.people() == [existing]
    with pytest.raises(IsofaceError, match="matches the enrolled 'Grace Hopper'"):
        recognizer.import_person(export, "Admiral")
    with pytest.raises(IsofaceError, match="is taken"):
        recognizer.import_person(export, "grace  hopper", force=True)
    report = recognizer.import_person(export, "Admiral", force=True)
    assert (report.person.name, report.lookalike) == ("Admiral", "Grace Hopper")
    merged = recognizer.import_person(export, "Admiral", merge=True).person
    assert merged == replace(report.person, samples=2)
    assert merged.person_id != read_person(export).person.person_id
