"""Delete a person from the gallery and from every process that has it open. It needs no models."""

import argparse

from isoface.cli import options
from isoface.cli.output import emit_result
from isoface.gallery import Gallery
from isoface.messages.serialization import make_message


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", help="a name, or a person_id")
    parser.add_argument(
        "--learned", action="store_true", help="delete only the data learned from live video"
    )
    options.add_settings(parser, "gallery")


def run(args: argparse.Namespace) -> None:
    with Gallery(options.unset_missing_gallery(options.load_settings(args)).gallery) as gallery:
        (gallery.drop_learned if args.learned else gallery.forget_person)(args.name)
    emit_result(
        args,
        make_message("forgotten", name=args.name, learned_only=args.learned),
        f"Forgot what was learned about {args.name}." if args.learned else f"Forgot {args.name}.",
    )
