"""Gives a dynamic batch dimension to an embedder that was exported with a fixed batch size."""

import copy
from dataclasses import replace

import numpy as np
import onnx
from onnx import helper

from isoface.models.convert.graph import Graph, make_int64_array
from isoface.models.onnx_runtime import import_onnxruntime
from isoface.utils.array_types import FloatArray


def make_batch_dynamic(graph: Graph, image_shape: list[int]) -> Graph:
    """`graph` with only its first output. `image_shape` excludes the batch dimension."""
    graph.outputs = graph.outputs[:1]
    tensor_type = graph.inputs[0].type.tensor_type
    batch_size = max(tensor_type.shape.dim[0].dim_value, 1)
    images = np.random.default_rng(0).random((batch_size + 1, *image_shape))
    images = images.astype(helper.tensor_dtype_to_np_dtype(tensor_type.elem_type))
    expected = _run_graph(graph, images[1:])

    # Most models only declare a batch size. Some hard-code it in nodes, which a test run detects.
    dynamic_graph = copy.copy(graph)
    dynamic_graph.inputs = [_copy_value_info(graph.inputs[0], ["N", *image_shape])]
    dynamic_graph.outputs = [_copy_value_info(graph.outputs[0], None)]
    if _matches_outputs(dynamic_graph, images, expected):
        return dynamic_graph
    reshaped_graph = _make_reshapes_batch_preserving(dynamic_graph, batch_size)
    if _matches_outputs(reshaped_graph, images, expected):
        return reshaped_graph
    return _wrap_in_scan(dynamic_graph, batch_size, image_shape)


def _matches_outputs(graph: Graph, images: FloatArray, expected: FloatArray) -> bool:
    """Whether the outputs for `images[1:]` match `expected`, including its non-finite values."""
    try:
        actual = _run_graph(graph, images)[1:]
    except Exception:  # onnxruntime's exceptions have no narrower base class
        return False
    tolerance = 1e-2 * np.abs(expected[np.isfinite(expected)]).max(initial=0)
    return actual.shape == expected.shape and np.allclose(
        actual, expected, atol=tolerance, equal_nan=True
    )


def _make_reshapes_batch_preserving(graph: Graph, batch_size: int) -> Graph:
    """A copy whose Reshape nodes take the batch size from their input instead of a constant.

    It avoids a Scan for the usual case, `x.view(1, -1)`. TensorRT for RTX supports no loops.
    """
    edited = replace(graph, nodes=copy.deepcopy(graph.nodes), weights=dict(graph.weights))
    for node in edited.nodes:
        shape = edited.weights.get(node.inputs[1]) if node.op == "Reshape" else None
        if shape is not None and shape[:1].tolist() == [batch_size]:
            node.inputs[1] = edited.add_constant(make_int64_array(0, *shape[1:]))
            node.attributes.pop("allowzero", None)
    return edited


def _wrap_in_scan(graph: Graph, batch_size: int, image_shape: list[int]) -> Graph:
    """Wrap `graph` in a Scan that broadcasts one image at a time to `batch_size`."""
    (images,), (embeddings,) = graph.inputs, graph.outputs
    body, graph.nodes = graph.nodes, []
    image = _copy_value_info(images, [*image_shape], graph.make_unique_name("one"))
    graph.add_node(
        "Expand", image.name, make_int64_array(batch_size, *image_shape), output=images.name
    )
    graph.nodes += body
    first_embedding = graph.add_node(
        "Gather",
        graph.add_node("Reshape", embeddings.name, make_int64_array(batch_size, -1)),
        make_int64_array(0),
    )
    graph.inputs, graph.outputs = [image], [_copy_value_info(embeddings, None, first_embedding)]

    outer = Graph(opsets=graph.opsets)
    outer.inputs = [_copy_value_info(images, ["N", *image_shape], "scan/input")]
    outer.outputs = [_copy_value_info(embeddings, None, "scan/output")]
    inner = onnx.compose.add_prefix_graph(graph.to_model().graph, "each/")
    outer.add_node("Scan", "scan/input", output="scan/output", body=inner, num_scan_inputs=1)
    return outer


def _copy_value_info(
    value: onnx.ValueInfoProto, shape: list[int | str] | None, name: str | None = None
) -> onnx.ValueInfoProto:
    element_type = value.type.tensor_type.elem_type
    return helper.make_tensor_value_info(name or value.name, element_type, shape)


def _run_graph(graph: Graph, images: FloatArray) -> FloatArray:
    model = graph.to_model().SerializeToString()
    session = import_onnxruntime().InferenceSession(model, providers=["CPUExecutionProvider"])
    return np.asarray(session.run(None, {graph.inputs[0].name: images})[0])
