"""Splits a frame's CPU time into host time and inference time, for two isoface versions."""

import os
import pickle
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np

from common.clips import FPS, Clip, compose_grid, load_clips, make_synthetic_clips
from common.timing import BLOCK_FRAME_COUNT
from isoface.utils.array_types import FloatArray, ImageArray

FRAME_SIZE = (1280, 720)
CHECKOUT = Path(__file__).parents[2]
Worker = Callable[[ImageArray, float], tuple[float, float, int]]


@contextmanager
def start_worker(checkout: Path, clips: Sequence[Clip]) -> Iterator[Worker]:
    command = [sys.executable, str(Path(__file__).with_name("host_time_worker.py"))]
    environment = os.environ | {"PYTHONPATH": str(checkout / "edge_runtime")}
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, env=environment) as process:
        assert process.stdin
        assert process.stdout
        stdin, stdout = process.stdin, process.stdout

        def send_request(request: object) -> None:
            pickle.dump(request, stdin)
            stdin.flush()

        def time_frame(frame: ImageArray, timestamp: float) -> tuple[float, float, int]:
            send_request((frame, timestamp))
            response: tuple[float, float, int] = pickle.load(stdout)
            return response

        send_request({clip.name: clip.enrollment_image for clip in clips})
        yield time_frame
        send_request(None)


def measure_checkouts(
    checkouts: Sequence[Path], clips: list[Clip], enrolled: list[Clip], frame_count: int
) -> FloatArray:
    """(len(checkouts), frame_count, 3): total seconds, inference seconds and face count."""
    measurements = np.zeros((len(checkouts), frame_count, 3))
    with ExitStack() as resources:
        workers = [resources.enter_context(start_worker(path, enrolled)) for path in checkouts]
        for start in range(0, frame_count, BLOCK_FRAME_COUNT):
            indices = range(start, min(start + BLOCK_FRAME_COUNT, frame_count))
            frames = {index: compose_grid(clips, index, FRAME_SIZE) for index in indices}
            for row, time_frame in enumerate(workers):
                for index, frame in frames.items():
                    measurements[row, index] = time_frame(frame, index / FPS)
    return measurements


def generate_table(data_directory: Path, frame_count: int, release: Path | None) -> Iterator[str]:
    """`release` is a checkout of the version to compare with."""
    yield "| version | faces | host, ms | inference, ms | p99, ms |\n|---|---|---|---|---|"
    checkouts = {"this": CHECKOUT} | ({release.name: release} if release else {})
    clips, group = load_clips(data_directory), make_synthetic_clips(data_directory, 16)
    # The first and the last real clip show one person, who can be enrolled only once.
    for shown, enrolled in ((clips[:1], clips[:1]), (clips, clips[:3]), (group, group[::2])):
        measurements = measure_checkouts(list(checkouts.values()), shown, enrolled, frame_count)
        for label, rows in zip(checkouts, measurements, strict=True):
            total_ms, inference_ms = 1000 * rows[:, 0], 1000 * rows[:, 1]
            yield (
                f"| {label} | {rows[:, 2].mean():.1f} | {(total_ms - inference_ms).mean():.2f} "
                f"| {inference_ms.mean():.2f} | {np.percentile(total_ms, 99):.1f} |"
            )
