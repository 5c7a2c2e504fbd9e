"""`isoface eval study`."""

import argparse
from importlib.util import find_spec
from pathlib import Path

from isoface import IsofaceError
from isoface.cli import options
from isoface.cli.output import emit_result, print_stderr

SUMMARY = "compare pose normalization with rendering, as Wu et al. (2016) did"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.set_defaults(measure=run)
    layout_help = "the directory of Pointing'04 or of the London Set, complete or partial"
    parser.add_argument("directory", type=Path, metavar="DIR", help=layout_help)
    parser.add_argument("--report", type=Path, metavar="DIR", help="write plots and metrics here")
    parser.add_argument("--fresh", action="store_true", help="recompute cached scores")
    options.add_settings(parser, *(name for name in options.MODEL_SETTINGS if name != "streams"))


def run(args: argparse.Namespace) -> None:
    if not find_spec("skimage"):
        raise IsofaceError("The study needs scikit-image; run: pip install 'isoface[eval]'.")
    # Imported lazily, because --help must work without the `eval` extra.
    from isoface_calibration.study import plots, summary
    from isoface_calibration.study.datasets import load_dataset
    from isoface_calibration.study.results import IdentificationResults
    from isoface_calibration.study.stages import run_study

    dataset, settings = load_dataset(args.directory), options.load_settings(args, gallery=None)
    if args.report:  # an invalid path must fail before the long run
        args.report.mkdir(parents=True, exist_ok=True)
    study_scores = run_study(dataset, settings, fresh=args.fresh)
    for error in study_scores.errors:
        print_stderr(error)
    message = summary.build_message(IdentificationResults(dataset, study_scores))
    emit_result(args, message, *summary.format_lines(message))
    if args.report:
        plots.write_report(args.report, message)
        print_stderr(f"The report is in {args.report}.")
