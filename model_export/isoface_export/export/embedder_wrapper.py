"""Wrapping a custom ONNX embedder in a pack with the standard detector and landmark model."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from isoface.backends.errors import format_one_line
from isoface.errors import IsofaceError
from isoface.models import Manifest, Pack
from isoface.models.convert.expand import read_onnx
from isoface.models.manifest import format_validation_error
from isoface.models.resolver import SourceResolver
from isoface.utils.hashing import hash_content


def wrap_embedder(path: Path, overrides: Mapping[str, Any], models_dir: Path | None) -> Pack:
    """`overrides` has manifest entry keys. `layout` and `input_size` default to the model's."""
    if not path.is_file():
        raise IsofaceError(f"{path} is not a file; pass an ONNX embedder or a pack.")
    # No default is safe: a wrong value silently reduces accuracy.
    if not {"colour_order", "mean", "std"} <= set(overrides):
        raise IsofaceError(
            f"Specify the preprocessing of {path.name} with --colour-order, --mean and --std; "
            "InsightFace's ArcFace models take RGB, 127.5 and 127.5."
        )
    entry = {"kind": "embedder", "file": path.name, "sha256": hash_content(path)}
    embedder = {**entry, "licence": "not stated", **_read_input_spec(path), **overrides}
    if missing := [key for key in ("layout", "input_size") if key not in embedder]:
        options = " and ".join(f"--{key.replace('_', '-')}" for key in missing)
        raise IsofaceError(f"{path.name} has a dynamic input shape; pass {options}.")
    models = {"detector": "standard", "landmarks": "standard", "embedder": embedder}
    try:
        manifest = Manifest.model_validate({"name": path.stem, "models": models})
    except ValidationError as error:
        errors = format_validation_error(error).replace("models.embedder.", "")
        raise IsofaceError(f"Correct the options for {path.name}: {errors}.") from error
    return Pack(manifest, SourceResolver(path.parent.resolve(), models_dir))


def _read_input_spec(path: Path) -> dict[str, Any]:
    try:
        inputs = read_onnx(str(path)).inputs
    except (IsofaceError, RuntimeError) as error:
        cause = format_one_line(error)
        raise IsofaceError(f"Cannot use {path} ({cause}); pass another ONNX file.") from error
    shapes = [[side.dim_value for side in value.type.tensor_type.shape.dim] for value in inputs]
    match shapes:
        case [[_, 3, height, width]]:
            layout = "NCHW"
        case [[_, height, width, 3]]:
            layout = "NHWC"
        case [[_, _, _, _] as shape] if min(shape[1], shape[3]) <= 0:
            return {}
        case _:
            raise IsofaceError(f"{path} does not take one color image; pass a face embedder.")
    return {"layout": layout} | ({"input_size": (width, height)} if min(width, height) > 0 else {})
