"""Construction of a person's biometric reference from their samples."""

from collections.abc import Sequence

import numpy as np

from isoface.gallery.records import CROP_SIZE, VIEWS, Crop, FeatureSet, Reference, SampleSet
from isoface.geometry.pose import FRONTAL, ViewAngles
from isoface.recognition import pose_dictionary
from isoface.recognition.embedder import EmbeddedCrop, Embedder, l2_normalize
from isoface.recognition.image_quality import ImageQuality, compute_quality_weight
from isoface.recognition.probe import ProbeFeatures
from isoface.texture.accumulation import TextureAccumulator
from isoface.utils.array_types import FloatArray

MAX_CROPS = 24
# Increment when a change to alignment or rendering changes the embeddings of stored samples.
RECIPE_VERSION = 1


def make_stored_crop(embedded_crop: EmbeddedCrop) -> Crop:
    return Crop(
        embedded_crop.crop, embedded_crop.view.yaw, embedded_crop.view.pitch, embedded_crop.quality
    )


def create_probe(reference: Reference) -> ProbeFeatures:
    """A reference as a probe: its mean crop embedding, with the quality of its best crop."""
    best = max(reference.samples.crops, key=lambda crop: crop.quality)
    quality = ImageQuality.from_crop(best.image, CROP_SIZE, 1.0, ViewAngles(best.yaw, best.pitch))
    embedding = reference.features.summary["crop"]
    return ProbeFeatures.from_crop(EmbeddedCrop(best.image, embedding, 1.0, quality, best.quality))


def _select_diverse_crops(crops: Sequence[Crop], max_count: int) -> list[int]:
    """Select indices greedily by quality, down-weighting poses near those already selected."""
    selected: list[int] = []
    views = np.array([(crop.yaw, crop.pitch) for crop in crops])
    priority = np.array([0.1 + crop.quality for crop in crops])
    for _ in range(min(max_count, len(crops))):
        selected.append(int(priority.argmax()))
        priority[np.linalg.norm(views - views[selected[-1]], axis=1) < 15] *= 0.6
        priority[selected[-1]] = -1
    return sorted(selected)


def merge_sample_sets(sample_sets: Sequence[SampleSet], max_count: int = MAX_CROPS) -> SampleSet:
    """Merge `sample_sets`, weighting each by the summed quality weights of its crops."""
    if len(sample_sets) == 1 and len(sample_sets[0].crops) <= max_count:
        return sample_sets[0]
    weights = [
        sum(compute_quality_weight(crop.quality) for crop in samples.crops)
        for samples in sample_sets
    ]
    accumulator = TextureAccumulator()
    for samples, weight in zip(sample_sets, weights, strict=True):
        accumulator.add_texture(samples.texture, weight)
    shape = np.average([samples.shape for samples in sample_sets], axis=0, weights=weights)
    crops = [crop for samples in sample_sets for crop in samples.crops]
    retained = tuple(crops[i] for i in _select_diverse_crops(crops, max_count))
    return SampleSet(retained, accumulator.get_texture(), shape.astype(np.float32))


def compute_mean_embedding(crops: Sequence[Crop], embeddings: FloatArray) -> FloatArray:
    return l2_normalize(
        np.array([compute_quality_weight(crop.quality) for crop in crops], np.float32) @ embeddings
    )


def embed_samples(embedder: Embedder, samples: SampleSet, learned: bool = False) -> FeatureSet:
    """Embed `samples` for every stream, so that a gallery is valid for any `streams` setting.

    With `learned`, the pose dictionary is omitted: matching reads only the enrolled one.
    """
    images = [crop.image for crop in samples.crops]
    crop_embeddings = l2_normalize(
        embedder.compute_embeddings(images) + embedder.compute_embeddings(images, mirrored=True)
    )
    views = (FRONTAL,) if learned else VIEWS
    render_embeddings = embedder.embed_renders(samples.texture, samples.shape, views)
    best = max(samples.crops, key=lambda crop: crop.quality)
    summary = {
        "crop": compute_mean_embedding(samples.crops, crop_embeddings),
        "normalized": render_embeddings[views.index(FRONTAL)],
        **embedder.compute_texture_embeddings(
            ["texture"], samples.texture, best.image, samples.shape
        ),
    }
    render_weight = np.array([pose_dictionary.compute_render_weight(samples.texture)], np.float32)
    return FeatureSet(
        summary, {} if learned else {"views": render_embeddings, "trust": render_weight}
    )


def build_reference(
    embedder: Embedder, sample_sets: Sequence[SampleSet], learned: bool = False
) -> Reference:
    samples = merge_sample_sets(sample_sets)
    return Reference(samples, embed_samples(embedder, samples, learned))
