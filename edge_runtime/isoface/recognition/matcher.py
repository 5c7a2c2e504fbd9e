"""Comparison of a probe with the gallery's references, and score-level fusion of the streams."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from isoface.gallery import GalleryIndex
from isoface.gallery.records import VIEWS
from isoface.recognition import pose_dictionary
from isoface.recognition.probe import ProbeFeatures
from isoface.recognition.score_calibration import ScoreCalibration
from isoface.utils.array_types import FloatArray

SHORTLIST_SIZE = 5  # candidates that are rescored with the pose dictionary
TEXTURE_ANGLE_RANGE = (15.0, 35.0)  # degrees; the single-view weight goes from frontal to off-axis
RENDERED_ANGLE_RANGE = (15.0, 40.0)  # degrees; the pose dictionary's weight goes from 0 to full

# Maps V indices into VIEWS to the (K, V, D) render embeddings and (K,) weights of K candidates.
RenderLoader = Callable[[list[int]], tuple[FloatArray, FloatArray]]


@dataclass(frozen=True)
class Match:
    person_id: str
    name: str
    score: float
    z_score: float  # standard deviations above the non-mated mean
    enrollment_z_score: float  # the same, without the adapted reference
    confidence: float


def fuse_scores(
    scores: Mapping[str, FloatArray],
    weights: Mapping[str, float | FloatArray],
    correlation: float,
    texture_correlation: float = 0.0,
) -> FloatArray:
    """Return the weighted sum of centered `scores`, scaled to preserve the non-mated variance."""
    stream_weights = [weights[stream] for stream in scores]
    variance = (1 - correlation) * sum(w * w for w in stream_weights) + correlation * sum(
        stream_weights
    ) ** 2
    if "texture" in scores:
        texture_weight = weights["texture"]
        variance = variance + 2 * (texture_correlation - correlation) * texture_weight * (
            sum(stream_weights) - texture_weight
        )
    total = sum(weights[stream] * values for stream, values in scores.items())
    return np.asarray(total / np.sqrt(variance))


def _score_pose_dictionary(
    probe: ProbeFeatures, load_renders: RenderLoader
) -> tuple[FloatArray, FloatArray]:
    """Score each pose bin against its nearest renders. Return (K,) scores and render weights."""
    total: FloatArray = np.zeros(1)
    embedding_sum: FloatArray = np.zeros(1)
    for pose_bin in probe.pose_bins.values():
        render_embeddings, render_weights = load_renders(
            pose_dictionary.find_nearest_views(pose_bin.best.view)
        )
        total = total + pose_bin.weight * pose_dictionary.score_renders(
            pose_bin.embedding, render_embeddings
        )
        embedding_sum = embedding_sum + pose_bin.weight * pose_bin.embedding
    return np.asarray(total / np.linalg.norm(embedding_sum)), render_weights


class Matcher:
    def __init__(self, calibration: ScoreCalibration, streams: Sequence[str]) -> None:
        self.calibration = calibration
        self.streams = tuple(streams)

    def compute_weights(self, probe: ProbeFeatures) -> dict[str, float]:
        """Return the nonzero fusion weights. Without the crop stream, each weight has a floor."""
        pose_bins = probe.pose_bins.values()
        off_axis_angle = sum(b.weight * b.best.view.off_axis_angle for b in pose_bins) / sum(
            b.weight for b in pose_bins
        )
        reliability = {
            "crop": 1.0,
            "normalized": probe.texture_map_weight,
            "rendered": float(np.interp(off_axis_angle, RENDERED_ANGLE_RANGE, (0, 1))),
        }
        min_weight = 0.0 if "crop" in self.streams else 0.05
        weights = {
            stream: max(
                self._compute_texture_weight(off_axis_angle, probe.texture_map_weight), min_weight
            )
            if stream == "texture"
            else self.calibration.weights[stream] * max(reliability[stream], min_weight)
            for stream in self.streams
        }
        return {stream: weight for stream, weight in weights.items() if weight > 0}

    def _compute_texture_weight(self, off_axis_angle: float, texture_map_weight: float) -> float:
        """Interpolate from the single-view to the accumulated-map weight as frames are added."""
        single_view = float(
            np.interp(off_axis_angle, TEXTURE_ANGLE_RANGE, self.calibration.texture_single_view)
        )
        return single_view + texture_map_weight * (
            self.calibration.weights["texture"] - single_view
        )

    def compute_z_score(
        self,
        probe: ProbeFeatures,
        reference: Mapping[str, FloatArray],
        load_renders: RenderLoader,
        quality: float,
    ) -> float:
        """Compare `probe` with the (1, D) embeddings of `reference`, at the pair's `quality`."""
        weights, cohort_mean = (
            self.compute_weights(probe),
            self.calibration.compute_non_mated_mean(quality),
        )
        scores = self._compute_scores(probe, weights, reference)
        centered_scores = {stream: values - cohort_mean for stream, values in scores.items()}
        fused = self._fuse_with_renders(probe, weights, centered_scores, load_renders, cohort_mean)
        return float(fused[0]) / self.calibration.compute_non_mated_std(quality)

    def rank_candidates(
        self,
        probe: ProbeFeatures,
        index: GalleryIndex,
        load_detail: Callable[[str], Mapping[str, FloatArray]],
    ) -> list[Match]:
        """Return up to SHORTLIST_SIZE candidates, highest score first."""
        person_count, calibration, quality = len(index.person_ids), self.calibration, probe.quality
        if not person_count:
            return []
        weights = self.compute_weights(probe)
        scores = self._compute_scores(probe, weights, index.enrolled)
        # The top score is excluded from the cohort, because it may be the mated one.
        cohort_means = {
            stream: calibration.estimate_cohort_mean(
                quality, float(values.sum() - values.max()), person_count - 1
            )
            for stream, values in scores.items()
        }
        rows = np.argpartition(
            -self._fuse_streams(scores, weights), min(SHORTLIST_SIZE, person_count - 1)
        )[:SHORTLIST_SIZE]

        def load_renders(views: list[int]) -> tuple[FloatArray, FloatArray]:
            # A person who is being deleted concurrently has no detail arrays.
            shape = (len(VIEWS), index.enrolled["crop"].shape[1])
            placeholder = {"views": np.zeros(shape), "trust": np.full(1, 1e-3)}
            details = [load_detail(index.person_ids[row]) or placeholder for row in rows]
            return (
                np.array([detail["views"][views] for detail in details]),
                np.concatenate([detail["trust"] for detail in details]),
            )

        cohort_mean = next(iter(cohort_means.values()))
        # High-quality non-mated probes score higher against typical faces.
        cohort_offsets = quality * index.cohort_offset[rows]
        centered_scores = {
            s: values[rows] - cohort_means[s] - cohort_offsets for s, values in scores.items()
        }
        enrolled = self._fuse_with_renders(
            probe, weights, centered_scores, load_renders, cohort_mean
        )
        adapted_scores = self._compute_scores(
            probe, weights, {s: m[rows] for s, m in index.learned.items()}
        )
        adapted = self._fuse_streams(
            {s: values - cohort_means[s] for s, values in adapted_scores.items()}, weights
        )
        # Adaptation can only raise a score, and only halfway, so the enrollment always contributes.
        final = np.maximum(enrolled, (enrolled + adapted) / 2)
        z_scores, enrollment_z_scores = (
            values / calibration.compute_non_mated_std(quality) for values in (final, enrolled)
        )
        confidences = calibration.compute_confidences(z_scores, quality, person_count)
        match_values = np.column_stack(
            [final + cohort_mean, z_scores, enrollment_z_scores, confidences]
        ).tolist()
        matches = [
            Match(index.person_ids[row], index.names[row], *values)
            for row, values in zip(rows.tolist(), match_values, strict=True)
        ]
        return sorted(matches, key=lambda match: -match.score)

    def _compute_scores(
        self,
        probe: ProbeFeatures,
        weights: Mapping[str, float],
        references: Mapping[str, FloatArray],
    ) -> dict[str, FloatArray]:
        """Return (P,) cosine scores per stream, against the (P, D) matrices in `references`."""
        rescale, embeddings = self.calibration.rescale_cosines, probe.embeddings
        scores = {
            s: rescale(s, references[s] @ v)
            for s, v in embeddings.items()
            if s in weights and s in references
        }
        # If only the pose dictionary is selected, the crop stream provides the shortlist.
        return scores or {"crop": references["crop"] @ embeddings["crop"]}

    def _fuse_streams(
        self, scores: Mapping[str, FloatArray], weights: Mapping[str, float | FloatArray]
    ) -> FloatArray:
        correlations = self.calibration.stream_correlation, self.calibration.texture_correlation
        return fuse_scores(scores, {"crop": 1.0, **weights}, *correlations)

    def _fuse_with_renders(
        self,
        probe: ProbeFeatures,
        weights: Mapping[str, float],
        centered_scores: Mapping[str, FloatArray],
        load_renders: RenderLoader,
        cohort_mean: float,
    ) -> FloatArray:
        if "rendered" not in weights:
            return self._fuse_streams(centered_scores, weights)
        scores, render_weights = _score_pose_dictionary(probe, load_renders)
        selected = {
            stream: values for stream, values in centered_scores.items() if stream in weights
        }
        return self._fuse_streams(
            {**selected, "rendered": scores - cohort_mean},
            {**weights, "rendered": weights["rendered"] * render_weights},
        )
