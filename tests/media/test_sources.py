import itertools
import queue
import shutil
import socket
import threading

import cv2
import numpy as np
import pytest
from PIL import Image

from isoface.errors import IsofaceError
from isoface.media.images import save_image
from isoface.media.sources import open_source, video
from isoface.media.sources.video import LiveSource
from isoface.media.video_writer import VideoWriter
from isoface.utils.redaction import redact_credentials
from support.mjpeg_server import serve_mjpeg


def make_gray_image(level):
    return np.full((48, 64, 3), level, np.uint8)


def read_gray_levels(source):
    with source:
        return [round(frame.image.mean() / 20) * 20 for frame in source]


@pytest.fixture
def camera():
    """Serves uniform gray images, brighter on each connection."""
    with serve_mjpeg(lambda connection: make_gray_image(50 * connection)) as server:
        yield server


class FakeCapture:
    """A cv2.VideoCapture that reads the frames queued by the test; None disconnects."""

    def __init__(self, *frames):
        self.frames = queue.Queue()
        self.waiting = threading.Event()
        for frame in frames:
            self.frames.put(frame)

    def read(self):
        if self.frames.empty():
            self.waiting.set()
        frame = self.frames.get()
        return frame is not None, frame

    def get(self, _):
        return 0

    def release(self):
        pass


def test_video_yields_every_frame_with_its_timestamp(carphone_path, tmp_path):
    with open_source(shutil.copy(carphone_path, tmp_path / "Zoë 100%d!.mp4")) as source:
        timestamps = [frame.timestamp for frame in source]
    assert (source.is_live, source.frame_count) == (False, 120)
    np.testing.assert_allclose(timestamps, np.arange(120) * 1001 / 30_000, atol=1e-3)


def test_variable_frame_rate_is_preserved(tmp_path):
    first, *rest = (Image.fromarray(make_gray_image(level)) for level in (0, 80, 160, 240))
    first.save(tmp_path / "a.gif", save_all=True, append_images=rest, duration=[100, 500, 50, 50])
    with open_source(tmp_path / "a.gif") as source:
        assert [frame.timestamp for frame in source] == pytest.approx([0, 0.1, 0.6, 0.65])


def test_directory_yields_frames_in_natural_order(tmp_path):
    for number in (10, 2, 1):
        save_image(tmp_path / f"{number}.png", make_gray_image(20 * number))
    assert read_gray_levels(open_source(tmp_path)) == [20, 40, 200]
    assert read_gray_levels(open_source(tmp_path / "2.png")) == [40]
    assert [frame.timestamp for frame in open_source(tmp_path, fps=2).iter_frames(1)] == [0, 0.5]


@pytest.mark.parametrize(
    "name", ["absent.mp4", "notes.txt", "empty.mp4", "truncated.mp4", "directory"]
)
def test_invalid_video_error_includes_path(name, tmp_path, carphone_path):
    (tmp_path / "notes.txt").write_text("not a video\n" * 500)
    (tmp_path / "empty.mp4").touch()
    (tmp_path / "truncated.mp4").write_bytes(carphone_path.read_bytes()[:2000])
    (tmp_path / "directory").mkdir()
    with pytest.raises(IsofaceError, match=name):
        read_gray_levels(open_source(tmp_path / name))


def test_missing_camera_raises():
    with pytest.raises(IsofaceError, match="camera 97"):
        open_source("97")


def test_invalid_pipeline_raises():
    with pytest.raises(IsofaceError, match="GStreamer"):
        open_source("nosuchelement ! appsink", timeout=0.2)


def test_slow_consumer_gets_only_latest_frame():
    capture = FakeCapture(make_gray_image(1), make_gray_image(2), make_gray_image(3))
    with LiveSource("test", capture, lambda: FakeCapture(None)) as source:
        capture.waiting.wait()
        latest_frame = next(iter(source))
        capture.frames.put(None)
    assert latest_frame.image[0, 0, 0] == 3


def test_reconnect_backoff_grows_and_resets_after_success(monkeypatch, caplog):
    monkeypatch.setattr(video, "MIN_RETRY_SECONDS", 0.001)
    monkeypatch.setattr(video, "MAX_RETRY_SECONDS", 0.004)
    last_capture = FakeCapture()
    frame_lists = [[None]] * 3 + [[make_gray_image(1), make_gray_image(2), None]]
    captures = itertools.chain(itertools.starmap(FakeCapture, frame_lists), [last_capture])
    with LiveSource("test", FakeCapture(None), lambda: next(captures, FakeCapture(None))):
        last_capture.waiting.wait()
        delays = [record.args[1] for record in caplog.records]
        last_capture.frames.put(None)
    assert delays == [0.001, 0.002, 0.004, 0.004, 0.001]


