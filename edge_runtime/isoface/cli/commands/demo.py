"""Enroll one person from a second of video, then distinguish them from an unknown person.

It needs no camera, and does not access your gallery.
"""

from __future__ import annotations

import argparse
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

from isoface.cli import demo_assets, options
from isoface.cli.formatting import format_event
from isoface.cli.output import emit_result, print_stderr
from isoface.errors import IsofaceError, ModelsUnavailableError
from isoface.media.images import save_image
from isoface.media.overlay import annotate_frame
from isoface.media.sources import Frame
from isoface.media.video_writer import VideoWriter
from isoface.messages.serialization import make_message, serialize_event
from isoface.settings import Settings
from isoface.types import Event

if TYPE_CHECKING:
    from isoface.recognizer import Recognizer

PERSON_NAME = "Passenger"
StatusCounts = Counter[tuple[str, str]]  # frame counts by (ground-truth label, reported status)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--out",
        type=Path,
        default=Path(),
        metavar="DIR",
        help="where to write isoface-demo.jpg and isoface-demo.mp4 (default: current directory)",
    )
    options.add_settings(parser, *options.MODEL_SETTINGS)


def run(args: argparse.Namespace) -> None:
    settings = options.load_settings(args, gallery=None)
    args.out.mkdir(parents=True, exist_ok=True)
    image_path, video_path = args.out / "isoface-demo.jpg", args.out / "isoface-demo.mp4"
    with _open_with_fallback_pack(settings) as recognizer, demo_assets.DemoScene() as scene:
        print_stderr("Left: a real clip. Right, synthetic: an animated image of an unknown person.")
        frames = iter(scene)
        _enroll_first_face(recognizer, islice(frames, round(scene.fps)))
        with VideoWriter(video_path, scene.fps, overwrite=True) as writer:
            status_counts = _recognize_frames(args, recognizer, frames, writer, image_path)
        pack = recognizer.settings.pack
    _report_summary(args, status_counts, pack, [image_path, video_path])


def _open_with_fallback_pack(settings: Settings) -> Recognizer:
    try:
        return options.open_recognizer(settings)
    except ModelsUnavailableError as error:
        if "pack" in settings.model_fields_set:  # an explicit setting is never overridden
            raise
        print_stderr(str(error))
        print_stderr(
            "Falling back to the 'classic' pack, which is inaccurate across days and lighting."
        )
        return options.open_recognizer(settings.model_copy(update={"pack": "classic"}))


def _enroll_first_face(recognizer: Recognizer, frames: Iterator[Frame]) -> None:
    faces = [recognizer.process(*frame) for frame in frames][-1].faces
    if not faces or faces[0].track_id is None:
        raise IsofaceError("The demo detected no face to enroll; run 'isoface doctor'.")
    recognizer.enroll_track(PERSON_NAME, faces[0].track_id)
    recognizer.reset()  # so that the identity comes from matching, not from the enrolled track
    print_stderr(f"Enrolled '{PERSON_NAME}' from the first second. Processing the other frames:")


def _recognize_frames(
    args: argparse.Namespace,
    recognizer: Recognizer,
    frames: Iterator[Frame],
    writer: VideoWriter,
    image_path: Path,
) -> StatusCounts:
    status_counts: StatusCounts = Counter()
    for frame in frames:
        result = recognizer.process(*frame)
        _print_events(args, result.events)
        status_counts.update(
            (demo_assets.get_ground_truth_label(face.box), face.status) for face in result.faces
        )
        annotated = annotate_frame(frame.image, result.faces)
        writer.write(annotated, frame.timestamp)
    save_image(image_path, annotated)
    _print_events(args, recognizer.reset())
    return status_counts


def _print_events(args: argparse.Namespace, events: list[Event]) -> None:
    for event in events:
        emit_result(args, serialize_event(event), format_event(event))


def _report_summary(
    args: argparse.Namespace, status_counts: StatusCounts, pack: str, files: list[Path]
) -> None:
    enrolled, non_enrolled = (
        {status: status_counts[label, status] for status in ("known", "unknown", "pending")}
        for label in ("enrolled", "stranger")
    )
    ok = (
        2 * enrolled["known"] > sum(enrolled.values())
        and non_enrolled["unknown"] > 0
        and non_enrolled["known"] == 0
    )
    paths = [str(file) for file in files]
    emit_result(
        args,
        make_message(
            "demo", ok=ok, pack=pack, enrolled=enrolled, stranger=non_enrolled, files=paths
        ),
        f"{PERSON_NAME} was named in {enrolled['known']} of {sum(enrolled.values())} frames.",
        f"The stranger was unknown in {non_enrolled['unknown']} of "
        f"{sum(non_enrolled.values())} frames, and named in {non_enrolled['known']}.",
        f"Look at {' and '.join(paths)}.",
    )
    if not ok:
        raise IsofaceError("The demo's result is incorrect; run 'isoface doctor'.")
