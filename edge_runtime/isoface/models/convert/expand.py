"""Read an ONNX file as plain float32 at opset 17."""

import numpy as np
import onnx
from onnx import external_data_helper, inliner, version_converter

from isoface.errors import IsofaceError
from isoface.models.convert.graph import OPSET, Graph


def read_onnx(path: str) -> Graph:
    try:
        model = onnx.load(path, format="protobuf", load_external_data=False)
    except Exception as error:  # protobuf's exceptions; protobuf is not a direct dependency
        raise IsofaceError("it is not an ONNX model") from error
    if any(map(external_data_helper.uses_external_data, model.graph.initializer)):
        raise IsofaceError("it has external weights, which the file's checksum does not cover")
    graph = Graph.from_model(inliner.inline_local_functions(model) if model.functions else model)
    _dequantize_block_weights(graph)
    opset = graph.opsets.get("", OPSET)
    if opset == OPSET:
        return graph
    try:
        return Graph.from_model(version_converter.convert_version(graph.to_model(), OPSET))
    except (RuntimeError, version_converter.ConvertError):
        if opset < OPSET:
            raise
        return graph  # an operator has no equivalent at opset 17, so the original opset is retained


def _dequantize_block_weights(graph: Graph) -> None:
    """Replace block-quantized weights (integers with one scale per block) with float values."""
    for node in list(graph.nodes):
        if not all(name in graph.weights for name in node.inputs):
            continue
        inputs = [graph.weights[name] for name in node.inputs]
        if node.op == "DequantizeLinear" and node.attributes.get("block_size"):
            quantized, scale, *zero_point = inputs
            axis = node.attributes.get("axis", 1)
            block_indices = np.arange(quantized.shape[axis]) // node.attributes["block_size"]
            value = quantized.astype(scale.dtype)
            if zero_point:
                value -= zero_point[0].take(block_indices, axis)
            value *= scale.take(block_indices, axis)
        elif node.op == "Reshape" and inputs[1].all():
            value = inputs[0].reshape(inputs[1])
        else:
            continue
        graph.weights[node.output] = value
        graph.nodes.remove(node)
