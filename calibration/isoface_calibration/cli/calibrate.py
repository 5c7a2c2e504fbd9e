"""Calibrate isoface for your camera, your people or your pack."""

import argparse
from pathlib import Path

from isoface.cli import options
from isoface.cli.output import emit_result, print_stderr
from isoface_calibration.cli import camera_arguments
from isoface_calibration.cli.subcommands import add_subcommand, require_eval_extra


def add_arguments(parser: argparse.ArgumentParser) -> None:
    subcommands = parser.add_subparsers(required=True, metavar="WHAT")
    subparser = add_subcommand(
        subcommands, "camera", "estimate a camera's intrinsics from views of a board"
    )
    subparser.set_defaults(calibrate=_calibrate_camera)
    camera_arguments.add_arguments(subparser)
    subparser = add_subcommand(
        subcommands, "threshold", "fit the score calibration to labeled faces"
    )
    subparser.set_defaults(calibrate=_calibrate_threshold)
    layout_help = "one subdirectory of images, and optionally videos, per person"
    subparser.add_argument("directory", type=Path, metavar="DIR", help=layout_help)
    subparser.add_argument(
        "--out", type=Path, metavar="DIR", help="write the fitted pack to this new directory"
    )
    options.add_settings(subparser, *options.VIDEO_SETTINGS)


def run(args: argparse.Namespace) -> None:
    args.calibrate(args)


def _calibrate_camera(args: argparse.Namespace) -> None:
    from isoface_calibration.cli import camera

    camera.run(args)


def _calibrate_threshold(args: argparse.Namespace) -> None:
    require_eval_extra()
    from isoface.models.pack_writer import require_empty_directory
    from isoface_calibration.threshold import pack_writer, report
    from isoface_calibration.threshold.procedure import calibrate_threshold

    if args.out:
        require_empty_directory(args.out)  # fail before the long run
    result = calibrate_threshold(
        options.load_settings(args, gallery=None, learn=False), args.directory
    )
    for error in result.extraction_errors:
        print_stderr(error)
    if args.out:
        pack_writer.write_pack(args.out, result.pack, result.after)
    emit_result(
        args, report.build_message(result, args.out), *report.format_lines(result, args.out)
    )
