"""Check whether two images show the same person. The exit code is 0 for either result."""

import argparse

from isoface.cli import options
from isoface.cli.output import emit_result
from isoface.messages.serialization import make_message, round_for_json


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("first", help="an image file")
    parser.add_argument("second", help="another image file")
    options.add_settings(parser, *options.STILL_SETTINGS)


def run(args: argparse.Namespace) -> None:
    with options.open_recognizer(options.load_settings(args, gallery=None)) as recognizer:
        verdict = recognizer.verify(args.first, args.second)
    score, threshold = round_for_json(verdict.score, 4), round_for_json(verdict.threshold, 4)
    emit_result(
        args,
        make_message("verdict", same=bool(verdict.same), score=score, threshold=threshold),
        f"{'same person' if verdict.same else 'different people'} "
        f"(score {verdict.score:.3f}, threshold {verdict.threshold:.3f})",
    )
