"""eos's own fit and texture extraction, on the same landmarks as isoface."""

from pathlib import Path
from typing import Any, NamedTuple

import eos
import numpy as np

from isoface.geometry import surrey
from isoface.texture.uv_layout import MAP_SIZE
from isoface.utils.array_types import FloatArray, ImageArray

FLIP = np.diag([1.0, -1.0, -1.0])  # eos has y up and z toward the viewer


class EosFit(NamedTuple):
    mesh: Any
    camera: Any
    identity: list[float]
    expression: list[float]

    @property
    def rotation(self) -> FloatArray:
        """(3, 3) head to view, with isoface's axes but the Surrey model's neutral pose."""
        modelview = np.array(self.camera.get_modelview())[:3, :3]
        return np.asarray(FLIP @ modelview @ FLIP)

    def extract_texture(self, bgra: ImageArray) -> ImageArray:
        return np.asarray(eos.render.extract_texture(self.mesh, self.camera, bgra, MAP_SIZE))


class EosFitter:
    """The Surrey Face Model with its blendshapes and contours, at eos's default settings."""

    def __init__(self, model_directory: Path) -> None:
        models = eos.morphablemodel
        neutral = models.load_model(str(model_directory / surrey.SHAPE_FILE))
        self._model = models.MorphableModel(
            neutral.get_shape_model(),
            models.load_blendshapes(str(model_directory / surrey.EXPRESSION_FILE)),
            color_model=models.PcaModel(),
            vertex_definitions=None,
            texture_coordinates=neutral.get_texture_coordinates(),
        )
        mapping = str(model_directory / surrey.MAPPING_FILE)
        self._mapper = eos.core.LandmarkMapper(mapping)
        self._contours = (
            models.load_edge_topology(str(model_directory / "sfm_3448_edge_topology.json")),
            eos.fitting.ContourLandmarks.load(mapping),
            eos.fitting.ModelContour.load(str(model_directory / "sfm_model_contours.json")),
        )

    def fit(self, image: ImageArray, points: FloatArray) -> EosFit:
        """eos takes x and y of the iBUG landmarks among the (468, 3) points."""
        landmarks = [
            eos.core.Landmark(str(number), points[vertex, :2])
            for number, vertex in enumerate(surrey.LANDMARK_VERTICES, start=1)
        ]
        height, width = image.shape[:2]
        return EosFit(
            *eos.fitting.fit_shape_and_pose(
                self._model, landmarks, self._mapper, width, height, *self._contours
            )
        )
