"""Graph queries shared by the FP16 and INT8 conversions."""

import graphlib
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import onnx

from isoface.backends.graph_optimization.folding import compute_batch_norm_affine, fold_batch_norms
from isoface.backends.onnx_runner import OnnxRunner
from isoface.models.convert.graph import Graph, Node
from isoface.utils.array_types import FloatArray, ImageArray

Outputs = dict[str, FloatArray]  # at batch size 1

LAYER_OPS = ("Conv", "Gemm", "MatMul")


def fold_batch_norm_statistics(model: onnx.ModelProto) -> onnx.ModelProto:
    """An equivalent model without batch normalization statistics, which FP16 cannot represent."""
    graph = Graph.from_model(model)
    if graph.has_subgraphs:
        return model
    fold_batch_norms(graph)
    for node in graph.nodes:
        if node.op == "BatchNormalization" and set(node.inputs[1:]) <= set(graph.weights):
            scale, shift = compute_batch_norm_affine(graph, node)
            parameters = (scale, shift, np.zeros_like(scale), np.ones_like(scale))
            node.inputs[1:] = map(graph.add_constant, parameters)
            node.attributes = {"epsilon": 0.0}
    return graph.to_model()


def list_layers(graph: Graph) -> list[Node]:
    """The nodes that multiply by weights, which account for nearly all of the computation."""
    return [n for n in graph.nodes if n.op in LAYER_OPS and n.inputs[1] in graph.weights]


def name_nodes_by_output(model: onnx.ModelProto) -> onnx.ModelProto:
    """A copy with named nodes, because onnxruntime's converters select nodes by name."""
    named = onnx.ModelProto()
    named.CopyFrom(model)
    for node in named.graph.node:
        node.name = node.output[0]
    return named


def list_tensors_of_type(model: onnx.ModelProto, element_type: int) -> list[onnx.ValueInfoProto]:
    """The intermediate tensors of `element_type`, excluding the graph outputs."""
    intermediates = onnx.shape_inference.infer_shapes(model).graph.value_info
    return [value for value in intermediates if value.type.tensor_type.elem_type == element_type]


def run_per_image(model: onnx.ModelProto, images: Sequence[ImageArray]) -> Iterator[Outputs]:
    # Fused INT8 kernels saturate on some CPUs. The unfused graph gives equal results on all.
    with tempfile.TemporaryDirectory() as temp_directory:
        onnx.save(model, path := Path(temp_directory, "exported.onnx"))
        runner = OnnxRunner(path, thread_count=1, disable_qdq_fusion=True)
    return (runner.run({"image": image[None]}) for image in images)


def compute_activations(model: onnx.ModelProto, images: Sequence[ImageArray]) -> Iterator[Outputs]:
    """Every float32 tensor that `model` computes, per image."""
    instrumented = name_nodes_by_output(model)
    instrumented.graph.output.extend(list_tensors_of_type(model, onnx.TensorProto.FLOAT))
    return run_per_image(instrumented, images)


def sort_topologically(nodes: Sequence[Node]) -> list[Node]:
    producers = {name: node for node in nodes for name in node.outputs if name}
    dependencies = {
        node: [producers[name] for name in node.inputs if name in producers] for node in nodes
    }
    return list(graphlib.TopologicalSorter(dependencies).static_order())
