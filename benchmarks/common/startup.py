"""The speed table's rows for CLI commands, timed from process start to exit."""

import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import cv2

from common.clips import compose_grid, load_clips
from common.timing import make_large_gallery

BATCH_IMAGE_COUNT = 1000


def time_command(*arguments: object, repeat_count: int = 3) -> float:
    """The minimum wall-clock seconds of `isoface` with `arguments`, over `repeat_count` runs."""
    command, durations = [sys.executable, "-m", "isoface", *map(str, arguments)], []
    for _ in range(repeat_count):
        start = time.perf_counter()
        subprocess.run(command, check=True, capture_output=True)
        durations.append(time.perf_counter() - start)
    return min(durations)


def generate_table(data_directory: Path) -> Iterator[str]:
    clips = load_clips(data_directory)[:1]
    yield "| command | seconds |\n|---|---|"
    yield f"| `--help` | {time_command('--help'):.2f} |"
    with tempfile.TemporaryDirectory() as directory:
        image_path, image_directory = Path(directory, "image.jpg"), Path(directory, "images")
        cv2.imwrite(str(image_path), compose_grid(clips, 0, (640, 480)))
        image_directory.mkdir()
        for path in sorted(data_directory.glob("lfw-unpaired/*/*.jpg"))[:BATCH_IMAGE_COUNT]:
            shutil.copyfile(path, image_directory / path.name)
        for person_count in (1, 10_000):
            gallery_option = (
                "--gallery",
                make_large_gallery(clips, Path(directory, f"{person_count}.db"), person_count),
            )
            identify_seconds = time_command("identify", image_path, *gallery_option)
            enroll_seconds = time_command("enroll", clips[0].name, image_path, *gallery_option)
            yield f"| `identify` a photo, {person_count:,} enrolled | {identify_seconds:.2f} |"
            yield f"| `enroll` a photo, {person_count:,} enrolled | {enroll_seconds:.2f} |"
        batch_seconds = time_command("identify", image_directory, *gallery_option, repeat_count=1)
        yield (
            f"| `identify` {BATCH_IMAGE_COUNT:,} LFW photos, {person_count:,} enrolled "
            f"| {batch_seconds:.0f} |"
        )
