"""Prints the ROS node's dropped frames at 30 Hz, and its overhead relative to the library.

make test-ros
tests/ros/with_ros.sh .venv-ros python benchmarks/bench_ros.py DATA    # DATA holds video/
"""

import argparse
import os
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import rclpy
from ament_index_python import get_package_prefix
from isoface_msgs.msg import Identities
from rclpy.executors import SingleThreadedExecutor
from rclpy.qos import qos_profile_sensor_data
from rclpy.time import Time
from sensor_msgs.msg import Image
from std_msgs.msg import Header
from tf2_msgs.msg import TFMessage

from common.clips import FPS, Clip, compose_grid, load_clips
from isoface import Recognizer
from isoface.utils.array_types import ImageArray
from isoface_ros.conversions.images import to_image_message

VGA, HD = (640, 480), (1280, 720)


class BenchmarkClient:
    """A best-effort camera, and a subscriber to the identities and TF of a node's process."""

    def __init__(self, pid: int) -> None:
        self._pid, self.node = pid, rclpy.create_node("benchmark")
        self.received: list[tuple[float, Identities]] = []
        self.camera = self.node.create_publisher(Image, "image", qos_profile_sensor_data)
        self.node.create_subscription(Identities, "isoface/identities", self._on_identities, 100)
        self.node.create_subscription(TFMessage, "/tf", lambda _: None, 100, raw=True)
        self._executor = SingleThreadedExecutor()
        self._executor.add_node(self.node)

    def _on_identities(self, message: Identities) -> None:
        self.received.append((time.perf_counter(), message))

    def spin_until(self, deadline: float, is_done: Callable[[], object] = bool) -> None:
        while (remaining := deadline - time.perf_counter()) > 0 and not is_done():
            self._executor.spin_once(remaining)

    def read_cpu_seconds(self) -> float:
        fields = Path(f"/proc/{self._pid}/stat").read_text().split()
        return (int(fields[13]) + int(fields[14])) / os.sysconf("SC_CLK_TCK")


@contextmanager
def start_node(clips: list[Clip]) -> Iterator[tuple[BenchmarkClient, Recognizer]]:
    """Also yields an in-process Recognizer, whose separate gallery has the same people."""
    executable = Path(get_package_prefix("isoface_ros")) / "lib/isoface_ros/recognizer"
    with tempfile.TemporaryDirectory() as directory:
        for file_name in ("node.db", "library.db"):
            with Recognizer(gallery=Path(directory, file_name)) as recognizer:
                for clip in clips:
                    recognizer.enroll(clip.name, [clip.enrollment_image], force=True)
        command = [str(executable), "--ros-args", "-p", f"gallery:={directory}/node.db"]
        command += ["--log-level", "isoface:=error"]
        with (
            Recognizer(gallery=Path(directory, file_name)) as library,
            subprocess.Popen(command) as process,
        ):
            try:
                client = BenchmarkClient(process.pid)
                while process.poll() is None and not client.camera.get_subscription_count():
                    time.sleep(0.1)
                client.spin_until(time.perf_counter() + 1)
                yield client, library
                client.node.destroy_node()
            finally:
                process.send_signal(signal.SIGINT)


def make_stamped_message(image: ImageArray, frame_index: int) -> Image:
    stamp = Time(nanoseconds=round((1 + frame_index / FPS) * 1e9)).to_msg()
    return to_image_message(image, Header(stamp=stamp, frame_id="camera"))


def measure_drops(clips: list[Clip], frame_count: int) -> str:
    messages = [make_stamped_message(compose_grid(clips, i, HD), i) for i in range(frame_count)]
    with start_node(clips) as (client, _):
        start, cpu_seconds, send_times = time.perf_counter(), client.read_cpu_seconds(), {}
        for i, message in enumerate(messages, 1):
            send_times[str(message.header)] = time.perf_counter()
            client.camera.publish(message)
            client.spin_until(start + i / FPS)
        client.spin_until(time.perf_counter() + 0.5)
        cpu_seconds = client.read_cpu_seconds() - cpu_seconds
    results = [
        (receive_time - send_times[key], result)
        for receive_time, result in client.received
        if (key := str(result.header)) in send_times
    ]
    median_ms, p99_ms = 1000 * np.percentile([latency for latency, _ in results], [50, 99])
    identified_per_frame = np.mean(
        [sum(bool(face.name) for face in result.identities) for _, result in results]
    )
    return (
        f"1280×720 at 30 Hz, {identified_per_frame:.2f} named faces a frame: "
        f"{frame_count - len(results)} of {frame_count} frames dropped; "
        f"camera to subscriber {median_ms:.1f} ms (99%: {p99_ms:.1f}); "
        f"the node uses {cpu_seconds * FPS / frame_count:.0%} of a core"
    )


def measure_overhead(clips: list[Clip], frame_count: int) -> str:
    """The node and the library process each frame alternately, so their workload is identical."""
    durations = np.zeros((3, frame_count))
    with start_node(clips) as (client, library):
        node_cpu = client.read_cpu_seconds()
        for i in range(frame_count):
            message = make_stamped_message(frame := compose_grid(clips, i, VGA), i)
            client.received.clear()
            start = time.perf_counter()
            client.camera.publish(message)
            client.spin_until(start + 5, lambda: client.received)
            durations[0, i] = client.received[0][0] - start
            client.spin_until(start + 0.5 / FPS)
            before = time.perf_counter(), time.thread_time()
            library.process(frame, 1 + i / FPS)
            durations[1:, i] = np.subtract((time.perf_counter(), time.thread_time()), before)
            client.spin_until(start + 1 / FPS)
        node_cpu = 1000 * (client.read_cpu_seconds() - node_cpu) / frame_count
    ros_ms, library_ms, library_cpu_ms = 1000 * durations
    return (
        f"640×480, faces: {len(clips)}: the library takes {library_cpu_ms.mean():.2f} ms of CPU "
        f"and the node {node_cpu - library_cpu_ms.mean():+.2f}; "
        f"camera to subscriber {np.median(ros_ms - library_ms):+.2f} ms "
        f"(median; mean {np.mean(ros_ms - library_ms):+.2f})"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--frames", type=int, default=900)
    args = parser.parse_args()
    clips = load_clips(args.data)
    rclpy.init()
    print(f"load average before: {os.getloadavg()[0]:.1f}")
    print(measure_drops(clips, args.frames))
    for face_count in (1, 4):
        print(measure_overhead(clips[:face_count], args.frames // 3))
    print(f"load average after: {os.getloadavg()[0]:.1f}")


if __name__ == "__main__":
    main()
