"""VideoWriter with sufficient and insufficient disk space."""

import subprocess
import sys

import pytest

from isoface.media.video_writer import CODECS
from support.small_disk import run_on_small_disk

FILE_SIZE_LIMIT_SCRIPT = """
import resource, signal, sys, pathlib, numpy
from isoface.media.video_writer import VideoWriter
signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
noise = numpy.random.default_rng(0).integers(0, 255, (300, 120, 160, 3), "u1")
for max_bytes in (10**9, 700_000):
    resource.setrlimit(resource.RLIMIT_FSIZE, (max_bytes, max_bytes))
    with VideoWriter(pathlib.Path(sys.argv[1]), 29.97, overwrite=True) as writer:
        for i, frame in enumerate(noise):
            writer.write(frame, i / 29.97)
    print("complete")
"""


@pytest.mark.skipif(sys.platform == "win32", reason="needs a limit on the size of files")
@pytest.mark.parametrize("suffix", CODECS)
def test_truncated_video_raises(tmp_path, suffix):
    command = [sys.executable, "-c", FILE_SIZE_LIMIT_SCRIPT, tmp_path / f"clip{suffix}"]
    process = subprocess.run(command, capture_output=True, text=True, check=False)
    assert process.stdout == "complete\n"
    assert "is incomplete; check that its disk has free space" in process.stderr


FULL_DISK_SCRIPT = """
import os, shutil, sys, pathlib, cv2, numpy
from isoface import IsofaceError
from isoface.media.video_writer import VideoWriter
path, is_filled_externally = pathlib.Path(sys.argv[1]), sys.argv[2] == "another process"
rng = numpy.random.default_rng(0)
try:
    with VideoWriter(path, 30) as writer, path.with_name("filler").open("wb") as filler:
        for index in range(600):
            writer.write(rng.integers(0, 255, (120, 160, 3), "u1"), index / 30)
            if index == 20 and is_filled_externally:
                os.posix_fallocate(filler.fileno(), 0, shutil.disk_usage(path.parent).free)
except IsofaceError as error:
    assert "contains only the first" in str(error), error
reader, frame_count = cv2.VideoCapture(str(path)), 0
while reader.read()[0]:
    frame_count += 1
assert 21 <= frame_count < 600, frame_count
"""


@pytest.mark.parametrize("filled_by", ["the writer", "another process"])
@pytest.mark.parametrize("suffix", [".mp4", ".webm", ".avi"])
def test_full_disk_leaves_playable_video(tmp_path, suffix, filled_by):
    run_on_small_disk(tmp_path, 2, "-c", FULL_DISK_SCRIPT, tmp_path / f"clip{suffix}", filled_by)
