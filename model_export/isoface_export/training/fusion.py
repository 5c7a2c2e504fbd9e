"""Fitting the texture stream's score scale and fusion weights on the validation people.

Each person's most frontal image is the reference, and their other images are the probes.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import expit
from tqdm import tqdm

from isoface.recognition.embedder import Embedder, l2_normalize
from isoface.recognition.matcher import TEXTURE_ANGLE_RANGE, fuse_scores
from isoface.recognition.score_calibration import ScoreCalibration, compute_identification_threshold
from isoface.utils.array_types import FloatArray, IntArray, MaskArray
from isoface_export.dataset.reader import Dataset
from isoface_export.training.augmentation import FaceSample, merge_frames, simulate_video
from isoface_export.training.sampling import encode_labels, load_face
from isoface_export.training.teacher import embed_with_flip

CANDIDATE_WEIGHTS = (0.2, 0.4, 0.6, 0.8, 1.0)
MIN_PERSON_COUNT = 20  # with fewer, a gain is indistinguishable from sampling noise
MIN_GAIN_Z_SCORE = 2.0  # standard errors by which a gain must exceed zero
TAIL_QUANTILE = 0.999
IDENTIFICATION_THRESHOLD = compute_identification_threshold(target_fpir=0.003, person_count=100)
TRACK_FRAME_COUNT, TRACK_CROP_COUNT, TRACKS_PER_PERSON = 8, 3, 2

StreamEmbeddings = dict[str, FloatArray]  # (N, D) L2-normalized, by stream


@dataclass(frozen=True)
class FusionResult:
    """Identification rates in one condition, averaged over people. Field names are JSON keys."""

    people: int
    weight: float = 0.0
    named_without: float | None = None
    named_with: float | None = None  # at the best weight, even if its gain is not significant


def fit_score_scale(texture: FloatArray, crop: FloatArray) -> tuple[float, float]:
    """(offset, scale) that give non-mated `texture` scores `crop`'s mean and no heavier tail."""

    def measure_dispersion(scores: FloatArray) -> FloatArray:
        return np.array([scores.std(), np.quantile(scores, TAIL_QUANTILE) - scores.mean()]).clip(
            1e-6
        )

    scale = float((measure_dispersion(crop) / measure_dispersion(texture)).min())
    return float(crop.mean() - scale * texture.mean()), scale


def fit_weight(
    scores: Mapping[str, FloatArray],
    other_weights: Mapping[str, float],
    labels: IntArray,
    slope: float,
) -> FusionResult:
    """Select the weight with the highest identification rate, or 0 if its gain is not significant.

    `scores` are (probes, people) by stream, and `labels` (probes,) are their mated columns.
    """
    counts = np.bincount(labels)
    if (person_count := int(np.count_nonzero(counts))) < MIN_PERSON_COUNT:
        return FusionResult(person_count)
    is_mated: MaskArray = labels[:, None] == np.arange(scores["texture"].shape[1])

    def compute_hit_rates(weight: float) -> FloatArray:
        """(people,) identification rates. A soft threshold reduces the selection's variance."""
        fused = fuse_scores(scores, {**other_weights, "texture": weight}, 0.0)
        z_scores = (fused[is_mated] - fused[~is_mated].mean()) / fused[~is_mated].std()
        sums = np.bincount(labels, expit(slope * (z_scores - IDENTIFICATION_THRESHOLD)))
        return np.asarray(sums[counts > 0] / counts[counts > 0])

    baseline = compute_hit_rates(0.0)
    best_weight = max(CANDIDATE_WEIGHTS, key=lambda weight: compute_hit_rates(weight).mean())
    gains = compute_hit_rates(best_weight) - baseline
    is_significant = gains.mean() > MIN_GAIN_Z_SCORE * gains.std(ddof=1) / np.sqrt(person_count)
    return FusionResult(
        person_count,
        best_weight if is_significant else 0.0,
        float(baseline.mean()),
        float(compute_hit_rates(best_weight).mean()),
    )


