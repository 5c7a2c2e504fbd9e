"""Embedding as request and result: the scheduler decides, an executor computes, tracks apply."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from isoface.recognition.embedder import EmbeddedCrop, Embedder
from isoface.recognition.observation import Observation, embed_observations
from isoface.tracking.track import LastUpdate, Track
from isoface.tracking.verification import TrackVerifier
from isoface.utils.array_types import FloatArray, ImageArray


class CropRequest(NamedTuple):
    track_id: int
    update: LastUpdate
    observation: Observation


class TextureRequest(NamedTuple):
    track_id: int
    update: LastUpdate
    texture: ImageArray  # (224, 224, 4) BGRA
    crop: ImageArray
    shape: FloatArray  # (468, 3)
    fusion_weight: float


class CropResult(NamedTuple):
    request: CropRequest
    crop: EmbeddedCrop


class TextureResult(NamedTuple):
    request: TextureRequest
    embeddings: dict[str, FloatArray]  # by stream


EmbeddingRequest = CropRequest | TextureRequest
EmbeddingResult = CropResult | TextureResult
# Called on every frame. It may return the results of a request in a later call, in order.
EmbeddingExecutor = Callable[[Sequence[EmbeddingRequest]], list[EmbeddingResult]]


def execute_requests(
    embedder: Embedder, streams: Sequence[str], requests: Sequence[EmbeddingRequest]
) -> list[EmbeddingResult]:
    """The synchronous executor. All crops form one batch."""
    results: list[EmbeddingResult] = [
        TextureResult(r, embedder.compute_texture_embeddings(streams, r.texture, r.crop, r.shape))
        for r in requests
        if isinstance(r, TextureRequest)
    ]
    crop_requests = [request for request in requests if isinstance(request, CropRequest)]
    crops = embed_observations([request.observation for request in crop_requests], embedder)
    return results + list(map(CropResult, crop_requests, crops))


def apply_results(
    results: Sequence[EmbeddingResult],
    tracks: Mapping[int, Track],
    verifier: TrackVerifier,
    now: float,
) -> None:
    """A result is stale, and is discarded, if its track has ended or is no longer verified."""
    for result in results:
        track, update = tracks.get(result.request.track_id), result.request.update
        if not (track and track.is_verified):
            continue
        identity = track.identity
        if isinstance(result, TextureResult):
            identity.set_texture_embeddings(result.embeddings, result.request.fusion_weight, update)
            continue
        identity_match = identity.match and verifier.score_crop(result.crop, identity.match)
        if verifier.is_contradiction(identity, result.crop, identity_match):
            track.verification.mark_unverified(now)
        else:
            identity.add_crop(result.crop, identity_match, update)
            track.verification.record_embedding()
