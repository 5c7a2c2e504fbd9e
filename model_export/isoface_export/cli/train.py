"""Train a network on square texture maps, and write a pack that uses it as its `texture` stream.

isoface train people/ my-pack/
isoface train data-set/ my-pack/ --recipe paper --loss arcface
torchrun --nproc-per-node 4 -m isoface train data-set/ my-pack/ --recipe paper

DIR contains one image directory per person, or is a data set from 'isoface dataset'.
Run the same command again to resume.
"""

from __future__ import annotations

import argparse
from contextlib import ExitStack
from dataclasses import asdict, fields
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args

from isoface.cli import options
from isoface.cli.options import parse_positive_int
from isoface.cli.output import emit_result, format_table, print_stderr
from isoface.errors import IsofaceError
from isoface.messages.serialization import make_message
from isoface.models.manifest import Panel
from isoface.settings import Settings
from isoface_export.cli.arguments import (
    add_people_arguments,
    directories_overlap,
)
from isoface_export.dataset.index import INDEX_FILE, KINDS
from isoface_export.training.recipes import RECIPES, Loss, Recipe

if TYPE_CHECKING:
    from isoface_export.dataset.reader import Dataset
    from isoface_export.training.distributed import DistributedContext
    from isoface_export.training.fusion import FusionResult
    from isoface_export.training.run import TrainingResult