def fit_fusion(
    dataset: Dataset,
    image_indices: Sequence[int],
    embedder: Embedder,
    embed_maps: Callable[[Sequence[FaceSample]], FloatArray],
    calibration: ScoreCalibration,
) -> tuple[ScoreCalibration, dict[str, FusionResult]]:
    """Returns `calibration` with the texture stream's parameters, and the results by condition."""
    faces = [load_face(dataset, index) for index in image_indices]
    labels = encode_labels(dataset, image_indices)
    off_axis_angles = np.array(
        [dataset.photos[index].view.off_axis_angle for index in image_indices]
    )
    ranked = [
        sorted(np.flatnonzero(labels == p), key=off_axis_angles.__getitem__)
        for p in np.unique(labels)
    ]
    enrolled = np.array([rows[0] for rows in ranked])
    probes = np.concatenate([rows[1:] for rows in ranked])
    track_probes = np.concatenate([rows[1 : 1 + TRACKS_PER_PERSON] for rows in ranked])

    stills = {
        "crop": np.concatenate([embed_with_flip(embedder, [face.crop]) for face in faces]),
        "texture": embed_maps(faces),
    }
    non_mated = {s: (v @ v.T)[labels[:, None] != labels] for s, v in stills.items()}
    offset, scale = fit_score_scale(non_mated["texture"], non_mated["crop"])
    correlation = np.corrcoef(non_mated["texture"], non_mated["crop"])[0, 1]
    scaled = calibration.model_copy(update={"texture_offset": offset, "texture_scale": scale})

    gallery = {stream: embeddings[enrolled] for stream, embeddings in stills.items()}
    gallery["normalized"] = _embed_frontal_renders(embedder, [faces[row] for row in enrolled])

    def evaluate_probes(probe_embeddings: StreamEmbeddings, rows: IntArray) -> FusionResult:
        scores = {
            s: scaled.rescale_cosines(s, embeddings @ gallery[s].T)
            for s, embeddings in probe_embeddings.items()
        }
        return fit_weight(scores, calibration.weights, labels[rows], calibration.slope)

    is_off_axis = off_axis_angles[probes] > np.mean(TEXTURE_ANGLE_RANGE)
    results = {
        name: evaluate_probes(
            {stream: embeddings[rows] for stream, embeddings in stills.items()}, rows
        )
        for name, rows in (("frontal", probes[~is_off_axis]), ("turned", probes[is_off_axis]))
    }
    results["merged"] = evaluate_probes(
        _embed_simulated_tracks([faces[r] for r in track_probes], embedder, embed_maps),
        track_probes,
    )
    fitted = {
        "weights": {**calibration.weights, "texture": results["merged"].weight},
        "texture_single_view": (results["frontal"].weight, results["turned"].weight),
        "texture_correlation": float(np.nan_to_num(correlation, nan=1).clip(0, 1)),
    }
    return scaled.model_copy(update=fitted), results


def _embed_frontal_renders(embedder: Embedder, faces: Sequence[FaceSample]) -> FloatArray:
    return np.concatenate([embedder.embed_renders(face.texture, face.shape) for face in faces])


def _embed_simulated_tracks(
    faces: Sequence[FaceSample],
    embedder: Embedder,
    embed_maps: Callable[[Sequence[FaceSample]], FloatArray],
) -> StreamEmbeddings:
    """Embed each face as a track in low-quality video: a few crops, and the merged map."""
    rng, crops, maps = np.random.default_rng(0), [], []
    for face in tqdm(faces, "Calibrating", leave=False, disable=None):
        frames = simulate_video(face, TRACK_FRAME_COUNT, rng)
        crops.append(
            l2_normalize(
                embedder.compute_embeddings([frame.crop for frame in frames[:TRACK_CROP_COUNT]])
            ).sum(axis=0)
        )
        maps.append(merge_frames(frames))
    return {
        "crop": l2_normalize(np.array(crops)),
        "normalized": _embed_frontal_renders(embedder, maps),
        "texture": embed_maps(maps),
    }
