"""Give every model the same input, and each kind of model its documented outputs."""

from collections.abc import Callable

import numpy as np
import onnx
from onnx import helper

from isoface.errors import IsofaceError
from isoface.models.convert.batch import make_batch_dynamic
from isoface.models.convert.expand import read_onnx
from isoface.models.convert.from_tflite import read_tflite
from isoface.models.convert.graph import Graph, make_float_info, make_int64_array
from isoface.models.manifest import YUNET_STRIDES, ModelSpec


def write_portable(output_path: str, source_path: str, spec_json: str) -> None:
    model = build_portable_graph(source_path, ModelSpec.model_validate_json(spec_json)).to_model()
    onnx.checker.check_model(model)
    onnx.save(model, output_path)


def build_portable_graph(source_path: str, spec: ModelSpec) -> Graph:
    is_tflite = spec.kind in ("blazeface", "facemesh")
    graph = read_tflite(source_path) if is_tflite else read_onnx(source_path)
    layout = "NCHW" if is_tflite else spec.layout
    _check_input(graph, spec, layout)
    for name in ("image", "embedding"):  # the model may already use these tensor names
        _reserve_name(graph, name)
    if spec.kind == "embedder":
        graph = make_batch_dynamic(graph, _get_input_shape(spec, layout))
    _add_preprocessing(graph, spec, layout)
    _HEAD_BUILDERS[spec.kind](graph)
    return graph


def _get_input_shape(spec: ModelSpec, layout: str) -> list[int]:
    width, height = spec.input_size
    return [3, height, width] if layout == "NCHW" else [height, width, 3]


def _check_input(graph: Graph, spec: ModelSpec, layout: str) -> None:
    if len(graph.inputs) != 1:
        raise IsofaceError(f"it has {len(graph.inputs)} inputs, not one image")
    actual = [side.dim_value for side in graph.inputs[0].type.tensor_type.shape.dim]
    expected = [0, *_get_input_shape(spec, layout)]
    if len(actual) != 4 or any(
        a > 0 and b and a != b for a, b in zip(actual, expected, strict=True)
    ):
        raise IsofaceError(
            f"its input is {' x '.join(str(side or 'any') for side in actual)}, "
            f"which is not layout {layout} at input_size {list(spec.input_size)}"
        )


def _reserve_name(graph: Graph, name: str) -> None:
    unique_name = graph.make_unique_name(name)
    graph.rename_tensor(name, unique_name)
    for value in graph.inputs + graph.outputs:
        if value.name == name:
            value.name = unique_name


def _add_preprocessing(graph: Graph, spec: ModelSpec, layout: str) -> None:
    """Prepend the nodes that convert uint8 (N, H, W, 3) BGR to the model's original input."""
    body, graph.nodes = graph.nodes, []
    (model_input,) = graph.inputs
    x = graph.add_node("Cast", "image", to=onnx.TensorProto.FLOAT)
    axis, channel_shape = 3, [3]
    if layout == "NCHW":
        x = graph.add_node("Transpose", x, perm=[0, 3, 1, 2])
        axis, channel_shape = 1, [3, 1, 1]
    if spec.colour_order == "RGB":
        x = graph.add_node("Gather", x, make_int64_array(2, 1, 0), axis=axis)
    if any(spec.mean):
        x = graph.add_node("Sub", x, np.array(spec.mean, np.float32).reshape(channel_shape))
    if spec.std != (1, 1, 1):
        x = graph.add_node("Mul", x, 1 / np.array(spec.std, np.float32).reshape(channel_shape))
    if model_input.type.tensor_type.elem_type != onnx.TensorProto.FLOAT:
        x = graph.add_node("Cast", x, to=model_input.type.tensor_type.elem_type)
    graph.rename_tensor(x, model_input.name)
    graph.nodes += body
    width, height = ("W", "H") if spec.kind == "yunet" else spec.input_size
    shape: list[int | str] = ["N", height, width, 3]
    graph.inputs = [helper.make_tensor_value_info("image", onnx.TensorProto.UINT8, shape)]


def _add_yunet_head(graph: Graph) -> None:
    for node in graph.nodes:
        if node.op == "Reshape":  # it hard-codes the batch size; 0 copies that from the input
            node.inputs[1] = graph.add_constant(
                make_int64_array(0, *graph.weights[node.inputs[1]][1:])
            )

    def concat_levels(name: str, output: str | None = None) -> str:
        levels = (f"{name}_{stride}" for stride in YUNET_STRIDES)
        return graph.add_node("Concat", *levels, axis=1, output=output)

    scores = graph.add_node(
        "Sqrt", graph.add_node("Mul", concat_levels("cls"), concat_levels("obj"))
    )
    graph.outputs = [
        make_float_info(
            graph.add_node("Reshape", scores, make_int64_array(0, -1), output="scores"), ["N", "A"]
        ),
        make_float_info(concat_levels("bbox", "boxes"), ["N", "A", 4]),
        make_float_info(concat_levels("kps", "points"), ["N", "A", 10]),
    ]


def _add_blazeface_head(graph: Graph) -> None:
    regressors, logits = (value.name for value in graph.outputs)
    graph.rename_tensor(regressors, "regressors")
    graph.add_node(
        "Reshape", graph.add_node("Sigmoid", logits), make_int64_array(0, 896), output="scores"
    )
    graph.outputs = [
        make_float_info("scores", ["N", 896]),
        make_float_info("regressors", ["N", 896, 16]),
    ]


def _add_facemesh_head(graph: Graph) -> None:
    points, presence = (value.name for value in graph.outputs)
    graph.add_node("Reshape", points, make_int64_array(0, 468, 3), output="points")
    graph.add_node("Reshape", presence, make_int64_array(-1), output="presence")
    graph.outputs = [make_float_info("points", ["N", 468, 3]), make_float_info("presence", ["N"])]


def _add_embedder_head(graph: Graph) -> None:
    model_output = graph.outputs[0]
    x = model_output.name
    if model_output.type.tensor_type.elem_type != onnx.TensorProto.FLOAT:
        x = graph.add_node("Cast", x, to=onnx.TensorProto.FLOAT)
    graph.outputs = [make_float_info(graph.add_node("Flatten", x, output="embedding"), ["N", "D"])]


_HEAD_BUILDERS: dict[str, Callable[[Graph], None]] = {
    "yunet": _add_yunet_head,
    "blazeface": _add_blazeface_head,
    "facemesh": _add_facemesh_head,
    "embedder": _add_embedder_head,
}
