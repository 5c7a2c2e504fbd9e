"""The engine cache. Files are keyed by all build inputs, and stored with a checksum."""

import hashlib
from pathlib import Path

from isoface.backends.batching import get_shape_profile
from isoface.backends.precision import FP16_CONVERSION_VERSION, GraphVariant
from isoface.backends.tensorrt.builder import WORKSPACE_BYTES
from isoface.models.cache import get_cache_directory, get_file_sha256
from isoface.utils.hashing import hash_values

_BUILD_VERSION = 2  # increment when isoface.backends.tensorrt.builder changes its output
_CHECKSUM_BYTES = hashlib.sha256().digest_size


def get_engine_path(variant: GraphVariant, platform_description: str) -> Path:
    key = hash_values(
        _BUILD_VERSION,
        get_file_sha256(variant.reference.path),
        variant.is_converted and FP16_CONVERSION_VERSION,
        tuple(get_shape_profile(variant.spec)),
        WORKSPACE_BYTES,
        platform_description,
    )
    return get_cache_directory() / "engines" / f"{variant.role}-{variant.precision}-{key}.engine"


def write_plan(path: Path, plan: bytes) -> None:
    path.write_bytes(hashlib.sha256(plan).digest() + plan)


def read_plan(path: Path) -> bytes | None:
    """None if the file is missing or corrupt. TensorRT may crash on a corrupt plan."""
    try:
        with path.open("rb") as file:
            checksum, plan = file.read(_CHECKSUM_BYTES), file.read()
    except OSError:
        return None
    return plan if hashlib.sha256(plan).digest() == checksum else None
