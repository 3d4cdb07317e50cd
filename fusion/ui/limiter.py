"""Concurrency limits. Each request type has a limiter, so that slow requests never occupy the slots of fast ones."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from fusion.errors import InputError

_WAIT_INTERVAL_SECONDS = 0.2


class ServerBusyError(InputError):
    """A limiter's queue is full."""


class Limiter:
    """Runs `slot_count` requests concurrently, queues `queue_size` more, and rejects the rest."""

    def __init__(self, slot_count: int, queue_size: int) -> None:
        self.capacity = slot_count + queue_size
        self._running = threading.Semaphore(slot_count)
        self._admitted = threading.Semaphore(self.capacity)

    @contextmanager
    def acquire_slot(self, on_wait: Callable[[], None] | None = None) -> Iterator[None]:
        """Acquire a slot, blocking until one is free, or raise `ServerBusyError` if the queue is full.

        `on_wait` is called periodically while blocking. An exception from it removes the request from the queue.
        """
        if not self._admitted.acquire(blocking=False):
            raise ServerBusyError("The server is busy: the request queue is full. Try again later")
        try:
            while not self._running.acquire(timeout=_WAIT_INTERVAL_SECONDS if on_wait else None):
                assert on_wait
                on_wait()
            try:
                yield
            finally:
                self._running.release()
        finally:
            self._admitted.release()


class ModelLimiters(NamedTuple):
    preview: Limiter
    full_size: Limiter
    batch: Limiter
    """Held for a whole batch. Each of its scenes also acquires a `full_size` slot."""
    video: Limiter
    """Held for a whole render."""


DECODING = Limiter(2, 32)
"""For reading files at full size for a thumbnail or a preview."""
VIDEO_ANALYSIS = Limiter(2, 16)
"""For opening videos, and estimating their time offset and alignment for a preview."""
DRAFTS = Limiter(2, 16)
"""For the small first previews of the slow models, which must not wait for the larger ones."""
REAL_TIME_LIMITERS = ModelLimiters(
    preview=Limiter(4, 32), full_size=Limiter(2, 64), batch=Limiter(1, 8), video=Limiter(2, 8)
)
SLOW_LIMITERS = ModelLimiters(
    preview=Limiter(1, 16), full_size=Limiter(1, 64), batch=Limiter(1, 8), video=Limiter(1, 4)
)
"""The models of both tasks share these two, by `ModelSpec.is_real_time`."""
_LIMITERS = DECODING, VIDEO_ANALYSIS, DRAFTS, *REAL_TIME_LIMITERS, *SLOW_LIMITERS
THREAD_COUNT = 40 + sum(limiter.capacity for limiter in _LIMITERS)
"""A waiting request blocks a thread, so Gradio gets one for each, in addition to its default of 40."""
