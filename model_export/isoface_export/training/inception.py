"""Inception-ResNet-v1 (Szegedy et al., 2017, figures 10 to 15), with FaceNet's bottleneck."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from isoface.models.convert.graph import Graph, make_float_info, make_int64_array
from isoface.texture.uv_layout import MAP_SIZE

EMBEDDING_SIZE = 512
DROPOUT = 0.2


class Layer(NamedTuple):
    channels: int
    kernel: tuple[int, int] = (1, 1)
    stride: int = 1
    padded: bool = True


def _make_3x3(channels: int) -> Layer:
    return Layer(channels, (3, 3))


def _make_stride2(channels: int) -> Layer:
    return Layer(channels, (3, 3), stride=2, padded=False)


Branches = Sequence[Sequence[Layer]]

STEM = (_make_stride2(32), Layer(32, (3, 3), padded=False), _make_3x3(64))
AFTER_POOL = (Layer(80), Layer(192, (3, 3), padded=False), _make_stride2(256))
BLOCK_A = ([Layer(32)], [Layer(32), _make_3x3(32)], [Layer(32), _make_3x3(32), _make_3x3(32)])
REDUCTION_A = ([_make_stride2(384)], [Layer(192), _make_3x3(192), _make_stride2(256)])
BLOCK_B = ([Layer(128)], [Layer(128), Layer(128, (1, 7)), Layer(128, (7, 1))])
REDUCTION_B = (
    [Layer(256), _make_stride2(384)],
    [Layer(256), _make_stride2(256)],
    [Layer(256), _make_3x3(256), _make_stride2(256)],
)
BLOCK_C = ([Layer(192)], [Layer(192), Layer(192, (1, 3)), Layer(192, (3, 1))])


class _FeatureMaps(NamedTuple):
    name: str
    channels: int


class _GraphBuilder:
    def __init__(self, width: float, seed: int) -> None:
        self.graph, self._width, self._rng = Graph(), width, np.random.default_rng(seed)

    def add_weights(self, *shape: int) -> str:
        """He initialization."""
        std = np.float32(np.sqrt(2 / np.prod(shape[1:])))
        return self.graph.add_constant(self._rng.standard_normal(shape, np.float32) * std)

    def add_batch_norm(self, x: str, channels: int, output: str | None = None) -> str:
        parameters = (np.full(channels, value, np.float32) for value in (1, 0, 0, 1))
        return self.graph.add_node(
            "BatchNormalization", x, *parameters, epsilon=1e-3, output=output
        )

    def add_convs(self, x: _FeatureMaps, layers: Sequence[Layer]) -> _FeatureMaps:
        for layer in layers:
            channels = max(round(layer.channels * self._width), 1)
            pads = [side // 2 * layer.padded for side in layer.kernel] * 2
            kernel = self.add_weights(channels, x.channels, *layer.kernel)
            convolved = self.graph.add_node(
                "Conv", x.name, kernel, pads=pads, strides=[layer.stride] * 2
            )
            x = _FeatureMaps(
                self.graph.add_node("Relu", self.add_batch_norm(convolved, channels)), channels
            )
        return x

    def add_max_pool(self, x: _FeatureMaps) -> _FeatureMaps:
        return x._replace(
            name=self.graph.add_node("MaxPool", x.name, kernel_shape=[3, 3], strides=[2, 2])
        )

    def add_branches(
        self, x: _FeatureMaps, branches: Branches, *extra_inputs: _FeatureMaps
    ) -> _FeatureMaps:
        names, channels = zip(
            *(self.add_convs(x, layers) for layers in branches), *extra_inputs, strict=True
        )
        return _FeatureMaps(self.graph.add_node("Concat", *names, axis=1), sum(channels))

    def add_residual_blocks(
        self, x: _FeatureMaps, branches: Branches, scale: float, block_count: int
    ) -> _FeatureMaps:
        add = self.graph.add_node
        for _ in range(block_count):
            mixed = self.add_branches(x, branches)
            kernel = self.add_weights(x.channels, mixed.channels, 1, 1)
            residual = add("Conv", mixed.name, kernel, np.zeros(x.channels, np.float32))
            scaled = add("Mul", residual, np.array(scale, np.float32))
            x = x._replace(name=add("Relu", add("Add", x.name, scaled)))
        return x


def build_inception_graph(panel_count: int, width: float, embedding_size: int, seed: int) -> Graph:
    """A randomly initialized graph. `width` scales every layer's channel count."""
    builder = _GraphBuilder(width, seed)
    graph, add = builder.graph, builder.graph.add_node
    graph.inputs = [make_float_info("panels", ["N", MAP_SIZE, MAP_SIZE * panel_count, 3])]
    split = add("Reshape", "panels", make_int64_array(0, MAP_SIZE, panel_count, MAP_SIZE, 3))
    planes = add("Transpose", split, perm=[0, 2, 4, 1, 3])
    stacked = add("Reshape", planes, make_int64_array(0, 3 * panel_count, MAP_SIZE, MAP_SIZE))
    midpoint = np.array(127.5, np.float32)
    x = _FeatureMaps(add("Div", add("Sub", stacked, midpoint), midpoint), 3 * panel_count)

    x = builder.add_convs(builder.add_max_pool(builder.add_convs(x, STEM)), AFTER_POOL)
    x = builder.add_residual_blocks(x, BLOCK_A, 0.17, block_count=5)
    x = builder.add_residual_blocks(
        builder.add_branches(x, REDUCTION_A, builder.add_max_pool(x)), BLOCK_B, 0.1, block_count=10
    )
    x = builder.add_residual_blocks(
        builder.add_branches(x, REDUCTION_B, builder.add_max_pool(x)), BLOCK_C, 0.2, block_count=5
    )

    features = add("Flatten", add("GlobalAveragePool", x.name))
    dropout = add("Dropout", features, np.array(DROPOUT, np.float32))
    bottleneck = add("Gemm", dropout, builder.add_weights(embedding_size, x.channels), transB=1)
    builder.add_batch_norm(bottleneck, embedding_size, output="embedding")
    graph.outputs = [make_float_info("embedding", ["N", embedding_size])]
    return graph
