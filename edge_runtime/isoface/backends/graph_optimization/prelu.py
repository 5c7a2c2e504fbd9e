"""Replace PRelu, whose onnxruntime kernel is scalar and does not support the blocked layout."""

import numpy as np

from isoface.models.convert.graph import Graph, Node
from isoface.utils.array_types import FloatArray


def rewrite_prelus(graph: Graph) -> None:
    """PRelu(x) = x + (1 - slope) Relu(-x), as two depthwise convolutions.

    onnxruntime fuses the Relu into the first and the sum into the second.
    """
    for prelu in [node for node in graph.nodes if _has_channel_slopes(graph, node)]:
        x, slopes = prelu.inputs[0], graph.weights[prelu.inputs[1]].ravel()
        producer = graph.get_producer(x)
        with graph.replace_nodes(prelu):
            if producer and producer.op == "Transpose":
                # Add fuses only with a blocked tensor. Transposing directly into one is fast.
                x = _add_channel_scale(graph, x, np.ones_like(slopes))
            negative_part = graph.add_node(
                "Relu", _add_channel_scale(graph, x, -np.ones_like(slopes))
            )
            graph.add_node(
                "Add", _add_channel_scale(graph, negative_part, 1 - slopes), x, output=prelu.output
            )


def _has_channel_slopes(graph: Graph, node: Node) -> bool:
    slopes = graph.weights.get(node.inputs[1]) if node.op == "PRelu" else None
    return (
        slopes is not None
        and slopes.dtype == np.float32
        and slopes.size > 1
        and slopes.shape[-3:] == (slopes.size, 1, 1)
    )


def _add_channel_scale(graph: Graph, x: str, factors: FloatArray) -> str:
    return graph.add_node("Conv", x, factors.reshape(-1, 1, 1, 1), group=len(factors))
