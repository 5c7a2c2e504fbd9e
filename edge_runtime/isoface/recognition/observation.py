"""One face in one image, with lazily computed features."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from isoface.detection.landmarks import Landmarks
from isoface.geometry.shape_fit import ShapeFit
from isoface.recognition.alignment import align_crop
from isoface.recognition.embedder import EmbeddedCrop, Embedder
from isoface.recognition.image_quality import ImageQuality
from isoface.texture.extraction import extract_texture
from isoface.texture.quality import assess_quality
from isoface.texture.thumbnail import TextureThumbnail, extract_thumbnail
from isoface.utils.array_types import ImageArray


@dataclass(eq=False)
class Observation:
    image: ImageArray
    landmarks: Landmarks
    fit: ShapeFit
    embedded_crop: EmbeddedCrop | None = None
    # Propagated by optical flow: too inaccurate for texture extraction or embedding.
    is_propagated: bool = False

    @cached_property
    def thumbnail(self) -> TextureThumbnail:
        return extract_thumbnail(self.image, self.fit.observed, self.fit.pose)

    @cached_property
    def texture(self) -> ImageArray:
        """The (224, 224, 4) BGRA texture map."""
        return extract_texture(self.image, self.fit.observed, self.fit.pose)

    def compute_merge_weight(self) -> float:
        """The weight of `texture`: by its overall quality, and lower where the pose is oblique."""
        weight = np.interp(assess_quality(self.texture).overall, (0.25, 0.55), (0.2, 1))
        return float(weight * np.interp(self.fit.pose.view.off_axis_angle, (30, 55), (1, 0.1)))

    def extract_crop(self) -> tuple[ImageArray, ImageQuality]:
        view, landmarks = self.fit.pose.view, self.landmarks
        crop = align_crop(self.image, landmarks.keypoints, view)
        (x, y, _), (height, width) = landmarks.points.T, self.image.shape[:2]
        in_frame_fraction = float(((x >= 0) & (y >= 0) & (x < width) & (y < height)).mean())
        return crop, ImageQuality.from_crop(crop, landmarks.size, in_frame_fraction, view)


def embed_observations(
    observations: Sequence[Observation], embedder: Embedder
) -> list[EmbeddedCrop]:
    """Set the `embedded_crop` of the `observations` that have none, in one batch."""
    pending = [observation for observation in observations if not observation.embedded_crop]
    crops = embedder.embed_crops([observation.extract_crop() for observation in pending])
    for observation, crop in zip(pending, crops, strict=True):
        observation.embedded_crop = crop
    return [o.embedded_crop for o in observations if o.embedded_crop]