WORKERS_PER_GPU = 4
CONDITION_LABELS = {
    "frontal": "one frontal view",
    "turned": "one turned view",
    "merged": "a merged map",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add_people_arguments(parser)
    add("out", type=Path, metavar="OUT", help="a new or empty directory, for the pack")
    add("--work", type=Path, metavar="DIR", help="for the checkpoint and curves. Default: OUT-run")
    add("--recipe", choices=list(RECIPES), default="fast", help="Default: fast")

    group = parser.add_argument_group("recipe overrides (defaults: fast, paper)")

    def add_override(name: str, help_text: str, **kwargs: Any) -> None:
        values = (getattr(recipe, name.replace("-", "_")) for recipe in RECIPES.values())
        defaults = dict.fromkeys(",".join(v) if isinstance(v, tuple) else str(v) for v in values)
        group.add_argument(f"--{name}", help=f"{help_text} ({', '.join(defaults)})", **kwargs)

    add_override("loss", "loss function", choices=get_args(Loss))
    add_override("panels", "any of photo,texture,shape", type=_parse_panels, metavar="LIST")
    add_override("kinds", "map kinds to train on", type=_parse_kinds)
    add_override("epochs", "passes over the images", type=options.parse_positive_float, metavar="N")
    add_override("batch-size", "total over all processes", type=parse_positive_int, metavar="N")
    add_override("learning-rate", "peak value", type=options.parse_positive_float, metavar="R")
    add_override(
        "width", "scales the paper's network", type=options.parse_positive_float, metavar="F"
    )
    add_override("held-out", "fraction of people", type=options.parse_positive_float, metavar="F")
    add_override(
        "seed", "for weights, order and augmentation", type=_parse_non_negative_int, metavar="N"
    )

    add = parser.add_argument_group("runtime").add_argument
    add("--device", choices=["auto", "cpu", "cuda"], default="auto", help="Default: auto")
    add("--mixed-precision", action=argparse.BooleanOptionalAction, help="Default: on a GPU")
    add(
        "--workers",
        type=parse_positive_int,
        metavar="N",
        help="processes that build maps and examples",
    )
    add(
        "--checkpoint-steps", type=parse_positive_int, default=200, metavar="N", help="Default: 200"
    )
    options.add_settings(parser, "pack", "models", "backend", "shape_model")


def _parse_panels(text: str) -> tuple[str, ...]:
    requested = {part.strip().lower() for part in text.split(",")}
    if not requested <= set(get_args(Panel)):
        raise argparse.ArgumentTypeError(
            f"expected a subset of {','.join(get_args(Panel))}, got {text}"
        )
    return tuple(panel for panel in get_args(Panel) if panel in requested)


def _parse_kinds(text: str) -> str:
    if not (requested := set(text.upper()) - set(",+ ")) or not requested <= set(KINDS):
        raise argparse.ArgumentTypeError(f"expected a subset of {''.join(KINDS)}, got {text}")
    return "".join(sorted(requested))


def _parse_non_negative_int(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"expected a non-negative integer, got {text}")
    return int(text)


def _build_recipe(args: argparse.Namespace, world_size: int) -> Recipe:
    overrides = {field.name: getattr(args, field.name, None) for field in fields(Recipe)}
    recipe = RECIPES[args.recipe].with_overrides(**overrides)
    if args.width and not recipe.from_scratch:
        raise IsofaceError(
            "--width applies only to the paper's network; omit it, or add --recipe paper."
        )
    if recipe.held_out >= 1:
        raise IsofaceError(f"--held-out must be a fraction below 1, got {recipe.held_out:g}.")
    # Batch statistics need two images per process.
    min_batch_size = world_size * (2 if recipe.from_scratch else 1)
    if recipe.batch_size % world_size or recipe.batch_size < min_batch_size:
        raise IsofaceError(
            f"--batch-size must be a multiple of {min_batch_size}, got {recipe.batch_size}."
        )
    return recipe


def _get_work_directory(args: argparse.Namespace) -> Path:
    work_directory: Path = args.work or Path(f"{args.out.resolve()}-run")
    for directory in [args.out, *args.directories]:
        is_run_dataset = directory.resolve() == work_directory.resolve() / "dataset"
        if directories_overlap(directory, work_directory) and not is_run_dataset:
            raise IsofaceError(f"{work_directory} overlaps {directory}; choose another --work.")
    return work_directory


def _prepare_dataset(
    args: argparse.Namespace,
    settings: Settings,
    recipe: Recipe,
    context: DistributedContext,
    work_directory: Path,
) -> Dataset:
    import torch

    from isoface_export.dataset.builder import build_dataset
    from isoface_export.dataset.output_directory import MARKER_FILE
    from isoface_export.dataset.people import collect_people
    from isoface_export.dataset.reader import Dataset

    if any(
        (directory / name).exists()
        for directory in args.directories
        for name in (MARKER_FILE, INDEX_FILE)
    ):
        if len(args.directories) > 1 or args.folds:
            raise IsofaceError("A data set cannot be combined; pass it alone, without --folds.")
        return Dataset(args.directories[0])
    if context.world_size > 1:
        raise IsofaceError(
            "Distributed training requires a data set; build one with 'isoface dataset'."
        )
    people = collect_people(args.directories, args.folds)
    worker_count = args.workers or torch.get_num_threads()
    dataset = build_dataset(
        people, work_directory / "dataset", settings, kinds=recipe.kinds, worker_count=worker_count
    )
    if skipped_count := len(dataset.index.skipped):
        print_stderr(f"Images skipped: {skipped_count}. See {dataset.directory / INDEX_FILE}.")
    return dataset


def run(args: argparse.Namespace) -> None:
    from isoface.models.pack_writer import require_empty_directory
    from isoface.pipeline.model_bundle import ModelBundle
    from isoface_export.training.checkpoints import lock_run_directory
    from isoface_export.training.distributed import init_distributed
    from isoface_export.training.initialization import require_teacher
    from isoface_export.training.loop import RuntimeConfig
    from isoface_export.training.run import train_network, write_trained_pack

    settings = options.load_settings(args, gallery=None, streams=None)
    work_directory = _get_work_directory(args)
    require_empty_directory(args.out, "OUT")
    with ExitStack() as resources:
        context = resources.enter_context(init_distributed(args.device))
        recipe, models = _build_recipe(args, context.world_size), ModelBundle(settings, resources)
        require_teacher(models.pack, recipe)
        if context.is_main_process:
            resources.enter_context(lock_run_directory(work_directory))
        dataset = _prepare_dataset(args, settings, recipe, context, work_directory)
        on_gpu = context.device.type == "cuda"
        runtime = RuntimeConfig(
            context,
            mixed_precision=on_gpu if args.mixed_precision is None else args.mixed_precision,
            # On a CPU, loader processes would compete with the network for cores.
            num_workers=(args.workers or WORKERS_PER_GPU) if on_gpu else 0,
            checkpoint_steps=args.checkpoint_steps,
        )
        result = train_network(dataset, models, recipe, runtime, work_directory)
        if context.is_main_process:
            _print_result(
                args, result, write_trained_pack(result, dataset, models, args.out), work_directory
            )


def _print_result(
    args: argparse.Namespace,
    result: TrainingResult,
    results: dict[str, FusionResult],
    work_directory: Path,
) -> None:
    step_count, validations = len(result.history.losses), result.history.validations
    rows = [("beside the other streams, for", "people", "named", "with texture", "weight")]
    for name, fusion in results.items():
        rates = [fusion.named_without, fusion.named_with]
        rate_without, rate_with = ("too few" if rate is None else f"{rate:.1%}" for rate in rates)
        rows.append(
            (
                CONDITION_LABELS[name],
                str(fusion.people),
                rate_without,
                rate_with,
                f"{fusion.weight:g}",
            )
        )
    if not any(fusion.weight for fusion in results.values()):
        print_stderr(
            "The stream showed no significant gain, "
            "so it affects scores only with ISOFACE_STREAMS=texture."
        )
    emit_result(
        args,
        make_message(
            "trained",
            folder=str(args.out),
            work=str(work_directory),
            recipe=asdict(result.recipe),
            steps=step_count,
            training_photos=len(result.split.training),
            validation_photos=len(result.split.validation),
            before=asdict(validations[0]),
            after=asdict(validations[step_count]),
            fusion={name: asdict(fusion) for name, fusion in results.items()},
        ),
        f"Accuracy on held-out people: {validations[0].accuracy:.2%} before, "
        f"{validations[step_count].accuracy:.2%} after {step_count} steps. "
        f"See {work_directory / 'curves.png'}.",
        *format_table(rows),
        f"Wrote the pack to {args.out}. Select it with --pack.",
    )
