"""Serialization of features and samples to blobs.

A blob is a CRC-32 of the rest (4 bytes, little-endian), one line of JSON that lists each array as
[name, dtype, shape], and then the arrays' bytes in that order.
"""

import json
import math
import struct
import zlib
from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from isoface.errors import IsofaceError
from isoface.gallery.records import Crop, FeatureSet, PersonRecord, Reference, SampleSet
from isoface.types import Person
from isoface.utils.array_types import FloatArray, ImageArray

_PNG_PREFIX = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR"
_PNG_CHANNELS = {2: 3, 6: 4}  # by color type
_MAX_IMAGE_SIDE = 1024
_DTYPES = {name: np.dtype(name) for name in ("|u1", "<f4", "<f8")}


class CorruptDataError(Exception):
    """Stored data failed an integrity check. The message gives the cause."""


class StoredReference(NamedTuple):
    """The blobs of a Reference. The field names are the suffixes of a backup's members."""

    summary: bytes
    detail: bytes
    appearance: bytes


class StoredPerson(NamedTuple):
    person: Person
    enrolled: StoredReference
    learned: StoredReference | None = None

    @property
    def references(self) -> tuple[StoredReference, ...]:
        """The enrolled reference, followed by the learned one if it exists."""
        return (self.enrolled, self.learned) if self.learned else (self.enrolled,)


def encode_person(record: PersonRecord) -> StoredPerson:
    enrolled, learned = record.enrolled, record.learned
    sample_count = len(enrolled.samples.crops)
    person = replace(record.person, samples=sample_count, has_learned=learned is not None)
    return StoredPerson(
        person, encode_reference(enrolled), encode_reference(learned) if learned else None
    )


def decode_person(stored: StoredPerson) -> PersonRecord:
    person, enrolled, learned = stored
    return PersonRecord(
        person, decode_reference(enrolled), decode_reference(learned) if learned else None
    )


def encode_reference(reference: Reference) -> StoredReference:
    return StoredReference(*encode_features(reference.features), encode_samples(reference.samples))


def decode_reference(stored: StoredReference) -> Reference:
    features = FeatureSet(unpack_arrays(stored.summary), unpack_arrays(stored.detail))
    return Reference(decode_samples(stored.appearance), features)


def count_crops(stored: StoredReference) -> int:
    return len(unpack_arrays(stored.appearance)["poses"])


def encode_features(features: FeatureSet) -> tuple[bytes, bytes]:
    """Return the summary blob and the detail blob."""
    if any(embedding.ndim != 1 for embedding in features.summary.values()):
        raise IsofaceError("A summary embedding is not 1-dimensional; check the pack's embedder.")
    summary, detail = (
        pack_arrays({name: _to_finite_float32(array) for name, array in arrays.items()})
        for arrays in (features.summary, features.detail)
    )
    return summary, detail


def encode_samples(samples: SampleSet) -> bytes:
    poses = [(crop.yaw, crop.pitch, crop.quality) for crop in samples.crops]
    arrays = {
        "shape": _to_finite_float32(samples.shape),
        "poses": np.array(poses, "<f8").reshape(-1, 3),
        "texture": encode_png(samples.texture),
    }
    crops = {f"crop{i}": encode_png(crop.image) for i, crop in enumerate(samples.crops)}
    return pack_arrays(arrays | crops)


def decode_samples(blob: bytes, *, decode_images: bool = True) -> SampleSet:
    """If `decode_images` is false, each image is a zero placeholder of the stored shape."""
    arrays = unpack_arrays(blob)
    decode_image = decode_png if decode_images else _make_placeholder_image
    try:
        crops = tuple(
            Crop(decode_image(arrays[f"crop{i}"]), *pose)
            for i, pose in enumerate(arrays["poses"].tolist())
        )
        return SampleSet(crops, decode_image(arrays["texture"]), arrays["shape"].copy())
    except (KeyError, TypeError) as error:
        raise CorruptDataError("an image or its pose is missing") from error


def pack_arrays(arrays: Mapping[str, NDArray[Any]]) -> bytes:
    layout = json.dumps([(name, array.dtype.str, array.shape) for name, array in arrays.items()])
    header = layout.encode() + b" " * (-(len(layout) + 5) % 8) + b"\n"  # keeps the floats aligned
    body = b"".join([header, *(array.tobytes() for array in arrays.values())])
    return zlib.crc32(body).to_bytes(4, "little") + body


def unpack_arrays(blob: bytes) -> dict[str, NDArray[Any]]:
    """Verify the checksum and return read-only views of `blob`."""
    has_payload = isinstance(blob, bytes) and len(blob) > 4
    if not has_payload or zlib.crc32(memoryview(blob)[4:]) != int.from_bytes(blob[:4], "little"):
        raise CorruptDataError("a checksum does not match")
    try:
        return {
            name: np.ndarray(shape, dtype, blob, offset)
            for name, dtype, shape, offset in _parse_layout(blob[4 : blob.index(b"\n", 4)])
        }
    except (KeyError, OverflowError, RecursionError, TypeError, ValueError) as error:
        raise CorruptDataError("the arrays do not match the blob header") from error


@lru_cache(maxsize=16)  # all summaries have the same layout
def _parse_layout(header: bytes) -> list[tuple[str, np.dtype[Any], tuple[int, ...], int]]:
    layout, offset = [], 4 + len(header) + 1
    for name, dtype, shape in json.loads(header):
        if len(shape) > 8 or not all(isinstance(n, int) and 0 <= n < 2**31 for n in shape):
            raise ValueError(shape)
        layout.append((name, _DTYPES[dtype], tuple(shape), offset))
        offset += math.prod(shape) * _DTYPES[dtype].itemsize
    return layout


def _to_finite_float32(array: FloatArray) -> FloatArray:
    values = np.asarray(array, "<f4")
    if not np.isfinite(values).all():
        raise IsofaceError(
            "The face's features are not finite and were not stored; "
            "check the models with `isoface doctor`."
        )
    return values


def encode_png(image: ImageArray) -> ImageArray:
    # Unlike lossless WebP, PNG preserves the color of pixels with alpha 0.
    return cv2.imencode(".png", image)[1].ravel()


def decode_png(png: ImageArray) -> ImageArray:
    _make_placeholder_image(png)  # checks the header: a small file can declare a huge image
    image = cv2.imdecode(png, cv2.IMREAD_UNCHANGED)
    if image is None:
        raise CorruptDataError("an image cannot be decoded")
    return image


def _make_placeholder_image(png: ImageArray) -> ImageArray:
    """Validate the header of `png` and return zeros of the shape that it declares."""
    header = png[:26].tobytes() if png.ndim == 1 and png.dtype == np.uint8 else b""
    if len(header) < 26 or header[:16] != _PNG_PREFIX:
        raise CorruptDataError("an image is not a PNG")
    width, height, bit_depth, color_type = struct.unpack(">IIBB", header[16:])
    if max(width, height) > _MAX_IMAGE_SIDE:
        raise CorruptDataError("an image is too large")
    if bit_depth != 8 or color_type not in _PNG_CHANNELS:
        raise CorruptDataError("an image is not 8-bit RGB or RGBA")
    return np.broadcast_to(np.uint8(0), (height, width, _PNG_CHANNELS[color_type]))
