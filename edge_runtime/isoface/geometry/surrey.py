"""Loader for a user-supplied copy of the Surrey Face Model (Huber et al., 2016), using eos-py."""

from pathlib import Path

import numpy as np

from isoface.errors import IsofaceError
from isoface.geometry import mesh
from isoface.geometry.registration import DenseModel, resample_model
from isoface.geometry.shape_model import ShapeModel, load_default_shape_model

SHAPE_FILE = "sfm_shape_3448.bin"
EXPRESSION_FILE = "expression_blendshapes_3448.bin"
MAPPING_FILE = "ibug_to_sfm.txt"
EXPRESSION_STD = 0.5  # a blendshape is a full expression, treated as two standard deviations
# iBUG landmark number to mesh vertex, where the Surrey model deviates from its iBUG position.
LANDMARK_OVERRIDES = {28: 8, 62: 80, 64: 310, 66: 318, 68: 88}
LANDMARK_VERTICES = [LANDMARK_OVERRIDES.get(n, v) for n, v in enumerate(mesh.IBUG_68, start=1)]
MIN_LANDMARK_COUNT = 40  # the model's own mapping has 50


def read_surrey_model(directory: Path) -> DenseModel:
    """Read the model in its native frame: millimeters, y up and z toward the viewer."""
    for name in (SHAPE_FILE, EXPRESSION_FILE, MAPPING_FILE):
        if not (directory / name).is_file():
            raise IsofaceError(
                f"{directory} has no {name}; set shape_model to the Surrey Face Model's directory, "
                "or leave it unset."
            )
    try:
        import eos
    except ImportError as error:
        raise IsofaceError(
            "Reading the Surrey Face Model requires eos-py; run: pip install 'isoface[sfm]'."
        ) from error
    corrupt_error = IsofaceError(
        f"The Surrey Face Model in {directory} is corrupt; copy its files again."
    )
    try:
        shape = eos.morphablemodel.load_model(str(directory / SHAPE_FILE)).get_shape_model()
        blendshapes = eos.morphablemodel.load_blendshapes(str(directory / EXPRESSION_FILE))
        convert = eos.core.LandmarkMapper(str(directory / MAPPING_FILE)).convert
        mean = np.array(shape.get_mean(), float).reshape(-1, 3)
        identity = np.array(shape.get_rescaled_pca_basis().T, float).reshape(-1, *mean.shape)
        expression = np.array([b.deformation for b in blendshapes], float).reshape(-1, *mean.shape)
        triangles = np.array(shape.get_triangle_list(), np.intp)
        landmarks = {
            vertex: int(surrey_vertex)
            for number, vertex in enumerate(LANDMARK_VERTICES, start=1)
            if (surrey_vertex := convert(str(number)))
        }
    except (RuntimeError, ValueError, IndexError, MemoryError) as error:  # from C++ exceptions
        raise corrupt_error from error
    indices = np.r_[triangles.ravel(), list(landmarks.values())]
    if not (
        len(landmarks) >= MIN_LANDMARK_COUNT
        and {mesh.UPPER_LIP, mesh.LOWER_LIP} <= landmarks.keys()
        and ((indices >= 0) & (indices < len(mean))).all()
        # Valid coordinates are below 1000 mm; the comparison also rejects NaN.
        and all(array.size and np.abs(array).max() < 1000 for array in (mean, identity, expression))
    ):
        raise corrupt_error
    return DenseModel(mean, identity, EXPRESSION_STD * expression, triangles, landmarks)


def load_surrey_shape_model(directory: Path) -> ShapeModel:
    """Load the model, resampled to the face mesh so that texture maps and galleries stay valid."""
    return resample_model(read_surrey_model(directory), load_default_shape_model())
