"""Add a person to the gallery, or add samples to an enrolled person.

isoface enroll Ada ada1.jpg ada2.heic     images, or directories of images
isoface enroll staff/                     staff/Ada/*.jpg, staff/Ben/*.jpg, ...
isoface enroll Ada --source 0             live, with head pose hints
"""

from __future__ import annotations

import argparse
import re
from datetime import datetime, timedelta, timezone
from pathlib import Path
from typing import TYPE_CHECKING, Any

from isoface.backends.errors import BackendError
from isoface.cli import options
from isoface.cli.formatting import format_duplicate_warning
from isoface.cli.output import emit_result, format_count, print_stderr
from isoface.errors import IsofaceError
from isoface.gallery.validation import MetadataUpdate, clean_name
from isoface.media.images import list_images, list_visible_entries
from isoface.media.sources import Source, open_source
from isoface.messages.serialization import serialize_enrollment
from isoface.service import EnrollLive, EnrollmentSession
from isoface.types import EnrollReport, Expiry
from isoface.utils.redaction import redact_credentials

if TYPE_CHECKING:
    from isoface.recognizer import Recognizer

DURATION_UNITS = {"h": "hours", "d": "days", "w": "weeks"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("name", help="the person's name; or alone, a directory with one subdirectory per person")
    add("images", nargs="*", metavar="image", help="an image file or a directory of images")
    add("--source", help="enroll from a camera index, video, ROS bag or URL")
    add("--topic", help="a bag's image topic, if it has several")
    add(
        "--seconds",
        type=options.parse_positive_float,
        default=20,
        help="the maximum capture duration (default: 20)",
    )
    add("--consent", metavar="NOTE", help="how the person consented; replaces a stored note")
    add("--clear-consent", action="store_true", help="remove a stored consent note")
    add(
        "--expires",
        type=parse_expiry,
        metavar="WHEN",
        help="when to delete the person: 12h, 30d, 2w or YYYY-MM-DD; 'never' clears the expiry",
    )
    add("--force", action="store_true", help="enroll a face that matches another person (twins)")
    options.add_settings(parser, "gallery", *options.VIDEO_SETTINGS)


def run(args: argparse.Namespace) -> None:
    settings = options.load_settings(args, learn=False)  # no other person may be adapted
    enroll_options = {
        key: getattr(args, key) for key in ("consent", "expires", "clear_consent", "force")
    }
    MetadataUpdate(args.consent, args.expires, args.clear_consent).validate_at(
        datetime.now(timezone.utc)
    )
    if args.source is not None:
        if args.images:
            raise IsofaceError("Specify images or --source, not both.")
        request = EnrollLive(name=args.name, seconds=args.seconds, **enroll_options)
        with (
            open_source(args.source, topic=args.topic) as source,
            options.open_recognizer(settings) as recognizer,
        ):
            _emit_report(args, _enroll_from_source(recognizer, source, request))
    elif args.images:
        name, image_paths = clean_name(args.name), _expand_image_paths(args.images)
        with options.open_recognizer(settings) as recognizer:
            _emit_report(args, recognizer.enroll(name, image_paths, **enroll_options))
    else:
        directories = _list_person_directories(args.name)
        with options.open_recognizer(settings) as recognizer:
            _enroll_directories(args, recognizer, directories, enroll_options)


def parse_expiry(text: str) -> Expiry:
    """Parse a duration from now, "never", or an ISO date or time (local if it has no offset)."""
    if text.lower() == "never":
        return "never"
    now = datetime.now(timezone.utc)
    try:
        if duration := re.fullmatch(r"(\d+) ?([hdw])", text):
            expires_at = now + timedelta(**{DURATION_UNITS[duration[2]]: int(duration[1])})
        else:
            expires_at = datetime.fromisoformat(text.replace("Z", "+00:00")).astimezone(
                timezone.utc
            )
    except (ValueError, OverflowError):
        raise argparse.ArgumentTypeError(f"use 12h, 30d, 2w or YYYY-MM-DD, not {text}") from None
    if expires_at <= now:
        raise argparse.ArgumentTypeError(f"{text} is not in the future")
    return expires_at


def _expand_image_paths(arguments: list[str]) -> list[Path]:
    image_paths = []
    for argument in arguments:
        path = Path(argument)
        if not path.exists():  # a typo, or part of an unquoted name, so nothing is enrolled
            raise IsofaceError(
                f"The image '{redact_credentials(argument)}' does not exist; "
                "put a name with spaces in quotes, and a camera after --source."
            )
        if not (matches := list_images(path) if path.is_dir() else [path]):
            raise IsofaceError(f"The directory {path} contains no images.")
        image_paths += matches
    return image_paths


def _list_person_directories(name: str) -> list[Path]:
    directories = (
        [path for path in list_visible_entries(name) if path.is_dir()]
        if Path(name).is_dir()
        else []
    )
    if not directories:
        raise IsofaceError(
            "Specify a name and images, a name and --source, "
            "or a directory with one subdirectory per person."
        )
    return directories


def _enroll_directories(
    args: argparse.Namespace,
    recognizer: Recognizer,
    directories: list[Path],
    enroll_options: dict[str, Any],
) -> None:
    failure_count = 0
    for directory in directories:
        try:
            image_paths = _expand_image_paths([str(directory)])
            _emit_report(args, recognizer.enroll(directory.name, image_paths, **enroll_options))
        except BackendError:
            raise
        except IsofaceError as error:
            print_stderr(f"Skipped {directory.name}: {error}")
            failure_count += 1
    if failure_count:
        raise IsofaceError(
            f"{failure_count} of {len(directories)} people were not enrolled; see the errors above."
        )


def _enroll_from_source(
    recognizer: Recognizer, source: Source, request: EnrollLive
) -> EnrollReport:
    session, last_hint = EnrollmentSession(recognizer, request, live=source.is_live), None
    for frame in source.iter_frames(request.seconds):
        progress = session.update(recognizer.process(frame.image, frame.timestamp))
        if progress.done:
            break
        if progress.hint and progress.hint != last_hint:
            print_stderr(f"{progress.hint.capitalize()}.")
            last_hint = progress.hint
    return session.finish()


def _emit_report(args: argparse.Namespace, report: EnrollReport) -> None:
    for rejected in report.refused:
        print_stderr(f"Rejected {rejected.source}: {rejected.reason}")
    if report.lookalike:
        print_stderr(format_duplicate_warning(report))
    emit_result(
        args,
        serialize_enrollment(report),
        f"Enrolled {report.person.name} from {format_count(report.accepted, 'sample')}; "
        f"{report.coverage:.0%} of the face was seen well.",
    )
