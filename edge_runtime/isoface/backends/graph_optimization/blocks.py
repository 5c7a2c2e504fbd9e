"""Keep tensors in onnxruntime's blocked layout, which groups channels in blocks of 8 or 16."""

from typing import Any

import numpy as np

from isoface.backends.graph_optimization.folding import get_kernel_and_bias, get_sole_consumer
from isoface.models.convert.graph import Graph, Node, make_int64_array


def split_padded_shortcuts(graph: Graph) -> None:
    """Remove the Pad from the face mesh's Conv(x) + Pad(y), where Pad appends zero channels.

    y is added only to the leading channels, so the rest are computed separately and concatenated.
    """
    for pad in [node for node in graph.nodes if node.op == "Pad"]:
        add = get_sole_consumer(graph, pad.output)
        assert add is not None
        conv = _require_producer(graph, next(name for name in add.inputs if name != pad.output))
        kernel, bias = get_kernel_and_bias(graph, conv)
        shortcut_channel_count = len(kernel) - graph.weights[pad.inputs[1]][5]
        with graph.replace_nodes(add):
            leading, trailing = (
                graph.add_node("Conv", conv.inputs[0], kernel[part], bias[part], **conv.attributes)
                for part in (slice(shortcut_channel_count), slice(shortcut_channel_count, None))
            )
            summed = graph.add_node("Add", leading, pad.inputs[0])
            graph.add_node("Concat", summed, trailing, axis=1, output=add.output)
    graph.prune_unused()


def merge_heads(graph: Graph) -> None:
    """Merge YuNet's four heads at each pyramid level.

    Each is a pointwise and a depthwise convolution padded to a full block, although their
    1 + 1 + 4 + 10 channels fit in one block.
    """
    heads_by_level: dict[str, list[tuple[Node, Node, Node]]] = {}
    for transpose in [node for node in graph.nodes if node.op == "Transpose"]:
        depthwise = _require_producer(graph, transpose.inputs[0])
        if depthwise.op == "Conv":
            pointwise = _require_producer(graph, depthwise.inputs[0])
            heads_by_level.setdefault(pointwise.inputs[0], []).append(
                (pointwise, depthwise, transpose)
            )
    for x, heads in heads_by_level.items():
        pointwise_convs, depthwise_convs, transposes = zip(*heads, strict=True)
        channel_counts = [len(graph.weights[conv.inputs[1]]) for conv in pointwise_convs]
        with graph.replace_nodes(*transposes):
            x = _add_stacked_conv(graph, x, pointwise_convs, group=1)
            x = _add_stacked_conv(graph, x, depthwise_convs, group=sum(channel_counts))
            graph.add_node(
                "Split",
                graph.add_node("Transpose", x, perm=[0, 2, 3, 1]),
                make_int64_array(*channel_counts),
                axis=3,
            )
            graph.nodes[-1].outputs = [transpose.output for transpose in transposes]
    graph.prune_unused()


def _add_stacked_conv(graph: Graph, x: str, convs: tuple[Node, ...], group: int) -> str:
    kernels, biases = zip(*(get_kernel_and_bias(graph, conv) for conv in convs), strict=True)
    attributes: dict[str, Any] = convs[0].attributes | {"group": group}
    return graph.add_node("Conv", x, np.concatenate(kernels), np.concatenate(biases), **attributes)


def _require_producer(graph: Graph, name: str) -> Node:
    node = graph.get_producer(name)
    assert node is not None
    return node
