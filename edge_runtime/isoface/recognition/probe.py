"""The aggregated features of one face, from a still image or a track."""

from dataclasses import dataclass, field

import numpy as np

from isoface.geometry.pose import ViewAngles
from isoface.recognition.embedder import EmbeddedCrop, l2_normalize
from isoface.recognition.image_quality import compute_quality_weight
from isoface.utils.array_types import FloatArray

YAW_BIN_DEGREES, PITCH_BIN_DEGREES = 22.0, 24.0
MAX_BIN_SAMPLE_COUNT = 4.0  # caps the effective sample count of a bin's running mean
ANCHOR_QUALITY = 0.8


def _compute_bin_key(view: ViewAngles) -> tuple[int, int]:
    return round(view.yaw / YAW_BIN_DEGREES), round(view.pitch / PITCH_BIN_DEGREES)


@dataclass(eq=False)
class PoseBin:
    """The embeddings of one pose range. Many profile samples cannot displace a frontal one."""

    best: EmbeddedCrop
    embedding: FloatArray  # (D,) running mean of unit embeddings
    quality: float
    sample_count: float = 1.0

    @property
    def weight(self) -> float:
        return float(compute_quality_weight(self.quality) * self.sample_count**0.5)


@dataclass(eq=False)
class ProbeFeatures:
    pose_bins: dict[tuple[int, int], PoseBin] = field(default_factory=dict)
    latest: EmbeddedCrop | None = None
    # The first crop that reaches ANCHOR_QUALITY; until then, the best one.
    anchor_crop: EmbeddedCrop | None = None
    embedding_count: int = 0
    # (D,) per stream, from the accumulated texture map.
    texture_embeddings: dict[str, FloatArray] = field(default_factory=dict)
    texture_map_weight: float = 0.0  # 0 to 1: the information that the map adds to the crops

    @classmethod
    def from_crop(cls, crop: EmbeddedCrop) -> "ProbeFeatures":
        probe = cls()
        probe.add_crop(crop)
        return probe

    def set_texture_embeddings(
        self, embeddings: dict[str, FloatArray], weight: float = 0.0
    ) -> None:
        self.texture_embeddings, self.texture_map_weight = embeddings, weight

    def add_crop(self, crop: EmbeddedCrop) -> None:
        self.latest = crop
        self.embedding_count += 1
        anchor = self.anchor_crop
        if anchor is None or anchor.quality < min(crop.quality, ANCHOR_QUALITY):
            self.anchor_crop = crop
        key = _compute_bin_key(crop.view)
        if (pose_bin := self.pose_bins.get(key)) is None:
            self.pose_bins[key] = PoseBin(crop, crop.embedding, crop.quality)
            return
        new_weight = compute_quality_weight(crop.quality)
        fraction = new_weight / (
            new_weight + pose_bin.sample_count * compute_quality_weight(pose_bin.quality)
        )
        pose_bin.embedding = pose_bin.embedding + fraction * (crop.embedding - pose_bin.embedding)
        pose_bin.quality += fraction * (crop.quality - pose_bin.quality)
        pose_bin.sample_count = min(pose_bin.sample_count + 1, MAX_BIN_SAMPLE_COUNT)
        if crop.quality >= pose_bin.best.quality:
            pose_bin.best = crop

    @property
    def crop_embedding(self) -> FloatArray:
        """The (D,) normalized weighted mean over all pose bins."""
        return l2_normalize(
            np.add.reduce([b.weight * b.embedding for b in self.pose_bins.values()])
        )

    @property
    def embeddings(self) -> dict[str, FloatArray]:
        """The (D,) unit embedding of each stream computed so far."""
        return {"crop": self.crop_embedding, **self.texture_embeddings}

    @property
    def best(self) -> EmbeddedCrop:
        return max((b.best for b in self.pose_bins.values()), key=lambda crop: crop.quality)

    @property
    def quality(self) -> float:
        return max((pose_bin.quality for pose_bin in self.pose_bins.values()), default=0.0)

    def has_pose_bin(self, view: ViewAngles) -> bool:
        return _compute_bin_key(view) in self.pose_bins

    def compute_similarity(self, crop: EmbeddedCrop) -> float:
        """Return the higher cosine of `crop` with the mean embedding and with the latest one."""
        references = [self.crop_embedding, *([self.latest.embedding] if self.latest else [])]
        return max(float(crop.embedding @ reference) for reference in references)
