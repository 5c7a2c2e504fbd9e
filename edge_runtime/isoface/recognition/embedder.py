"""Embedding of aligned crops, renders and texture maps."""

from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from isoface.backends import Runner
from isoface.backends.errors import BackendError
from isoface.geometry.pose import FRONTAL, ViewAngles
from isoface.recognition.alignment import render_aligned_face
from isoface.recognition.hog import compute_descriptor
from isoface.recognition.image_quality import ImageQuality
from isoface.recognition.score_calibration import ScoreCalibration
from isoface.texture.network_input import compose_network_input
from isoface.texture.rendering import inpaint_texture
from isoface.utils.array_types import FloatArray, ImageArray

Network = Callable[[Sequence[ImageArray]], FloatArray]  # N aligned images to (N, D)

TEXTURE_MAP_STREAMS = frozenset({"normalized", "texture"})
FLIP_SKIP_NORM_QUALITY = 0.9  # from this norm quality, flip augmentation gains too little


def l2_normalize(vectors: FloatArray) -> FloatArray:
    return np.asarray(vectors / (np.linalg.norm(vectors, axis=-1, keepdims=True) + 1e-12))


def make_onnx_network(runner: Runner, input_size: tuple[int, int]) -> Network:
    def run_network(images: Sequence[ImageArray]) -> FloatArray:
        batch = np.stack([cv2.resize(image, input_size) for image in images])
        return runner.run({"image": batch})["embedding"]

    return run_network


def compute_hog_descriptors(images: Sequence[ImageArray]) -> FloatArray:
    return np.stack([compute_descriptor(image) for image in images])


def _require_finite(embeddings: FloatArray) -> FloatArray:
    if not np.isfinite(embeddings).all():
        raise BackendError("The embedder returned NaN or infinite values")
    return embeddings


@dataclass(frozen=True)
class TextureEmbedder:
    """The embedder of the `texture` stream: a network trained on texture maps."""

    network: Network
    panels: Sequence[str]
    input_size: tuple[int, int]

    def embed_texture(self, texture: ImageArray, crop: ImageArray, shape: FloatArray) -> FloatArray:
        """Return the (D,) unit embedding of a BGRA `texture`, best `crop` and (468, 3) `shape`."""
        image = compose_network_input(self.panels, self.input_size, texture, crop, shape)
        return l2_normalize(_require_finite(self.network([image]))[0])


@dataclass(frozen=True, eq=False)
class EmbeddedCrop:
    """An aligned crop with its embedding and quality."""

    crop: ImageArray
    embedding: FloatArray  # (D,) L2-normalized
    embedding_norm: float  # before normalization
    image_quality: ImageQuality
    quality: float  # 0 to 1: predicts the mated score

    @property
    def view(self) -> ViewAngles:
        return self.image_quality.view


class Embedder:
    def __init__(
        self,
        network: Network,
        calibration: ScoreCalibration,
        texture_embedder: TextureEmbedder | None = None,
    ) -> None:
        self.texture_embedder = texture_embedder
        self._network = network
        self._norm_range = calibration.lengths

    def _run_network(self, images: Sequence[ImageArray]) -> FloatArray:
        return _require_finite(self._network(images))

    def compute_embeddings(
        self, crops: Sequence[ImageArray], *, mirrored: bool = False
    ) -> FloatArray:
        """Return (N, D) unnormalized embeddings; the norm can indicate the crop's quality."""
        return self._run_network([cv2.flip(crop, 1) for crop in crops] if mirrored else crops)

    def embed_crops(self, crops: Sequence[tuple[ImageArray, ImageQuality]]) -> list[EmbeddedCrop]:
        embeddings = self.compute_embeddings([crop for crop, _ in crops]) if crops else ()
        return [
            self._make_embedded_crop(*pair, embedding)
            for pair, embedding in zip(crops, embeddings, strict=True)
        ]

    def apply_flip_augmentation(self, embedded_crop: EmbeddedCrop) -> EmbeddedCrop:
        """Average the embedding with that of the flipped crop, unless its norm quality is high."""
        embedding = embedded_crop.embedding_norm * embedded_crop.embedding
        if self._compute_norm_quality(embedding, embedded_crop.view) >= FLIP_SKIP_NORM_QUALITY:
            return embedded_crop
        (mirrored_embedding,) = self.compute_embeddings([embedded_crop.crop], mirrored=True)
        return self._make_embedded_crop(
            embedded_crop.crop, embedded_crop.image_quality, (embedding + mirrored_embedding) / 2
        )

    def _make_embedded_crop(
        self, crop: ImageArray, image_quality: ImageQuality, embedding: FloatArray
    ) -> EmbeddedCrop:
        quality = min(
            self._compute_norm_quality(embedding, image_quality.view), image_quality.score
        )
        return EmbeddedCrop(
            crop, l2_normalize(embedding), float(np.linalg.norm(embedding)), image_quality, quality
        )

    def _compute_norm_quality(self, embedding: FloatArray, view: ViewAngles) -> float:
        """Map the embedding norm to 0 to 1; use the pose if no norm range is calibrated."""
        if self._norm_range:
            return float(np.interp(np.linalg.norm(embedding), self._norm_range, (0, 1)))
        return float(np.interp(view.off_axis_angle, (15, 65), (1, 0.3)))

    def compute_texture_embeddings(
        self, streams: Container[str], texture: ImageArray, crop: ImageArray, shape: FloatArray
    ) -> dict[str, FloatArray]:
        """Return a (D,) unit embedding of the BGRA `texture` per texture-based stream."""
        embeddings = {}
        if "normalized" in streams:
            (embeddings["normalized"],) = self.embed_renders(texture, shape)
        if "texture" in streams and self.texture_embedder:
            embeddings["texture"] = self.texture_embedder.embed_texture(texture, crop, shape)
        return embeddings

    def embed_renders(
        self, texture: ImageArray, shape: FloatArray, views: Sequence[ViewAngles] = (FRONTAL,)
    ) -> FloatArray:
        """Return (len(views), D) unit embeddings of a BGRA `texture` on a (468, 3) `shape`."""
        inpainted = inpaint_texture(texture)
        return l2_normalize(
            self._run_network([render_aligned_face(inpainted, shape, view) for view in views])
        )
