"""The pipeline for still images."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from isoface.detection.denoise import denoise_image, estimate_noise_std
from isoface.detection.landmarks import Landmarks
from isoface.errors import IsofaceError
from isoface.gallery import Gallery
from isoface.gallery.records import VIEWS
from isoface.geometry.camera import Camera
from isoface.pipeline.face_builder import build_face
from isoface.pipeline.model_bundle import ModelBundle
from isoface.recognition import pose_dictionary
from isoface.recognition.decision import DEFAULT_CONFIG, DecisionInput, decide_identities
from isoface.recognition.observation import Observation, embed_observations
from isoface.recognition.probe import ProbeFeatures
from isoface.recognition.score_calibration import (
    compute_identification_threshold,
    compute_threshold,
)
from isoface.settings import Settings
from isoface.types import Face, Verdict
from isoface.utils.array_types import FloatArray, ImageArray

MIN_VERIFICATION_QUALITY = 0.6
EARLY_EXIT_MARGIN = 0.8  # z-score; more than flip augmentation can subtract from a match
COARSE_SEARCH_DIVISOR = 20  # the first pass finds faces down to the shorter side over this


@dataclass(eq=False)
class Template:
    """The features of one face, for `compare`. It holds no reference to its image."""

    model_id: str
    probe: ProbeFeatures = field(repr=False)
    texture: ImageArray = field(repr=False)  # (224, 224, 4) BGRA
    shape: FloatArray = field(repr=False)  # (468, 3) millimeters
    renders: dict[int, FloatArray] = field(default_factory=dict, repr=False)  # computed lazily
    flip_augmented_probe: ProbeFeatures | None = field(default=None, repr=False)  # computed lazily


def select_main_face(faces: Sequence[Landmarks], image: ImageArray) -> tuple[Landmarks, bool]:
    """The most central face at least half as tall as the tallest, and whether it is unambiguous."""
    center = (image.shape[1] / 2, image.shape[0] / 2)
    max_size = max(face.size for face in faces)
    distance = {f: math.dist(f.roi[:2], center) for f in faces if 2 * f.size >= max_size}
    main, *others = sorted(distance, key=distance.__getitem__)
    is_unambiguous = not others or distance[others[0]] > 2 * distance[main] + 0.3 * main.size
    return main, is_unambiguous


def _compute_pair_quality(*pair: ProbeFeatures) -> float:
    """The lower quality. Two blurred faces resemble each other, so they get no tolerance."""
    best_quality = max(probe.best.image_quality.score for probe in pair)
    return 1 - best_quality * (1 - min(probe.quality for probe in pair))


class StillPipeline:
    def __init__(self, models: ModelBundle, gallery: Gallery, settings: Settings) -> None:
        self._models, self._gallery, self._settings = models, gallery, settings

    def _find_faces(self, image: ImageArray, min_face: float) -> list[Landmarks]:
        return self._models.localizer.find_faces(image, min_face, self._settings.max_faces)

    def _create_observation(self, image: ImageArray, face: Landmarks) -> Observation:
        return Observation(image, face, self._models.fitter.fit_landmarks(face.points))

    def find_main_observation(self, image: ImageArray) -> tuple[Observation, bool] | None:
        """The main face and whether it is unambiguous, or None if there is no face."""
        image, min_face = denoise_image(image, estimate_noise_std(image)), self._settings.min_face
        # In a large image, skip the scales of faces that are too small to be the main one.
        coarse_min_face = min(image.shape[:2]) / COARSE_SEARCH_DIVISOR
        faces = self._find_faces(image, coarse_min_face) if coarse_min_face > 2 * min_face else []
        if not faces or faces[0].size < 2 * coarse_min_face:
            faces = self._find_faces(image, min_face)
        if not faces:
            return None
        face, is_unambiguous = select_main_face(faces, image)
        return self._create_observation(image, face), is_unambiguous

    def extract_probes(self, observations: Sequence[Observation]) -> list[ProbeFeatures]:
        """Flip-augmented, as for enrollment."""
        return [
            self._get_flip_augmented_probe(template)
            for template in self._create_templates(observations)
        ]

    def _create_templates(self, observations: Sequence[Observation]) -> list[Template]:
        models, templates = self._models, []
        crops = embed_observations(observations, models.embedder)
        for observation, crop in zip(observations, crops, strict=True):
            probe, texture = ProbeFeatures.from_crop(crop), observation.texture
            streams, shape = models.matcher.compute_weights(probe), observation.fit.statistics.shape
            probe.set_texture_embeddings(
                models.embedder.compute_texture_embeddings(streams, texture, crop.crop, shape)
            )
            templates.append(Template(models.model_id, probe, texture, shape))
        return templates

    def _get_flip_augmented_probe(self, template: Template) -> ProbeFeatures:
        if template.flip_augmented_probe is None:
            crop = self._models.embedder.apply_flip_augmentation(template.probe.best)
            probe = ProbeFeatures.from_crop(crop)
            probe.set_texture_embeddings(template.probe.texture_embeddings)
            template.flip_augmented_probe = probe
        return template.flip_augmented_probe

    def _match_probe(self, probe: ProbeFeatures) -> DecisionInput:
        gallery = self._gallery
        matches = self._models.matcher.rank_candidates(probe, gallery.index, gallery.get_detail)
        return DecisionInput(matches, probe.quality, probe.best.image_quality.quality_issue)

    def _match_template(self, template: Template, threshold: float) -> DecisionInput:
        """With flip augmentation, unless the plain probe already matches by a wide margin."""
        plain = self._match_probe(template.probe)
        best, second, *_ = [match.z_score for match in plain.matches] + [0, 0]
        if best >= max(threshold, second + DEFAULT_CONFIG.min_margin) + EARLY_EXIT_MARGIN:
            return plain
        return self._match_probe(self._get_flip_augmented_probe(template))

    def identify_faces(self, image: ImageArray, camera: Camera) -> list[Face]:
        image = denoise_image(image, estimate_noise_std(image))
        faces = self._find_faces(image, self._settings.min_face)
        self._gallery.refresh()
        person_count = len(self._gallery.index.person_ids)
        threshold = compute_identification_threshold(self._settings.false_naming_rate, person_count)
        observations = [self._create_observation(image, face) for face in faces]
        inputs = [self._match_template(t, threshold) for t in self._create_templates(observations)]
        decisions = decide_identities(inputs, threshold)
        return [
            build_face(o, i, d, camera, track_id=None, quality=i.quality, texture=o.texture)
            for o, i, d in zip(observations, inputs, decisions, strict=True)
        ]

    def create_template(self, observation: Observation) -> Template:
        return self._create_templates([observation])[0]

    def compare_templates(self, first: Template, second: Template) -> float:
        """The more frontal face acts as the reference, so the score is symmetric."""
        models = self._models
        if {first.model_id, second.model_id} != {models.model_id}:
            raise IsofaceError("These templates were made with another pack; create them again.")
        enrolled, query = sorted((first, second), key=lambda t: t.probe.best.view.off_axis_angle)

        def load_renders(indices: list[int]) -> tuple[FloatArray, FloatArray]:
            if missing := [i for i in indices if i not in enrolled.renders]:
                views = [VIEWS[i] for i in missing]
                embeddings = models.embedder.embed_renders(enrolled.texture, enrolled.shape, views)
                enrolled.renders.update(zip(missing, embeddings, strict=True))
            weight = pose_dictionary.compute_render_weight(enrolled.texture)
            return np.array([[enrolled.renders[i] for i in indices]]), np.array([weight])

        def score_pair(reference: ProbeFeatures, probe: ProbeFeatures) -> tuple[float, float]:
            summary = {stream: vector[None] for stream, vector in reference.embeddings.items()}
            quality = _compute_pair_quality(reference, probe)
            return models.matcher.compute_z_score(probe, summary, load_renders, quality), quality

        z_score, quality = score_pair(enrolled.probe, query.probe)
        if z_score < compute_threshold(self._settings.false_naming_rate, 1) + EARLY_EXIT_MARGIN:
            z_score, quality = score_pair(*map(self._get_flip_augmented_probe, (enrolled, query)))
        return models.calibration.compute_pair_score(z_score, quality)

    def verify_templates(self, first: Template, second: Template) -> Verdict:
        pair = first, second
        if max(t.probe.best.image_quality.score for t in pair) < MIN_VERIFICATION_QUALITY:
            raise IsofaceError(
                "Both faces are too small or blurred to compare; use a better image."
            )
        z_threshold = compute_threshold(self._settings.false_naming_rate, 1)
        score = self.compare_templates(first, second)
        quality = _compute_pair_quality(*(t.flip_augmented_probe or t.probe for t in pair))
        threshold = self._models.calibration.compute_pair_score(z_threshold, quality)
        return Verdict(score >= threshold, score, threshold)
