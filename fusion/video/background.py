"""Run a producer or a consumer in a worker thread, with a bounded queue."""

import contextlib
from collections import deque
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

T = TypeVar("T")


@contextlib.contextmanager
def _create_worker() -> Iterator[ThreadPoolExecutor]:
    """Yield an executor with one thread. On exit, it cancels the queued calls and waits for the running one."""
    executor = ThreadPoolExecutor(1)
    try:
        yield executor
    finally:
        executor.shutdown(cancel_futures=True)


def prefetch_items(items: Generator[T, None, None], queue_length: int) -> Generator[T, None, None]:
    """Yield `items`, none of which is None, computed ahead in a worker thread. Closing the result closes `items`."""
    with contextlib.closing(items), _create_worker() as executor:
        futures = deque(executor.submit(next, items, None) for _ in range(queue_length))
        while (item := futures.popleft().result()) is not None:
            futures.append(executor.submit(next, items, None))
            yield item


@contextlib.contextmanager
def call_in_background(function: Callable[..., object], queue_length: int) -> Iterator[Callable[..., None]]:
    """Yield a function that queues a call of `function`, and blocks while the queue is full.

    The calls run in order, and are complete when the block ends. An exception from one is raised by a later call, or
    at the end of the block.
    """
    futures: deque[Future[object]] = deque()

    def queue_call(*arguments: Any) -> None:
        if len(futures) == queue_length:
            futures.popleft().result()
        futures.append(executor.submit(function, *arguments))

    with _create_worker() as executor:
        yield queue_call
        for future in futures:
            future.result()
