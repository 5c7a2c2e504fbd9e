"""Prints the speed tables: isoface and the baseline, on the same frames, with one thread each.

python benchmarks/bench_speed.py DATA    # DATA holds video/, london/, lfw-unpaired/ and sfm/
"""

import argparse
import multiprocessing
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from common import host_time, shape_fit, startup
from common.clips import (
    FPS,
    Clip,
    compose_grid,
    load_clips,
    load_empty_clips,
    load_walking_clip,
    make_synthetic_clips,
)
from common.timing import (
    Step,
    compare_latency,
    make_baseline,
    make_large_gallery,
    make_recognizer,
    make_video_step,
)
from isoface import Recognizer
from isoface.media.sources import open_source
from isoface.utils.array_types import FloatArray

VGA, HD, FULL_HD, UHD = (640, 480), (1280, 720), (1920, 1080), (3840, 2160)
BASELINE_FRAME_COUNT = 10  # per large scene; the baseline's latency is nearly constant


def measure_video_row(clips: list[Clip], size: tuple[int, int], frame_count: int) -> str:
    baseline = make_baseline(clips)
    with make_recognizer(clips) as recognizer:
        steps: list[Step] = [
            make_video_step(recognizer),
            lambda _, frame: baseline.recognize_frame(frame, embed=True),
            lambda i, frame: baseline.recognize_frame(frame, embed=i % 15 == 0),
        ]
        times_ms, face_counts = compare_latency(
            steps, partial(compose_grid, clips, size=size), frame_count
        )
    isoface_ms, every_frame_ms, every_15th_ms = times_ms.mean(axis=1)
    return (
        f"| {size[0]}×{size[1]} | {face_counts[0].mean():.2f} / {face_counts[1].mean():.2f} "
        f"| {isoface_ms:.2f} | {every_frame_ms:.1f} (**{every_frame_ms / isoface_ms:.1f}×**) "
        f"| {every_15th_ms:.1f} (**{every_15th_ms / isoface_ms:.1f}×**) "
        f"| {np.percentile(times_ms[0], 99):.1f} / {np.median(times_ms[1]):.1f} |"
    )


def measure_scene_row(
    title: str,
    clips: list[Clip],
    enrolled_clips: list[Clip],
    size: tuple[int, int],
    frame_count: int,
) -> str:
    baseline, get_frame = make_baseline(enrolled_clips), partial(compose_grid, clips, size=size)
    with make_recognizer(enrolled_clips) as recognizer:
        (isoface_ms,), (face_counts,) = compare_latency(
            [make_video_step(recognizer)], get_frame, frame_count
        )
    (baseline_ms,), (baseline_face_counts,) = compare_latency(
        [lambda _, frame: baseline.recognize_frame(frame, embed=True)],
        lambda i: get_frame(i * frame_count // BASELINE_FRAME_COUNT),
        BASELINE_FRAME_COUNT + 1,
    )
    baseline_mean_ms = baseline_ms[1:].mean()  # the first frame of a new size allocates buffers
    return (
        f"| {title}, {size[0]}×{size[1]} "
        f"| {face_counts.mean():.1f} / {baseline_face_counts.mean():.1f} "
        f"| {isoface_ms.mean():.2f} | {np.percentile(isoface_ms, 99):.0f} "
        f"| {baseline_mean_ms:.0f} (**{baseline_mean_ms / isoface_ms.mean():.1f}×**) |"
    )


def measure_still_row(clips: list[Clip], size: tuple[int, int]) -> str:
    baseline = make_baseline(clips)
    with make_recognizer(clips) as recognizer:
        steps: list[Step] = [
            lambda _, frame: recognizer.identify(frame),
            lambda _, frame: baseline.recognize_frame(frame, embed=True),
        ]
        times_ms, face_counts = compare_latency(
            steps, lambda i: compose_grid(clips, 5 * i, size), 60
        )
    isoface_ms, baseline_ms = times_ms.mean(axis=1)
    return (
        f"| {size[0]}×{size[1]} | {face_counts[0].mean():.2f} / {face_counts[1].mean():.2f} "
        f"| {isoface_ms:.1f} | {baseline_ms:.1f} (**{baseline_ms / isoface_ms:.1f}×**) |"
    )


def count_frames_until_identified(clips: list[Clip]) -> int:
    """The maximum delay for the last clip's person, who enters at ten different frames."""
    delays = []
    with make_recognizer(clips) as recognizer:
        for entry_frame in range(5, 15):
            recognizer.reset()
            for i in range(entry_frame + 30):
                frame = compose_grid(clips if i >= entry_frame else clips[:-1], i, VGA)
                if clips[-1].name in [
                    face.name for face in recognizer.process(frame, i / FPS).faces
                ]:
                    break
            delays.append(i - entry_frame + 1)
    return max(delays)


def measure_gallery_scaling(clips: list[Clip], directory: Path, frame_count: int) -> FloatArray:
    """Milliseconds per frame with 100 and with 10,000 enrolled people."""
    with (
        Recognizer(gallery=make_large_gallery(clips, directory / "few.db", 100)) as small,
        Recognizer(gallery=make_large_gallery(clips, directory / "many.db", 10_000)) as large,
    ):
        times_ms, _ = compare_latency(
            [make_video_step(small), make_video_step(large)],
            partial(compose_grid, clips, size=VGA),
            frame_count,
        )
    return np.asarray(times_ms.mean(axis=1))


def _measure_peak_megabytes(gallery_path: Path, video_path: Path) -> float:
    with (
        Recognizer(gallery=gallery_path, threads=1) as recognizer,
        open_source(video_path) as source,
    ):
        for frame in source:
            recognizer.process(*frame)
    return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) / 1024


