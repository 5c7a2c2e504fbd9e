"""The training loop."""

import logging
import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch.utils.data import DataLoader
from tqdm import tqdm
from tqdm.contrib.logging import logging_redirect_tqdm

from isoface_export.training.checkpoints import CheckpointStore
from isoface_export.training.curves import History, write_curves
from isoface_export.training.distributed import DistributedContext
from isoface_export.training.recipes import Recipe
from isoface_export.training.sampling import Example, TrainingDataset
from isoface_export.training.trainer import Trainer, compute_lr_factor
from isoface_export.training.validation import ValidationMetrics

log = logging.getLogger("isoface.training")  # the CLI displays this logger's records

MAX_VALIDATION_COUNT = 20  # below this limit, one per epoch


@dataclass(frozen=True)
class RuntimeConfig:
    """Execution options. They may change when a run is resumed."""

    context: DistributedContext
    mixed_precision: bool = False
    num_workers: int = 0  # DataLoader processes; 0 builds the examples between steps
    checkpoint_steps: int = 200


def _make_data_loader(
    examples: TrainingDataset, steps: range, batch_size: int, runtime: RuntimeConfig
) -> DataLoader[Example]:
    context = runtime.context
    batch_indices = [
        range(step * batch_size + context.rank, (step + 1) * batch_size, context.world_size)
        for step in steps
    ]
    return DataLoader(
        examples,
        batch_sampler=batch_indices,  # type: ignore[arg-type]
        num_workers=runtime.num_workers,
        pin_memory=context.device.type == "cuda",
    )


def run_training_loop(
    trainer: Trainer,
    examples: TrainingDataset,
    validate: Callable[[], ValidationMetrics],
    recipe: Recipe,
    runtime: RuntimeConfig,
    checkpoints: CheckpointStore,
    history: History,
) -> None:
    """Resumes at step `len(history.losses)`, and appends to `history`."""
    context = runtime.context
    steps_per_epoch = len(examples.image_indices) / recipe.batch_size
    step_count = math.ceil(recipe.epochs * steps_per_epoch)
    validation_count = min(math.ceil(recipe.epochs), MAX_VALIDATION_COUNT)
    validation_steps = {
        math.ceil(step_count * (n + 1) / validation_count) for n in range(validation_count)
    }

    def run_validation(step: int) -> None:
        history.validations[step] = metrics = validate()
        log.info(
            "Step %d of %d: validation accuracy %.2f%%, d′ %.2f",
            *(step, step_count, 100 * metrics.accuracy, metrics.separation),
        )

    if context.is_main_process and history.losses:
        log.info("Resuming after step %d of %d", len(history.losses), step_count)
    elif context.is_main_process:
        run_validation(0)

    remaining = range(len(history.losses), step_count)
    disable = None if context.is_main_process else True
    with (
        logging_redirect_tqdm(),
        tqdm(
            None, "Training", step_count, leave=False, initial=remaining.start, disable=disable
        ) as progress,
    ):
        for step, batch in enumerate(
            _make_data_loader(examples, remaining, recipe.batch_size, runtime), remaining.start
        ):
            torch.manual_seed(hash((recipe.seed, step, context.rank)))  # for dropout
            history.losses.append(trainer.train_step(batch, compute_lr_factor(step, step_count)))
            progress.set_postfix(loss=f"{np.mean(history.losses[-50:]):.3f}", refresh=False)
            progress.update()
            completed = step + 1
            if context.is_main_process and completed in validation_steps:
                run_validation(completed)
            if context.is_main_process and (
                completed == step_count or completed % runtime.checkpoint_steps == 0
            ):
                checkpoints.save_state(trainer.get_state(), history)
                write_curves(checkpoints.directory, history)
