"""Precision conversions and their validation, on small networks."""

import numpy as np
import onnx
import pytest
from onnxruntime.transformers.float16 import convert_float_to_float16

from isoface.backends.graph_optimization.fp16 import (
    convert_to_fp16,
    count_fp16_layers,
    simulate_fp16_rounding,
)
from isoface.backends.graph_optimization.layers import (
    fold_batch_norm_statistics,
    run_per_image,
    sort_topologically,
)
from isoface.models.convert.graph import Graph
from isoface_export.export.precision import int8
from isoface_export.export.precision.equalization import equalize_channels
from isoface_export.export.validation import ReferenceOutputs


def measure_errors(original, model, images):
    return {
        d.measure: d.value
        for d in ReferenceOutputs("embedder", original, images).measure_deviations(model)
    }


def edit_weights(model, op, edit):
    graph = Graph.from_model(model)
    name = next(node for node in graph.nodes if node.op == op).inputs[1]
    graph.weights[name] = edit(graph.weights[name].copy())
    return graph.to_model()


def test_folding_and_equalization_preserve_outputs(make_network, images):
    assert (
        measure_errors(
            make_network(),
            equalize_channels(fold_batch_norm_statistics(make_network()), images),
            images,
        )["direction"]
        < 1e-5
    )


def test_equalization_reduces_int8_error(make_network, images, monkeypatch):
    channel_scales = np.float32([1] * 7 + [5])[:, None, None, None]
    graph = Graph.from_model(make_network())
    first, depthwise, _ = (node.inputs[1] for node in graph.nodes if node.op == "Conv")
    graph.weights[first] = graph.weights[first] * channel_scales
    graph.weights[depthwise] = graph.weights[depthwise] / channel_scales
    imbalanced = graph.to_model()

    def measure_int8_error():
        model = int8.convert_to_int8(imbalanced, "embedder", images)
        assert int8.count_int8_layers(model) == 4
        return measure_errors(imbalanced, model, images)["direction"]

    equalized_error = measure_int8_error()
    monkeypatch.setattr(int8, "equalize_channels", lambda model, _: model)
    assert equalized_error < 0.8 * measure_int8_error()


def test_norm_only_deviation_is_detected(make_network, images):
    actual = measure_errors(
        make_network(), edit_weights(make_network(), "Gemm", lambda weights: weights * 1.1), images
    )
    assert actual == pytest.approx({"direction": 0, "length": 0.1}, abs=1e-5)


def test_fp16_converts_every_layer_and_keeps_float32_outputs(make_network, images):
    model = convert_to_fp16(fold_batch_norm_statistics(make_network()), "embedder", images)
    assert count_fp16_layers(model) == 4
    assert next(run_per_image(model, images))["embedding"].dtype == np.float32
    assert (
        1e-5
        < measure_errors(make_network(), simulate_fp16_rounding(model), images)["direction"]
        < 5e-3
    )


def test_fp16_overflow_is_detected_and_avoided(make_network, images):
    original = make_network(gain=3e4)
    amplified = edit_weights(original, "Conv", lambda weights: weights * 20)
    naive = Graph.from_model(
        convert_float_to_float16(fold_batch_norm_statistics(amplified), keep_io_types=True)
    )
    naive.nodes = sort_topologically(naive.nodes)
    deviations = ReferenceOutputs("embedder", amplified, images).measure_deviations(
        simulate_fp16_rounding(naive.to_model())
    )
    assert [deviation.limit_ratio for deviation in deviations] == [np.inf, np.inf]

    converted = convert_to_fp16(fold_batch_norm_statistics(amplified), "embedder", images)
    onnx.checker.check_model(converted, full_check=True)
    assert count_fp16_layers(converted) == 3
    assert measure_errors(amplified, simulate_fp16_rounding(converted), images)["direction"] < 5e-3


def test_int8_is_symmetric_and_leaves_a_sensitive_layer_in_float(make_network, images):
    # One large input channel, which the last layer ignores, takes up the entire INT8 range.
    graph = Graph.from_model(make_network())
    norm, dense = (n for n in graph.nodes if n.op in ("BatchNormalization", "Gemm"))
    graph.weights[norm.inputs[2]] = np.float32([5000] + [0] * 7)
    graph.weights[dense.inputs[1]] = graph.weights[dense.inputs[1]] * (np.arange(200) >= 25)
    original = graph.to_model()
    model = int8.convert_to_int8(original, "embedder", images)
    result = Graph.from_model(model)
    assert int8.count_int8_layers(model) == 3
    assert result.get_producer(dense.output).inputs == dense.inputs
    zero_points = [
        result.weights[n.inputs[2]] for n in result.nodes if n.op.endswith("uantizeLinear")
    ]
    assert [(zero_point.dtype, zero_point.any()) for zero_point in zero_points] == [
        (np.int8, False)
    ] * 9
    assert measure_errors(original, model, images)["direction"] < 0.05
