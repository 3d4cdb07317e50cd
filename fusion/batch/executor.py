"""The batch runner: process items concurrently, and collect each item's input errors without stopping."""

import contextlib
import sys
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from threading import Lock
from typing import NamedTuple, TypeVar

import cv2
from tqdm import tqdm

from fusion.errors import InputError
from fusion.parallel import limit_thread_count
from fusion.runtime import is_out_of_memory
from fusion.text import escape_control_characters

MAX_WORKERS = 4
T = TypeVar("T")


class OutOfMemoryInputError(InputError):
    """A memory allocation failed while a scene was processed."""


@contextlib.contextmanager
def wrap_memory_errors(files: Iterable[object]) -> Iterator[None]:
    """Convert an allocation failure to an `OutOfMemoryInputError` that names `files`."""
    try:
        yield
    except Exception as error:
        if not is_out_of_memory(error):
            raise
        file_names = ", ".join(map(str, files))
        raise OutOfMemoryInputError(f"{file_names}: out of memory; free some memory, or use smaller images") from error


class NotePrinter:
    """A thread-safe printer of deduplicated notes."""

    def __init__(self) -> None:
        self._printed_notes: set[str] = set()
        self._lock = Lock()

    def print_notes(self, notes: Iterable[str]) -> None:
        """Write the `notes` that were not printed before to standard error, above any progress bar."""
        with self._lock:
            for note in notes:
                if note not in self._printed_notes:
                    self._printed_notes.add(note)
                    tqdm.write(escape_control_characters(note), sys.stderr)


class ItemOutcome(NamedTuple):
    """The outcome of processing one item."""

    item_index: int
    error_lines: tuple[str, ...] = ()
    """The lines of the item's `InputError`. Empty if the item succeeded."""
    is_out_of_memory: bool = False


def iterate_outcomes(
    process: Callable[[T], object], items: Sequence[T], *, worker_count: int | None = None
) -> Generator[ItemOutcome, None, None]:
    """Call `process` on each of `items`, and yield one outcome per item.

    Closing the generator cancels the items that have not started, and waits for those that have.

    Args:
        process: an `InputError` that it raises fails only that item. Any other exception cancels the batch and
            propagates. Its return value is ignored.
        items: the arguments of `process`.
        worker_count: the number of threads. Default: OpenCV's thread count, at most `MAX_WORKERS`. With 1, each item
            runs in the calling thread when its outcome is requested, and no process-wide setting changes.

    Yields:
        The outcomes in the order of `items`, except that an item that raises `OutOfMemoryInputError` concurrently
        with others is retried serially after them, since they may have held the memory.
    """

    def process_item(index: int) -> ItemOutcome:
        # Only the message is kept: a traceback would keep the scene's arrays alive.
        try:
            process(items[index])
        except InputError as error:
            return ItemOutcome(index, error.args, isinstance(error, OutOfMemoryInputError))
        return ItemOutcome(index)

    core_count = cv2.getNumThreads()
    worker_count = worker_count or min(MAX_WORKERS, core_count)
    indices = range(len(items))
    if worker_count == 1 or len(items) == 1:
        yield from map(process_item, indices)
        return
    # With enough items for every worker, threads within one item would only contend for the cores.
    threads_per_item = max(1, core_count // worker_count) if len(items) > 2 * worker_count else core_count
    retry_indices = []
    with limit_thread_count(threads_per_item):
        pool = ThreadPoolExecutor(worker_count)
        try:
            for outcome in pool.map(process_item, indices):
                if outcome.is_out_of_memory:
                    retry_indices.append(outcome.item_index)
                else:
                    yield outcome
        finally:
            pool.shutdown(cancel_futures=True)
    yield from map(process_item, retry_indices)


def process_items(
    process: Callable[[T], object],
    items: Sequence[T],
    *,
    worker_count: int | None = None,
    on_progress: Callable[[int, int], object] | None = None,
    is_cancelled: Callable[[], bool] | None = None,
    progress_label: str | None = None,
    show_progress: bool = True,
) -> list[str]:
    """Call `process` on each of `items`, and return the input errors.

    Args:
        process: as for `iterate_outcomes`, which also describes `items` and `worker_count`.
        on_progress: called in the calling thread after each item, with the completed count and the total count.
        is_cancelled: polled after each item. If it returns True, the items that have not started are cancelled.
        progress_label: the prefix of the progress bar.
        show_progress: whether two or more items get a progress bar, if standard error is a terminal.

    Returns:
        The distinct lines of every `InputError`, in the order of `items`. After a cancellation, only those of the
        items that were reported as completed.
    """
    completed: list[ItemOutcome] = []
    has_progress_bar = show_progress and len(items) > 1
    with (
        tqdm(desc=progress_label, total=len(items), unit="pair", disable=None if has_progress_bar else True) as bar,
        contextlib.closing(iterate_outcomes(process, items, worker_count=worker_count)) as outcomes,
    ):
        for outcome in outcomes:
            completed.append(outcome)
            bar.update()
            if on_progress:
                on_progress(len(completed), len(items))
            if is_cancelled and is_cancelled():
                break
    return list(dict.fromkeys(line for outcome in sorted(completed) for line in outcome.error_lines))
