"""onnxruntime session creation, and the CPU Runner."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from isoface.backends.batching import NamedArrays, run_in_batches
from isoface.backends.errors import CLOSED_MESSAGE, BackendError, format_one_line
from isoface.errors import IsofaceError, report_out_of_memory
from isoface.models.onnx_runtime import import_onnxruntime

_LOG_SEVERITY_FATAL = 4  # errors are also raised as exceptions
_ARENA_SHRINK_THRESHOLD_BYTES = 1280 * 736 * 3  # the arena is shrunk after a larger input


def open_session(
    graph: Path,
    thread_count: int,
    provider: str,
    provider_options: Mapping[str, str],
    *,
    disable_qdq_fusion: bool = False,
) -> Any:
    """With `disable_qdq_fusion`, INT8 layers round their values but accumulate in float32."""
    onnxruntime = import_onnxruntime()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = thread_count
    options.inter_op_num_threads = 1
    options.log_severity_level = _LOG_SEVERITY_FATAL
    # A memory pattern allocates one more block per input size, and saves no time here.
    options.enable_mem_pattern = False
    # Idle worker threads must not spin: other processes need the cores between frames.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    options.add_session_config_entry("session.disable_quant_qdq", str(int(disable_qdq_fusion)))
    try:
        return onnxruntime.InferenceSession(
            str(graph),
            options,
            providers=[(provider, dict(provider_options))],
            enable_fallback=False,
        )
    except Exception as error:  # onnxruntime's exceptions have no narrower base class
        raise BackendError(
            f"onnxruntime cannot load {graph.name} ({format_one_line(error)})",
            "upgrade onnxruntime",
        ) from error


class OnnxRunner:
    def __init__(self, graph: Path, thread_count: int, *, disable_qdq_fusion: bool = False) -> None:
        self._session = open_session(
            graph, thread_count, "CPUExecutionProvider", {}, disable_qdq_fusion=disable_qdq_fusion
        )
        self._output_names = [output.name for output in self._session.get_outputs()]
        self._shrink_options = import_onnxruntime().RunOptions()
        self._shrink_options.add_run_config_entry("memory.enable_memory_arena_shrinkage", "cpu:0")

    def run(self, inputs: Mapping[str, NDArray[Any]]) -> NamedArrays:
        # Batching is no faster on a CPU. Batch size 1 bounds the memory, and keeps the INT8
        # ranges, and therefore the outputs, independent of the other images.
        return run_in_batches(self._run_batch, inputs, 1)

    def _run_batch(self, inputs: NamedArrays) -> NamedArrays:
        if self._session is None:
            raise IsofaceError(CLOSED_MESSAGE)
        is_large = sum(array.nbytes for array in inputs.values()) > _ARENA_SHRINK_THRESHOLD_BYTES
        try:
            with report_out_of_memory():
                outputs = self._session.run(
                    self._output_names, inputs, self._shrink_options if is_large else None
                )
        except IsofaceError:
            raise
        except Exception as error:  # onnxruntime's exceptions have no narrower base class
            raise BackendError(f"onnxruntime failed ({format_one_line(error)})") from error
        return dict(zip(self._output_names, outputs, strict=True))

    def close(self) -> None:
        self._session = None
