"""List the enrolled people. It needs no models."""

import argparse

from isoface.cli import options
from isoface.cli.formatting import format_local_time
from isoface.cli.output import emit_result, format_table, print_stderr
from isoface.gallery import Gallery
from isoface.messages.serialization import serialize_person
from isoface.types import Person

HEADER = ("name", "samples", "learned", "enrolled", "expires", "consent")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_settings(parser, "gallery")


def run(args: argparse.Namespace) -> None:
    settings = options.load_settings(args)
    with Gallery(options.unset_missing_gallery(settings).gallery) as gallery:
        people = gallery.list_people()
    if not people:
        print_stderr(f"The gallery {settings.gallery} is empty; see 'isoface enroll --help'.")
    elif args.json:
        for person in people:
            emit_result(args, serialize_person(person))
    else:
        emit_result(args, {}, *format_table([HEADER, *map(_format_row, people)]))


def _format_row(person: Person) -> tuple[str, ...]:
    return (
        person.name,
        str(person.samples),
        "yes" if person.has_learned else "no",
        format_local_time(person.enrolled_at),
        format_local_time(person.expires) if person.expires else "never",
        person.consent or "",
    )