@pytest.mark.parametrize("fault", ["disconnect", "silence"])
def test_stream_reconnects_after_fault(fault, camera, caplog):
    with open_source(camera.url, timeout=1) as source:
        frames = source.iter_frames(30)
        before = next(frames)
        camera.fault = fault
        after = next(frame for frame in frames if frame.image.mean() > 75)
    assert source.is_live
    assert after.timestamp > before.timestamp
    assert "reconnecting" in caplog.text
    assert "hunter2" not in caplog.text + source.name


def test_unresponsive_server_error_omits_password():
    with socket.create_server(("127.0.0.1", 0)) as server:
        address = f"127.0.0.1:{server.getsockname()[1]}"
        with pytest.raises(IsofaceError, match=address) as error:
            open_source(f"rtsp://admin:hunter2@{address}/front", timeout=0.2)
    assert "hunter2" not in str(error.value)


@pytest.mark.parametrize(
    "address",
    [
        "rtsp://admin:hunter2@camera/front",
        "rtsp://admin:a@b/c d#hunter2@camera/front",
        "rtsp:/admin:hunter2@camera/front",
        "http://camera/video?user=admin&secret=hunter2",
        "rtsp://camera/user=admin&password=a@hunter2&channel=1",
        "rtspsrc location=rtsp://camera user-pw=hunter2 ! appsink",
    ],
)
def test_redaction_hides_the_password_and_keeps_the_host(address):
    assert "hunter2" not in redact_credentials(address)
    assert "camera" in redact_credentials(address)


@pytest.mark.parametrize("suffix", ["mp4", "avi", "mkv", "MOV"])
def test_video_writer_repeats_frames_to_fill_gaps(suffix, tmp_path):
    with VideoWriter(tmp_path / f"é.{suffix}", fps=10) as writer:
        writer.write(make_gray_image(40), 100.0)
        writer.write(make_gray_image(100)[:31, :33], 100.1)
        writer.write(make_gray_image(200), 100.4)
    assert read_gray_levels(open_source(tmp_path / f"é.{suffix}")) == [40, 100, 200, 200, 200]


@pytest.mark.parametrize("name", ["clip.txt", "absent/clip.mp4"])
def test_unwritable_video_error_includes_path(name, tmp_path):
    with pytest.raises(IsofaceError, match=name), VideoWriter(tmp_path / name, 10) as writer:
        writer.write(make_gray_image(0), 0)


@pytest.mark.skipif(
    not cv2.videoio_registry.hasBackend(cv2.CAP_GSTREAMER), reason="this OpenCV has no GStreamer"
)
@pytest.mark.parametrize("pipeline_suffix", ["format=NV12 ! appsink", "format=YUY2"])
def test_pipeline_yields_bgr_for_any_pixel_format(pipeline_suffix):
    red_pipeline = "videotestsrc pattern=red is-live=true ! video/x-raw,width=64,height=48"
    with open_source(f"{red_pipeline},{pipeline_suffix}") as source:
        image = next(iter(source)).image
    assert (image.shape, image[0, 0].argmax()) == ((48, 64, 3), 2)


@pytest.mark.skipif(not hasattr(cv2, "CAP_PROP_N_THREADS"), reason="this OpenCV has no such option")
@pytest.mark.parametrize(("size", "is_limited"), [((1080, 1920), True), ((1440, 2560), False)])
def test_live_stream_has_one_decoder_thread_up_to_full_hd(monkeypatch, size, is_limited):
    parameter_lists, open_capture = [], cv2.VideoCapture

    def record_call(url, backend, parameters):
        parameter_lists.append(dict(zip(parameters[::2], parameters[1::2], strict=True)))
        return open_capture(url, backend, parameters)

    monkeypatch.setattr(cv2, "VideoCapture", record_call)
    with (
        serve_mjpeg(lambda _: np.zeros((*size, 3), np.uint8)) as server,
        open_source(server.url) as source,
    ):
        assert next(iter(source)).image.shape[:2] == size
    assert parameter_lists[-1].get(cv2.CAP_PROP_N_THREADS) == (1 if is_limited else None)
