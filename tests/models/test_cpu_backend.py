import cv2
import numpy as np
import onnx
import onnxruntime
import pytest

from isoface import IsofaceError
from isoface.backends import choose_backend
from isoface.backends.cpu import CpuFeatures, select_graph_passes
from isoface.backends.graph_optimization.apply import GRAPH_PASSES
from isoface.backends.onnx_runner import OnnxRunner
from isoface.models.convert.graph import Graph

BACKEND = choose_backend("cpu", threads=1)
VNNI = CpuFeatures(has_int8_kernels=True, has_int8_dot_product=True)


def run_graph(graph, images):
    model = graph.to_model().SerializeToString()
    session = onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"])
    return session.run(None, {"image": images})


def compute_cosines(a, b):
    return (a * b).sum(axis=1) / np.linalg.norm(a, axis=1) / np.linalg.norm(b, axis=1)


@pytest.mark.parametrize(
    ("role", "size"), [("detector", (96, 160)), ("landmarks", (192, 192)), ("embedder", (112, 112))]
)
def test_float_passes_change_graph_and_preserve_outputs(packs, role, size):
    pack = packs["standard"]
    images = np.random.default_rng(0).integers(0, 256, (2, *size, 3), np.uint8)
    graph = Graph.from_model(onnx.load(pack.graph(role)))
    expected = run_graph(graph, images)
    for name in select_graph_passes(pack.models[role], VNNI):
        if not name.startswith("quantize"):
            nodes_before = list(graph.nodes)
            GRAPH_PASSES[name](graph)
            assert graph.nodes != nodes_before, name
            for actual, reference in zip(run_graph(graph, images), expected, strict=True):
                np.testing.assert_allclose(actual, reference, atol=2e-3, err_msg=name)
    assert not {node.op for node in graph.nodes} & {"PRelu", "Pad", "Gather"}


def test_optimized_embedder_agrees_with_float32(packs, aligned_faces):
    pack = packs["standard"]
    faces = np.concatenate([aligned_faces, aligned_faces // 6, 255 - (255 - aligned_faces) // 3])
    expected = OnnxRunner(pack.graph("embedder"), 1).run({"image": faces})["embedding"]
    actual = BACKEND.open(pack, "embedder").run({"image": faces})["embedding"]
    assert compute_cosines(expected, actual).min() >= 0.997


def test_optimized_embedder_agrees_with_float32_on_lfw(
    packs, data_dir, opencv_detect, opencv_embedder
):
    images = [cv2.imread(str(path)) for path in sorted(data_dir.glob("lfw-unpaired/*/*.jpg"))[:40]]
    faces = np.array(
        [opencv_embedder.alignCrop(image, row) for image in images for row in opencv_detect(image)]
    )
    expected = OnnxRunner(packs["standard"].graph("embedder"), 1).run({"image": faces})["embedding"]
    actual = BACKEND.open(packs["standard"], "embedder").run({"image": faces})["embedding"]
    assert compute_cosines(expected, actual).mean() >= 0.997


def test_quantized_matmul_cannot_saturate_without_vnni(packs):
    pack = packs["standard"]
    graph = Graph.from_model(onnx.load(pack.graph("embedder")))
    for name in select_graph_passes(
        pack.models["embedder"], CpuFeatures(has_int8_kernels=True, has_int8_dot_product=False)
    ):
        GRAPH_PASSES[name](graph)
    matmuls = [node for node in graph.nodes if node.op == "DynamicQuantizeMatMul"]
    max_weight = max(int(np.abs(graph.weights[matmul.inputs[1]]).max()) for matmul in matmuls)
    assert 2 * 255 * max_weight <= np.iinfo(np.int16).max


def test_float_only_cpus_and_custom_embedders_are_not_quantized(packs):
    spec = packs["standard"].models["embedder"]
    float_only = CpuFeatures(has_int8_kernels=False, has_int8_dot_product=False)
    assert select_graph_passes(spec, float_only) == [
        "fold_batch_norms",
        "fold_preprocessing",
        "rewrite_prelus",
    ]
    custom_spec = spec.model_copy(update={"sha256": "0" * 64})
    assert not any("quantize" in name for name in select_graph_passes(custom_spec, VNNI))


def test_embedding_is_independent_of_other_images_in_batch(packs, aligned_faces):
    runner = BACKEND.open(packs["standard"], "embedder")
    batched = runner.run({"image": aligned_faces})["embedding"]
    np.testing.assert_array_equal(
        batched[1:], runner.run({"image": aligned_faces[1:]})["embedding"]
    )


def test_empty_batch_returns_empty_outputs(packs):
    runner = BACKEND.open(packs["standard"], "landmarks")
    actual = runner.run({"image": np.zeros((0, 192, 192, 3), np.uint8)})
    assert (actual["points"].shape, actual["presence"].shape) == ((0, 468, 3), (0,))


def test_strided_view_equals_copy_and_prints_nothing(packs, astronaut, capfd):
    runner = choose_backend("cpu", threads=2).open(packs["standard"], "detector")
    view = astronaut[None, :256, 319:63:-1]
    actual, expected = runner.run({"image": view}), runner.run({"image": view.copy()})
    np.testing.assert_array_equal(actual["scores"], expected["scores"])
    assert capfd.readouterr() == ("", "")


def test_closed_runner_raises(packs):
    runner = BACKEND.open(packs["classic"], "detector")
    runner.close()
    runner.close()
    with pytest.raises(IsofaceError, match="closed"):
        runner.run({"image": np.zeros((1, 128, 128, 3), np.uint8)})


def test_invalid_backend_thread_count_or_role_raises(packs):
    assert BACKEND.name == "cpu"
    with pytest.raises(IsofaceError, match="cuda, cpu or auto"):
        choose_backend("gpu", threads=1)
    with pytest.raises(IsofaceError, match="1 or more"):
        choose_backend("cpu", threads=0)
    with pytest.raises(IsofaceError, match="no embedder"):
        BACKEND.open(packs["classic"], "embedder")
