"""The CPU back end: onnxruntime, on graphs optimized for this CPU."""

import functools
import platform
from dataclasses import dataclass
from pathlib import Path

from isoface.backends.batching import get_model_spec
from isoface.backends.onnx_runner import OnnxRunner
from isoface.backends.protocol import Runner
from isoface.errors import IsofaceError
from isoface.models import ModelSpec, Pack
from isoface.models.cache import invalidate_checksum, read_text_or_empty
from isoface.models.graph_cache import get_or_build_graph
from isoface.models.manifest import read_built_in_manifest

# Increment when a pass in isoface.backends.graph_optimization changes its output.
_OPTIMIZATION_VERSION = 2


@dataclass(frozen=True)
class CpuFeatures:
    has_int8_kernels: bool  # onnxruntime multiplies 8-bit integers faster than floats
    has_int8_dot_product: bool  # and accumulates them in 32 bits, so that no sum saturates


@functools.cache
def detect_cpu_features() -> CpuFeatures:
    flags = set(read_text_or_empty(Path("/proc/cpuinfo")).split())
    has_dot_product = not flags.isdisjoint({"avx512_vnni", "avx_vnni", "asimddp"})
    is_x86_64 = platform.machine().lower() in ("x86_64", "amd64")
    return CpuFeatures(is_x86_64 or has_dot_product, has_dot_product)


def select_graph_passes(spec: ModelSpec, cpu_features: CpuFeatures) -> list[str]:
    """The GRAPH_PASSES keys that speed up `spec`'s model, in execution order."""
    if spec.exported and spec.exported.precision != "fp32":
        return []  # the passes assume float32, and would move the rounding points
    standard_models = read_built_in_manifest("standard").models
    if spec.source_sha256 == standard_models["detector"].sha256:
        return ["fold_preprocessing", "merge_heads"]
    if spec.source_sha256 == standard_models["landmarks"].sha256:
        return ["fold_preprocessing", "split_padded_shortcuts", "rewrite_prelus"]
    if spec.kind != "embedder":
        return []
    pass_names = ["fold_batch_norms", "fold_preprocessing"]
    # Quantize only the model whose accuracy loss was measured on real faces, never an export.
    if spec.sha256 == standard_models["embedder"].sha256 and cpu_features.has_int8_kernels:
        is_full_range = cpu_features.has_int8_dot_product
        pointwise_pass = "quantize_pointwise_full_range" if is_full_range else "quantize_pointwise"
        pass_names += ["quantize_dense", pointwise_pass]
    return [*pass_names, "rewrite_prelus"]


def prepare_optimized_graph(pack: Pack, role: str, cpu_features: CpuFeatures) -> Path:
    spec = get_model_spec(pack, role)
    pass_names = select_graph_passes(spec, cpu_features)
    if not pass_names:
        return pack.graph(role)
    return get_or_build_graph(
        spec.file,
        (_OPTIMIZATION_VERSION, pack.get_graph_key(role), pass_names),
        "isoface.backends.graph_optimization.apply:write_optimized",
        lambda: (pack.graph(role), *pass_names),
        "Optimizing",
    )


@dataclass(frozen=True)
class CpuBackend:
    thread_count: int
    name = "cpu"

    def open(self, pack: Pack, role: str) -> Runner:
        graph = prepare_optimized_graph(pack, role, detect_cpu_features())
        try:
            return OnnxRunner(graph, self.thread_count)
        except IsofaceError:
            invalidate_checksum(graph)  # disk corruption does not change a file's timestamps
            return OnnxRunner(
                prepare_optimized_graph(pack, role, detect_cpu_features()), self.thread_count
            )
