"""Identify the faces in a camera feed, a video or a stream. Ctrl-C stops it.

isoface run 0
isoface run visit.mp4 --save annotated.mp4
isoface run rtsp://robot.local/front --json
isoface run 0 --zmq
isoface run 0 --web
"""

from __future__ import annotations

import argparse
import math
import re
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from pathlib import Path

from tqdm import tqdm

from isoface.cli import options
from isoface.cli.formatting import format_event, format_face
from isoface.cli.output import emit_result, escape_control_chars, format_count, print_stderr
from isoface.errors import IsofaceError
from isoface.io.zmq.frame_source import ZmqFrameSource
from isoface.io.zmq.server import Server
from isoface.io.zmq.sockets import SocketFactory
from isoface.media.overlay import annotate_frame
from isoface.media.sources import DEFAULT_FPS, Frame, Source, open_source
from isoface.media.video_writer import VideoWriter
from isoface.messages.serialization import make_message, serialize_event, serialize_result
from isoface.service import RecognizerService
from isoface.types import Event, Result
from isoface.utils.user_paths import expand_home


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "source",
        nargs="?",
        help="a camera index, video, directory of images, ROS bag, URL or GStreamer pipeline",
    )
    add("--topic", help="a bag's image topic, if it has several")
    add(
        "--save",
        type=Path,
        metavar="VIDEO",
        help="write an annotated .mp4, .webm, .mov, .mkv or .avi",
    )
    add("--force", action="store_true", help="let --save overwrite an existing file")
    add(
        "--seconds",
        type=options.parse_positive_float,
        default=math.inf,
        help="stop after this duration of source time",
    )
    add(
        "--fps",
        type=options.parse_positive_float,
        default=DEFAULT_FPS,
        help="the frame rate of a directory of images",
    )
    add("--landmarks", action="store_true", help="add each face's 468 landmarks to the JSON")
    add("--texture", action="store_true", help="add each face's texture map, as a base64 PNG")
    add = parser.add_argument_group("ZeroMQ (any of these enables it)").add_argument
    add(
        "--zmq",
        action="store_true",
        help="publish results and accept commands; with no source, also accept frames",
    )
    add("--zmq-address", metavar="ADDRESS", help="ipc://DIR, or tcp://HOST:FIRST_OF_4_PORTS")
    add("--zmq-keys", type=Path, metavar="DIR", help="from 'isoface zmq-keys'; for remote clients")
    add = parser.add_argument_group("web console (any of these enables it)").add_argument
    add("--web", action="store_true", help="serve the console and the HTTP API")
    add("--web-address", metavar="[HOST:]PORT", help="default: 127.0.0.1:8750")
    add("--web-certificate", type=Path, metavar="PEM", help="with its key; for remote clients")
    add("--web-token-file", type=Path, metavar="FILE", help="persist the token across restarts")
    options.add_settings(parser, "gallery", "learn", "on_request", *options.VIDEO_SETTINGS)


