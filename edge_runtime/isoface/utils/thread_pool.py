"""An ordered parallel map with bounded memory, in which one item's error does not end the rest."""

from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

Item = TypeVar("Item")
Output = TypeVar("Output")


def submit_in_order(
    function: Callable[[Item], Output], items: Iterable[Item], worker_count: int
) -> Generator[Future[Output], None, None]:
    """Yield one future per item, submitting ahead of the consumer. Closing cancels the rest."""
    pool, pending = ThreadPoolExecutor(worker_count), deque[Future[Output]]()
    try:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > 2 * worker_count:
                yield pending.popleft()
        yield from pending
    finally:
        pool.shutdown(cancel_futures=True)
