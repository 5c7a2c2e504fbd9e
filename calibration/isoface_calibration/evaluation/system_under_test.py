"""The interface that the protocols evaluate, and its adapter for isoface's public API."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol

from isoface import Face, Recognizer
from isoface.types import Candidate
from isoface.utils.array_types import ImageArray

Box = Sequence[float]  # x0, y0, x1, y1 in pixels


@dataclass(frozen=True)
class Prediction:
    """A system's output for the main face. The defaults mean that no face was detected."""

    is_detected: bool = False
    name: str | None = None
    candidates: Sequence[Candidate] = ()  # best first
    confidence: float | None = None
    angles: tuple[float, float] | None = None  # yaw, pitch in degrees
    name_history: frozenset[str] = frozenset()  # names of any face in any frame of a sequence

    def map_names(self, names: Mapping[str, str]) -> "Prediction":
        candidates = [Candidate(names[name], score) for name, score in self.candidates]
        return replace(self, name=self.name and names[self.name], candidates=candidates)


class SystemUnderTest(Protocol):
    """`extract_template` and `enroll` raise InvalidSampleError for an unusable image."""

    def extract_template(self, image: ImageArray) -> Any: ...
    def compare_templates(self, first: Any, second: Any) -> float: ...
    def enroll(self, name: str, image: ImageArray) -> object: ...
    def identify_image(self, image: ImageArray) -> Prediction: ...
    def identify_sequence(self, frames: Iterable[ImageArray], frame_rate: float) -> Prediction: ...


def select_main_box(boxes: Sequence[Box], image: ImageArray) -> int:
    """Return the index of the most central box among those at least half the maximum height."""
    max_height = max(y1 - y0 for _, y0, _, y1 in boxes)
    distances = [
        math.hypot(x0 + x1 - image.shape[1], y0 + y1 - image.shape[0])
        if 2 * (y1 - y0) >= max_height
        else math.inf
        for x0, y0, x1, y1 in boxes
    ]
    return distances.index(min(distances))


class IsofaceSystem:
    def __init__(self, recognizer: Recognizer) -> None:
        self._recognizer = recognizer

    def extract_template(self, image: ImageArray) -> Any:
        return self._recognizer.template(image)

    def compare_templates(self, first: Any, second: Any) -> float:
        return self._recognizer.compare(first, second)

    def enroll(self, name: str, image: ImageArray) -> object:
        return self._recognizer.enroll(name, image, force=True)  # labels override duplicate checks

    def identify_image(self, image: ImageArray) -> Prediction:
        return _make_prediction(self._recognizer.identify(image), image)

    def identify_sequence(self, frames: Iterable[ImageArray], frame_rate: float) -> Prediction:
        self._recognizer.reset()
        prediction, names = Prediction(), set[str]()
        for index, frame in enumerate(frames):
            faces = self._recognizer.process(frame, index / frame_rate).faces
            names.update(face.name for face in faces if face.name)
            prediction = _make_prediction(faces, frame)
        return replace(prediction, name_history=frozenset(names))


def _make_prediction(faces: Sequence[Face], image: ImageArray) -> Prediction:
    if not faces:
        return Prediction()
    face = faces[select_main_box([face.box for face in faces], image)]
    return Prediction(True, face.name, face.candidates, face.confidence, (face.yaw, face.pitch))
