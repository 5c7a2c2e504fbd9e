"""Translate MediaPipe's TensorFlow Lite networks, which are NHWC, into NCHW graphs."""

from pathlib import Path
from typing import Any

import numpy as np
import tflite
from numpy.typing import NDArray

from isoface.errors import IsofaceError
from isoface.models.convert.graph import Graph, make_float_info, make_int64_array

_DTYPES = {
    tflite.TensorType.FLOAT32: "<f4",
    tflite.TensorType.FLOAT16: "<f2",
    tflite.TensorType.INT32: "<i4",
}
_TO_NCHW = [0, 3, 1, 2]


def read_tflite(path: str) -> Graph:
    """The network with a dynamic batch dimension, and with every 4D tensor as NCHW."""
    return _Translator(Path(path).read_bytes()).translate_graph()


class _Translator:
    def __init__(self, content: bytes) -> None:
        self._model = tflite.Model.GetRootAsModel(content, 0)
        self._subgraph = self._model.Subgraphs(0)
        self._graph = Graph()
        self._tensor_names: dict[int, str] = {}
        self._constants: dict[int, NDArray[Any]] = {}

    def translate_graph(self) -> Graph:
        image = self._subgraph.Inputs(0)
        self._tensor_names[image] = "input"
        self._graph.inputs = [make_float_info("input", self._get_onnx_shape(image))]
        for index in range(self._subgraph.OperatorsLength()):
            operator = self._subgraph.Operators(index)
            code = self._model.OperatorCodes(operator.OpcodeIndex()).BuiltinCode()
            if code == tflite.BuiltinOperator.DEQUANTIZE:
                weights = self._get_constant(operator.Inputs(0))
                self._constants[operator.Outputs(0)] = weights.astype(np.float32)
            else:
                self._tensor_names[operator.Outputs(0)] = self._emit_operator(
                    tflite.opcode2name(code), operator
                )
        self._graph.outputs = [
            make_float_info(self._tensor_names[tensor_index], self._get_onnx_shape(tensor_index))
            for tensor_index in self._subgraph.OutputsAsNumpy()
        ]
        return self._graph

    def _emit_operator(self, operator_name: str, operator: Any) -> str:
        add_node = self._graph.add_node
        inputs = operator.InputsAsNumpy().tolist()
        x = self._tensor_names[inputs[0]]
        match operator_name:
            case "CONV_2D":
                kernel = self._get_constant(inputs[1]).transpose(_TO_NCHW)
                window = self._compute_window(
                    operator, _parse_options(operator, tflite.Conv2DOptions), kernel
                )
                return add_node("Conv", x, kernel, self._get_constant(inputs[2]), **window)
            case "DEPTHWISE_CONV_2D":
                kernel = self._get_constant(inputs[1]).transpose(3, 0, 1, 2)
                options = _parse_options(operator, tflite.DepthwiseConv2DOptions)
                window = self._compute_window(operator, options, kernel)
                channel_count = self._get_shape(inputs[0])[3]
                return add_node(
                    "Conv", x, kernel, self._get_constant(inputs[2]), group=channel_count, **window
                )
            case "MAX_POOL_2D":
                options = _parse_options(operator, tflite.Pool2DOptions)
                kernel = np.empty((options.FilterHeight(), options.FilterWidth()))
                return add_node("MaxPool", x, **self._compute_window(operator, options, kernel))
            case "ADD":
                _parse_options(operator, tflite.AddOptions)
                return add_node("Add", x, self._tensor_names[inputs[1]])
            case "RELU":
                return add_node("Relu", x)
            case "PRELU":
                return add_node("PRelu", x, self._get_constant(inputs[1]).reshape(-1, 1, 1))
            case "PAD":
                return add_node(
                    "Pad", x, make_int64_array(*self._get_constant(inputs[1])[_TO_NCHW].T.ravel())
                )
            case "RESHAPE":
                shape = make_int64_array(0, *self._get_shape(operator.Outputs(0))[1:])
                return add_node("Reshape", add_node("Transpose", x, perm=[0, 2, 3, 1]), shape)
            case "CONCATENATION":
                axis = _parse_options(operator, tflite.ConcatenationOptions).Axis()
                return add_node(
                    "Concat",
                    *(self._tensor_names[tensor_index] for tensor_index in inputs),
                    axis=axis,
                )
        raise IsofaceError(f"the TensorFlow Lite operator {operator_name} is not supported")

    def _compute_window(self, operator: Any, options: Any, kernel: NDArray[Any]) -> dict[str, Any]:
        """Size, strides and pads of a sliding window. An odd padding pixel goes at the end."""
        size, strides = kernel.shape[-2:], [options.StrideH(), options.StrideW()]
        input_size, output_size = (
            self._get_shape(operator.Inputs(0))[1:3],
            self._get_shape(operator.Outputs(0))[1:3],
        )
        total_padding = np.maximum((np.array(output_size) - 1) * strides + size - input_size, 0)
        pads = [*(total_padding // 2).tolist(), *(total_padding - total_padding // 2).tolist()]
        return {"kernel_shape": list(size), "strides": strides, "pads": pads}

    def _get_shape(self, tensor_index: int) -> list[int]:
        return [int(side) for side in self._subgraph.Tensors(tensor_index).ShapeAsNumpy()]

    def _get_onnx_shape(self, tensor_index: int) -> list[int | str]:
        shape = self._get_shape(tensor_index)
        return ["N", *([shape[3], *shape[1:3]] if len(shape) == 4 else shape[1:])]

    def _get_constant(self, tensor_index: int) -> NDArray[Any]:
        if tensor_index in self._constants:
            return self._constants[tensor_index]
        tensor = self._subgraph.Tensors(tensor_index)
        content = self._model.Buffers(tensor.Buffer()).DataAsNumpy()
        return np.frombuffer(content, _DTYPES[tensor.Type()]).reshape(self._get_shape(tensor_index))


def _parse_options(operator: Any, options_class: Any) -> Any:
    options, table = options_class(), operator.BuiltinOptions()
    if table is not None:
        options.Init(table.Bytes, table.Pos)
        if options.FusedActivationFunction():
            raise IsofaceError("fused TensorFlow Lite activations are not supported")
    return options
