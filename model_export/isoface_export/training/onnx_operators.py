"""PyTorch implementations of the ONNX operators that face embedders use.

Each takes the node's inputs in order and its attributes by name, with ONNX's defaults.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from onnx import TensorProto
from torch import Tensor
from torch.nn import functional

_DTYPES = {
    TensorProto.FLOAT: torch.float32,
    TensorProto.INT32: torch.int32,
    TensorProto.INT64: torch.int64,
}
_NO_PADS = (0, 0, 0, 0)


def _apply_asymmetric_padding(
    x: Tensor, pads: Sequence[int], value: float = 0.0
) -> tuple[Tensor, tuple[int, int]]:
    """Returns `x` and the remaining padding. PyTorch's layers support only symmetric padding."""
    top, left, bottom, right = pads
    if (top, left) == (bottom, right):
        return x, (top, left)
    return functional.pad(x, (left, right, top, bottom), value=value), (0, 0)


def _run_conv(x: Tensor, kernel: Tensor, bias: Tensor | None = None, **attributes: Any) -> Tensor:
    x, padding = _apply_asymmetric_padding(x, attributes.get("pads", _NO_PADS))
    strides, dilations, groups = (
        attributes.get(key, 1) for key in ("strides", "dilations", "group")
    )
    return functional.conv2d(x, kernel, bias, strides, padding, dilations, groups)


def _run_max_pool(x: Tensor, **attributes: Any) -> Tensor:
    x, padding = _apply_asymmetric_padding(x, attributes.get("pads", _NO_PADS), -math.inf)
    window = attributes["kernel_shape"], attributes.get("strides", 1), padding
    return torch.max_pool2d(x, *window, ceil_mode=bool(attributes.get("ceil_mode")))


def _run_average_pool(x: Tensor, **attributes: Any) -> Tensor:
    x, padding = _apply_asymmetric_padding(x, attributes.get("pads", _NO_PADS))
    window = attributes["kernel_shape"], attributes.get("strides", 1), padding
    flags = bool(attributes.get("ceil_mode")), bool(attributes.get("count_include_pad"))
    return functional.avg_pool2d(x, *window, *flags)


def _run_batch_norm(
    x: Tensor, scale: Tensor, shift: Tensor, mean: Tensor, variance: Tensor, **attributes: Any
) -> Tensor:
    momentum = 1 - attributes.get("momentum", 0.9)
    epsilon, training = attributes.get("epsilon", 1e-5), attributes["training_mode"]
    return functional.batch_norm(x, mean, variance, scale, shift, training, momentum, epsilon)


def _run_layer_norm(
    x: Tensor, scale: Tensor, shift: Tensor | None = None, **attributes: Any
) -> Tensor:
    shape = x.shape[attributes.get("axis", -1) :]
    return functional.layer_norm(x, shape, scale, shift, attributes.get("epsilon", 1e-5))


def _run_dropout(x: Tensor, ratio: Tensor | float = 0.5, *_: Tensor, training_mode: bool) -> Tensor:
    return functional.dropout(x, float(ratio), training_mode)


class _FixedPRelu(torch.autograd.Function):
    """Freezes the slopes: PyTorch's backward pass, with their gradient, takes 40% of a CPU step."""

    @staticmethod
    def forward(context: Any, x: Tensor, slopes: Tensor) -> Tensor:
        context.save_for_backward(x, slopes)
        return functional.prelu(x, slopes.flatten())

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:
        x, slopes = context.saved_tensors
        return torch.ops.aten.threshold_backward(gradient, x, 0).lerp_(gradient, slopes), None


def _run_prelu(x: Tensor, slopes: Tensor) -> Any:
    return _FixedPRelu.apply(x, slopes.to(x.dtype))  # type: ignore[no-untyped-call]


def _run_gemm(a: Tensor, b: Tensor, c: Tensor | float = 0.0, **attributes: Any) -> Tensor:
    product = (a.T if attributes.get("transA") else a) @ (b.T if attributes.get("transB") else b)
    return torch.add(product * attributes.get("alpha", 1), c, alpha=attributes.get("beta", 1))


def _run_gather(x: Tensor, indices: Tensor, axis: int = 0) -> Tensor:
    leading_axes: list[slice | Tensor] = [slice(None)] * (axis % x.ndim)
    return x[(*leading_axes, indices)]


