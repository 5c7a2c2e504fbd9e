"""The CUDA back end: onnxruntime's provider, with one session for each of a few input shapes.

The provider replans every convolution whenever a session's input shape changes, which takes
far longer than the inference. Each session therefore receives exactly one shape.
"""

import contextlib
import io
import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from isoface.backends.batching import NamedArrays, get_shape_profile, run_within_profile
from isoface.backends.errors import CLOSED_MESSAGE, INSTALL_HINT, BackendError, format_one_line
from isoface.backends.onnx_runner import open_session
from isoface.backends.padding import list_fixed_shapes, run_padded
from isoface.backends.precision import GraphVariant, list_variants, open_first_valid
from isoface.backends.protocol import Runner
from isoface.backends.validation import check_agreement, make_test_images
from isoface.errors import IsofaceError
from isoface.models import Pack
from isoface.models.onnx_runtime import import_onnxruntime

log = logging.getLogger(__name__)

PROVIDER = "CUDAExecutionProvider"
_PROVIDER_OPTIONS = {
    "cudnn_conv_algo_search": "HEURISTIC",  # the default benchmarks every algorithm at startup
    "arena_extend_strategy": "kSameAsRequested",  # the default rounds up to powers of two
}


def is_installed() -> bool:
    return PROVIDER in import_onnxruntime().get_available_providers()


class _Session:
    def __init__(self, graph: Path, thread_count: int) -> None:
        self._session = open_session(graph, thread_count, PROVIDER, _PROVIDER_OPTIONS)
        # By default, onnxruntime falls back to the CPU when CUDA fails, at startup or in a run.
        self._session.disable_fallback()
        if PROVIDER not in self._session.get_providers():
            raise BackendError("onnxruntime cannot start CUDA or cuDNN", INSTALL_HINT)
        self._output_names = [output.name for output in self._session.get_outputs()]

    def __call__(self, inputs: NamedArrays) -> NamedArrays:
        try:
            outputs = self._session.run(self._output_names, inputs)
        except Exception as error:  # onnxruntime's exceptions have no narrower base class
            raise BackendError(f"onnxruntime failed on CUDA ({format_one_line(error)})") from error
        return dict(zip(self._output_names, outputs, strict=True))


class CudaRunner:
    def __init__(self, variant: GraphVariant, thread_count: int) -> None:
        self.variant, self.warmup_shapes = variant, list_fixed_shapes(variant.spec)
        self._profile = get_shape_profile(variant.spec)._replace(max=self.warmup_shapes[-1])
        graph = variant.prepare_graph()
        self._sessions = {shape: _Session(graph, thread_count) for shape in self.warmup_shapes}
        for shape in self.warmup_shapes:
            self.run({"image": make_test_images(shape)})
        # A provider that initializes can still lack kernels for this GPU.
        check_agreement(self, variant.reference, [self._profile.opt])

    def run(self, inputs: Mapping[str, NDArray[Any]]) -> NamedArrays:
        if not (sessions := self._sessions):
            raise IsofaceError(CLOSED_MESSAGE)
        return run_within_profile(
            self._profile, lambda batch: run_padded(sessions, batch["image"]), inputs
        )

    def close(self) -> None:
        self._sessions = {}


class CudaBackend:
    name = "cuda"

    def __init__(self, thread_count: int) -> None:
        if not is_installed():
            raise BackendError("The cuda back end needs onnxruntime-gpu", INSTALL_HINT)
        _preload_cuda_libraries()
        self._thread_count = thread_count

    def open(self, pack: Pack, role: str) -> Runner:
        variants = list_variants(pack, role)
        return open_first_valid(variants, lambda variant: CudaRunner(variant, self._thread_count))


def _preload_cuda_libraries() -> None:
    """CUDA and cuDNN from NVIDIA's wheels are not on the loader's path. Needs onnxruntime 1.21."""
    if preload := getattr(import_onnxruntime(), "preload_dlls", None):
        with contextlib.redirect_stdout(io.StringIO()) as output:  # stdout is for results
            preload()
        if output.getvalue():
            log.debug("onnxruntime: %s", format_one_line(output.getvalue()))
