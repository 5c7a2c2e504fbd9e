"""FP16 conversion with onnxruntime's converter, retaining float32 where FP16 is insufficient."""

from collections.abc import Sequence

import numpy as np
import onnx
from onnx import TensorProto

from isoface.backends.batching import get_shape_profile
from isoface.backends.graph_optimization.layers import (
    compute_activations,
    fold_batch_norm_statistics,
    list_layers,
    list_tensors_of_type,
    name_nodes_by_output,
    sort_topologically,
)
from isoface.backends.validation import make_test_images
from isoface.models import ModelSpec
from isoface.models.convert.graph import Graph
from isoface.models.onnx_runtime import import_onnxruntime
from isoface.utils.array_types import ImageArray

MAX_SAFE_MAGNITUDE = 65504 / 8  # headroom for faces with larger activations than the samples
# These square or sum their input internally, so they can overflow although no tensor is large.
_REDUCTION_OPS = ("LpNormalization", "ReduceL2", "ReduceSumSquare")


def write_fp16(output_path: str, portable_path: str, spec_json: str) -> None:
    """Convert a portable graph, with activation ranges measured on synthetic test images."""
    spec = ModelSpec.model_validate_json(spec_json)
    images = list(make_test_images(get_shape_profile(spec).opt))
    onnx.save(
        convert_to_fp16(fold_batch_norm_statistics(onnx.load(portable_path)), spec.kind, images),
        output_path,
    )


def convert_to_fp16(
    model: onnx.ModelProto, kind: str, images: Sequence[ImageArray]
) -> onnx.ModelProto:
    graph = Graph.from_model(model)
    fp32_nodes = _find_overflow_nodes(graph, model, images) | {
        node.output for node in graph.nodes if node.op in _REDUCTION_OPS
    }
    if kind != "embedder":  # above 128, an FP16 coordinate has a resolution of 1/8 pixel
        fp32_nodes |= _find_output_layers(graph)
    _unshare_weights(graph)
    converted = import_onnxruntime("transformers.float16").convert_float_to_float16(
        name_nodes_by_output(graph.to_model()),
        keep_io_types=True,
        node_block_list=sorted(fp32_nodes),
    )
    graph = Graph.from_model(converted)
    graph.nodes = sort_topologically(graph.nodes)
    _remove_round_trip_casts(
        graph, {v.name for v in list_tensors_of_type(graph.to_model(), TensorProto.FLOAT)}
    )
    return graph.to_model()


def count_fp16_layers(model: onnx.ModelProto) -> int:
    graph = Graph.from_model(model)
    return sum(graph.weights[node.inputs[1]].dtype == np.float16 for node in list_layers(graph))


def simulate_fp16_rounding(model: onnx.ModelProto) -> onnx.ModelProto:
    """Convert an FP16 graph to float32 with FP16 rounding after every operator, as on a GPU.

    By default, onnxruntime on a CPU computes such tensors in float32, which masks an overflow.
    """
    fp16_tensors = {value.name for value in list_tensors_of_type(model, TensorProto.FLOAT16)}
    graph = Graph.from_model(model)
    for name, value in graph.weights.items():
        graph.weights[name] = value.astype(np.float32) if value.dtype == np.float16 else value
    nodes, graph.nodes = graph.nodes, []
    for node in nodes:
        graph.nodes.append(node)
        if node.op == "Cast" and node.attributes["to"] == TensorProto.FLOAT16:
            node.attributes["to"] = TensorProto.FLOAT
        for index, name in enumerate(node.outputs):
            if name in fp16_tensors:
                node.outputs[index] = graph.make_unique_name(name)
                rounded = graph.add_node("Cast", node.outputs[index], to=TensorProto.FLOAT16)
                graph.add_node("Cast", rounded, to=TensorProto.FLOAT, output=name)
    return graph.to_model()


def _find_overflow_nodes(
    graph: Graph, model: onnx.ModelProto, images: Sequence[ImageArray]
) -> set[str]:
    """Names of the nodes that read or write a value above MAX_SAFE_MAGNITUDE."""
    large_tensors = {
        name
        for source in ([graph.weights], compute_activations(model, images))
        for tensors in source
        for name, value in tensors.items()
        if value.dtype == np.float32 and np.abs(value).max(initial=0) > MAX_SAFE_MAGNITUDE
    }
    return {
        node.output
        for node in graph.nodes
        if large_tensors.intersection(node.inputs + node.outputs)
    }


def _find_output_layers(graph: Graph) -> set[str]:
    """Names of the last layer before each output, and of the nodes after it."""
    layers, pending_tensors = list_layers(graph), {value.name for value in graph.outputs}
    node_names = set()
    for node in reversed(graph.nodes):
        if pending_tensors.intersection(node.outputs):
            node_names.add(node.output)
            pending_tensors.update([] if node in layers else node.inputs)
    return node_names


def _unshare_weights(graph: Graph) -> None:
    """Copy shared weights: the converter rounds a weight for all consumers or for none."""
    for name, value in list(graph.weights.items()):
        for node in graph.get_consumers(name)[1:]:
            node.inputs = [graph.add_constant(value) if i == name else i for i in node.inputs]


def _remove_round_trip_casts(graph: Graph, fp32_tensors: set[str]) -> None:
    """Remove the casts through FP16 that the converter inserts between two float32 nodes."""
    output_names = {value.name for value in graph.outputs}
    for upcast in [node for node in graph.nodes if node.op == "Cast"]:
        downcast = graph.get_producer(upcast.inputs[0])
        if upcast.attributes["to"] != TensorProto.FLOAT or not downcast or downcast.op != "Cast":
            continue
        if downcast.inputs[0] in fp32_tensors and downcast.attributes["to"] == TensorProto.FLOAT16:
            graph.nodes.remove(upcast)
            if upcast.output in output_names:
                graph.rename_tensor(downcast.inputs[0], upcast.output)
            else:
                graph.rename_tensor(upcast.output, downcast.inputs[0])
