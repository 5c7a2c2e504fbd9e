"""Limits OpenCV's and NumPy's process-wide thread pools while any Recognizer is open.

On images and matrices this small, additional threads only busy-wait.
"""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import cv2
from threadpoolctl import threadpool_limits

_lock = threading.Lock()
_active_limits: list[int] = []  # the thread_count of each open context
_restore_stack = ExitStack()


def _apply_limits() -> None:
    _restore_stack.close()
    if _active_limits:
        _restore_stack.enter_context(threadpool_limits(max(_active_limits), user_api="blas"))
        _restore_stack.callback(cv2.setNumThreads, cv2.getNumThreads())
        cv2.setNumThreads(max(_active_limits))


@contextmanager
def limit_threads(thread_count: int) -> Iterator[None]:
    """Contexts may exit in any order; the last one restores the original pool sizes."""
    with _lock:
        _active_limits.append(thread_count)
        _apply_limits()
    try:
        yield
    finally:
        with _lock:
            _active_limits.remove(thread_count)
            _apply_limits()
