"""Train the network that corrects a texture map's geometry, on one image directory per person.

It needs no annotation: it trains on fits with known perturbations. One person in eight is
reserved for validation. The bundled model is isoface/texture/corrector.onnx.
"""

import argparse
from contextlib import ExitStack
from pathlib import Path

from isoface.cli import options
from isoface.cli.options import parse_positive_int
from isoface.cli.output import emit_result
from isoface.errors import IsofaceError
from isoface.messages.serialization import make_message
from isoface_export.cli.arguments import add_people_arguments

VALIDATION_STRIDE = 8
MIN_STEP_COUNT = 20  # the one-cycle schedule needs both a warmup and a decay phase
MAX_IMAGE_COUNT = 4000  # all are held in memory, at 0.3 MB each


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_people_arguments(parser)
    parser.add_argument("out", type=Path, metavar="OUT.onnx")
    parser.add_argument(
        "--steps", type=parse_positive_int, default=4800, metavar="N", help="Default: %(default)s"
    )
    parser.add_argument(
        "--seed", type=parse_positive_int, default=1, metavar="N", help="Default: %(default)s"
    )
    parser.add_argument("--force", action="store_true", help="overwrite an existing OUT")
    options.add_settings(parser, "pack", "models", "threads")


def run(args: argparse.Namespace) -> None:
    if args.out.suffix != ".onnx" or not args.out.parent.is_dir() or args.out.is_dir():
        raise IsofaceError(
            f"Cannot write {args.out}; OUT must be a .onnx file in an existing directory."
        )
    options.require_writable(args.out, args.force)
    if args.steps < MIN_STEP_COUNT:
        raise IsofaceError(f"--steps must be at least {MIN_STEP_COUNT}, got {args.steps}.")
    import torch

    from isoface.texture.correction import Corrector
    from isoface_export.corrector.evaluation import evaluate_corrector
    from isoface_export.corrector.faces import extract_faces
    from isoface_export.corrector.trainer import export_onnx, train_corrector
    from isoface_export.dataset.files import write_bytes
    from isoface_export.dataset.mapper import Mapper
    from isoface_export.dataset.people import collect_people, is_london_set
    from isoface_export.shape_model.builder import ATTRIBUTION

    settings = options.load_settings(args, gallery=None, streams=None)
    people = collect_people(args.directories, args.folds)
    torch.set_num_threads(settings.threads)
    with ExitStack() as resources:
        faces = extract_faces(people, Mapper(settings, resources), MAX_IMAGE_COUNT)
        if len(names := sorted({face.person for face in faces})) < 2:
            raise IsofaceError("Fewer than two people have a usable image; add more people.")
        validation_people = set(names[::VALIDATION_STRIDE])
        network, losses = train_corrector(
            [f for f in faces if f.person not in validation_people], args.steps, args.seed
        )
        write_bytes(
            args.out,
            export_onnx(network, ATTRIBUTION if any(map(is_london_set, args.directories)) else ""),
        )
        result = evaluate_corrector(
            Corrector(args.out).predict_landmarks,
            [f for f in faces if f.person in validation_people],
        )
    emit_result(
        args,
        make_message("corrector", file=str(args.out), losses=losses, **result._asdict()),
        f"Wrote {args.out}. On {result.maps} perturbed maps of unseen people ({result.people}), "
        f"the landmarks' error falls from {result.before:.2f} to {result.after:.2f} texels.",
    )
