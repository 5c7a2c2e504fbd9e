import numpy as np
import onnx
import pytest
from onnx import helper

from isoface.models.convert.graph import Graph, make_float_info


@pytest.fixture(scope="session")
def images():
    return list(np.random.default_rng(1).integers(0, 256, (24, 16, 16, 3), np.uint8))


@pytest.fixture(scope="session")
def make_network():
    """Builds a small embedder for 16×16 images, with the third layer's output scaled by `gain`.

    Its input is uint8 BGR as in a pack's graphs, or float32 if `input_shape` is set.
    """

    def build_network(gain=1.0, input_shape=None, last_op="Identity"):
        rng = np.random.default_rng(0)

        def make_weights(*shape, scale=1.0):
            return np.float32(scale * rng.normal(size=shape) / np.sqrt(np.prod(shape[1:])))

        graph = Graph()
        if input_shape:
            x, graph.inputs = "data", [make_float_info("data", input_shape)]
        else:
            shape = ["N", 16, 16, 3]
            graph.inputs = [helper.make_tensor_value_info("image", onnx.TensorProto.UINT8, shape)]
            x = graph.add_node("Cast", "image", to=onnx.TensorProto.FLOAT)
            x = graph.add_node("Transpose", x, perm=[0, 3, 1, 2])
            x = graph.add_node(
                "Sub", graph.add_node("Div", x, np.array(128, "f")), np.array(1, "f")
            )
        channel_scales = np.float32(np.geomspace(0.1, 1, 8))[:, None, None, None]
        x = graph.add_node("Conv", x, make_weights(8, 3, 3, 3) * channel_scales, strides=[2, 2])
        x = graph.add_node("PRelu", x, make_weights(8, 1, 1, scale=0.2))
        x = graph.add_node(
            "Relu", graph.add_node("Conv", x, make_weights(8, 1, 3, 3) / channel_scales, group=8)
        )
        x = graph.add_node(
            "Relu", graph.add_node("Conv", x, make_weights(8, 8, 1, 1, scale=gain), make_weights(8))
        )
        statistics = (
            make_weights(8),
            make_weights(8),
            make_weights(8),
            np.full(8, gain**2, np.float32),
        )
        x = graph.add_node("Flatten", graph.add_node("BatchNormalization", x, *statistics))
        graph.add_node(
            last_op, graph.add_node("Gemm", x, make_weights(32, 200), transB=1), output="embedding"
        )
        graph.outputs = [make_float_info("embedding", ["N", 32])]
        return graph.to_model()

    return build_network
