"""The training components, each tested against an independently computed result."""

import math

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from onnx import helper

from isoface.backends.graph_optimization.layers import run_per_image
from isoface.geometry.pose import FRONTAL, ViewAngles
from isoface.geometry.shape_model import load_default_shape_model
from isoface.models import load_pack
from isoface.models.convert.graph import Graph, make_float_info, make_int64_array
from isoface.recognition.alignment import render_aligned_face
from isoface.recognition.matcher import fuse_scores
from isoface.texture.rendering import inpaint_texture
from isoface.utils.thread_limits import limit_threads
from isoface_export.training import augmentation, fusion, loop, losses
from isoface_export.training.distributed import DistributedContext
from isoface_export.training.inception import build_inception_graph
from isoface_export.training.onnx_module import GraphNetwork
from isoface_export.training.onnx_operators import OPERATORS
from isoface_export.training.recipes import RECIPES
from isoface_export.training.sampling import TrainingDataset, load_face, split_people
from isoface_export.training.student import build_student_graph
from isoface_export.training.validation import compute_validation_metrics

RNG = np.random.default_rng(0)


def sample_normal(*shape):
    return RNG.normal(size=shape).astype(np.float32)


POOL = {"kernel_shape": [3, 3], "strides": [2, 2], "pads": [1, 1, 1, 1]}
CASES = [  # the first input of each operator is a (2, 4, 6, 6) tensor
    *((op, [sample_normal(4, 1, 1)], {}) for op in ("Add", "Sub", "Mul", "Div", "PRelu")),
    *((op, [], {}) for op in ("Erf", "Relu", "Sigmoid", "Tanh", "HardSwish", "HardSigmoid")),
    *((op, [], {}) for op in ("Identity", "Dropout", "Flatten", "GlobalAveragePool", "Softmax")),
    *((op, [], {"axes": [2, 3], "keepdims": 0}) for op in ("ReduceL2", "ReduceMean")),
    ("ReduceSum", [make_int64_array(1)], {}),
    ("AveragePool", [], POOL),
    ("MaxPool", [], POOL | {"pads": [0, 0, 1, 1]}),
    (
        "BatchNormalization",
        [sample_normal(4), sample_normal(4), sample_normal(4), sample_normal(4) ** 2],
        {"epsilon": 0.1},
    ),
    ("Clip", [np.array(0, "f"), np.array(0.5, "f")], {}),
    ("Concat", [sample_normal(2, 1, 6, 6)], {"axis": 1}),
    ("Conv", [sample_normal(6, 2, 3, 2), sample_normal(6)], {"group": 2, "pads": [0, 1, 2, 0]}),
    ("Expand", [make_int64_array(3, 1, 1, 1, 1)], {}),
    ("Gather", [np.array([[5, 0], [-1, 2]])], {"axis": 2}),
    ("LayerNormalization", [sample_normal(6), sample_normal(6)], {}),
    ("LeakyRelu", [], {"alpha": 0.3}),
    ("LpNormalization", [], {"axis": 1}),
    ("MatMul", [sample_normal(6, 3)], {}),
    ("Pad", [make_int64_array(0, 1, 2, 0, 0, 0, 1, 3)], {}),
    ("Pow", [np.array(2, "f")], {}),
    ("Reshape", [make_int64_array(0, -1, 3)], {}),
    (
        "Slice",
        [
            make_int64_array(1, 0),
            make_int64_array(2**62, -1),
            make_int64_array(1, 3),
            make_int64_array(1, 2),
        ],
        {},
    ),
    ("Transpose", [], {"perm": [0, 3, 1, 2]}),
    ("Unsqueeze", [make_int64_array(-1, 1)], {}),
]


@pytest.mark.parametrize(("op", "inputs", "attributes"), CASES, ids=[case[0] for case in CASES])
def test_operator_matches_onnxruntime(op, inputs, attributes):
    graph, x = Graph(inputs=[make_float_info("x", [2, 4, 6, 6])]), sample_normal(2, 4, 6, 6)
    graph.outputs = [
        helper.make_empty_tensor_value_info(graph.add_node(op, "x", *inputs, **attributes))
    ]
    session = onnxruntime.InferenceSession(graph.to_model().SerializeToString())
    actual = GraphNetwork(graph, from_scratch=False)(torch.from_numpy(x)).detach()
    np.testing.assert_allclose(actual, session.run(None, {"x": x})[0], rtol=1e-4, atol=1e-5)


