"""The input of both methods: a dataset's fitted faces and the feature extractors."""

import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from isoface import IsofaceError
from isoface.media.images import load_image
from isoface.pipeline.model_bundle import ModelBundle
from isoface.pipeline.still import StillPipeline
from isoface.utils.array_types import FloatArray, ImageArray
from isoface_calibration.evaluation.image_loading import ImageReader, show_progress
from isoface_calibration.study import bsif
from isoface_calibration.study.datasets import StudyDataset
from isoface_calibration.study.features import REGION, Extractors, make_extractors
from isoface_calibration.study.images import FittedFace


@dataclass(frozen=True, eq=False)
class StudyData:
    """Images are loaded on demand: the full-resolution London Set would not fit in memory."""

    dataset: StudyDataset
    faces: dict[Path, FittedFace]  # only images with a detected face
    enrolled: list[str]  # the people whose reference image is in `faces`
    extractors: Extractors
    errors: list[str]  # one message per unreadable file and per unusable reference image

    def iter_references(self) -> Iterator[tuple[ImageArray, FittedFace]]:
        for person in self.enrolled:
            path = self.dataset.reference_paths[person]
            yield load_image(path), self.faces[path]

    def iter_probes(self, label: str) -> Iterator[tuple[int, ImageArray, FittedFace, FloatArray]]:
        """Yield each detected probe's row, image, face and (3,) pose error per degree of noise."""
        for row, probe in enumerate(show_progress(self.dataset.probes, label)):
            if face := self.faces.get(probe.path):
                yield row, load_image(probe.path), face, sample_pose_error(probe.path)

    def make_zero_scores(self) -> FloatArray:
        return np.zeros((len(self.dataset.probes), len(self.enrolled)), np.float32)


def sample_pose_error(path: Path) -> FloatArray:
    """Return (3,) values from −1 to 1, seeded by file name: equal across methods and subsets."""
    seed = zlib.crc32(ascii(path.name).encode())
    return np.random.default_rng(seed).uniform(-1, 1, 3)


def prepare_study_data(
    dataset: StudyDataset, models: ModelBundle, stills: StillPipeline
) -> StudyData:
    reader, faces = ImageReader(), {}
    paths = [*dataset.reference_paths.values(), *(probe.path for probe in dataset.probes)]
    for path in show_progress(paths, "fitting"):
        if (image := reader.read_image(path)) is not None and (
            main_face := stills.find_main_observation(image)
        ):
            faces[path] = FittedFace(main_face[0].landmarks, main_face[0].fit, models.fitter.model)
    usable = {person: path for person, path in dataset.reference_paths.items() if path in faces}
    if len(usable) < 2:
        raise IsofaceError(
            f"Fewer than two frontal images have a detectable face; extract {dataset.name} again."
        )
    errors = reader.errors + [
        f"{path} gives no face to enrol, so that person's probes are misses."
        for path in dataset.reference_paths.values()
        if path not in faces
    ]
    crops = [faces[path].crop_upright(load_image(path))[0].gray[REGION] for path in usable.values()]
    extractors = make_extractors(models.embedder, bsif.learn_filters(crops))
    return StudyData(dataset, faces, list(usable), extractors, errors)
