"""Fetch or list the model packs.

isoface models list
isoface models fetch                  download and optimize now, so that later starts are offline
isoface models fetch --to models/     a directory to copy to another machine, for ISOFACE_MODELS
"""

import argparse
from dataclasses import asdict
from pathlib import Path

from isoface.backends import choose_backend
from isoface.cli import options
from isoface.cli.output import emit_result, format_table
from isoface.errors import IsofaceError
from isoface.messages.serialization import make_message
from isoface.models import copy_sources, list_packs, load_pack
from isoface.settings import Settings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("action", choices=["fetch", "list"])
    parser.add_argument("name", nargs="?", metavar="pack", help="the pack to fetch, as --pack")
    parser.add_argument("--to", type=Path, metavar="DIR", help="also copy the pack's files here")
    options.add_settings(parser, "pack", "models", "backend")


def run(args: argparse.Namespace) -> None:
    settings = options.load_settings(args)
    if args.action == "fetch":
        _fetch_pack(args, args.name or settings.pack, settings)
    elif args.name or args.to:
        raise IsofaceError("'models list' takes no pack and no --to; use 'models fetch'.")
    else:
        _print_packs(args, settings.models)


def _fetch_pack(args: argparse.Namespace, pack_name: str, settings: Settings) -> None:
    pack = load_pack(pack_name, settings.models)
    copies = copy_sources(pack_name, args.to, settings.models) if args.to else []
    backend = choose_backend(settings.backend, settings.threads)
    for role in pack.models:
        backend.open(pack, role).close()  # caches the optimized graph or the engine
    emit_result(
        args,
        make_message("fetched", pack=pack.name, copies=[str(copy) for copy in copies]),
        f"The pack '{pack.name}' is ready.",
        *(f"Wrote {copy}" for copy in copies),
    )


def _print_packs(args: argparse.Namespace, models_directory: Path | None) -> None:
    for pack in list_packs(models_directory):
        rows = [
            ("", file.role, file.file, file.licence, "present" if file.present else "missing")
            for file in pack.files
        ]
        emit_result(
            args,
            make_message("pack", **asdict(pack)),
            f"{pack.name}: {pack.description}",
            *format_table(rows),
        )
