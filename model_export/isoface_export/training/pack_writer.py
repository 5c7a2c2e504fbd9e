"""Writing a pack with the source pack's models and the trained network."""

from pathlib import Path

import onnx

from isoface.models import ModelSpec, Pack
from isoface.models.pack_writer import copy_local_models, create_pack_directory, write_manifest
from isoface.recognition.score_calibration import ScoreCalibration
from isoface.utils.hashing import hash_content
from isoface_export.training.recipes import Recipe
from isoface_export.training.sampling import get_input_size

PACK_NAME_SUFFIX = "-texture"
NETWORK_FILE = "texture-network.onnx"


def _describe_license(source: Pack, recipe: Recipe) -> str:
    data_terms = "the terms of the photos it was trained on"
    return (
        f"{source.models['embedder'].licence}, and {data_terms}"
        if recipe.needs_teacher
        else data_terms
    )


def write_pack(
    output_directory: Path,
    source: Pack,
    model: onnx.ModelProto,
    recipe: Recipe,
    calibration: ScoreCalibration,
) -> None:
    """An existing texture network in `source` is replaced."""
    models = {role: spec for role, spec in source.models.items() if role != "texture"}
    with create_pack_directory(output_directory, source, "OUT") as staging:
        copy_local_models(source, models.values(), staging)
        onnx.save(model, staging / NETWORK_FILE)
        models["texture"] = ModelSpec(
            kind="embedder",
            file=NETWORK_FILE,
            sha256=hash_content(staging / NETWORK_FILE),
            licence=_describe_license(source, recipe),
            input_size=get_input_size(recipe.panels),
            layout="NHWC",
            colour_order="BGR",
            mean=(0, 0, 0),
            std=(1, 1, 1),
            panels=recipe.panels,
        )
        changes = {
            "name": source.name.removesuffix(PACK_NAME_SUFFIX) + PACK_NAME_SUFFIX,
            "description": f"'{source.name}' with a texture network, by the {recipe.name} recipe",
            "models": models,
            "calibration": calibration.model_dump(mode="json"),
        }
        write_manifest(staging, source.manifest.model_copy(update=changes))