def run(args: argparse.Namespace) -> None:
    settings = options.load_settings(args)
    has_zmq = args.zmq or args.zmq_address is not None or args.zmq_keys is not None
    web_options = args.web_address, args.web_certificate, args.web_token_file
    has_console = args.web or any(option is not None for option in web_options)
    if args.source is None and not has_zmq:
        raise IsofaceError("Specify a source, such as 0 for a camera, or --zmq to receive frames.")
    if args.save and _is_in_use(args.save, args.source or "", settings.gallery):
        raise IsofaceError(f"--save would overwrite {args.save}, which is in use; choose another.")
    if not (settings.learn or has_zmq or has_console):  # otherwise enrollments need the file
        settings = options.unset_missing_gallery(settings)
    with ExitStack() as stack:
        if has_console:
            from isoface.io import web  # an optional dependency, and slow to import

            listener = stack.enter_context(web.Door(*web_options))
        sockets = SocketFactory(args.zmq_address, args.zmq_keys, serve=True) if has_zmq else None
        if sockets:
            stack.enter_context(sockets)
        source = stack.enter_context(
            ZmqFrameSource(sockets, args.fps)
            if sockets and args.source is None
            else open_source(args.source, fps=args.fps, topic=args.topic)
        )
        writer = VideoWriter(args.save, source.fps, overwrite=args.force) if args.save else None
        if writer:
            stack.enter_context(writer)
        recognizer = stack.enter_context(options.open_recognizer(settings))
        if not recognizer.people():
            print_stderr(
                "The gallery is empty, so every face is unknown; see 'isoface enroll --help'."
            )
        if settings.gallery is None:
            print_stderr(
                "There is no gallery file to watch; restart this run after the first enrollment."
            )
        service = RecognizerService(recognizer, source.name)
        if sockets:
            stack.enter_context(Server(sockets, service, **_get_optional_fields(args)))
            print_stderr(f"Serving ZeroMQ at {sockets.address}.")
        frames = source.iter_frames(args.seconds)
        if has_console:
            stack.enter_context(web.Console(listener, service))
            print_stderr(listener.format_startup_message(sys.stderr))
            frames = frames if source.is_live else _throttle_to_real_time(frames)
        reporter = ResultReporter(args, source, service)
        try:
            for frame in frames:
                result = recognizer.process(*frame, None if settings.camera_info else source.camera)
                if not source.is_live:  # so that results do not depend on the disk's speed
                    recognizer.flush()
                service.publish_result(result, frame.image)
                if writer:
                    writer.write(annotate_frame(frame.image, result.faces), frame.timestamp)
                reporter.report_result(result)
        except KeyboardInterrupt:
            reporter.report_end(recognizer.reset())
            raise
        finally:
            reporter.progress.close()
        reporter.report_end(recognizer.reset())
    if writer:
        print_stderr(f"Wrote {args.save}.")
        if writer.codec == "mp4v":
            print_stderr(
                "This OpenCV has no H.264 encoder; for playback in browsers, save as .webm."
            )


class ResultReporter:
    """Prints events on stdout, above a progress line on stderr that lists the visible faces."""

    def __init__(
        self, args: argparse.Namespace, source: Source, service: RecognizerService
    ) -> None:
        self._args, self._service = args, service
        self._start_time, self._frame_count = 0.0, 0
        self.progress = tqdm(
            total=source.frame_count,
            bar_format=("{percentage:3.0f}%" if source.frame_count else "frame {n}")
            + ", {rate_noinv_fmt}{postfix}",
            unit=" frames",
            leave=False,
            disable=args.json or None,
        )

    def report_result(self, result: Result) -> None:
        if not self._frame_count:
            self._start_time = result.timestamp
        self._frame_count += 1
        if self._args.json:
            emit_result(self._args, serialize_result(result, **_get_optional_fields(self._args)))
            return
        if result.events:
            self.progress.clear()
            emit_result(self._args, {}, *self._format_events(result.events))
        face_summary = "; ".join(format_face(face) for face in result.faces[:3])
        self.progress.set_postfix_str(
            escape_control_chars(face_summary or "no faces"), refresh=False
        )
        self.progress.update()

    def report_end(self, events: list[Event]) -> None:
        self.progress.close()
        self._service.publish_events(events)
        end_message = make_message(
            "end", frames=self._frame_count, faces=[], events=[*map(serialize_event, events)]
        )
        emit_result(self._args, end_message, *self._format_events(events))
        print_stderr(f"Processed {format_count(self._frame_count, 'frame')}.")

    def _format_events(self, events: list[Event]) -> list[str]:
        return [format_event(event, self._start_time) for event in events]


def _throttle_to_real_time(frames: Iterator[Frame]) -> Iterator[Frame]:
    """Without throttling, a video file would end before a browser has opened the console."""
    epoch = None
    for frame in frames:
        epoch = time.monotonic() - frame.timestamp if epoch is None else epoch
        time.sleep(max(epoch + frame.timestamp - time.monotonic(), 0))
        yield frame


def _get_optional_fields(args: argparse.Namespace) -> dict[str, bool]:
    return {"landmarks": args.landmarks, "texture": args.texture}


def _is_in_use(output_path: Path, source: str, gallery: Path | None) -> bool:
    """Whether `output_path` is the source or gallery, also via a link, file:// or location=."""
    locations = re.findall(r"location=[\"']?(.+?)[\"']?\s*!", source)
    for input_path in [source.removeprefix("file://"), *locations, gallery or ""]:
        with suppress(OSError):
            if output_path.samefile(expand_home(input_path)):
                return True
    return False
