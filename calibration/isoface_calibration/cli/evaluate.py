"""Measure accuracy on labeled faces, with your settings. Your gallery is not modified."""

import argparse
from pathlib import Path

from isoface import IsofaceError
from isoface.cli import options
from isoface.cli.output import emit_result, print_stderr
from isoface_calibration.cli import study
from isoface_calibration.cli.subcommands import add_subcommand, require_eval_extra

PROTOCOLS = {
    "lfw": "verify the pairs of Labeled Faces in the Wild",
    "cfp": "verify CFP's frontal-profile pairs",
    "door": "enroll half of CFP's people, and run open-set identification on all",
    "poses": "identify all poses of Pointing'04, and measure the head pose",
    "dim": "identify Pointing'04's people in small, noisy video",
    "dark": "the same as dim, with more noise",
    "folder": "enroll half of your own people, and run open-set identification on all",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    subcommands = parser.add_subparsers(dest="protocol", required=True, metavar="PROTOCOL")
    for name, description in PROTOCOLS.items():
        subparser = add_subcommand(subcommands, name, description)
        subparser.set_defaults(measure=_run_evaluation, repeats=5, groups=None, group_column=None)
        layout_help = (
            "one subdirectory of images per person" if name == "folder" else "the dataset directory"
        )
        subparser.add_argument("directory", type=Path, metavar="DIR", help=layout_help)
        subparser.add_argument(
            "--report", type=Path, metavar="DIR", help="write plots and metrics here"
        )
        is_video = name in {"dim", "dark"}
        if is_video:
            subparser.add_argument(
                "--repeats",
                type=options.parse_positive_int,
                metavar="N",
                help="sequences per person (5)",
            )
        if name == "folder":
            groups_help = "a CSV file with a column of the subdirectory names"
            subparser.add_argument("--groups", type=Path, metavar="FILE", help=groups_help)
            subparser.add_argument(
                "--group-column", metavar="NAME", help="the CSV column to group by"
            )
        options.add_settings(
            subparser, *(options.VIDEO_SETTINGS if is_video else options.STILL_SETTINGS)
        )
    study.add_arguments(add_subcommand(subcommands, "study", study.SUMMARY))


def run(args: argparse.Namespace) -> None:
    require_eval_extra()
    args.measure(args)


def _run_evaluation(args: argparse.Namespace) -> None:
    # Imported lazily, because --help must work without the `eval` extra.
    from isoface_calibration.evaluation import datasets, identification, plots, summary
    from isoface_calibration.evaluation.groups import read_groups
    from isoface_calibration.evaluation.protocols import run_protocol
    from isoface_calibration.evaluation.system_under_test import IsofaceSystem

    if (args.groups is None) != (args.group_column is None):
        raise IsofaceError("--groups and --group-column require each other; pass both.")
    people = datasets.list_images_by_person(args.directory) if args.protocol == "folder" else {}
    groups = read_groups(args.groups, args.group_column, people) if args.groups else {}
    if args.report:  # an invalid path must fail before the long run
        args.report.mkdir(parents=True, exist_ok=True)
    settings = options.load_settings(args, gallery=None, learn=False)
    with options.open_recognizer(settings) as recognizer:
        system = IsofaceSystem(recognizer)
        if people:
            result = identification.run_directory_protocol(system, people, groups)
        else:
            result = run_protocol(args.protocol, system, args.directory, args.repeats)

    for error in (*result.read_errors, *result.enrollment_errors):
        print_stderr(error)
    evaluation_summary = summary.EvaluationSummary(args.protocol, result, groups)
    message = evaluation_summary.build_message() | {
        "pack": recognizer.pack.name,
        "streams": list(recognizer.streams),
        "false_naming_rate": settings.false_naming_rate,
    }
    emit_result(args, message, *evaluation_summary.format_lines())
    if args.report:
        plots.write_report(args.report, args.protocol, result, message)
        print_stderr(f"The report is in {args.report}.")
