"""Builds a TensorRT plan from an ONNX graph. With TensorRT for RTX, this needs no GPU."""

from pathlib import Path
from typing import Any

from isoface.backends.batching import ShapeProfile
from isoface.backends.errors import BackendError, format_one_line
from isoface.backends.tensorrt.library import TensorRtLibrary

WORKSPACE_BYTES = 1 << 30


class UnsupportedGraphError(BackendError):
    """TensorRT's parser rejects a graph."""


def parse_graph(library: TensorRtLibrary, graph: Path) -> tuple[Any, Any, Any]:
    """The builder, the network, and the parser, which owns the network's weights."""
    trt = library.trt
    try:
        builder = trt.Builder(library.logger)
    except TypeError as error:  # how the bindings report a null builder, as without a GPU
        cause = f"{library.description} cannot create a builder ({library.take_errors()})"
        raise BackendError(cause) from error
    # The graph's tensor types determine the precision.
    flags = 1 << int(trt.NetworkDefinitionCreationFlag.STRONGLY_TYPED)
    network = library.check_result(builder.create_network(flags), "create a network")
    parser = trt.OnnxParser(network, library.logger)
    if not parser.parse_from_file(str(graph)):
        library.take_errors()  # the parser's errors are more specific
        errors = [parser.get_error(index) for index in range(parser.num_errors)]
        causes = dict.fromkeys(f"{e.node_operator()}: {format_one_line(e.desc())}" for e in errors)
        raise UnsupportedGraphError(
            f"{library.description} cannot parse the graph ({'; '.join(causes)})"
        )
    return builder, network, parser


def build_plan(library: TensorRtLibrary, graph: Path, profile: ShapeProfile) -> bytes:
    builder, network, _parser = parse_graph(library, graph)
    optimization_profile = builder.create_optimization_profile()
    optimization_profile.set_shape("image", *profile)
    config = builder.create_builder_config()
    config.add_optimization_profile(optimization_profile)
    config.set_memory_pool_limit(library.trt.MemoryPoolType.WORKSPACE, WORKSPACE_BYTES)
    plan = builder.build_serialized_network(network, config)
    return bytes(library.check_result(plan, "build an engine"))
