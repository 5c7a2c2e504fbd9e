"""Reading and writing a data set's images and fits. Writes are atomic."""

import io
import zipfile
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from isoface.errors import IsofaceError
from isoface.geometry.pose import Pose
from isoface.utils.array_types import FloatArray, ImageArray
from isoface.utils.atomic_files import write_atomically


@dataclass(frozen=True, eq=False)
class Geometry:
    """The shape and pose fitted to one image."""

    shape: FloatArray  # (468, 3) millimeters in the head frame: the neutral face
    observed: FloatArray  # (468, 3) the landmarks, with expression; used for texture extraction
    pose: Pose  # head frame to image pixels


def write_bytes(path: Path, content: bytes) -> None:
    with write_atomically(path) as temporary_path:
        temporary_path.write_bytes(content)


def write_image(path: Path, image: ImageArray) -> None:
    write_bytes(path, cv2.imencode(".png", image)[1].tobytes())


def read_image(path: Path) -> ImageArray:
    """BGR or BGRA, as it was written."""
    try:
        image = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_UNCHANGED)
    except (OSError, cv2.error):
        image = None
    if image is None:
        raise _make_corrupt_error(path)
    return image


def write_geometry(path: Path, geometry: Geometry) -> None:
    buffer = io.BytesIO()
    np.savez(
        buffer,
        shape=geometry.shape,
        observed=geometry.observed,
        rotation=geometry.pose.rotation,
        scale=geometry.pose.scale,
        origin=geometry.pose.origin,
    )
    write_bytes(path, buffer.getvalue())


def read_geometry(path: Path) -> Geometry:
    try:
        with np.load(io.BytesIO(path.read_bytes())) as arrays:
            pose = Pose(arrays["rotation"], float(arrays["scale"]), arrays["origin"])
            return Geometry(arrays["shape"], arrays["observed"], pose)
    except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile):
        raise _make_corrupt_error(path) from None


def _make_corrupt_error(path: Path) -> IsofaceError:
    return IsofaceError(f"{path} is corrupt or missing; delete it and run 'isoface dataset' again.")
