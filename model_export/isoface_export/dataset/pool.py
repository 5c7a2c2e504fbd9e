"""Running a `JobProcessor`'s jobs in a process pool."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

from tqdm import tqdm

from isoface.errors import IsofaceError
from isoface.utils.thread_limits import limit_threads
from isoface_export.dataset.jobs import JobProcessor

Job = TypeVar("Job")
JobResult = TypeVar("JobResult")

CHUNK_SIZE = 8
MIN_JOBS_PER_WORKER = 32  # fewer do not amortize a process's startup

_processor: JobProcessor


def run_jobs(
    processor: JobProcessor,
    handler: Callable[[JobProcessor, Job], JobResult],
    jobs: Sequence[Job],
    worker_count: int,
    label: str,
) -> list[JobResult]:
    """Returns the results in the order of `jobs`."""
    progress = partial(tqdm, desc=label, total=len(jobs), disable=None, leave=False)
    if (worker_count := min(worker_count, len(jobs) // MIN_JOBS_PER_WORKER)) <= 1:
        local_processor = replace(processor)  # the original loads no model and stays picklable
        with local_processor.resources, limit_threads(1):
            return [handler(local_processor, job) for job in progress(jobs)]
    # A forked child would inherit the locks of onnxruntime's and OpenCV's threads.
    pool = ProcessPoolExecutor(
        worker_count, multiprocessing.get_context("spawn"), _init_worker, (processor,)
    )
    try:
        return list(progress(pool.map(partial(_run_job, handler), jobs, chunksize=CHUNK_SIZE)))
    except BrokenProcessPool:
        raise IsofaceError(
            "A worker process died, possibly out of memory; run again with fewer --workers."
        ) from None
    finally:
        pool.shutdown(cancel_futures=True)


def _init_worker(processor: JobProcessor) -> None:
    global _processor
    _processor = processor
    processor.resources.enter_context(limit_threads(1))
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent decides when to stop
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def _exit_with_parent() -> None:
    """Pool workers would otherwise block forever after the parent is killed."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _run_job(handler: Callable[[JobProcessor, Any], Any], job: Any) -> Any:
    return handler(_processor, job)
