"""Extract probe features and one reference per person from a directory per person."""

import copy
import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from isoface import IsofaceError, Settings
from isoface.backends.errors import BackendError
from isoface.errors import InvalidSampleError
from isoface.gallery import Gallery, GalleryIndex
from isoface.gallery.validation import EnrollmentOptions
from isoface.media.images import load_image
from isoface.media.sources import open_source
from isoface.pipeline.camera_resolver import CameraResolver
from isoface.pipeline.enrollment import Enroller
from isoface.pipeline.model_bundle import ModelBundle
from isoface.pipeline.still import StillPipeline
from isoface.pipeline.video import VideoPipeline
from isoface.recognition.probe import ProbeFeatures
from isoface.recognition.reference import embed_samples
from isoface.utils.array_types import FloatArray
from isoface_calibration.evaluation.image_loading import show_progress
from isoface_calibration.evaluation.system_under_test import select_main_box

VIDEO_SUFFIXES = frozenset({".avi", ".m4v", ".mkv", ".mov", ".mp4", ".mpeg", ".mpg", ".webm"})
MAX_VIDEO_SECONDS, SNAPSHOT_INTERVAL_SECONDS = 20.0, 1.0
MAX_ENROLLED_COUNT = 400  # enrollment is slow; further people still provide non-mated probes


@dataclass(frozen=True, eq=False)
class Probe:
    person: str
    source: Path
    features: ProbeFeatures
    embedding_norm: float  # of the best crop


@dataclass(frozen=True, eq=False)
class ReferenceSet:
    """The enrolled references, from which galleries of any size are sampled."""

    index: GalleryIndex
    details: Mapping[str, Mapping[str, FloatArray]]  # by person id
    person_ids: Mapping[str, str]  # by person
    reference_paths: Mapping[str, Path]  # by person: the enrolled image

    def build_index(self, people: Sequence[str]) -> GalleryIndex:
        ids = [self.person_ids[person] for person in people]
        rows = [self.index.row_by_id[person_id] for person_id in ids]
        enrolled, learned = (
            {stream: matrix[rows] for stream, matrix in matrices.items()}
            for matrices in (self.index.enrolled, self.index.learned)
        )
        row_by_id = {person_id: row for row, person_id in enumerate(ids)}
        return GalleryIndex(ids, people, row_by_id, enrolled, learned)

    def has_mated_reference(self, probe: Probe) -> bool:
        """Return whether the probe's person is enrolled, from a file other than the probe's."""
        return self.reference_paths.get(probe.person, probe.source) != probe.source


class FeatureExtractor:
    """Registers the models' cleanup with `resources`."""

    def __init__(self, settings: Settings, resources: ExitStack) -> None:
        self.models = models = ModelBundle(settings, resources)
        self.errors: list[str] = []
        embed = partial(embed_samples, models.embedder)
        self._gallery = resources.enter_context(Gallery(None, models.model_id, embed))
        self._stills = StillPipeline(models, self._gallery, settings)
        self._video = VideoPipeline(models, self._gallery, settings)
        self._camera_resolver = CameraResolver(settings)
        self._enroller = Enroller(models, self._gallery, self._stills, settings)

    def extract_probes(self, files: Mapping[str, Sequence[Path]]) -> list[Probe]:
        probes = []
        for person, path in show_progress([(p, f) for p in files for f in files[p]], "reading"):
            try:
                extract = (
                    self._extract_from_video
                    if path.suffix.lower() in VIDEO_SUFFIXES
                    else self._extract_from_image
                )
                if not (snapshots := list(extract(path))):
                    raise IsofaceError(f"{path} shows no face, or no clear main one.")
            except BackendError:
                raise
            except IsofaceError as error:
                self.errors.append(str(error))
                continue
            for features in snapshots:
                embedding = self.models.embedder.compute_embeddings([features.best.crop])
                probes.append(Probe(person, path, features, float(np.linalg.norm(embedding))))
        return probes

    def enroll_references(self, probes: Sequence[Probe]) -> ReferenceSet:
        """Enroll each person from their first usable image, in descending order of probe count."""
        sources: dict[str, list[Path]] = {}
        for probe in probes:
            sources.setdefault(probe.person, []).append(probe.source)
        ids: dict[str, str] = {}
        reference_paths = {}
        people = sorted(sources, key=lambda person: -len(sources[person]))[:MAX_ENROLLED_COUNT]
        for person in show_progress(people, "enrolling"):
            for path in sources[person]:
                with suppress(InvalidSampleError):
                    samples, rejected = self._enroller.read_samples([path])
                    report = self._enroller.store_samples(
                        str(len(ids)), samples, rejected, EnrollmentOptions(force=True)
                    )
                    ids[person], reference_paths[person] = report.person.person_id, path
                    break
        self._gallery.refresh()
        details = {person_id: self._gallery.get_detail(person_id) for person_id in ids.values()}
        return ReferenceSet(self._gallery.index, details, ids, reference_paths)

    def _extract_from_image(self, path: Path) -> Iterator[ProbeFeatures]:
        if (main_face := self._stills.find_main_observation(load_image(path))) and main_face[1]:
            yield from self._stills.extract_probes([main_face[0]])

    def _extract_from_video(self, path: Path) -> Iterator[ProbeFeatures]:
        """Yield the features of the main face's track every SNAPSHOT_INTERVAL_SECONDS."""
        self._video.reset_tracks()
        next_snapshot_time = -math.inf
        with open_source(path) as source:
            for image, timestamp in source.iter_frames(MAX_VIDEO_SECONDS):
                camera = self._camera_resolver.resolve_camera(image, None)
                faces = self._video.process_frame(image, timestamp, camera).faces
                if faces and timestamp >= next_snapshot_time:
                    face = faces[select_main_box([face.box for face in faces], image)]
                    features = self._video.tracker.tracks[face.track_id or 0].identity.probe
                    if features.embedding_count:
                        next_snapshot_time = timestamp + SNAPSHOT_INTERVAL_SECONDS
                        yield copy.deepcopy(features)
