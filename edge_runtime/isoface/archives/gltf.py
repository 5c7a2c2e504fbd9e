"""Export of a textured head mesh as binary glTF 2.0, for 3D viewers and editors."""

import json
import struct
from itertools import accumulate

import cv2
import numpy as np

from isoface.geometry.shape_model import load_topology
from isoface.texture.rendering import inpaint_texture
from isoface.utils.array_types import FloatArray, ImageArray

_FLOAT, _UNSIGNED_SHORT = 5126, 5123
_ARRAY_BUFFER, _ELEMENT_ARRAY_BUFFER = 34962, 34963
_UNLIT = "KHR_materials_unlit"  # the lighting is already baked into the texture
_TO_GLTF = np.array([1, -1, -1]) / 1000  # meters, y up, facing +z


def encode_head_glb(texture: ImageArray, shape: FloatArray) -> bytes:
    """Encode a (224, 224, 4) BGRA `texture`, inpainted, on a (468, 3) `shape` in millimeters."""
    mesh = load_topology()
    # The outer ring is omitted, because it is mostly background.
    vertex_count = len(shape) + len(set(mesh.ring_anchor.tolist()))
    positions = (mesh.append_rings(shape)[:vertex_count] * _TO_GLTF).astype("<f4")
    triangles = mesh.triangles[mesh.triangles.max(axis=1) < vertex_count]
    indices = triangles[:, ::-1].astype("<u2")  # glTF's front faces are counterclockwise
    uv = mesh.uv[:vertex_count].astype("<f4")
    png = cv2.imencode(".png", inpaint_texture(texture))[1]
    buffers = [array.tobytes() for array in (positions, uv, indices, png)]
    padded = [_pad_to_alignment(buffer, b"\0") for buffer in buffers]
    offsets = accumulate(map(len, padded), initial=0)
    targets = [
        {"target": _ARRAY_BUFFER},
        {"target": _ARRAY_BUFFER},
        {"target": _ELEMENT_ARRAY_BUFFER},
        {},
    ]
    vertex_accessor = {"componentType": _FLOAT, "count": vertex_count}
    bounds = {"min": positions.min(axis=0).tolist(), "max": positions.max(axis=0).tolist()}
    primitive = {"attributes": {"POSITION": 0, "TEXCOORD_0": 1}, "indices": 2, "material": 0}
    pbr_material = {"baseColorTexture": {"index": 0}, "metallicFactor": 0}
    document = {
        "asset": {"version": "2.0", "generator": "isoface"},
        "extensionsUsed": [_UNLIT],
        "scene": 0,
        "scenes": [{"nodes": [0]}],
        "nodes": [{"name": "head", "mesh": 0}],
        "meshes": [{"primitives": [primitive]}],
        "materials": [{"pbrMetallicRoughness": pbr_material, "extensions": {_UNLIT: {}}}],
        "textures": [{"source": 0, "sampler": 0}],
        "samplers": [{"wrapS": 33071, "wrapT": 33071}],  # clamp to the edge
        "images": [{"bufferView": 3, "mimeType": "image/png"}],
        "accessors": [
            {"bufferView": 0, "type": "VEC3", **vertex_accessor, **bounds},
            {"bufferView": 1, "type": "VEC2", **vertex_accessor},
            {
                "bufferView": 2,
                "type": "SCALAR",
                "componentType": _UNSIGNED_SHORT,
                "count": indices.size,
            },
        ],
        "bufferViews": [
            {"buffer": 0, "byteOffset": offset, "byteLength": len(buffer), **target}
            for buffer, offset, target in zip(buffers, offsets, targets, strict=False)
        ],
        "buffers": [{"byteLength": sum(map(len, padded))}],
    }
    body = _encode_chunk(b"JSON", _pad_to_alignment(json.dumps(document).encode(), b" "))
    body += _encode_chunk(b"BIN\0", b"".join(padded))
    return struct.pack("<4sII", b"glTF", 2, 12 + len(body)) + body


def _pad_to_alignment(data: bytes, pad_byte: bytes) -> bytes:
    return data + pad_byte * (-len(data) % 4)


def _encode_chunk(chunk_type: bytes, data: bytes) -> bytes:
    return struct.pack("<I4s", len(data), chunk_type) + data
