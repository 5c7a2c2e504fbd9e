"""A training run: train a network on a data set, then calibrate it and write a pack."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path

import numpy as np

from isoface.errors import IsofaceError
from isoface.pipeline.model_bundle import ModelBundle
from isoface.utils.array_types import FloatArray
from isoface.utils.hashing import hash_values
from isoface_export.dataset.reader import Dataset
from isoface_export.training.augmentation import FaceSample
from isoface_export.training.checkpoints import CheckpointStore
from isoface_export.training.curves import History
from isoface_export.training.fusion import FusionResult, fit_fusion
from isoface_export.training.initialization import build_network_and_loss
from isoface_export.training.loop import RuntimeConfig, run_training_loop
from isoface_export.training.pack_writer import write_pack
from isoface_export.training.recipes import Recipe
from isoface_export.training.sampling import (
    Split,
    TrainingDataset,
    encode_labels,
    load_face,
    make_network_input,
    split_people,
)
from isoface_export.training.teacher import load_teacher_embeddings
from isoface_export.training.trainer import Trainer
from isoface_export.training.validation import ValidationMetrics, compute_validation_metrics


@dataclass(frozen=True)
class TrainingResult:
    recipe: Recipe
    split: Split
    trainer: Trainer
    history: History


def _embed_faces(trainer: Trainer, recipe: Recipe, faces: Iterable[FaceSample]) -> FloatArray:
    return trainer.embed_images(make_network_input(face, recipe.panels) for face in faces)


def train_network(
    dataset: Dataset,
    models: ModelBundle,
    recipe: Recipe,
    runtime: RuntimeConfig,
    work_directory: Path,
    cache_directory: Path | None = None,
) -> TrainingResult:
    """Resumes from the checkpoint in `work_directory`, if there is one.

    Several runs can share the teacher's embeddings through `cache_directory`.
    """
    context, split = runtime.context, split_people(dataset, recipe.held_out)
    dataset_id = hash_values([(entry.id, entry.person) for entry in dataset.maps(recipe.kinds)])
    if context.broadcast_result(lambda: dataset_id) != dataset_id:
        raise IsofaceError(f"{dataset.directory} differs from rank 0's data set; copy it again.")
    teacher_id = models.pack.embedder_id if recipe.needs_teacher else None
    checkpoints = CheckpointStore(
        work_directory, asdict(recipe) | {"data_set": dataset_id, "pack": teacher_id}
    )
    checkpoint = context.broadcast_result(checkpoints.load_state)
    teacher_embeddings: FloatArray = np.zeros((len(dataset.photos), 0), np.float32)
    if recipe.needs_teacher:
        teacher_embeddings = context.broadcast_result(
            lambda: load_teacher_embeddings(dataset, models, cache_directory or work_directory)
        )
    examples = TrainingDataset(dataset, split.training, recipe, teacher_embeddings)
    network, loss = build_network_and_loss(models.pack, recipe, examples)
    trainer = Trainer(network, loss, recipe, context, mixed_precision=runtime.mixed_precision)
    history = History()
    if checkpoint:
        state, history = checkpoint
        trainer.restore_state(state)

    def validate_network() -> ValidationMetrics:
        embeddings = _embed_faces(
            trainer, recipe, (load_face(dataset, index) for index in split.validation)
        )
        return compute_validation_metrics(embeddings, encode_labels(dataset, split.validation))

    run_training_loop(trainer, examples, validate_network, recipe, runtime, checkpoints, history)
    return TrainingResult(recipe, split, trainer, history)


def write_trained_pack(
    result: TrainingResult, dataset: Dataset, models: ModelBundle, output_directory: Path
) -> dict[str, FusionResult]:
    """Calibrate, and write the pack. Returns the results that determined the stream's weights."""
    embed_maps = partial(_embed_faces, result.trainer, result.recipe)
    calibration, fusion_results = fit_fusion(
        dataset, result.split.validation, models.embedder, embed_maps, models.calibration
    )
    model = result.trainer.network.to_graph().to_model()
    write_pack(output_directory, models.pack, model, result.recipe, calibration)
    return fusion_results
