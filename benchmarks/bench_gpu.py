"""Times isoface against detection plus one batched embedding on every frame, on one back end.

python benchmarks/bench_gpu.py --backend tensorrt               # the demo's clip, tiled
python benchmarks/bench_gpu.py --backend cuda --data DATA       # DATA holds video/ and london/

Times are wall-clock milliseconds, because a thread that waits for the GPU uses no CPU time.
"""

import argparse
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from unittest.mock import patch

import cv2
import numpy as np
from numpy.typing import NDArray

from common.clips import (
    ENROLLMENT_FRAME_COUNT,
    FPS,
    Clip,
    compose_grid,
    load_clips,
    make_synthetic_clips,
    read_frames,
)
from common.timing import BLOCK_FRAME_COUNT
from isoface import Recognizer, Settings
from isoface.backends import Backend, Runner, choose_backend
from isoface.backends.batching import NamedArrays, Shape
from isoface.backends.diagnostics import describe_gpu
from isoface.cli.demo_assets import fetch_clip
from isoface.detection.detectors import DETECTORS
from isoface.detection.multiscale import detect_faces
from isoface.geometry.pose import FRONTAL
from isoface.models import Pack, load_pack
from isoface.recognition.alignment import align_crop
from isoface.recognition.embedder import l2_normalize, make_onnx_network
from isoface.utils.array_types import FloatArray, ImageArray

FRAME_SIZE = (1280, 720)
FACE_COUNTS = (1, 4, 16)
MIN_DETECTION_SCORE, MATCH_THRESHOLD = 0.5, 0.363  # as in the OpenCV baseline

# From a frame and its index to one name, or None, for each face.
Pipeline = Callable[[ImageArray, int], Sequence[str | None]]


@dataclass
class TimedRunner:
    """Records the milliseconds of each call by input shape. Its creator closes `runner`."""

    runner: Runner
    call_ms: dict[Shape, list[float]] = field(default_factory=lambda: defaultdict(list))

    def run(self, inputs: Mapping[str, NDArray[Any]]) -> NamedArrays:
        start = time.perf_counter()
        outputs = self.runner.run(inputs)
        self.call_ms[inputs["image"].shape].append(1000 * (time.perf_counter() - start))
        return outputs

    def close(self) -> None:
        pass


@dataclass
class SharedBackend:
    """Gives both pipelines the same open runners."""

    name: str
    runners: dict[str, TimedRunner]

    def open(self, pack: Pack, role: str) -> Runner:
        return self.runners[role]

    def count_shapes(self) -> int:
        return sum(len(runner.call_ms) for runner in self.runners.values())


@contextmanager
def open_shared_backend(backend: Backend, pack: Pack) -> Iterator[SharedBackend]:
    with ExitStack() as resources:
        runners = {
            role: TimedRunner(resources.enter_context(closing(backend.open(pack, role))))
            for role in pack.models
        }
        yield SharedBackend(backend.name, runners)


class Baseline:
    """One detector pass at the scale of `min_face`, then all faces in one embedder call."""

    def __init__(self, backend: Backend, pack: Pack, min_face: int, clips: Sequence[Clip]) -> None:
        self._detector = DETECTORS[pack.models["detector"].kind](backend.open(pack, "detector"))
        input_size = pack.models["embedder"].input_size
        self._network = make_onnx_network(backend.open(pack, "embedder"), input_size)
        self._min_face, self._names = min_face, [clip.name for clip in clips]
        self._references = np.stack([self._embed_faces(clip.enrollment_image)[0] for clip in clips])

    def _embed_faces(self, image: ImageArray) -> FloatArray:
        detections = detect_faces(self._detector, image, self._min_face, close_ups=False)
        faces = [face for face in detections if face.score >= MIN_DETECTION_SCORE]
        crops = [align_crop(image, face.keypoints, FRONTAL) for face in faces]
        return l2_normalize(self._network(crops)) if crops else np.empty((0, 0), np.float32)

    def __call__(self, frame: ImageArray, _index: int) -> list[str | None]:
        scores = [self._references @ embedding for embedding in self._embed_faces(frame)]
        return [
            self._names[row.argmax()] if row.max() >= MATCH_THRESHOLD else None for row in scores
        ]


@dataclass
class Measurement:
    frame_ms: list[float] = field(default_factory=list)
    new_shape_frame_ms: list[float] = field(default_factory=list)
    face_count: int = 0
    identified_count: int = 0

    def format_cells(self) -> str:
        frame_count = len(self.frame_ms)
        new_shapes = self.new_shape_frame_ms
        return (
            f"{self.face_count / frame_count:.1f} / {self.identified_count / frame_count:.1f} "
            f"| {np.mean(self.frame_ms):.2f} | {np.percentile(self.frame_ms, 99):.1f} "
            f"| {f'{max(new_shapes):.1f} ({len(new_shapes)})' if new_shapes else ''}"
        )


