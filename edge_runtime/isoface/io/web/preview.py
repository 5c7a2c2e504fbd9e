"""Broadcasts the next frame to the requests that are waiting for one.

No frame is retained or queued. So a stalled client, which sends no requests, costs nothing, and no
image or name remains here after a person is deleted.
"""

import asyncio
import base64
from functools import cached_property

import cv2
import numpy as np

from isoface import messages
from isoface.media.overlay import HEAD_AXES, NOSE_TIP_INDEX
from isoface.messages.serialization import Message, serialize, serialize_result
from isoface.texture.coverage import MIN_COVERED_ALPHA, compute_coverage
from isoface.types import Face, Result
from isoface.utils.array_types import ImageArray

MAX_IMAGE_SIDE, JPEG_QUALITY = 960, 75
TEXTURE_MAP_SIDE = 128
MAX_TEXTURE_MAPS = 12  # of the nearest faces


class PreviewFrame:
    """A frame and its result. The encoded images are cached and shared by all clients."""

    def __init__(self, result: Result, image: ImageArray) -> None:
        self.result, self._image = result, image

    def serialize_view(self, run_id: str, *, include_maps: bool) -> Message:
        height, width = self._image.shape[:2]
        return serialize(
            messages.View,
            run=run_id,
            width=width,
            height=height,
            picture=self._jpeg_base64,
            result=serialize_result(self.result),
            axes=[_project_axes(face) for face in self.result.faces],
            maps=self._texture_maps if include_maps else [],
        )

    @cached_property
    def _jpeg_base64(self) -> str:
        image = self._image
        if (scale := MAX_IMAGE_SIDE / max(image.shape[:2])) < 1:
            size = [max(round(side * scale), 1) for side in image.shape[1::-1]]
            image = cv2.resize(image, size)
        return _encode_base64_image(".jpg", image, cv2.IMWRITE_JPEG_QUALITY, JPEG_QUALITY)

    @cached_property
    def _texture_maps(self) -> list[Message]:
        return [_serialize_texture_map(face) for face in self.result.faces[:MAX_TEXTURE_MAPS]]


class PreviewBroadcaster:
    """Call `publish_frame` on the frame thread, and the other methods on the event loop."""

    def __init__(self) -> None:
        self._next_frame: asyncio.Future[PreviewFrame] | None = None  # created by the first waiter
        self._waiter_count = 0

    def publish_frame(self, result: Result, image: ImageArray) -> None:
        if (future := self._next_frame) and self._waiter_count:
            future.get_loop().call_soon_threadsafe(
                self._deliver_frame, future, PreviewFrame(result, image)
            )

    async def wait_for_frame(self, timeout: float) -> PreviewFrame | None:
        future = self._next_frame = self._next_frame or asyncio.get_running_loop().create_future()
        self._waiter_count += 1
        try:
            await asyncio.wait([future], timeout=timeout)
        finally:
            self._waiter_count -= 1
        return future.result() if future.done() else None

    def _deliver_frame(self, future: "asyncio.Future[PreviewFrame]", frame: PreviewFrame) -> None:
        if future is self._next_frame:
            self._next_frame = None
            future.set_result(frame)


def _project_axes(face: Face) -> list[list[int]]:
    """The nose tip, then the endpoint of each head axis, in pixels."""
    nose, length = face.landmarks[NOSE_TIP_INDEX, :2], (face.box[3] - face.box[1]) / 3
    endpoints = [nose + (face.rotation @ direction)[:2] * length for direction, _ in HEAD_AXES]
    points: list[list[int]] = np.rint([nose, *endpoints]).astype(int).tolist()
    return points


def _serialize_texture_map(face: Face) -> Message:
    thumbnail = cv2.cvtColor(
        cv2.resize(face.texture, (TEXTURE_MAP_SIDE, TEXTURE_MAP_SIDE)), cv2.COLOR_RGBA2BGRA
    )
    # Opaque only where a texel counts as covered, so that the thumbnail shows the missing regions.
    thumbnail[..., 3] = 255 * np.minimum(thumbnail[..., 3] / MIN_COVERED_ALPHA, 1) ** 2
    coverage = compute_coverage(face.texture[..., 3].copy())
    picture = _encode_base64_image(".png", thumbnail)
    return serialize(messages.Map, face, coverage=coverage, picture=picture)


def _encode_base64_image(suffix: str, image: ImageArray, *options: int) -> str:
    return base64.b64encode(cv2.imencode(suffix, image, options)[1].tobytes()).decode()
