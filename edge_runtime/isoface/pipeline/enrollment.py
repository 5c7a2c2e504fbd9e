"""Validates enrollment samples, and stores them in the gallery."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from isoface.errors import InvalidSampleError
from isoface.gallery import Gallery
from isoface.gallery.records import Reference, SampleSet
from isoface.gallery.validation import EnrollmentOptions
from isoface.media.images import load_image
from isoface.pipeline.model_bundle import ModelBundle
from isoface.pipeline.still import StillPipeline
from isoface.recognition.duplicates import check_duplicate, is_consistent_sample
from isoface.recognition.embedder import EmbeddedCrop
from isoface.recognition.probe import ProbeFeatures
from isoface.recognition.reference import build_reference, make_stored_crop
from isoface.settings import Settings
from isoface.texture.coverage import compute_coverage
from isoface.texture.quality import assess_quality
from isoface.types import EnrollReport, QualityIssue, RejectedSample
from isoface.utils.array_types import FloatArray, ImageArray, ImageLike

MAX_FRONTAL_ANGLE = 45.0  # degrees; a profile can extend a reference, but not create one
# The minimum crop quality and texture quality of an unoccluded face, below and above that angle.
OBLIQUE_ANGLE, MIN_FRONTAL_QUALITY, MIN_OBLIQUE_QUALITY = 25.0, (0.4, 0.27), (0.2, 0.2)


@dataclass(frozen=True, eq=False)
class Sample:
    source: str
    sample_set: SampleSet
    probe: ProbeFeatures


def is_occluded(crop: EmbeddedCrop, texture: ImageArray | None = None) -> bool:
    is_frontal = crop.view.off_axis_angle < OBLIQUE_ANGLE
    min_crop, min_texture = MIN_FRONTAL_QUALITY if is_frontal else MIN_OBLIQUE_QUALITY
    is_poor_texture = texture is not None and assess_quality(texture).overall < min_texture
    return crop.quality < min_crop or is_poor_texture


def has_frontal_crop(sample_set: SampleSet) -> bool:
    return any(np.hypot(crop.yaw, crop.pitch) <= MAX_FRONTAL_ANGLE for crop in sample_set.crops)


class Enroller:
    def __init__(
        self, models: ModelBundle, gallery: Gallery, stills: StillPipeline, settings: Settings
    ) -> None:
        self._models, self._gallery, self._stills = models, gallery, stills
        self._target_fpir = settings.false_naming_rate

    def read_samples(
        self, images: Iterable[ImageLike]
    ) -> tuple[list[Sample], list[RejectedSample]]:
        samples, rejected = [], []
        for number, image in enumerate(images, 1):
            source = os.fspath(image) if isinstance(image, str | os.PathLike) else f"image {number}"
            try:
                samples.append(self._read_sample(load_image(image), source))
            except InvalidSampleError as error:
                rejected.append(RejectedSample(source, str(error)))
        return samples, rejected

    def _read_sample(self, image: ImageArray, source: str) -> Sample:
        if (main_face := self._stills.find_main_observation(image)) is None:
            raise InvalidSampleError("No face was found; use a clear image of the face.")
        observation, is_unambiguous = main_face
        if not is_unambiguous:
            raise InvalidSampleError("The image has several faces and no main one; crop it to one.")
        (probe,) = self._stills.extract_probes([observation])
        crop, texture, shape = probe.best, observation.texture, observation.fit.statistics.shape
        occlusion = QualityIssue.OCCLUDED if is_occluded(crop, texture) else None
        if issue := crop.image_quality.enrollment_issue or occlusion:
            raise InvalidSampleError(f"The face is {issue.value}; use a better image.")
        return Sample(source, SampleSet((make_stored_crop(crop),), texture, shape), probe)

    def store_samples(
        self,
        name: str,
        samples: Sequence[Sample],
        rejected: Sequence[RejectedSample],
        options: EnrollmentOptions,
    ) -> EnrollReport:
        """Add the consistent `samples` to the person `name`, or raise and change nothing."""
        attempts: list[tuple[list[Sample], list[RejectedSample], Reference, str | None]] = []

        def build_updated_reference(existing: Reference | None) -> Reference:
            accepted, mismatched = self._select_consistent_samples(name, samples, existing)
            all_rejected = [*rejected, *mismatched]
            if not accepted:
                raise _create_rejection_error(name, all_rejected)
            self._check_duplicate(name, accepted, options.force)  # fail before the slow embedding
            sample_sets = [sample.sample_set for sample in accepted]
            sample_sets += [existing.samples] if existing else []
            reference = build_reference(self._models.embedder, sample_sets)
            # Again, because another process may have enrolled this face in the meantime.
            duplicate_name = self._check_duplicate(name, accepted, options.force)
            attempts.append((accepted, all_rejected, reference, duplicate_name))
            return reference

        metadata = options.metadata
        person = self._gallery.enroll_person(
            name,
            build_updated_reference,
            metadata.consent,
            metadata.expires,
            metadata.clear_consent,
        )
        accepted, all_rejected, reference, duplicate_name = attempts[-1]
        return EnrollReport(
            person,
            accepted=sum(len(sample.sample_set.crops) for sample in accepted),
            refused=all_rejected,
            coverage=compute_coverage(reference.samples.texture[..., 3].copy()),
            lookalike=duplicate_name,
        )

    def _select_consistent_samples(
        self, name: str, samples: Sequence[Sample], existing: Reference | None
    ) -> tuple[list[Sample], list[RejectedSample]]:
        """Rejects samples that do not match `existing` or, without one, the majority."""
        frontal = [s.probe.crop_embedding for s in samples if has_frontal_crop(s.sample_set)]
        if existing:
            accepted = self._filter_samples(samples, existing.features.summary["crop"])
            reason = f"The face does not match the enrolled {name}; choose another name."
        elif frontal:
            embeddings = np.array(frontal)
            # Rounded, so that the first of two samples that disagree is the medoid.
            medoid = embeddings[(embeddings @ embeddings.sum(axis=0)).round(4).argmax()]
            cluster = [s.probe.crop_embedding for s in self._filter_samples(samples, medoid)]
            centroid = np.mean(cluster or [medoid], axis=0)
            accepted = self._filter_samples(samples, centroid / np.linalg.norm(centroid))
            reason = "The face does not match the other images; check who it shows."
        else:
            accepted, reason = [], "The face is turned too far; add a frontal image."
        return accepted, [RejectedSample(s.source, reason) for s in samples if s not in accepted]

    def _filter_samples(self, samples: Sequence[Sample], embedding: FloatArray) -> list[Sample]:
        def is_consistent(probe: ProbeFeatures) -> bool:
            score = float(probe.crop_embedding @ embedding)
            return is_consistent_sample(self._models.calibration, score, probe.quality)

        return [sample for sample in samples if is_consistent(sample.probe)]

    def _check_duplicate(self, name: str, samples: Sequence[Sample], force: bool) -> str | None:
        probes, matcher = [sample.probe for sample in samples], self._models.matcher
        return check_duplicate(name, probes, self._gallery, matcher, self._target_fpir, force)


def _create_rejection_error(name: str, rejected: Sequence[RejectedSample]) -> InvalidSampleError:
    first, *others = rejected
    suffix = f" (and {len(others)} more)" if others else ""
    reason = first.reason[0].lower() + first.reason[1:]
    return InvalidSampleError(f"Cannot enroll {name} from {first.source}{suffix}: {reason}")
