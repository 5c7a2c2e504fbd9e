"""Maintain the gallery. Processes that have it open keep running, and load each change.

isoface gallery backup FILE.zip           write a consistent snapshot of all people
isoface gallery restore FILE.zip          replace the gallery's contents with the backup's
isoface gallery export NAME FILE.zip      one person as JSON, PNG and a glTF head
isoface gallery import FILE.zip           import a person who was exported with any pack
isoface gallery merge NAME INTO           merge two enrollments of the same person
isoface gallery rename OLD NEW
isoface gallery reembed --pack PACK       migrate to another pack; restart processes that use it
isoface gallery check                     check for corruption and for duplicate enrollments
"""

import argparse
import inspect
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from isoface.archives.backup import Backup, write_backup
from isoface.archives.files import open_archive, write_private_file
from isoface.archives.person import write_person
from isoface.archives.restore import restore_backup
from isoface.cli import options
from isoface.cli.formatting import (
    format_duplicate_warning,
    format_local_time,
    format_person,
    format_person_count,
)
from isoface.cli.output import emit_result, print_stderr
from isoface.errors import IsofaceError, ModelsUnavailableError
from isoface.gallery import Gallery
from isoface.gallery.migration import EmbedFunction
from isoface.messages.serialization import (
    make_message,
    round_for_json,
    serialize_enrollment,
    serialize_person,
)
from isoface.pipeline.model_bundle import ModelBundle
from isoface.recognition.duplicates import DuplicateCandidate, find_duplicate_candidates
from isoface.recognition.reference import embed_samples
from isoface.settings import Settings, get_default_gallery_path
from isoface.utils.user_paths import expand_home


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("action", choices=ACTIONS, metavar="ACTION", help=", ".join(ACTIONS))
    add("operands", nargs="*", metavar="ARGUMENT", help="as above; NAME may also be a person_id")
    add("--as", dest="new_name", metavar="NAME", help="import under this name")
    add("--merge", action="store_true", help="import into the enrolled person of the same name")
    add(
        "--force",
        action="store_true",
        help="overwrite FILE; delete people who are not in the backup; merge or import what would "
        "be rejected; re-embed a gallery that is in use",
    )
    add("--ignore-expiry", action="store_true", help="merge although NAME expires before INTO")
    options.add_settings(parser, "gallery", "pack", "models", "backend", "threads")


def run(args: argparse.Namespace) -> None:
    action = ACTIONS[args.action]
    expected_operands = [name.upper() for name in inspect.signature(action).parameters][2:]
    if len(args.operands) != len(expected_operands):
        usage = " ".join(["isoface gallery", args.action, *expected_operands])
        raise IsofaceError(f"Expected '{usage}'; put a name with spaces in quotes.")
    if args.action != "import" and (args.merge or args.new_name is not None):
        raise IsofaceError("--as and --merge apply only to 'isoface gallery import'; omit them.")
    settings = options.load_settings(args)
    if args.action not in {"import", "restore"} and not _get_gallery_path(settings).exists():
        raise IsofaceError(
            f"There is no gallery at {_get_gallery_path(settings)}; pass its path as --gallery."
        )
    action(args, settings, *args.operands)


def _back_up_gallery(args: argparse.Namespace, settings: Settings, file: str) -> None:
    with (
        Gallery(settings.gallery) as gallery,
        write_private_file(_resolve_output_path(args, settings, file)) as temp_path,
        temp_path.open("wb") as archive,
    ):
        people = write_backup(gallery, archive)
    summary = make_message("backup", path=file, people=len(people))
    emit_result(args, summary, f"Backed up {format_person_count(len(people))} to {file}.")


def _restore_gallery(args: argparse.Namespace, settings: Settings, file: str) -> None:
    with ExitStack() as resources:

        def load_embedder(model_id: str) -> EmbedFunction:
            models = ModelBundle(settings, resources)
            if models.model_id != model_id:
                raise IsofaceError(
                    f"The backup must be re-embedded for the gallery's pack, which is not "
                    f"'{settings.pack}'; pass it as --pack, or run 'isoface gallery reembed' first."
                )
            return partial(embed_samples, models.embedder)

        backup = Backup(resources.enter_context(open_archive(file)), f"The file {file}")
        restored = restore_backup(
            backup, _get_gallery_path(settings), load_embedder, force=args.force
        )
    names = {
        kind: [person.name for person in getattr(restored, kind)]
        for kind in ("returned", "erased", "expired")
    }
    headings = ("Brought back", "Erased", "Left out, as they have expired")
    emit_result(
        args,
        make_message("restored", people=len(restored.people), **names),
        f"Restored {format_person_count(len(restored.people))} from the backup of "
        f"{format_local_time(backup.made_at)}.",
        *(
            f"{heading}: {', '.join(group)}"
            for heading, group in zip(headings, names.values(), strict=True)
            if group
        ),
    )


def _export_person(args: argparse.Namespace, settings: Settings, name: str, file: str) -> None:
    with Gallery(settings.gallery) as gallery:
        samples = gallery.read_samples(name)
    with write_private_file(_resolve_output_path(args, settings, file)) as temp_path:
        temp_path.write_bytes(write_person(samples))
    summary = make_message("person_export", path=file, person=serialize_person(samples.person))
    emit_result(args, summary, f"Exported {samples.person.name} to {file}.")