def measure_peak_memory(clips: list[Clip], directory: Path, frame_count: int) -> float:
    """The peak resident megabytes of a new process that decodes and processes a 720p file."""
    make_recognizer(clips, directory / "four.db").close()
    writer = cv2.VideoWriter(str(directory / "hd.mp4"), cv2.VideoWriter.fourcc(*"mp4v"), FPS, HD)
    for i in range(frame_count):
        writer.write(compose_grid(clips, i, HD))
    writer.release()
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(_measure_peak_megabytes, (directory / "four.db", directory / "hd.mp4"))


def generate_video_table(data_directory: Path, frame_count: int) -> Iterator[str]:
    yield (
        "| video | faces, ours / peer | ours, ms | peer, every frame | peer, embedding every "
        "15th | our slowest 1% / peer's median |\n|---|---|---|---|---|---|"
    )
    clips = load_clips(data_directory)
    yield from (
        measure_video_row(clips[:n], size, frame_count) for size in (VGA, HD) for n in (1, 4)
    )


def generate_scene_table(data_directory: Path, frame_count: int) -> Iterator[str]:
    yield "| scene | faces, ours / peer | ours, ms | slowest 1% | peer |\n|---|---|---|---|---|"
    clips, synthetic_clips = load_clips(data_directory), make_synthetic_clips(data_directory, 40)
    for empty_clip in load_empty_clips(data_directory):
        yield from (
            measure_scene_row(empty_clip.name, [empty_clip], clips, size, frame_count)
            for size in (VGA, FULL_HD)
        )
    yield measure_scene_row(
        "two strangers walking", [load_walking_clip(data_directory)], clips, HD, frame_count
    )
    yield from (
        measure_scene_row("four known", clips, clips, size, frame_count) for size in (FULL_HD, UHD)
    )
    for person_count, size in ((16, HD), (40, FULL_HD)):
        yield measure_scene_row(
            "a crowd, half known",
            synthetic_clips[:person_count],
            synthetic_clips[:person_count:2],
            size,
            frame_count,
        )


def generate_still_table(data_directory: Path, _: int) -> Iterator[str]:
    yield "| `identify` | faces, ours / peer | ours, ms | peer |\n|---|---|---|---|"
    clips = load_clips(data_directory)
    yield measure_still_row(clips[:1], (256, 256))
    yield from (measure_still_row(clips[:n], size) for size in (VGA, HD) for n in (1, 4))


def generate_limits_table(data_directory: Path, frame_count: int) -> Iterator[str]:
    clips = load_clips(data_directory)
    yield "| with 4 faces | |\n|---|---|"
    yield f"| frames until a newcomer is named, at worst | {count_frames_until_identified(clips)} |"
    with tempfile.TemporaryDirectory() as directory:
        small_ms, large_ms = measure_gallery_scaling(clips, Path(directory), frame_count)
        yield f"| ms a frame with 100 / 10,000 people | {small_ms:.2f} / {large_ms:.2f} |"
        peak_megabytes = measure_peak_memory(clips, Path(directory), frame_count)
        yield f"| peak memory at 720p | {peak_megabytes:.0f} MB |"


TABLES: dict[str, Callable[[Path, int], Iterator[str]]] = {
    "video": generate_video_table,
    "scenes": generate_scene_table,
    "stills": generate_still_table,
    "limits": generate_limits_table,
    "fitting": lambda data_directory, _: shape_fit.generate_table(data_directory),
    "commands": lambda data_directory, _: startup.generate_table(data_directory),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--frames", type=int, default=450)
    parser.add_argument("--only", nargs="+", choices=[*TABLES, "host"], default=[*TABLES, "host"])
    parser.add_argument("--release", type=Path, help="another version's checkout, for 'host'")
    args = parser.parse_args()
    tables = TABLES | {"host": partial(host_time.generate_table, release=args.release)}
    for name in args.only:
        for line in tables[name](args.data, args.frames):
            print(line, flush=True)
        print()


if __name__ == "__main__":
    main()
