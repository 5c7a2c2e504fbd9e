"""Benchmark the pipeline on this machine, on the demo video or on another source.

The gallery is in memory and contains the first detected face. Decoding is not timed.
"""

from __future__ import annotations

import argparse
import time
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING

import numpy as np

from isoface.cli import demo_assets, options
from isoface.cli.output import emit_result, format_table
from isoface.errors import IsofaceError
from isoface.media.sources import Frame, open_source
from isoface.messages.serialization import Message, make_message
from isoface.utils.timing import compute_ms_per_frame

if TYPE_CHECKING:
    from isoface.recognizer import Recognizer

WARMUP_SECONDS = 1.0  # of source time, during which the first face is also enrolled


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("source", nargs="?", help="as for 'isoface run' (default: the demo video)")
    add(
        "--seconds",
        type=options.parse_positive_float,
        default=10,
        help="the source duration to measure (default: 10)",
    )
    options.add_settings(parser, *options.VIDEO_SETTINGS)


def run(args: argparse.Namespace) -> None:
    settings = options.load_settings(args, gallery=None)
    with (
        demo_assets.DemoScene() if args.source is None else open_source(args.source) as source,
        options.open_recognizer(settings, reembed=False) as recognizer,
    ):
        frames = source.iter_frames(WARMUP_SECONDS + args.seconds)
        _run_warmup(recognizer, frames)
        metrics = _measure_latency(recognizer, frames)
        config = {"pack": settings.pack, "backend": recognizer.backend, "threads": settings.threads}
    emit_result(
        args,
        make_message("bench", source=source.name, **config, **metrics),
        *_format_report(config, metrics),
    )


def _run_warmup(recognizer: Recognizer, frames: Iterable[Frame]) -> None:
    start_time = None
    for frame in frames:
        faces = recognizer.process(*frame).faces
        start_time = frame.timestamp if start_time is None else start_time
        if frame.timestamp - start_time >= WARMUP_SECONDS:
            track_id = faces[0].track_id if faces else None
            if track_id is not None and recognizer.guidance(track_id).usable:
                recognizer.enroll_track("bench", track_id)
            return


def _measure_latency(recognizer: Recognizer, frames: Iterable[Frame]) -> Message:
    initial_stages, initial_inference = recognizer.stage_seconds, recognizer.inference_seconds
    frame_seconds, face_count = [], 0
    for frame in frames:
        start_time = time.perf_counter()
        face_count += len(recognizer.process(*frame).faces)
        frame_seconds.append(time.perf_counter() - start_time)
    if not frame_seconds:
        raise IsofaceError(
            f"The source is too short to benchmark; use one longer than {WARMUP_SECONDS:g} s."
        )
    frame_ms = 1000 * np.array(frame_seconds)
    summary = {"mean": frame_ms.mean()} | {
        f"p{p}": np.percentile(frame_ms, p) for p in (50, 95, 99)
    }
    stage_ms = compute_ms_per_frame(initial_stages, recognizer.stage_seconds, len(frame_ms))
    inference_ms = _round_values(
        compute_ms_per_frame(initial_inference, recognizer.inference_seconds, len(frame_ms))
    )
    return {
        "frames": len(frame_ms),
        "width": frame.image.shape[1],
        "height": frame.image.shape[0],
        "faces_per_frame": round(face_count / len(frame_ms), 2),
        "fps": round(len(frame_seconds) / sum(frame_seconds), 1),
        "frame_ms": _round_values(summary | {"max": frame_ms.max()}),
        "stage_ms": _round_values(stage_ms),
        "inference_ms": inference_ms,
        "host_ms": round(float(frame_ms.mean()) - sum(inference_ms.values()), 3),
    }


def _round_values(milliseconds: Mapping[str, float]) -> dict[str, float]:
    return {key: round(float(value), 3) for key, value in milliseconds.items()}


def _format_report(config: Message, metrics: Message) -> list[str]:
    frame_ms, stage_ms = metrics["frame_ms"], metrics["stage_ms"]
    stage_rows = [
        (stage, f"{ms:6.2f}", f"{ms / frame_ms['mean']:5.0%}") for stage, ms in stage_ms.items()
    ]
    return [
        ", ".join(f"{name} {value}" for name, value in config.items()),
        "{frames} frames of {width}×{height}, {faces_per_frame} faces a frame: "
        "{fps} frames a second".format(**metrics),
        "ms a frame: " + ", ".join(f"{name} {ms:.2f}" for name, ms in frame_ms.items()),
        f"ms on the host: {metrics['host_ms']:.2f}; in inference: "
        + ", ".join(f"{role} {ms:.2f}" for role, ms in metrics["inference_ms"].items()),
        "",
        *format_table([("stage", "    ms", "share"), *stage_rows]),
    ]
