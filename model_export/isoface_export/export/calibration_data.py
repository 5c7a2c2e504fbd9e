"""Recording each network's actual inputs while the pipeline processes images."""

import logging
import random
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray
from tqdm import tqdm

from isoface.backends import Runner
from isoface.backends.cpu import CpuBackend
from isoface.detection.detectors import DETECTORS
from isoface.detection.landmarks import Landmarker
from isoface.detection.localizer import FaceLocalizer
from isoface.errors import IsofaceError
from isoface.gallery.records import VIEWS
from isoface.geometry.pose import FRONTAL
from isoface.geometry.shape_fit import ShapeFitter
from isoface.geometry.shape_model import load_default_shape_model
from isoface.media.images import IMAGE_SUFFIXES, load_image
from isoface.models import ModelSpec, Pack
from isoface.recognition.alignment import render_aligned_face
from isoface.recognition.observation import Observation
from isoface.texture.network_input import compose_network_input
from isoface.texture.rendering import inpaint_texture
from isoface.utils.array_types import ImageArray

log = logging.getLogger(__name__)

MAX_RECORDED_IMAGES = 160
MAX_SCANNED_IMAGES = 2000  # bounds the search in a directory without faces
MAX_IMAGE_SIDE = 640
MIN_FACE_SIZE, MAX_FACE_COUNT = 24, 3
MAX_INPUTS_PER_IMAGE = 3  # per network; a tiled search produces dozens

InputsByRole = Mapping[str, list[ImageArray]]  # each image is (H, W, 3) BGR


@dataclass
class _RecordingRunner:
    runner: Runner
    recorded: list[ImageArray] = field(default_factory=list)

    def run(self, inputs: Mapping[str, NDArray[Any]]) -> dict[str, NDArray[Any]]:
        self.recorded.extend(inputs["image"])
        return self.runner.run(inputs)

    def close(self) -> None:
        self.runner.close()

    def drain_sample(self, rng: random.Random) -> list[ImageArray]:
        recorded, self.recorded = self.recorded, []
        return rng.sample(recorded, min(len(recorded), MAX_INPUTS_PER_IMAGE))


def load_images(directory: Path) -> Iterator[ImageArray]:
    """Yields the readable images under `directory`, recursively, shuffled with a fixed seed."""
    if not directory.is_dir():
        raise IsofaceError(f"--images must be a directory of images, got {directory}.")
    paths = sorted(
        path
        for path in directory.rglob("*")
        if path.suffix.lower() in IMAGE_SUFFIXES
        and not any(part.startswith(".") for part in path.relative_to(directory).parts)
        and path.is_file()
    )
    for path in random.Random(0).sample(paths, min(len(paths), MAX_SCANNED_IMAGES)):
        try:
            image = load_image(path)
        except IsofaceError as error:
            log.warning("Skipped: %s", error)
            continue
        yield _scale_image(image, min(1.0, MAX_IMAGE_SIDE / max(image.shape[:2])))


def record_inputs(pack: Pack, images: Iterable[ImageArray]) -> list[InputsByRole]:
    """The networks' inputs for each image that contains a face, up to MAX_RECORDED_IMAGES."""
    rng, fitter = random.Random(0), ShapeFitter(load_default_shape_model())
    recorded: list[InputsByRole] = []
    with ExitStack() as resources:
        detector, mesh = (
            resources.enter_context(closing(_RecordingRunner(CpuBackend(1).open(pack, role))))
            for role in ("detector", "landmarks")
        )
        localizer = FaceLocalizer(
            DETECTORS[pack.models["detector"].kind](detector), Landmarker(mesh)
        )
        for image in tqdm(images, "Detecting faces", unit=" images", leave=False, disable=None):
            if len(recorded) % 3 == 2 and rng.random() < 0.8:
                image = _degrade_image(image, rng)
            faces = localizer.find_faces(image, MIN_FACE_SIZE, MAX_FACE_COUNT)
            inputs = {"detector": detector.drain_sample(rng), "landmarks": mesh.drain_sample(rng)}
            if not faces:
                continue
            observations = [
                Observation(image, face, fitter.fit_landmarks(face.points)) for face in faces
            ]
            if spec := pack.models.get("texture"):
                inputs["texture"] = [
                    _make_texture_input(observation, spec) for observation in observations
                ]
            if spec := pack.models.get("embedder"):
                crops = _make_embedder_inputs(observations, rng)
                inputs["embedder"] = [cv2.resize(crop, spec.input_size) for crop in crops]
            recorded.append(inputs)
            if len(recorded) == MAX_RECORDED_IMAGES:
                break
    return recorded


def get_role_inputs(recorded: Sequence[InputsByRole], role: str) -> list[ImageArray]:
    return [image for inputs in recorded for image in inputs[role]]


def _make_embedder_inputs(
    observations: Sequence[Observation], rng: random.Random
) -> list[ImageArray]:
    """The crops and one render: the embedder receives both, and their activation ranges differ."""
    crops = [observation.extract_crop()[0] for observation in observations]
    view, largest = rng.choice([FRONTAL, rng.choice(VIEWS)]), observations[0]
    return [
        *crops,
        render_aligned_face(inpaint_texture(largest.texture), largest.fit.statistics.shape, view),
    ]


def _make_texture_input(observation: Observation, spec: ModelSpec) -> ImageArray:
    panels, shape = spec.panels or ("texture",), observation.fit.statistics.shape
    return compose_network_input(
        panels, spec.input_size, observation.texture, observation.extract_crop()[0], shape
    )


def _degrade_image(image: ImageArray, rng: random.Random) -> ImageArray:
    """Downscale, darken and add noise, to simulate a robot's camera."""
    darkened = _scale_image(image, rng.uniform(0.4, 0.9)) * rng.uniform(0.35, 1.0)
    noise = np.random.default_rng(rng.getrandbits(32)).normal(0, 3, darkened.shape)
    return np.asarray(np.clip(darkened + noise, 0, 255), np.uint8)


def _scale_image(image: ImageArray, factor: float) -> ImageArray:
    size = [max(1, round(side * factor)) for side in image.shape[1::-1]]
    return np.asarray(cv2.resize(image, size, interpolation=cv2.INTER_AREA))
