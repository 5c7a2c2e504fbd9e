"""Cross-layer equalization of channel ranges, since an INT8 activation has one scale per tensor.

A channel is divided by s in the convolution that produces it, and multiplied by s in the one that
consumes it. The result is unchanged, because the rectifiers between them commute with scaling.
"""

from collections.abc import Sequence

import numpy as np
import onnx

from isoface.backends.graph_optimization.folding import (
    get_kernel_and_bias,
    get_sole_consumer,
    is_conv,
    set_weights,
)
from isoface.backends.graph_optimization.layers import compute_activations
from isoface.models.convert.graph import Graph, Node
from isoface.utils.array_types import FloatArray, ImageArray

_SCALABLE_OPS = ("Relu", "PRelu", "LeakyRelu", "MaxPool")
_MIN_RELATIVE_PEAK = 0.1  # a channel that is inactive on the samples may be active on other inputs


def equalize_channels(model: onnx.ModelProto, images: Sequence[ImageArray]) -> onnx.ModelProto:
    graph = Graph.from_model(model)
    pairs = [(node, consumer) for node in graph.nodes if (consumer := _find_next_conv(graph, node))]
    peaks: dict[Node, FloatArray] = {}
    for tensors in compute_activations(model, images):
        for _, consumer in pairs:
            peak = np.abs(tensors[consumer.inputs[0]]).max(axis=(0, 2, 3))
            peaks[consumer] = np.maximum(peak, peaks.get(consumer, 0))
    for producer, consumer in pairs:
        kernel, bias = get_kernel_and_bias(graph, consumer)
        scale = _normalize_peaks(peaks[consumer])
        if consumer.attributes.get("group", 1) == 1:
            # The weights absorb the imbalance, so it is split evenly, as in SmoothQuant.
            scale = np.sqrt(scale / _normalize_peaks(np.abs(kernel).max(axis=(0, 2, 3))))
            set_weights(graph, consumer, kernel * scale[:, None, None], bias)
        elif kernel.shape[:2] == (len(scale), 1):  # depthwise: each channel has its own scale
            set_weights(graph, consumer, kernel * scale[:, None, None, None], bias)
        else:
            continue
        kernel, bias = get_kernel_and_bias(graph, producer)
        set_weights(graph, producer, kernel / scale[:, None, None, None], bias / scale)
    return graph.to_model()


def _find_next_conv(graph: Graph, conv: Node) -> Node | None:
    """The convolution that is the only consumer of `conv`, directly or through rectifiers."""
    consumer = get_sole_consumer(graph, conv.output) if is_conv(graph, conv) else None
    while consumer and consumer.op in _SCALABLE_OPS:
        consumer = get_sole_consumer(graph, consumer.output)
    return consumer if is_conv(graph, consumer) else None


def _normalize_peaks(peaks: FloatArray) -> FloatArray:
    return np.asarray(np.maximum(peaks / (peaks.max() or 1), _MIN_RELATIVE_PEAK))
