"""The gallery thread, which performs the writes that frames trigger."""

import logging
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait

from isoface.errors import IsofaceError

_log = logging.getLogger(__name__)


class GalleryWorker:
    """Runs jobs in order, on a thread that the first job starts, or inline if `is_inline`."""

    def __init__(self, is_inline: bool) -> None:
        self._executor = None if is_inline else ThreadPoolExecutor(1, "isoface-gallery")
        self._lock = threading.Lock()
        self._pending: dict[str, Future[None]] = {}
        self._logged_warnings: set[str] = set()

    def submit_job(self, name: str, job: Callable[[], object]) -> None:
        """Queue `job`, unless one called `name` is pending. Its errors are logged under `name`."""
        if self._executor is None:
            self._run_job(name, job)
            return
        with self._lock:
            if name not in self._pending:
                try:
                    self._pending[name] = self._executor.submit(self._run_job, name, job)
                except RuntimeError as error:  # closed, or the interpreter is exiting
                    self.warn_once(f"{name} was skipped", error)

    def flush(self) -> None:
        with self._lock:
            futures = list(self._pending.values())
        wait(futures)

    def close(self) -> None:
        """Finish the queued jobs and end the thread."""
        if self._executor:
            self._executor.shutdown()

    def warn_once(self, consequence: str, error: Exception) -> None:
        if (message := f"{consequence}. {error}") not in self._logged_warnings:
            self._logged_warnings.add(message)
            _log.warning(message)

    def _run_job(self, name: str, job: Callable[[], object]) -> None:
        try:
            job()
        except IsofaceError as error:
            self.warn_once(f"{name} was skipped", error)
        except Exception:
            _log.exception("%s failed.", name)
        finally:
            with self._lock:
                self._pending.pop(name, None)
