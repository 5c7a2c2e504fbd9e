"""Creates the frame source for a camera index, path, URL or pipeline."""

from __future__ import annotations

import os
import re
import threading
from contextlib import suppress
from functools import partial
from pathlib import Path

import cv2

from isoface.errors import IsofaceError
from isoface.media.images import IMAGE_SUFFIXES, list_images
from isoface.media.sources.base import DEFAULT_FPS, Source
from isoface.media.sources.image_sequence import ImageSequenceSource
from isoface.media.sources.rosbag import RosbagSource
from isoface.media.sources.video import LiveSource, VideoFileSource
from isoface.utils.redaction import redact_credentials
from isoface.utils.user_paths import expand_home

BAG_SUFFIXES = frozenset({".bag", ".db3", ".mcap"})
# FFmpeg delays a stream by one frame per additional decoder thread. Old OpenCV has no such option.
SINGLE_DECODER_THREAD = [cv2.CAP_PROP_N_THREADS, 1] if hasattr(cv2, "CAP_PROP_N_THREADS") else []
MAX_SINGLE_THREAD_PIXELS = 1920 * 1088  # above it, one thread may not decode in real time


def open_source(
    source: int | str | os.PathLike[str],
    *,
    fps: float = DEFAULT_FPS,
    timeout: float = 5.0,
    topic: str | None = None,
) -> Source:
    """Open a camera index or device, a video, images, a ROS bag, a URL or a GStreamer pipeline.

    `fps` is the frame rate of an image directory. A URL that sends no data for `timeout` seconds
    is reconnected. `topic` selects one of a bag's image topics.
    """
    text = str(source)
    path = expand_home(text)
    if text and _is_bag(path):
        return RosbagSource(path, topic)
    if topic is not None:
        raise IsofaceError(
            f"There is no ROS bag '{redact_credentials(text)}'; --topic applies only to a bag."
        )
    if text.isdecimal() and len(text) < 4 and not isinstance(source, os.PathLike):
        return _open_camera(int(text))
    if re.match(r"\w+://", text):
        return _open_url(text, timeout)
    if text and os.path.exists(path):  # noqa: PTH110 (Path.exists raises on a long pipeline)
        return _open_path(path, fps)
    if "!" in text:
        return _open_pipeline(text, 3 * timeout)  # an embedded camera takes seconds to start
    raise IsofaceError(
        f"There is no source '{redact_credentials(text)}'; "
        "specify a camera index, a video, a directory or a URL."
    )


def _is_bag(path: Path) -> bool:
    """A ROS 2 bag is a directory, although each of its files is also readable on its own."""
    with suppress(OSError):  # a pipeline may exceed the maximum filename length
        if path.suffix.lower() in BAG_SUFFIXES and path.is_file():
            return True
        return any(entry.suffix in {".db3", ".mcap", ".zstd"} for entry in path.iterdir())
    return False


def _open_path(path: Path, fps: float) -> Source:
    if path.is_dir():
        if not (image_paths := list_images(path)):
            raise IsofaceError(f"The directory {path} contains no images.")
        return ImageSequenceSource(str(path), image_paths, fps)
    if path.is_char_device():
        return _open_camera(str(path))
    if path.suffix.lower() in IMAGE_SUFFIXES - {".gif"}:
        return ImageSequenceSource(str(path), [path], fps)
    # OpenCV crashes on a path that is not valid UTF-8.
    if any("\ud800" <= character <= "\udfff" for character in str(path.absolute())):
        raise IsofaceError(f"The path {path} is not valid UTF-8; rename the file.")
    capture = cv2.VideoCapture(str(path.absolute()))
    # FFmpeg decodes a text file as an ANSI art video.
    if not capture.isOpened() or capture.get(cv2.CAP_PROP_FOURCC) == cv2.VideoWriter.fourcc(
        *"ansi"
    ):
        raise IsofaceError(f"Cannot read {path} as a video; check that a video player can open it.")
    return VideoFileSource(str(path), capture)


def _open_camera(device: int | str) -> Source:
    connect = partial(cv2.VideoCapture, device)
    if not (capture := connect()).isOpened():
        raise IsofaceError(
            f"Cannot open camera {device}; check that it is connected, "
            "that no other process is using it and that you have permission to access it."
        )
    return LiveSource(f"camera {device}", capture, connect)


def _open_url(url: str, timeout: float) -> Source:
    name, timeout_ms = redact_credentials(url), round(timeout * 1000)
    timeouts = [
        cv2.CAP_PROP_OPEN_TIMEOUT_MSEC,
        timeout_ms,
        cv2.CAP_PROP_READ_TIMEOUT_MSEC,
        timeout_ms,
    ]
    connect = partial(cv2.VideoCapture, url, cv2.CAP_FFMPEG, timeouts + SINGLE_DECODER_THREAD)
    capture = connect()
    is_file = url.lower().startswith(("http", "file")) and capture.get(cv2.CAP_PROP_FRAME_COUNT) > 1
    width, height = capture.get(cv2.CAP_PROP_FRAME_WIDTH), capture.get(cv2.CAP_PROP_FRAME_HEIGHT)
    if is_file or width * height > MAX_SINGLE_THREAD_PIXELS:
        capture.release()
        connect = partial(cv2.VideoCapture, url, cv2.CAP_FFMPEG, timeouts)
        capture = connect()
    if not capture.isOpened():
        raise IsofaceError(f"Cannot open {name}; check the URL and the credentials.")
    return VideoFileSource(name, capture) if is_file else LiveSource(name, capture, connect)


def _open_pipeline(pipeline: str, timeout: float) -> Source:
    if not cv2.videoio_registry.hasBackend(cv2.CAP_GSTREAMER):
        raise IsofaceError(
            "This OpenCV has no GStreamer support; "
            "use the board vendor's build, or specify a camera or a URL."
        )
    # OpenCV would return NV12 as a taller grayscale image. For BGR, videoconvert is a no-op.
    head, *sink = re.split(r"!\s*(?=appsink\b)", pipeline, maxsplit=1)
    pipeline = f"{head} ! videoconvert ! video/x-raw,format=BGR ! {sink[0] if sink else 'appsink'}"
    connect = partial(_start_pipeline, pipeline, timeout)
    if not (capture := connect()).isOpened():
        raise IsofaceError("Cannot start the GStreamer pipeline; test it with gst-launch-1.0.")
    if "filesrc" in pipeline:
        return VideoFileSource("the GStreamer pipeline", capture)
    return LiveSource("the GStreamer pipeline", capture, connect)


def _start_pipeline(pipeline: str, timeout: float) -> cv2.VideoCapture:
    """Uses a thread: on an unknown element, OpenCV blocks indefinitely and ignores SIGINT."""
    captures = [cv2.VideoCapture()]
    thread = threading.Thread(
        target=lambda: captures.append(cv2.VideoCapture(pipeline, cv2.CAP_GSTREAMER)), daemon=True
    )
    thread.start()
    thread.join(timeout)
    return captures[-1]
