"""Back end selection by name."""

import ctypes
import logging
import sys
from collections.abc import Callable

from isoface.backends import cuda
from isoface.backends.cpu import CpuBackend
from isoface.backends.errors import BackendError
from isoface.backends.protocol import Backend, Runner
from isoface.backends.tensorrt import TensorRtBackend
from isoface.backends.tensorrt.library import find_distribution
from isoface.errors import IsofaceError
from isoface.models import Pack

log = logging.getLogger(__name__)

BACKENDS: dict[str, Callable[[int], Backend]] = {
    "tensorrt": lambda _: TensorRtBackend(),
    "cuda": cuda.CudaBackend,
    "cpu": CpuBackend,
}


def choose_backend(name: str, threads: int) -> Backend:
    """The back end called `name`, or for "auto" the best available one.

    An explicitly named back end has no fallback: it raises here, or when it opens a model.
    """
    if name != "auto" and name not in BACKENDS:
        raise IsofaceError(
            f"Unknown back end {name!r}: set ISOFACE_BACKEND to {', '.join(BACKENDS)} or auto."
        )
    if threads < 1:
        raise IsofaceError(f"threads must be 1 or more, got {threads}.")
    if name == "auto" and (candidates := list_gpu_candidates()):
        return AutoBackend(candidates, threads)
    backend = BACKENDS["cpu" if name == "auto" else name](threads)
    log.info("Back end: %s", backend.name)
    return backend


def has_driver() -> bool:
    try:
        ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return False
    return True


def list_gpu_candidates() -> list[str]:
    """The installed GPU back ends, in order of preference. Imports none of their slow libraries."""
    installed = {"tensorrt": find_distribution() is not None, "cuda": cuda.is_installed()}
    names = [name for name in installed if installed[name]]
    return names if names and has_driver() else []


class AutoBackend:
    """Opens each model on the first candidate that can run it, and falls back to the CPU."""

    def __init__(self, candidates: list[str], thread_count: int) -> None:
        self._candidates, self._thread_count = candidates, thread_count
        self._used_names: list[str] = []

    @property
    def name(self) -> str:
        """The back ends in use, such as "tensorrt+cpu". Before any `open`, the first candidate."""
        return "+".join(dict.fromkeys(self._used_names)) or self._candidates[0]

    def open(self, pack: Pack, role: str) -> Runner:
        for name in self._candidates:
            try:
                return self._open_on_backend(name, pack, role)
            except BackendError as error:
                log.warning("Not using %s for the %s. %s", name, role, error)
        return self._open_on_backend("cpu", pack, role)

    def _open_on_backend(self, name: str, pack: Pack, role: str) -> Runner:
        runner = BACKENDS[name](self._thread_count).open(pack, role)
        self._used_names.append(name)
        log.info("Back end of the %s: %s", role, name)
        return runner