def measure_pipelines(
    pipelines: Mapping[str, Pipeline], backend: SharedBackend, clips: list[Clip], frame_count: int
) -> dict[str, Measurement]:
    measurements = {label: Measurement() for label in pipelines}
    for start in range(0, frame_count, BLOCK_FRAME_COUNT):
        indices = range(start, min(start + BLOCK_FRAME_COUNT, frame_count))
        frames = {index: compose_grid(clips, index, FRAME_SIZE) for index in indices}
        for label, pipeline in pipelines.items():
            measurement = measurements[label]
            for index, frame in frames.items():
                shape_count, start_time = backend.count_shapes(), time.perf_counter()
                names = pipeline(frame, index)
                measurement.frame_ms.append(1000 * (time.perf_counter() - start_time))
                if backend.count_shapes() > shape_count:
                    measurement.new_shape_frame_ms.append(measurement.frame_ms[-1])
                measurement.face_count += len(names)
                measurement.identified_count += sum(name is not None for name in names)
    return measurements


def compare_pipelines(
    backend: SharedBackend, settings: Settings, clips: list[Clip], frame_count: int
) -> Iterator[str]:
    people = list({clip.name: clip for clip in clips}.values())
    with (
        patch("isoface.pipeline.model_bundle.choose_backend", return_value=backend),
        Recognizer(settings) as recognizer,
    ):
        for clip in people:
            recognizer.enroll(clip.name, [clip.enrollment_image], force=True)
        pipelines: dict[str, Pipeline] = {
            "isoface": lambda frame, index: [
                face.name for face in recognizer.process(frame, index / FPS).faces
            ],
            "baseline": Baseline(backend, recognizer.pack, settings.min_face, people),
        }
        measurements = measure_pipelines(pipelines, backend, clips, frame_count)
    baseline_ms = np.mean(measurements["baseline"].frame_ms)
    for label, measurement in measurements.items():
        speedup = baseline_ms / np.mean(measurement.frame_ms)
        yield f"| {len(clips)} | {label} | {measurement.format_cells()} | {speedup:.2f}× |"


def format_shape_table(backend: SharedBackend) -> Iterator[str]:
    yield "| model | input shape | calls | first call, ms | median of the others, ms |"
    yield "|---|---|---|---|---|"
    for role, runner in backend.runners.items():
        for shape, (first_ms, *later_ms) in sorted(runner.call_ms.items()):
            median = f"{np.median(later_ms):.2f}" if later_ms else ""
            dimensions = "×".join(map(str, shape[:3]))
            yield f"| {role} | {dimensions} | {len(later_ms) + 1} | {first_ms:.2f} | {median} |"


def load_scenes(data_directory: Path | None) -> list[list[Clip]]:
    """The clips of each face count. Without data, all tiles show the demo's one person."""
    if data_directory:
        clips = load_clips(data_directory)
        return [
            clips[:n] if n <= len(clips) else make_synthetic_clips(data_directory, n)
            for n in FACE_COUNTS
        ]
    frames = read_frames(fetch_clip())
    enrollment_image = cv2.resize(frames[0], None, fx=2, fy=2)
    timed_frames = frames[ENROLLMENT_FRAME_COUNT:]
    return [
        [
            Clip("passenger", enrollment_image, timed_frames[3 * tile :])
            for tile in range(face_count)
        ]
        for face_count in FACE_COUNTS
    ]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--backend", default="auto")
    parser.add_argument("--pack", default="standard")
    parser.add_argument("--data", type=Path, help="public face data; without it, the demo's clip")
    parser.add_argument("--frames", type=int, default=300, help="for each number of faces")
    args = parser.parse_args()
    settings = Settings.load(backend=args.backend, pack=args.pack, gallery=None)
    pack = load_pack(settings.pack, settings.models)
    if "embedder" not in pack.models:
        parser.error(f"the pack '{pack.name}' has no embedder, which the baseline needs")
    scenes, start_time = load_scenes(args.data), time.perf_counter()
    with open_shared_backend(choose_backend(settings.backend, settings.threads), pack) as backend:
        load_seconds = time.perf_counter() - start_time
        print(describe_gpu(settings.backend))
        print(f"Back end {backend.name}, pack {pack.name}, loaded in {load_seconds:.1f} s\n")
        print(
            "| faces | pipeline | found / named | mean, ms | p99, ms "
            "| slowest frame with a new shape, ms (frames) | speedup |\n" + "|---" * 7 + "|"
        )
        for clips in scenes:
            print(*compare_pipelines(backend, settings, clips, args.frames), sep="\n", flush=True)
        print("", *format_shape_table(backend), sep="\n")


if __name__ == "__main__":
    main()
