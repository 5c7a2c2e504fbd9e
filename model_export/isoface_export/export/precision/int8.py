"""Symmetric INT8 Q/DQ from onnxruntime's quantizer, on the layers that fit the error budget."""

import copy
import logging
import tempfile
from collections.abc import Collection, Sequence
from pathlib import Path

import numpy as np
import onnx
from tqdm import tqdm

from isoface.backends.graph_optimization.layers import (
    LAYER_OPS,
    compute_activations,
    list_layers,
    name_nodes_by_output,
    sort_topologically,
)
from isoface.models.convert.graph import Graph
from isoface.models.onnx_runtime import import_onnxruntime
from isoface.utils.array_types import ImageArray
from isoface_export.export.precision.equalization import equalize_channels
from isoface_export.export.validation import ReferenceOutputs

SENSITIVITY_IMAGE_COUNT, VALIDATION_IMAGE_COUNT = 24, 128
ERROR_BUDGET = 0.7  # fraction of each tolerance; the rest is margin for unseen faces


class _CalibrationReader:
    """Implements onnxruntime's CalibrationDataReader protocol."""

    def __init__(self, images: Sequence[ImageArray]) -> None:
        self._inputs = ({"image": image[None]} for image in images)

    def get_next(self) -> dict[str, ImageArray] | None:
        return next(self._inputs, None)


def convert_to_int8(
    model: onnx.ModelProto, kind: str, images: Sequence[ImageArray]
) -> onnx.ModelProto:
    """Quantize layers greedily, in ascending order of error per MAC, within ERROR_BUDGET."""
    model = equalize_channels(model, images)
    float_graph = Graph.from_model(model)
    mac_counts = _count_macs(float_graph, model, images[0])
    if not mac_counts:
        return model
    quantized = _quantize_layers(model, list(mac_counts), images)

    sensitivity = ReferenceOutputs(kind, model, _sample_images(images, SENSITIVITY_IMAGE_COUNT))
    costs = {}
    for name in tqdm(mac_counts, "Layer sensitivity", leave=False, disable=None):
        deviations = sensitivity.measure_deviations(
            _build_mixed_model(float_graph, quantized, [name])
        )
        costs[name] = np.square([deviation.limit_ratio for deviation in deviations])
    # Independent errors add in quadrature.
    selected, total_cost = [], np.zeros(1)
    for name in sorted(mac_counts, key=lambda name: costs[name].max() / mac_counts[name]):
        if (total_cost + costs[name]).max() <= ERROR_BUDGET**2:
            selected.append(name)
            total_cost = total_cost + costs[name]

    validation = ReferenceOutputs(kind, model, _sample_images(images, VALIDATION_IMAGE_COUNT))
    while selected:
        mixed = _build_mixed_model(float_graph, quantized, selected)
        deviations = validation.measure_deviations(mixed)
        worst = int(np.argmax([deviation.limit_ratio for deviation in deviations]))
        if deviations[worst].limit_ratio <= ERROR_BUDGET:
            return mixed
        selected.remove(max(selected, key=lambda name: costs[name][worst]))
    return model


def count_int8_layers(model: onnx.ModelProto) -> int:
    graph = Graph.from_model(model)
    dequantized = {node.output for node in graph.nodes if node.op == "DequantizeLinear"}
    return sum(node.op in LAYER_OPS and node.inputs[1] in dequantized for node in graph.nodes)


def _quantize_layers(
    model: onnx.ModelProto, names: list[str], images: Sequence[ImageArray]
) -> Graph:
    """The graph with Q/DQ nodes before each layer in `names`, in the form TensorRT accepts."""
    quantization = import_onnxruntime("quantization")
    logging.disable(logging.WARNING)  # the quantizer logs irrelevant advice to the root logger
    try:
        with tempfile.TemporaryDirectory() as directory:
            source, target = Path(directory, "float.onnx"), Path(directory, "int8.onnx")
            onnx.save(name_nodes_by_output(model), source)
            quantization.quantize_static(
                source,
                target,
                _CalibrationReader(images),
                quant_format=quantization.QuantFormat.QDQ,
                op_types_to_quantize=list(LAYER_OPS),
                nodes_to_quantize=names,
                per_channel=True,
                activation_type=quantization.QuantType.QInt8,
                weight_type=quantization.QuantType.QInt8,
                extra_options={
                    "ActivationSymmetric": True,
                    "WeightSymmetric": True,
                    "QuantizeBias": False,  # TensorRT has no DequantizeLinear for int32
                    "OpTypesToExcludeOutputQuantization": list(LAYER_OPS),
                },
            )
            return Graph.from_model(onnx.load(target))
    finally:
        logging.disable(logging.NOTSET)


def _build_mixed_model(
    float_graph: Graph, quantized: Graph, names: Collection[str]
) -> onnx.ModelProto:
    """`float_graph`, with the layers in `names` reading through the Q/DQ nodes of `quantized`.

    One calibration thus serves every selection, and skip connections still read the float tensor.
    """
    qdq_inputs = {node.output: node.inputs for node in quantized.nodes if node.output in names}
    nodes = [copy.copy(node) for node in float_graph.nodes]
    for node in nodes:
        node.inputs = qdq_inputs.get(node.output, node.inputs)
    nodes += [node for node in quantized.nodes if node.op in ("QuantizeLinear", "DequantizeLinear")]
    weights = quantized.weights | float_graph.weights
    ordered = sort_topologically(nodes)
    return Graph(
        ordered, weights, float_graph.inputs, float_graph.outputs, float_graph.opsets
    ).to_model()


def _count_macs(graph: Graph, model: onnx.ModelProto, image: ImageArray) -> dict[str, float]:
    """Multiply-accumulate count by layer: each weight is used once per output position."""
    (tensors,) = compute_activations(model, [image])
    counts = {}
    for node in list_layers(graph):
        output = tensors[node.output]
        position_count = output.size / output.shape[1 if node.op == "Conv" else -1]
        counts[node.output] = graph.weights[node.inputs[1]].size * position_count
    return counts


def _sample_images(images: Sequence[ImageArray], image_count: int) -> list[ImageArray]:
    order = np.random.default_rng(0).permutation(len(images))
    return [images[index] for index in order[:image_count]]
