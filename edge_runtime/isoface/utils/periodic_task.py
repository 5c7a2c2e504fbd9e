"""Calls a method at an interval in a daemon thread, without keeping its object alive."""

import threading
import weakref
from collections.abc import Callable


class PeriodicTask:
    def __init__(self, method: Callable[[], None], interval_seconds: float, name: str) -> None:
        self._method, self._interval_seconds = weakref.WeakMethod(method), interval_seconds
        self._stopped = threading.Event()
        self._thread = threading.Thread(target=self._run_loop, name=name, daemon=True)
        self._thread.start()

    def stop(self) -> None:
        self._stopped.set()
        self._thread.join()

    def _run_loop(self) -> None:
        while not self._stopped.wait(self._interval_seconds) and (method := self._method()):
            method()
            del method
