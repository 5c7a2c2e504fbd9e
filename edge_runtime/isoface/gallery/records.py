"""A person's stored data: model-independent samples, and one model's features of them."""

from collections.abc import Mapping
from dataclasses import dataclass

from isoface.geometry.pose import ViewAngles
from isoface.types import Person
from isoface.utils.array_types import FloatArray, ImageArray

CROP_SIZE = 112
# The poses at which an enrolled face is rendered and embedded.
VIEWS = tuple(
    ViewAngles(yaw, pitch) for yaw in (-56, -38, -19, 0, 19, 38, 56) for pitch in (-26, 0, 26)
)


@dataclass(frozen=True, eq=False)
class Crop:
    image: ImageArray  # (112, 112, 3) BGR, aligned on eyes, nose and mouth
    yaw: float  # degrees
    pitch: float
    quality: float  # 0 to 1


@dataclass(frozen=True, eq=False)
class SampleSet:
    """The inputs from which any pack can compute a person's features."""

    crops: tuple[Crop, ...]
    texture: ImageArray  # (224, 224, 4) BGRA accumulated map; alpha is the best viewing angle
    shape: FloatArray  # (468, 3) neutral face in millimeters, head frame


@dataclass(frozen=True, eq=False)
class FeatureSet:
    """One pack's embeddings of a SampleSet."""

    summary: Mapping[str, FloatArray]  # stream name to (D,); held in memory for every person
    detail: Mapping[str, FloatArray]  # named arrays of any shape, loaded only for top candidates


@dataclass(frozen=True, eq=False)
class Reference:
    samples: SampleSet
    features: FeatureSet


@dataclass(frozen=True, eq=False)
class PersonSamples:
    """A person's metadata and samples, without features."""

    person: Person
    enrolled: SampleSet
    learned: SampleSet | None


@dataclass(frozen=True, eq=False)
class PersonRecord:
    """A person's metadata and samples, with one pack's features."""

    person: Person
    enrolled: Reference
    learned: Reference | None
