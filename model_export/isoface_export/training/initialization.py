"""Building a recipe's initial network and loss."""

import numpy as np
import onnx
import torch
from torch import nn

from isoface.backends.graph_optimization.layers import run_per_image
from isoface.backends.validation import make_test_images
from isoface.errors import IsofaceError
from isoface.models import Pack
from isoface.models.convert.graph import Graph
from isoface.recognition.embedder import l2_normalize
from isoface_export.training.inception import EMBEDDING_SIZE, build_inception_graph
from isoface_export.training.losses import ArcFaceLoss, DistillationLoss, SoftmaxLoss
from isoface_export.training.onnx_module import GraphNetwork
from isoface_export.training.recipes import Recipe
from isoface_export.training.sampling import TrainingDataset
from isoface_export.training.student import build_student_graph

RELATIVE_TOLERANCE = 1e-3  # fraction of the embedding norm


def require_teacher(pack: Pack, recipe: Recipe) -> None:
    """Fail early if `recipe` needs a teacher and `pack` has no suitable embedder."""
    if not recipe.needs_teacher:
        return
    if (spec := pack.models.get("embedder")) is None:
        raise IsofaceError(
            f"The pack '{pack.name}' has no embedder to use as the teacher; "
            "choose another --pack, or --recipe paper with its default loss."
        )
    if recipe.from_scratch:
        return
    if spec.exported and spec.exported.precision != "fp32":
        raise IsofaceError(f"{spec.file} is not in float32; pass its float32 original as --pack.")
    model = onnx.load(pack.graph("embedder"))
    images = make_test_images((2, spec.input_size[1], spec.input_size[0], 3))
    expected = np.concatenate(
        [outputs["embedding"] for outputs in run_per_image(model, list(images))]
    )
    network = GraphNetwork(Graph.from_model(model), from_scratch=False)
    try:
        with torch.no_grad():
            actual = network(torch.from_numpy(images)).numpy()
        is_close = np.linalg.norm(actual - expected) <= RELATIVE_TOLERANCE * np.linalg.norm(
            expected
        )
    except (RuntimeError, TypeError, KeyError, ValueError):  # an unsupported operator variant
        is_close = False
    if not is_close:
        raise IsofaceError(
            f"PyTorch's output for {spec.file} differs from onnxruntime's; "
            "choose another --pack, or --recipe paper."
        )


def build_network_and_loss(
    pack: Pack, recipe: Recipe, examples: TrainingDataset
) -> tuple[GraphNetwork, nn.Module]:
    embedding_size = examples.teacher_embeddings.shape[1] or EMBEDDING_SIZE
    if recipe.from_scratch:
        graph = build_inception_graph(len(recipe.panels), recipe.width, embedding_size, recipe.seed)
    else:
        embedder = onnx.load(pack.graph("embedder"))
        graph = build_student_graph(embedder, pack.models["embedder"].input_size, recipe.panels)
    network = GraphNetwork(graph, from_scratch=recipe.from_scratch)
    if recipe.loss == "distil":
        return network, DistillationLoss()
    shape = (examples.labels.max() + 1, embedding_size)
    if recipe.from_scratch:
        centers = np.random.default_rng(recipe.seed).normal(0, 0.01, shape)
    else:  # random centers would destroy the pretrained features
        centers = np.zeros(shape)
        np.add.at(centers, examples.labels, examples.teacher_embeddings[examples.image_indices])
        centers = l2_normalize(centers)
    classifier = ArcFaceLoss if recipe.loss == "arcface" else SoftmaxLoss
    return network, classifier(torch.tensor(centers, dtype=torch.float32))
