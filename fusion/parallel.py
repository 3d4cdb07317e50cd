"""A small thread pool. Most of OpenCV's arithmetic is single-threaded, and all of it releases the GIL."""

import contextlib
import itertools
import operator
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar
from functools import cache
from typing import TypeVar

import cv2

_MAX_THREAD_COUNT = 4
_PIXELS_PER_THREAD = 150_000
_WAKE_UP_PIXEL_COUNT = 30_000
"""The cost, in pixels of a typical kernel, of waking an idle worker and of being woken by it."""
_thread_count = ContextVar("thread_count", default=0)
"""If it is not 0, it replaces OpenCV's thread count, whose query releases the GIL."""
T = TypeVar("T")
R = TypeVar("R")


@cache
def _get_executor(process_id: int, thread_count: int) -> ThreadPoolExecutor:
    """Return the workers that, with the caller, occupy `thread_count` cores. A forked child inherits no threads.

    In nested calls, more workers would only compete for the cores, so a worker's own calls use half of the count.
    """
    return ThreadPoolExecutor(thread_count - 1, initializer=_thread_count.set, initargs=(thread_count // 2,))


def _get_thread_count() -> int:
    return min(_thread_count.get() or max(cv2.getNumThreads(), 1), _MAX_THREAD_COUNT)


@contextlib.contextmanager
def divide_thread_count(divisor: int) -> Iterator[None]:
    """Divide the cores that this module uses by `divisor`, for the calling thread only."""
    token = _thread_count.set(max((_thread_count.get() or cv2.getNumThreads()) // divisor, 1))
    try:
        yield
    finally:
        _thread_count.reset(token)


@contextlib.contextmanager
def limit_thread_count(count: int) -> Iterator[None]:
    """Limit each operation of this module and of OpenCV to `count` threads. The limit is process-wide."""
    previous_count = cv2.getNumThreads()
    cv2.setNumThreads(count)
    try:
        yield
    finally:
        cv2.setNumThreads(previous_count)


def map_in_parallel(function: Callable[[T], R], items: Sequence[T]) -> list[R]:
    """Return `function(item)` for each of `items`, in order.

    The calling thread also processes items, and never waits for a worker that has not started, so calls can be nested.
    """
    thread_count = _get_thread_count()
    worker_count = min(thread_count, len(items)) - 1
    if worker_count < 1:
        return list(map(function, items))
    pending_items = iter(enumerate(items))
    results: dict[int, R] = {}

    def process_pending_items() -> None:
        for index, item in pending_items:
            results[index] = function(item)

    executor = _get_executor(os.getpid(), thread_count)
    futures = [executor.submit(process_pending_items) for _ in range(worker_count)]
    process_pending_items()
    for future in futures:
        if not future.cancel():
            future.result()
    return [results[index] for index in range(len(items))]


def run_concurrently(first: Callable[[], T], second: Callable[[], R]) -> tuple[T, R]:
    """Return `(first(), second())`, computed in parallel if a worker thread is idle."""
    return tuple(map_in_parallel(operator.call, [first, second]))  # type: ignore[return-value]


def run_in_row_bands(
    kernel: Callable[..., None], arguments: Sequence[object], row_count: int, pixel_count: int
) -> None:
    """Call `kernel(*arguments, top, bottom)` in parallel, on disjoint row ranges that cover 0..`row_count`.

    `pixel_count` estimates the total cost, in pixels of a typical kernel, and determines the number of threads.
    """
    band_count = min(_get_thread_count(), 1 + pixel_count // _PIXELS_PER_THREAD)
    if band_count == 1:
        return kernel(*arguments, 0, row_count)

    # The calling thread's band is larger, so that it does not have to sleep until the others are complete.
    head_start = row_count * _WAKE_UP_PIXEL_COUNT // pixel_count
    ends = [head_start + (row_count - head_start) * (index + 1) // band_count for index in range(band_count)]
    map_in_parallel(lambda rows: kernel(*arguments, *rows), list(itertools.pairwise([0, *ends])))
