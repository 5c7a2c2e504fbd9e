"""Build a data set of square texture maps from directories with one subdirectory per person.

Kinds: A plain, B alpha merges of four, C Poisson blends of two, D geometrically corrected.
Run it again to resume, or to update OUT after images were added or removed.
"""

import argparse
import os
import re
from pathlib import Path

from isoface.cli import options
from isoface.cli.options import parse_positive_int
from isoface.cli.output import emit_result, format_count, print_stderr
from isoface.errors import IsofaceError
from isoface.messages.serialization import make_message
from isoface_export.cli.arguments import (
    add_people_arguments,
    directories_overlap,
)

MAX_LISTED_SKIPS = 20


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_people_arguments(parser)
    parser.add_argument("out", type=Path, metavar="OUT")
    parser.add_argument(
        "--kinds", type=_parse_kinds, default="ABCD", help="A is always built. Default: ABCD"
    )
    parser.add_argument(
        "--min-rating",
        type=_parse_fraction,
        default=0.2,
        metavar="R",
        help="Skip images whose map has a lower rating, from 0 to 1. Default: %(default)s",
    )
    parser.add_argument(
        "--corrector", type=Path, metavar="FILE", help="For kind D: from 'isoface corrector'."
    )
    parser.add_argument(
        "--workers",
        type=parse_positive_int,
        metavar="N",
        help="Number of processes. Default: one per core.",
    )
    options.add_settings(parser, "pack", "models", "backend", "shape_model", "min_face")


def run(args: argparse.Namespace) -> None:
    from isoface_export.dataset.builder import build_dataset
    from isoface_export.dataset.contact_sheet import SHEET_FILE
    from isoface_export.dataset.index import INDEX_FILE
    from isoface_export.dataset.people import collect_people

    for directory in args.directories:
        if directories_overlap(directory, args.out):
            raise IsofaceError(f"{args.out} overlaps {directory}; choose another OUT.")
    dataset = build_dataset(
        collect_people(args.directories, args.folds),
        args.out,
        options.load_settings(args, gallery=None, streams=None),
        kinds=args.kinds,
        min_rating=args.min_rating,
        corrector_path=args.corrector,
        worker_count=args.workers or _get_cpu_count(),
    )
    image_count, skipped = len(dataset.photos), dataset.index.skipped
    for entry in skipped[:MAX_LISTED_SKIPS]:
        print_stderr(f"Skipped {entry.source}: {entry.reason}")
    if len(skipped) > MAX_LISTED_SKIPS:
        print_stderr(f"{args.out / INDEX_FILE} lists the other {len(skipped) - MAX_LISTED_SKIPS}.")
    people_text = "1 person" if len(dataset.people) == 1 else f"{len(dataset.people)} people"
    emit_result(
        args,
        make_message(
            "dataset",
            folder=str(args.out),
            people=len(dataset.people),
            photos=image_count,
            kinds=dataset.kinds,
            skipped=[entry.model_dump() for entry in skipped],
        ),
        f"{args.out} has {format_count(image_count, 'photo')} of {people_text}, "
        f"each with a map of kind {', '.join(dataset.kinds)}; {len(skipped)} skipped. "
        f"See {args.out / SHEET_FILE}.",
    )


def _get_cpu_count() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _parse_kinds(text: str) -> str:
    if not re.fullmatch("[A-D][A-D,+ ]*", text.upper()):
        raise argparse.ArgumentTypeError(f"expected a subset of the letters ABCD, got {text}")
    return text.upper()


def _parse_fraction(text: str) -> float:
    if not 0 <= (value := float(text)) <= 1:
        raise argparse.ArgumentTypeError(f"expected a number from 0 to 1, got {text}")
    return value
