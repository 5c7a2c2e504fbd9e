"""Prints the overhead of ZeroMQ relative to the library, for a VGA frame with one real face.

python benchmarks/bench_zmq.py

A client sends a frame and waits for its result, as a sender and `isoface run --zmq` do. Both ends
are in this process, so that its CPU clock covers both and ZeroMQ's threads. The time within
`Recognizer.process` is the baseline, and the rest of the round trip is the overhead.
"""

import argparse
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np

from common.clips import read_frames
from isoface import Recognizer
from isoface.cli.demo_assets import fetch_clip
from isoface.io.zmq import Client
from isoface.io.zmq.auth import add_client
from isoface.io.zmq.frame_source import ZmqFrameSource
from isoface.io.zmq.server import Server
from isoface.io.zmq.sockets import SocketFactory
from isoface.service import RecognizerService
from isoface.utils.array_types import FloatArray, ImageArray

WARMUP_FRAME_COUNT = 10


def read_clocks_ms() -> FloatArray:
    return np.array([1000 * time.process_time(), 1000 * time.perf_counter()])


def measure_overhead(
    recognizer: Recognizer,
    frames: Sequence[ImageArray | bytes],
    address: str,
    key_directory: Path | None,
) -> str:
    recognizer.reset()
    client_keys = add_client(key_directory, "benchmark") if key_directory else None
    service = RecognizerService(recognizer, "benchmark")
    library_ms, overhead_ms = [], []
    with (
        SocketFactory(address, key_directory, serve=True) as sockets,
        ZmqFrameSource(sockets, 30) as source,
        Server(sockets, service),
        Client(address, keys=client_keys) as client,
    ):
        received = iter(source)
        for index, payload in enumerate(frames):
            start = read_clocks_ms()
            client.send_frame(payload, index / 30)
            frame = next(received)
            before = read_clocks_ms()
            result = recognizer.process(frame.image, frame.timestamp)
            library_ms.append(read_clocks_ms() - before)
            service.publish_result(result, frame.image)
            client.result(1)
            overhead_ms.append(read_clocks_ms() - start - library_ms[-1])
    cpu_ms, wall_ms = np.array(overhead_ms[WARMUP_FRAME_COUNT:]).T
    baseline_ms = np.mean(library_ms[WARMUP_FRAME_COUNT:], axis=0)[0]
    return f"{baseline_ms:.1f} | {cpu_ms.mean():.2f} | {np.median(wall_ms):.2f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--port", type=int, default=5570, help="the first of four, on loopback")
    tcp_address = f"tcp://127.0.0.1:{parser.parse_args().port}"
    raw_frames = [cv2.resize(frame, (640, 480)) for frame in read_frames(fetch_clip())]
    raw_frames += raw_frames[::-1]
    jpeg_frames = [
        cv2.imencode(".jpg", frame, [cv2.IMWRITE_JPEG_QUALITY, 85])[1].tobytes()
        for frame in raw_frames
    ]
    print("| transport | frame | library, CPU ms | added, CPU ms | added, median wall ms |")
    print("|---|---|---|---|---|")
    with (
        Recognizer(gallery=None, threads=1) as recognizer,
        tempfile.TemporaryDirectory() as directory,
    ):
        recognizer.enroll("passenger", raw_frames[0])
        for transport, address in [
            ("IPC", f"ipc://{directory}"),
            ("TCP", tcp_address),
            ("CURVE", tcp_address),
        ]:
            for encoding, frames in (("raw", raw_frames), ("JPEG", jpeg_frames)):
                keys = Path(directory, encoding) if transport == "CURVE" else None
                cells = measure_overhead(recognizer, frames, address, keys)
                print(f"| {transport} | {encoding} | {cells} |")


if __name__ == "__main__":
    main()
