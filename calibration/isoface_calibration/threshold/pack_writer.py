"""Write a copy of a pack with a new score calibration."""

from pathlib import Path

from isoface.models import Pack
from isoface.models.pack_writer import copy_local_models, create_pack_directory, write_manifest
from isoface.recognition.score_calibration import ScoreCalibration

SUFFIX = "-calibrated"


def write_pack(directory: Path, pack: Pack, calibration: ScoreCalibration) -> None:
    """The model id is unchanged, so galleries created with `pack` remain compatible."""
    changes = {
        "name": pack.name.removesuffix(SUFFIX) + SUFFIX,
        "calibration": calibration.model_dump(mode="json"),
    }
    with create_pack_directory(directory, pack) as staging_directory:
        copy_local_models(pack, pack.models.values(), staging_directory)
        write_manifest(staging_directory, pack.manifest.model_copy(update=changes))