def _import_person(args: argparse.Namespace, settings: Settings, file: str) -> None:
    with options.open_recognizer(settings, reembed=False) as recognizer:
        report = recognizer.import_person(
            file,
            args.new_name,
            merge=args.merge,
            force=args.force,
            ignore_expiry=args.ignore_expiry,
        )
    if report.lookalike:
        print_stderr(format_duplicate_warning(report))
    emit_result(args, serialize_enrollment(report), f"Imported {format_person(report.person)}.")


def _merge_people(args: argparse.Namespace, settings: Settings, name: str, into: str) -> None:
    with options.open_recognizer(settings, reembed=False) as recognizer:
        person = recognizer.merge(name, into, force=args.force, ignore_expiry=args.ignore_expiry)
    emit_result(args, serialize_person(person), f"Merged {name} into {format_person(person)}.")


def _rename_person(args: argparse.Namespace, settings: Settings, old: str, new: str) -> None:
    with Gallery(settings.gallery) as gallery:
        person = gallery.rename_person(old, new)
    emit_result(args, serialize_person(person), f"Renamed {old} to {person.name}.")


def _reembed_gallery(args: argparse.Namespace, settings: Settings) -> None:
    with Gallery(settings.gallery) as gallery:
        previous_model_id = gallery.get_model_id()
    with ExitStack() as resources:
        models = ModelBundle(settings, resources)
        embed = partial(embed_samples, models.embedder)
        gallery = Gallery(settings.gallery, models.model_id, embed, force_conversion=args.force)
        person_count, pack = len(resources.enter_context(gallery).list_people()), models.pack.name
        changed = models.model_id != previous_model_id
    emit_result(
        args,
        make_message("reembedded", pack=pack, people=person_count, changed=changed),
        f"Re-embedded {format_person_count(person_count)} for the pack '{pack}'; "
        "restart what uses the gallery."
        if changed
        else f"The gallery is for the pack '{pack}' already.",
    )


def _check_gallery(args: argparse.Namespace, settings: Settings) -> None:
    with Gallery(settings.gallery) as gallery:
        gallery.check_file()
        corrupt, person_count, model_id = (
            gallery.find_corrupt_people(),
            len(gallery.list_people()),
            gallery.get_model_id(),
        )
    pairs = (
        None if corrupt else _find_duplicate_pairs(settings, model_id) if person_count > 1 else []
    )
    if _get_gallery_path(settings).stat().st_mode & 0o077:
        print_stderr(
            f"Other users can access {_get_gallery_path(settings)}; run 'chmod 600' on it."
        )
    emit_result(
        args,
        make_message(
            "gallery_check",
            people=person_count,
            damaged=[{"name": name, "reason": reason} for name, reason in corrupt.items()],
            lookalikes=pairs
            and [{"names": pair[:2], "score": round_for_json(pair.score, 4)} for pair in pairs],
        ),
        *(f"The record of {name} is damaged: {reason}." for name, reason in corrupt.items()),
        *(
            f"{first_name} and {second_name} look like one person (score {score:.2f}); "
            "if they are, merge them."
            for first_name, second_name, score in pairs or ()
        ),
        *(
            []
            if corrupt
            else [f"The gallery is sound, and holds {format_person_count(person_count)}."]
        ),
    )
    if corrupt:
        raise IsofaceError(
            "Restore a backup, or forget the people with corrupt records and enroll them again."
        )


def _find_duplicate_pairs(
    settings: Settings, model_id: str | None
) -> list[DuplicateCandidate] | None:
    """None if the gallery's pack, which provides the score calibration, is unavailable."""
    try:
        with ExitStack() as resources:
            models = ModelBundle(settings, resources)
            if models.model_id == model_id:
                with Gallery(settings.gallery, model_id) as gallery:
                    index = gallery.index
                return find_duplicate_candidates(
                    index, models.calibration, settings.false_naming_rate
                )
        print_stderr(
            f"Faces were not compared: the gallery's pack is not '{settings.pack}'; pass --pack."
        )
    except ModelsUnavailableError as error:
        print_stderr(f"Faces were not compared. {error}")
    return None


def _get_gallery_path(settings: Settings) -> Path:
    return settings.gallery or get_default_gallery_path()


def _resolve_output_path(args: argparse.Namespace, settings: Settings, file: str) -> Path:
    path = expand_home(file)
    if path.is_file() and path.samefile(_get_gallery_path(settings)):
        raise IsofaceError(f"{file} is the gallery itself; choose another file.")
    if path.is_file() and not args.force:
        raise IsofaceError(f"{file} exists; choose another file, or add --force to overwrite it.")
    return path


ACTIONS: dict[str, Callable[..., None]] = {
    "backup": _back_up_gallery,
    "restore": _restore_gallery,
    "export": _export_person,
    "import": _import_person,
    "merge": _merge_people,
    "rename": _rename_person,
    "reembed": _reembed_gallery,
    "check": _check_gallery,
}
