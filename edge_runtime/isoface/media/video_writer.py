"""Writes frames to a video file."""

import logging
import os
import shutil
import tempfile
from contextlib import AbstractContextManager, ExitStack
from pathlib import Path

import cv2

from isoface.errors import IsofaceError
from isoface.utils.array_types import ImageArray

log = logging.getLogger(__name__)

# In order of preference. OpenCV's wheels lack H.264 (avc1), and have each tuple's last codec. Their
# VP9 would also play from an .mp4, but takes 0.4 s to encode a VGA frame.
CODECS = {
    ".mp4": ("avc1", "mp4v"),
    ".webm": ("VP80",),
    ".mov": ("avc1", "mp4v"),
    ".mkv": ("avc1", "mp4v"),
    ".avi": ("MJPG",),
}
MAX_GAP_SECONDS = 2.0  # a longer gap between timestamps is shortened to this
_BUFFER_BYTES = 2**19  # the size of the muxer's write buffer
_INDEX_BYTES_PER_FRAME = 32
_RESERVE_BLOCK_BYTES = 2**16


class VideoWriter(AbstractContextManager["VideoWriter"]):
    """Writes a video that plays in real time, repeating frames to fill gaps in the timestamps.

    It reserves disk space for the container's index, without which the video is unplayable. When
    the disk is nearly full it finalizes the file, ignores further frames, and raises on exit.
    """

    def __init__(self, path: Path, fps: float, *, overwrite: bool = False) -> None:
        if path.suffix.lower() not in CODECS:
            raise IsofaceError(f"Cannot write {path}; use one of the suffixes {', '.join(CODECS)}.")
        if path.exists() and not overwrite:
            raise IsofaceError(
                f"{path} exists; choose another file, or add --force to overwrite it."
            )
        self._path, self._fps = path, fps
        self._resources = ExitStack()
        self._writer: cv2.VideoWriter | None = None
        self._frame_size = (0, 0)
        self._frame_count = 0
        self._next_timestamp = 0.0
        self._is_disk_full = False
        self.codec: str | None = None

    def write(self, image: ImageArray, timestamp: float) -> None:
        """Append an (H, W, 3) BGR `image`, resized to the size of the first frame."""
        if self._is_disk_full:
            return
        if self._writer is None:
            # Codecs require even dimensions.
            self._frame_size = (image.shape[1] // 2 * 2, image.shape[0] // 2 * 2)
            self._writer, self._next_timestamp = self._open_writer(), timestamp
        image = cv2.resize(image, self._frame_size)
        self._next_timestamp = max(self._next_timestamp, timestamp - MAX_GAP_SECONDS)
        for _ in range(1 + max(round((timestamp - self._next_timestamp) * self._fps), 0)):
            if not self._reserve_space():
                self._is_disk_full = True
                self._resources.close()
                log.warning("The disk of %s is full, so saving has stopped.", self._path)
                return
            self._writer.write(image)
            self._frame_count += 1
            self._next_timestamp += 1 / self._fps

    def _open_writer(self) -> cv2.VideoWriter:
        try:
            reserve_file = tempfile.TemporaryFile(dir=self._path.parent, buffering=0)  # noqa: SIM115
        except OSError as error:
            raise self._create_write_error() from error
        self._reserve_file = self._resources.enter_context(reserve_file)
        if not self._reserve_space():
            raise IsofaceError(f"Cannot write {self._path}; free some space on its disk.")
        for codec in CODECS[self._path.suffix.lower()]:
            fourcc = cv2.VideoWriter.fourcc(*codec)
            writer = cv2.VideoWriter(
                str(self._path.absolute()), fourcc, self._fps, self._frame_size
            )
            if writer.isOpened():
                self.codec = codec
                self._resources.callback(writer.release)
                self._resources.callback(reserve_file.close)  # runs first: frees the index's space
                return writer
        raise self._create_write_error()

    def _create_write_error(self) -> IsofaceError:
        return IsofaceError(
            f"Cannot write {self._path}; check that its directory exists and is writable."
        )

    def _reserve_space(self) -> bool:
        """Return whether the disk has space for one more frame and for finalizing the file."""
        # No codec in CODECS exceeds 8 bits per pixel.
        frame_bytes = self._frame_size[0] * self._frame_size[1]
        required_bytes = _BUFFER_BYTES + frame_bytes + _INDEX_BYTES_PER_FRAME * self._frame_count
        try:
            while self._reserve_file.tell() < required_bytes:
                self._reserve_file.write(os.urandom(_RESERVE_BLOCK_BYTES))
            return shutil.disk_usage(self._path.parent).free >= _BUFFER_BYTES + frame_bytes
        except OSError:
            return False

    def __exit__(self, *_: object) -> None:
        self._resources.close()
        if self._writer is not None and not self._has_all_frames():
            raise IsofaceError(f"{self._path} is incomplete; check that its disk has free space.")
        if self._is_disk_full:
            raise IsofaceError(
                f"{self._path} contains only the first {self._frame_count / self._fps:.1f} s, "
                "because its disk is full; free some space."
            )

    def _has_all_frames(self) -> bool:
        """OpenCV does not report write errors, so the file is read back."""
        reader = cv2.VideoCapture(str(self._path.absolute()))
        reader.set(cv2.CAP_PROP_FORMAT, -1)  # read packets without decoding
        has_all_frames = all(reader.grab() for _ in range(self._frame_count))
        reader.release()
        return has_all_frames
