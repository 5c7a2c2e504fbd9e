"""Prints the web console's overhead with no viewer, a stalled viewer and an active viewer.

python benchmarks/bench_web.py

The input is real video of one enrolled face, at 640×480 and 30 frames per second. The cases are
interleaved in rounds, so that background load affects them equally. CPU time excludes that load
and any wait for the server's threads; wall time includes both.
"""

import argparse
import itertools
import json
import multiprocessing
import socket
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from http.client import HTTPConnection
from multiprocessing.synchronize import Event

import cv2
import numpy as np

from common.clips import read_frames
from isoface import Recognizer
from isoface.cli.demo_assets import fetch_clip
from isoface.io.web import Console, Door
from isoface.utils.array_types import ImageArray

FPS = 30
CASES = ("no console", "no viewer", "a stalled viewer", "a viewer")
STALLED_REQUEST_COUNT = 400  # the responses total several times the socket buffers' capacity


def run_viewer(port: int, token: str, viewer_ready: Event) -> None:
    """Sends the same requests as the page's Live section."""
    connection = HTTPConnection("127.0.0.1", port)

    def get_json(path: str) -> None:
        connection.request("GET", f"/api/{path}", headers={"Authorization": f"Bearer {token}"})
        json.load(connection.getresponse())

    for tick in itertools.count():
        next_poll_time = time.monotonic() + 1 / 15
        get_json(f"view?maps={tick % 5 == 0}")
        if tick % 15 == 0:
            get_json("health")
            get_json("events?latest=6")
        viewer_ready.set()
        time.sleep(max(next_poll_time - time.monotonic(), 0))


@contextmanager
def open_case(case: str, recognizer: Recognizer, frame: ImageArray) -> Iterator[Console | None]:
    if case == "no console":
        yield None
        return
    with ExitStack() as stack:
        listener = stack.enter_context(Door("0"))
        console = stack.enter_context(Console(listener, recognizer, "benchmark"))
        port, result = listener.socket.getsockname()[1], recognizer.process(frame)
        if case == "a stalled viewer":  # it pipelines requests, and reads no response
            stalled_socket = stack.enter_context(socket.create_connection(("127.0.0.1", port)))
            request = (
                f"GET /api/view HTTP/1.1\nHost: localhost\nAuthorization: Bearer {listener.token}"
            )
            stalled_socket.sendall(
                f"{request}\n\n".replace("\n", "\r\n").encode() * STALLED_REQUEST_COUNT
            )
            for _ in range(STALLED_REQUEST_COUNT):
                console.publish(result, frame)
                time.sleep(0.01)
        elif case == "a viewer":
            context = multiprocessing.get_context("spawn")
            viewer_ready = context.Event()
            viewer = context.Process(target=run_viewer, args=(port, listener.token, viewer_ready))
            viewer.start()
            stack.callback(viewer.join)
            stack.callback(viewer.terminate)
            while not viewer_ready.wait(1 / FPS) and viewer.is_alive():
                console.publish(result, frame)
        else:
            time.sleep(0.5)  # for the server to start
        yield console


def measure_frames(
    recognizer: Recognizer, console: Console | None, frames: Sequence[ImageArray]
) -> list[float]:
    """Milliseconds per frame: this thread's CPU, `publish` CPU, other threads' CPU, wall time."""
    recognizer.reset()
    rows, start, other_threads_cpu = (
        [],
        time.perf_counter(),
        time.process_time() - time.thread_time(),
    )
    for index, frame in enumerate(frames):
        time.sleep(max(start + index / FPS - time.perf_counter(), 0))
        wall_start, cpu_start = time.perf_counter(), time.thread_time()
        result = recognizer.process(frame, index / FPS)
        cpu_processed = time.thread_time()
        if console:
            console.publish(result, frame)
        cpu_end = time.thread_time()
        rows.append(
            [cpu_end - cpu_start, cpu_end - cpu_processed, time.perf_counter() - wall_start]
        )
    other_threads_cpu = (time.process_time() - time.thread_time() - other_threads_cpu) / len(frames)
    cpu, publishing, wall_times = np.array(rows).T
    return [
        1000 * float(seconds)
        for seconds in (cpu.mean(), publishing.mean(), other_threads_cpu, np.median(wall_times))
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=7, help="of 120 frames for each case")
    round_count = parser.parse_args().rounds
    frames = [cv2.resize(frame, (640, 480)) for frame in read_frames(fetch_clip())]
    metrics: dict[str, list[list[float]]] = {case: [] for case in CASES}
    with Recognizer(gallery=None, threads=1, learn=False) as recognizer:
        recognizer.enroll("passenger", frames[0])
        measure_frames(recognizer, None, frames[:FPS])
        for case in CASES * round_count:
            with open_case(case, recognizer, frames[0]) as console:
                metrics[case].append(measure_frames(recognizer, console, frames))
    print("| ms a frame | recognition thread, CPU | of it, `publish` | other threads, CPU | wall |")
    print("|---|---|---|---|---|")
    for case, rows in metrics.items():
        minimum, (cpu, publishing, other_threads_cpu, wall), maximum = np.percentile(
            rows, [0, 50, 100], axis=0
        )
        print(
            f"| {case} | {cpu:.2f} ({minimum[0]:.2f} to {maximum[0]:.2f}) | {publishing:.3f} "
            f"| {other_threads_cpu:.2f} | {wall:.2f} ({minimum[3]:.2f} to {maximum[3]:.2f}) |"
        )


if __name__ == "__main__":
    main()
