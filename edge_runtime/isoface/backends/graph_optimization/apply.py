"""Apply graph passes by name."""

import onnx

from isoface.backends.graph_optimization import blocks, folding, int8, prelu
from isoface.models.convert.graph import Graph

GRAPH_PASSES = {
    graph_pass.__name__: graph_pass
    for graph_pass in (
        folding.fold_batch_norms,
        folding.fold_preprocessing,
        blocks.merge_heads,
        blocks.split_padded_shortcuts,
        int8.quantize_dense,
        int8.quantize_pointwise,
        int8.quantize_pointwise_full_range,
        prelu.rewrite_prelus,
    )
}


def write_optimized(output_path: str, portable_path: str, *pass_names: str) -> None:
    graph = Graph.from_model(onnx.load(portable_path))
    if not graph.has_subgraphs:
        for name in pass_names:
            GRAPH_PASSES[name](graph)
    onnx.save(graph.to_model(), output_path)
