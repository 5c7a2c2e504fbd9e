"""Dynamic INT8 quantization. Input ranges are measured per call, so it needs no calibration."""

import numpy as np

from isoface.backends.graph_optimization.folding import get_kernel_and_bias, is_conv
from isoface.models.convert.graph import Graph
from isoface.utils.array_types import FloatArray

_DOMAIN = "com.microsoft"
_MIN_CHANNEL_COUNT = 128  # below this, the layout change costs more than INT8 saves
_FULL_RANGE = 127
# Without VNNI, pairs of products are summed in 16 bits. 2 * 255 * 63 still fits.
_UNSATURATED_RANGE = 63


def quantize_dense(graph: Graph) -> None:
    """Quantize SFace's last layer (two thirds of its weights). Safe on any x86-64 CPU."""
    for gemm in [node for node in graph.nodes if node.op == "Gemm"]:
        with graph.replace_nodes(gemm):
            kernel, bias = get_kernel_and_bias(graph, gemm)
            graph.rename_tensor(
                _add_quantized_matmul(graph, gemm.inputs[0], kernel, bias, _UNSATURATED_RANGE),
                gemm.output,
            )


def quantize_pointwise(graph: Graph) -> None:
    """Quantize SFace's wide 1×1 convolutions to 7-bit weights. Safe on any x86-64 CPU."""
    _quantize_pointwise(graph, _UNSATURATED_RANGE)


def quantize_pointwise_full_range(graph: Graph) -> None:
    """`quantize_pointwise` with 8-bit weights. Needs VNNI or ARM's dot product: AVX2 saturates."""
    _quantize_pointwise(graph, _FULL_RANGE)


def _quantize_pointwise(graph: Graph, max_magnitude: int) -> None:
    for conv in [node for node in graph.nodes if is_conv(graph, node)]:
        kernel, bias = get_kernel_and_bias(graph, conv)
        if kernel.shape[1] >= _MIN_CHANNEL_COUNT and kernel.shape[2:] == (1, 1):
            with graph.replace_nodes(conv):
                x = graph.add_node("Transpose", conv.inputs[0], perm=[0, 2, 3, 1])
                x = _add_quantized_matmul(graph, x, kernel[:, :, 0, 0], bias, max_magnitude)
                graph.add_node("Transpose", x, perm=[0, 3, 1, 2], output=conv.output)


def _add_quantized_matmul(
    graph: Graph, x: str, kernel: FloatArray, bias: FloatArray, max_magnitude: int
) -> str:
    """x @ kernel.T + bias, with each row of `kernel` quantized to ±`max_magnitude`."""
    scale = np.maximum(np.abs(kernel).max(axis=1) / max_magnitude, 1e-12).astype(np.float32)
    quantized = np.rint(kernel / scale[:, None]).astype(np.int8).T
    zero_point = np.zeros(len(kernel), np.int8)
    output = graph.add_node("DynamicQuantizeMatMul", x, quantized, scale, zero_point, bias)
    graph.nodes[-1].domain = _DOMAIN
    graph.opsets[_DOMAIN] = 1
    return output
