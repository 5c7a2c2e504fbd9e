"""A mutable representation of an ONNX graph."""

import contextlib
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper

OPSET = 17
_IR_VERSION = 8  # released with opset 17, so older runtimes still load it


@dataclass(eq=False)
class Node:
    op: str
    inputs: list[str]
    outputs: list[str]
    attributes: dict[str, Any] = field(default_factory=dict)
    domain: str = ""

    @property
    def output(self) -> str:
        return self.outputs[0]


@dataclass
class Graph:
    """Nodes in topological order, and the constant tensors that they reference."""

    nodes: list[Node] = field(default_factory=list)
    weights: dict[str, NDArray[Any]] = field(default_factory=dict)
    inputs: list[onnx.ValueInfoProto] = field(default_factory=list)
    outputs: list[onnx.ValueInfoProto] = field(default_factory=list)
    opsets: dict[str, int] = field(default_factory=lambda: {"": OPSET})

    def __post_init__(self) -> None:
        self._used_names = {*self.weights, *(name for node in self.nodes for name in node.outputs)}

    @classmethod
    def from_model(cls, model: onnx.ModelProto) -> "Graph":
        weights = {tensor.name: numpy_helper.to_array(tensor) for tensor in model.graph.initializer}
        nodes = []
        for node in model.graph.node:
            attributes = {item.name: helper.get_attribute_value(item) for item in node.attribute}
            if node.op_type == "Constant" and "value" in attributes:
                weights[node.output[0]] = numpy_helper.to_array(attributes["value"])
            else:
                attributes = {name: value for name, value in attributes.items() if value != []}
                nodes.append(
                    Node(node.op_type, [*node.input], [*node.output], attributes, node.domain)
                )
        # Some exporters list weights as inputs, even ones that they have since removed.
        data_inputs = {name for node in nodes for name in node.inputs}.difference(weights)
        inputs = [value for value in model.graph.input if value.name in data_inputs]
        opsets = {entry.domain: entry.version for entry in model.opset_import}
        return cls(nodes, weights, inputs, [*model.graph.output], opsets)

    def to_model(self) -> onnx.ModelProto:
        """The ONNX model, without the nodes and weights that no output depends on."""
        self.prune_unused()
        nodes = [
            helper.make_node(n.op, n.inputs, n.outputs, domain=n.domain or None, **n.attributes)
            for n in self.nodes
        ]
        weights = [numpy_helper.from_array(value, name) for name, value in self.weights.items()]
        return helper.make_model(
            helper.make_graph(nodes, "isoface", self.inputs, self.outputs, weights),
            opset_imports=[helper.make_opsetid(*entry) for entry in self.opsets.items()],
            ir_version=_IR_VERSION,
        )

    @property
    def has_subgraphs(self) -> bool:
        """A subgraph reads tensors that its node does not list, which makes most edits unsafe."""
        values = (value for node in self.nodes for value in node.attributes.values())
        return any(isinstance(value, onnx.GraphProto) for value in values)

    def prune_unused(self) -> None:
        if self.has_subgraphs:
            return
        required = {value.name for value in self.outputs}
        retained = []
        for node in reversed(self.nodes):
            if required.intersection(node.outputs):
                required.update(node.inputs)
                retained.append(node)
        self.nodes = retained[::-1]
        self.weights = {name: value for name, value in self.weights.items() if name in required}

    def make_unique_name(self, prefix: str) -> str:
        names = (f"{prefix}/{number}" for number in itertools.count(len(self._used_names)))
        name = next(name for name in names if name not in self._used_names)
        self._used_names.add(name)
        return name

    def add_constant(self, value: NDArray[Any]) -> str:
        name = self.make_unique_name("constant")
        self.weights[name] = value
        return name

    def add_node(
        self, op: str, *inputs: str | NDArray[Any], output: str | None = None, **attributes: Any
    ) -> str:
        """Append a node and return the name of its output. Arrays become constants."""
        names = [item if isinstance(item, str) else self.add_constant(item) for item in inputs]
        self.nodes.append(Node(op, names, [output or self.make_unique_name(op)], attributes))
        return self.nodes[-1].output

    @contextlib.contextmanager
    def replace_nodes(self, *old_nodes: Node) -> Iterator[None]:
        """Remove `old_nodes`. Nodes added in the block are inserted at the first one's index."""
        index = min(map(self.nodes.index, old_nodes))
        following = [node for node in self.nodes[index:] if node not in old_nodes]
        del self.nodes[index:]
        yield
        self.nodes += following

    def get_producer(self, name: str) -> Node | None:
        return next((node for node in self.nodes if name in node.outputs), None)

    def get_consumers(self, name: str) -> list[Node]:
        return [node for node in self.nodes if name in node.inputs]

    def rename_tensor(self, old_name: str, new_name: str) -> None:
        for node in self.nodes:
            node.inputs = [new_name if name == old_name else name for name in node.inputs]
            node.outputs = [new_name if name == old_name else name for name in node.outputs]


def make_int64_array(*values: int) -> NDArray[Any]:
    return np.array(values, dtype=np.int64)


def make_float_info(name: str, shape: Sequence[int | str]) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape)
