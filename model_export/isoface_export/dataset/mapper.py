"""Extracting an image's texture map with the runtime's pipeline."""

from contextlib import ExitStack
from dataclasses import dataclass
from functools import cached_property

from isoface.gallery import Gallery
from isoface.media.images import load_image
from isoface.pipeline.model_bundle import ModelBundle
from isoface.pipeline.still import StillPipeline
from isoface.recognition.observation import Observation
from isoface.settings import Settings
from isoface.texture.correction import Corrector
from isoface.utils.array_types import ImageArray, ImageLike


@dataclass(frozen=True, eq=False)
class MappedFace:
    observation: Observation  # provides the crop and the fit
    texture: ImageArray  # (224, 224, 4) BGRA
    is_unambiguous: bool  # whether no other face in the image could be the main face


class Mapper:
    """Registers its cleanup with `resources`. No gallery file is opened."""

    def __init__(self, settings: Settings, resources: ExitStack) -> None:
        self.models = ModelBundle(settings, resources)
        empty_gallery = resources.enter_context(Gallery(None, self.models.model_id))
        self._pipeline = StillPipeline(self.models, empty_gallery, settings)

    @cached_property
    def _corrector(self) -> Corrector:
        return Corrector()

    def map(self, image: ImageLike, *, corrected: bool = False) -> MappedFace | None:
        """The main face regardless of its quality, or None if no face is detected."""
        if (main_face := self._pipeline.find_main_observation(load_image(image))) is None:
            return None
        observation, is_unambiguous = main_face
        texture = self._corrector.correct(observation.texture) if corrected else observation.texture
        return MappedFace(observation, texture, is_unambiguous)
