"""An ONNX graph as a PyTorch module, so that the trained and deployed graphs are identical."""

import copy
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor, nn

from isoface.errors import IsofaceError
from isoface.models.convert.graph import Graph, Node
from isoface_export.training.onnx_operators import OPERATORS, TRAINING_MODE_OPS

# Indices of the inputs that are trainable if they are constants, by operator.
_TRAINABLE_INPUTS = {
    "Conv": (1, 2),
    "Gemm": (1, 2),
    "MatMul": (1,),
    "BatchNormalization": (1, 2),
    "LayerNormalization": (1, 2),
}


class GraphNetwork(nn.Module):
    """Maps (N, H, W, 3) BGR images with values from 0 to 255 to (N, D) embeddings.

    Unless `from_scratch`, batch statistics are frozen and dropout is disabled.
    """

    def __init__(self, graph: Graph, *, from_scratch: bool) -> None:
        super().__init__()
        if unsupported := sorted({node.op for node in graph.nodes} - set(OPERATORS)):
            raise IsofaceError(
                f"The embedder uses {', '.join(unsupported)}, which training does not support; "
                "choose another --pack, or --recipe paper."
            )
        graph.prune_unused()
        self._graph, self._from_scratch = graph, from_scratch
        trainable = {name for node in graph.nodes for name in _get_trainable_inputs(node)}
        self._attribute_names = {name: f"tensor{index}" for index, name in enumerate(graph.weights)}
        for name, attribute in self._attribute_names.items():
            tensor = torch.tensor(graph.weights[name])
            if name in trainable:
                self.register_parameter(attribute, nn.Parameter(tensor))
            else:
                self.register_buffer(attribute, tensor)
        self._last_consumer = {name: node for node in graph.nodes for name in node.inputs}

    def forward(self, images: Tensor) -> Tensor:
        values = {
            name: getattr(self, attribute) for name, attribute in self._attribute_names.items()
        }
        values[self._graph.inputs[0].name] = images.float()
        mode = {"training_mode": self.training and self._from_scratch}
        for node in self._graph.nodes:
            inputs = [values[name] if name else None for name in node.inputs]
            if node.op == "Conv":  # channels_last is 10% faster on a CPU, and suits tensor cores
                inputs[0] = values[node.inputs[0]].contiguous(memory_format=torch.channels_last)
            attributes = node.attributes | (mode if node.op in TRAINING_MODE_OPS else {})
            values[node.output] = OPERATORS[node.op](*inputs, **attributes)
            for name in node.inputs:
                if self._last_consumer[name] is node:
                    values.pop(name, None)
        return values[self._graph.outputs[0].name].float()  # type: ignore[no-any-return]

    def to_graph(self) -> Graph:
        """A copy of the graph with the current weights."""
        graph = copy.copy(self._graph)
        graph.weights = {
            name: np.array(getattr(self, attribute).detach().cpu().numpy())
            for name, attribute in self._attribute_names.items()
        }
        return graph


def _get_trainable_inputs(node: Node) -> Iterator[str]:
    return (name for i, name in enumerate(node.inputs) if i in _TRAINABLE_INPUTS.get(node.op, ()))