def test_custom_prelu_gradient_passes_gradcheck():
    x = torch.tensor(sample_normal(2, 3, 4, 4), dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradcheck(
        OPERATORS["PRelu"], (x, torch.from_numpy(sample_normal(3, 1, 1)))
    )


def test_initial_student_matches_embedder_on_mean_face_render(dataset):
    embedder = onnx.load(load_pack("standard").graph("embedder"))
    texture = inpaint_texture(load_face(dataset, 0).texture)
    (expected,) = run_per_image(
        embedder, [render_aligned_face(texture, load_default_shape_model().mean, FRONTAL)]
    )
    student = GraphNetwork(
        build_student_graph(embedder, (112, 112), ["texture"]), from_scratch=False
    )
    actual = student(torch.from_numpy(texture[None]))
    assert torch.cosine_similarity(actual, torch.from_numpy(expected["embedding"])) > 0.99


def test_inception_has_published_layer_sizes():
    graph = build_inception_graph(panel_count=1, width=1.0, embedding_size=512, seed=0)
    kernels = [graph.weights[node.inputs[1]] for node in graph.nodes if node.op == "Conv"]
    # The stem, then five, ten and five blocks of 7, 5 and 5 layers, and reductions of 4 and 7.
    assert len(kernels) == 6 + 5 * 7 + 10 * 5 + 5 * 5 + 4 + 7
    assert [len(kernels[i]) for i in (40, 94, -1)] == [256, 896, 1792]


def test_losses_match_analytic_values():
    embedding, label = torch.tensor([[3.0, 3 * math.sqrt(3)]]), torch.tensor([1])  # at 60°
    centers = torch.tensor([[2.0, 0], [0, 1]])
    assert losses.DistillationLoss()(embedding, centers[:1], label).item() == pytest.approx(0.5)
    softmax = math.log(1 + math.exp(6 - 3 * math.sqrt(3)))
    assert losses.SoftmaxLoss(centers)(embedding, None, label).item() == pytest.approx(softmax)
    arcface = math.log(1 + math.exp(64 * (0.5 - math.cos(math.pi / 6 + 0.5))))
    actual = losses.ArcFaceLoss(centers)(embedding, None, label).item()
    assert actual == pytest.approx(arcface, rel=1e-4)


def test_angular_margin_is_monotonic_with_finite_gradient():
    cosines = torch.linspace(-1, 1, 201, requires_grad=True)
    penalized = losses.add_angular_margin(cosines)
    assert (penalized.diff() > 0).all()
    assert (penalized < cosines).all()
    assert torch.autograd.grad(penalized.sum(), cosines)[0].isfinite().all()


def test_validation_metrics_match_analytic_values():
    # Mated pairs are 10° and 50° apart; non-mated pairs are 30°, 40°, 80° and 90° apart.
    angles = np.radians([0, 10, 40, 90])
    actual = compute_validation_metrics(
        np.column_stack([np.cos(angles), np.sin(angles)]), np.array([0, 0, 1, 1])
    )
    assert (actual.accuracy, actual.accepted) == (0.75, 0.5)
    pooled = math.sqrt((0.0292 + 0.1380) / 2)
    assert actual.separation == pytest.approx((0.8138 - 0.4514) / pooled, abs=0.002)


@settings(max_examples=10, deadline=None, derandomize=True)
@given(fraction=st.floats(0.01, 0.7), seed=st.integers(0, 2**40))
def test_split_is_person_disjoint_and_epoch_covers_every_image(dataset, fraction, seed):
    split = split_people(dataset, fraction)
    training, validation = (
        {dataset.photos[i].person for i in side} for side in vars(split).values()
    )
    assert len(validation) >= 2
    assert training.isdisjoint(validation)
    recipe = RECIPES["fast"].with_overrides(kinds="A", seed=seed)
    examples = TrainingDataset(
        dataset, split.training, recipe, np.eye(len(dataset.photos), dtype="f")
    )
    second_epoch = range(len(split.training), 2 * len(split.training))
    assert sorted(examples[index][1].argmax() for index in second_epoch) == split.training


def test_batches_are_independent_of_num_workers(dataset):
    examples = TrainingDataset(
        dataset, [0, 3, 6], RECIPES["fast"], np.eye(len(dataset.photos), dtype="f")
    )
    runtimes = (
        loop.RuntimeConfig(DistributedContext(torch.device("cpu")), num_workers=num_workers)
        for num_workers in (0, 1)
    )
    with limit_threads(1):
        in_process, from_worker = (
            [*loop._make_data_loader(examples, range(2, 5), 2, runtime)] for runtime in runtimes
        )
    assert len(in_process) == 3
    torch.testing.assert_close(in_process, from_worker, rtol=0, atol=0)


def test_simulated_view_occludes_far_cheek_and_preserves_near_cheek(dataset):
    face = load_face(dataset, 0)
    texture = augmentation.simulate_view(face, ViewAngles(50, 0), np.random.default_rng(0))
    far, near = np.s_[100:150, 30:70], np.s_[100:150, 150:190]
    assert texture[far][..., 3].mean() < 10 < 150 < texture[near][..., 3].mean()
    assert (
        np.abs(texture[near][..., :3] - inpaint_texture(face.texture)[near].astype(int)).mean() < 12
    )


def test_relighting_brightens_side_facing_light():
    gray = np.full((224, 224, 4), 100, np.uint8)
    relit = augmentation.relight_texture(gray, light=np.array([1.0, 0, 0]), ambient=np.full(3, 0.5))
    assert relit[120, 40].tolist() == [50, 50, 50, 100]
    assert relit[120, 184, 0] > 100


def test_fusion_preserves_non_mated_mean_and_std():
    rng = np.random.default_rng(0)
    crop, noise = rng.normal(size=(2, 100_000))
    texture = 0.9 * crop + math.sqrt(1 - 0.81) * noise
    fused = fuse_scores({"crop": crop, "texture": texture}, {"crop": 1, "texture": 0.8}, 0.3, 0.9)
    assert fused.std() == pytest.approx(1, abs=0.01)
    assert fusion.fit_score_scale(0.5 + 0.05 * crop, 0.1 + 0.1 * crop) == pytest.approx((-0.9, 2))
    assert fusion.fit_score_scale(rng.standard_t(3, 100_000) / math.sqrt(3), crop)[1] < 0.6


@pytest.mark.parametrize(
    ("person_count", "signal", "is_significant"), [(80, 4, True), (80, 0, False), (9, 4, False)]
)
def test_nonzero_weight_requires_significant_gain(person_count, signal, is_significant):
    rng, labels = np.random.default_rng(0), np.arange(person_count).repeat(2)
    is_mated = np.eye(person_count)[labels]
    scores = {
        s: gain * is_mated + rng.normal(size=is_mated.shape)
        for s, gain in [("crop", 4), ("texture", signal)]
    }
    result = fusion.fit_weight(scores, {"crop": 1.0}, labels, slope=4.0)
    assert result.weight >= 0.8 if is_significant else result.weight == 0
