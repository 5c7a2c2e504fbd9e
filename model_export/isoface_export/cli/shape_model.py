"""Build the default shape model from the Face Research Lab London Set.

LONDON_DIR contains neutral_front, smiling_front, neutral_left_3quarter and so on. The bundled
model is edge_runtime/isoface/geometry/shape_model.npz.
"""

import argparse
from pathlib import Path
from typing import Any

import numpy as np

from isoface.cli import options
from isoface.cli.output import emit_result
from isoface.errors import IsofaceError
from isoface.messages.serialization import make_message
from isoface.models import load_pack
from isoface_export.shape_model.builder import build_shape_model


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("directory", type=Path, metavar="LONDON_DIR")
    parser.add_argument("out", type=Path, metavar="OUT.npz")
    parser.add_argument("--force", action="store_true", help="overwrite an existing OUT")
    options.add_settings(parser, "pack", "models")


def run(args: argparse.Namespace) -> None:
    if args.out.suffix != ".npz" or not args.out.parent.is_dir():
        raise IsofaceError(
            f"Cannot write {args.out}; OUT must be a .npz file in an existing directory."
        )
    options.require_writable(args.out, args.force)
    settings = options.load_settings(args)
    pack = load_pack(settings.pack, settings.models)
    arrays: dict[str, Any] = build_shape_model(args.directory, pack)
    np.savez_compressed(args.out, **arrays)
    identity_count, expression_count = len(arrays["identity"]), len(arrays["expression"])
    emit_result(
        args,
        make_message(
            "shape_model", file=str(args.out), identity=identity_count, expression=expression_count
        ),
        f"Wrote {args.out}, with {identity_count} identity "
        f"and {expression_count} expression modes.",
    )
