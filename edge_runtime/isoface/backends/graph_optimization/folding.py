"""Fold per-channel arithmetic and the image layout into adjacent weights."""

import numpy as np

from isoface.models.convert.graph import Graph, Node, make_int64_array
from isoface.utils.array_types import FloatArray


def is_conv(graph: Graph, node: Node | None) -> bool:
    """Whether `node` is a 2D convolution with constant float32 weights."""
    return (
        node is not None
        and node.op == "Conv"
        and all(name in graph.weights for name in node.inputs[1:])
        and graph.weights[node.inputs[1]].ndim == 4
        and graph.weights[node.inputs[1]].dtype == np.float32
    )


def get_kernel_and_bias(graph: Graph, conv: Node) -> tuple[FloatArray, FloatArray]:
    kernel, *bias = (graph.weights[name] for name in conv.inputs[1:])
    return kernel, bias[0] if bias else np.zeros(len(kernel), np.float32)


def set_weights(graph: Graph, node: Node, kernel: FloatArray, bias: FloatArray) -> None:
    node.inputs[1:] = [graph.add_constant(array.astype(np.float32)) for array in (kernel, bias)]


def get_sole_consumer(graph: Graph, name: str) -> Node | None:
    consumers = graph.get_consumers(name)
    return consumers[0] if len(consumers) == 1 else None


def compute_batch_norm_affine(graph: Graph, norm: Node) -> tuple[FloatArray, FloatArray]:
    """Per-channel (scale, shift) such that `norm` computes scale * x + shift."""
    gamma, beta, mean, variance = (graph.weights[name] for name in norm.inputs[1:])
    scale = gamma / np.sqrt(variance + norm.attributes.get("epsilon", 1e-5))
    return scale, beta - mean * scale


def fold_batch_norms(graph: Graph) -> None:
    for norm in [node for node in graph.nodes if node.op == "BatchNormalization"]:
        conv = graph.get_producer(norm.inputs[0])
        is_constant = all(name in graph.weights for name in norm.inputs[1:])
        if conv and is_conv(graph, conv) and is_constant and get_sole_consumer(graph, conv.output):
            scale, shift = compute_batch_norm_affine(graph, norm)
            kernel, bias = get_kernel_and_bias(graph, conv)
            set_weights(graph, conv, kernel * scale[:, None, None, None], bias * scale + shift)
            conv.outputs = [norm.output]
            graph.nodes.remove(norm)


def fold_preprocessing(graph: Graph) -> None:
    """Make the first convolution read interleaved BGR as one channel three times as wide.

    This removes the transpose, the channel swap and the scaling, each a pass over the image.
    """
    preprocessing = []
    node = get_sole_consumer(graph, "image")
    while node and node.op in ("Cast", "Transpose", "Gather", "Sub", "Mul"):
        preprocessing.append(node)
        node = get_sole_consumer(graph, node.output)
    if not node or not is_conv(graph, node) or not _is_plain_conv(node):
        return
    affine = _match_affine_preprocessing(graph, preprocessing)
    if affine is None:
        return
    channel_order, scale, mean = affine
    kernel, bias = get_kernel_and_bias(graph, node)
    kernel = (kernel * scale)[:, np.argsort(channel_order)].transpose(0, 2, 3, 1)
    kernel = kernel.reshape(len(kernel), 1, kernel.shape[1], -1)
    set_weights(graph, node, kernel, bias)
    node.attributes = {
        "strides": np.multiply(node.attributes.get("strides", 1), [1, 3]).tolist(),
        "pads": np.multiply(node.attributes.get("pads", 0), [1, 3, 1, 3]).tolist(),
    }
    body, graph.nodes = graph.nodes, preprocessing[:1]
    x = preprocessing[0].output
    if mean:  # cannot be folded into the bias: zero padding applies after mean subtraction
        x = graph.add_node("Sub", x, np.array(mean, np.float32))
    node.inputs[0] = graph.add_node(
        "Unsqueeze", graph.add_node("Reshape", x, make_int64_array(0, 0, -1)), make_int64_array(1)
    )
    graph.nodes += [body_node for body_node in body if body_node not in preprocessing]


def _is_plain_conv(conv: Node) -> bool:
    attributes = conv.attributes
    return bool(
        attributes.get("group", 1) == 1
        and attributes.get("dilations", [1, 1]) == [1, 1]
        and attributes.get("auto_pad", b"NOTSET") == b"NOTSET"
    )


def _match_affine_preprocessing(
    graph: Graph, preprocessing: list[Node]
) -> tuple[list[int], float, float] | None:
    """(order, scale, mean) if `preprocessing` computes NCHW scale * (image[..., order] - mean)."""
    ops = [node.op for node in preprocessing]
    if ops[:2] != ["Cast", "Transpose"] or preprocessing[1].attributes.get("perm") != [0, 3, 1, 2]:
        return None
    channel_order, scale, mean = [0, 1, 2], 1.0, 0.0
    for node in preprocessing[2:]:
        value = graph.weights.get(node.inputs[-1])
        if value is None:
            return None
        is_uniform = value.min() == value.max() != 0
        if node.op == "Gather" and node.attributes.get("axis") == 1 and value.tolist() == [2, 1, 0]:
            channel_order.reverse()
        elif node.op == "Mul" and is_uniform:
            scale *= float(value.max())
        elif node.op == "Sub" and is_uniform:
            mean += float(value.max()) / scale
        else:
            return None
    return channel_order, scale, mean
