"""The single thread that creates, uses and frees every GPU object of a process.

A CUDA context is current in one thread only, pycuda cannot free an object from another, and it
aborts a process that exits with a context still current.
"""

import atexit
import functools
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import ExitStack
from queue import SimpleQueue
from typing import Any, TypeVar

from isoface.backends.errors import DIAGNOSE_HINT, BackendError, format_one_line
from isoface.backends.tensorrt.device import load_device

T = TypeVar("T")


class GpuThread:
    """`resources` holds the GPU objects, each with a `close` method. Only jobs may access it."""

    def __init__(self) -> None:
        self.resources: dict[object, Any] = {}
        self._jobs: SimpleQueue[tuple[Callable[[], Any], Future[Any]] | None] = SimpleQueue()
        self._is_accepting, self._lock = True, threading.Lock()
        self._context = ExitStack()
        # Python joins non-daemon threads before it runs `atexit`, which stops this thread.
        self._thread = threading.Thread(target=self._process_jobs, name="isoface-gpu", daemon=True)
        self._thread.start()
        atexit.register(self.stop)
        try:
            self.run_sync(self._enter_context)
        except BackendError:
            self.stop()
            raise

    def _enter_context(self) -> None:
        context = load_device().handle.retain_primary_context()  # TensorRT uses this context
        self._context.callback(context.detach)
        context.push()
        self._context.callback(context.pop)

    def _process_jobs(self) -> None:
        with self._context:
            while job := self._jobs.get():
                _run_job(*job)
            for key in list(self.resources):
                _run_job(functools.partial(self._close_resource, key), Future())

    def run_sync(self, function: Callable[[], T]) -> T:
        """Run `function` in the GPU thread and wait. Its result must reference no GPU object."""
        if future := self._submit_job(function):
            return future.result()
        raise BackendError(
            "The GPU thread is not running, because this process was forked or is exiting",
            "start worker processes with 'spawn'",
        )

    def _submit_job(self, function: Callable[[], T]) -> Future[T] | None:
        future: Future[T] = Future()
        with self._lock:
            if not (self._is_accepting and self._thread.is_alive()):
                return None
            self._jobs.put((function, future))
        return future

    def free_resource(self, key: object) -> None:
        if future := self._submit_job(lambda: self._close_resource(key)):
            future.result()

    def free_resource_async(self, key: object) -> None:
        """Lock-free, so the garbage collector may call it from any thread."""
        self._jobs.put((lambda: self._close_resource(key), Future()))

    def _close_resource(self, key: object) -> None:
        if key in self.resources:
            self.resources.pop(key).close()

    def stop(self) -> None:
        with self._lock:
            self._is_accepting = False
            self._jobs.put(None)
        self._thread.join()


def _run_job(function: Callable[[], T], future: Future[T]) -> None:
    try:
        future.set_result(function())
        return
    except BackendError as error:
        cause, hint = error.cause, error.hint
    except Exception as error:  # the future must be resolved, or the caller blocks forever
        cause, hint = f"The GPU failed ({format_one_line(error)})", DIAGNOSE_HINT
    # A new error, because the original's traceback would leak GPU objects to the caller's thread.
    future.set_exception(BackendError(cause, hint))


_start_lock = threading.Lock()
_get_cached_thread = functools.cache(GpuThread)


def get_gpu_thread() -> GpuThread:
    with _start_lock:
        load_device()
        return _get_cached_thread()