def _run_reshape(x: Tensor, shape: Tensor, allowzero: int = 0) -> Tensor:
    return x.reshape([side or x.shape[axis] for axis, side in enumerate(shape.tolist())])


def _run_unsqueeze(x: Tensor, axes: Tensor) -> Tensor:
    for axis in sorted((axes % (x.ndim + len(axes))).tolist()):
        x = x.unsqueeze(axis)
    return x


def _run_slice(
    x: Tensor, starts: Tensor, ends: Tensor, axes: Tensor | None = None, steps: Tensor | None = None
) -> Tensor:
    slices = [slice(None)] * x.ndim
    for i, (start, end) in enumerate(zip(starts.tolist(), ends.tolist(), strict=True)):
        step = None if steps is None else int(steps[i])
        slices[i if axes is None else int(axes[i])] = slice(start, end, step)
    return x[tuple(slices)]


def _run_pad(x: Tensor, pads: Tensor, value: Tensor | None = None, **_: Any) -> Tensor:
    last_axis_first = pads.reshape(2, -1).T.flip(0).flatten().tolist()
    return functional.pad(x, last_axis_first, value=None if value is None else float(value))


def _run_reduce(
    reduction: Callable[..., Tensor], x: Tensor, axes: Any = None, keepdims: int = 1, **_: Any
) -> Tensor:
    return reduction(x, dim=None if axes is None else [*map(int, axes)], keepdim=bool(keepdims))


def _run_div(a: Tensor, b: Tensor) -> Tensor:
    return torch.div(a, b, rounding_mode=None if a.is_floating_point() else "trunc")


OPERATORS: dict[str, Callable[..., Tensor]] = {
    "Add": torch.add,
    "AveragePool": _run_average_pool,
    "BatchNormalization": _run_batch_norm,
    "Cast": lambda x, to: x.to(_DTYPES[to]),
    "Clip": torch.clamp,
    "Concat": lambda *parts, axis: torch.cat(parts, axis),
    "Conv": _run_conv,
    "Div": _run_div,
    "Dropout": _run_dropout,
    "Erf": torch.erf,
    "Expand": lambda x, shape: x.expand(np.broadcast_shapes(x.shape, shape.tolist())),
    "Flatten": lambda x, axis=1: x.reshape(math.prod(x.shape[:axis]), -1),
    "Gather": _run_gather,
    "Gemm": _run_gemm,
    "GlobalAveragePool": lambda x: x.mean((2, 3), keepdim=True),
    "HardSigmoid": lambda x, alpha=0.2, beta=0.5: (alpha * x + beta).clamp(0, 1),
    "HardSwish": functional.hardswish,
    "Identity": lambda x: x,
    "LayerNormalization": _run_layer_norm,
    "LeakyRelu": lambda x, alpha=0.01: functional.leaky_relu(x, alpha),
    "LpNormalization": lambda x, axis=-1, p=2: functional.normalize(x, p, axis),
    "MatMul": torch.matmul,
    "MaxPool": _run_max_pool,
    "Mul": torch.mul,
    "Pad": _run_pad,
    "Pow": torch.pow,
    "PRelu": _run_prelu,
    "ReduceL2": partial(_run_reduce, torch.linalg.vector_norm),
    "ReduceMean": partial(_run_reduce, torch.mean),
    "ReduceSum": partial(_run_reduce, torch.sum),
    "Relu": torch.relu,
    "Reshape": _run_reshape,
    "Shape": lambda x, start=0, end=None: torch.tensor(x.shape[start:end], device=x.device),
    "Sigmoid": torch.sigmoid,
    "Slice": _run_slice,
    "Softmax": lambda x, axis=-1: x.softmax(axis),
    "Sqrt": torch.sqrt,
    "Squeeze": lambda x, axes=None: x.squeeze() if axes is None else x.squeeze(axes.tolist()),
    "Sub": torch.sub,
    "Tanh": torch.tanh,
    "Transpose": lambda x, perm: x.permute(perm),
    "Unsqueeze": _run_unsqueeze,
}
# These operators receive a `training_mode` attribute.
TRAINING_MODE_OPS = ("BatchNormalization", "Dropout")
