import threading
import time

import cv2
import pytest

from fusion.batch.executor import ItemOutcome, iterate_outcomes, process_items
from fusion.errors import InputError

for_each_worker_count = pytest.mark.parametrize("worker_count", [1, 3])


def _reject_odd_number(number):
    if number % 2:
        raise InputError(f"{number} is odd", "expected an even number")


@for_each_worker_count
def test_error_lines_are_ordered_and_deduplicated(worker_count):
    expected = ["1 is odd", "expected an even number", "3 is odd"]
    assert process_items(_reject_odd_number, range(5), worker_count=worker_count) == expected
    assert process_items(_reject_odd_number, [], worker_count=worker_count) == []


@for_each_worker_count
def test_progress_callback_counts_failed_and_successful_items(worker_count):
    calls = []
    process_items(_reject_odd_number, range(3), worker_count=worker_count, on_progress=lambda *args: calls.append(args))
    assert calls == [(1, 3), (2, 3), (3, 3)]


@for_each_worker_count
def test_cancellation_skips_pending_items_and_restores_thread_count(worker_count):
    started = []
    thread_count = cv2.getNumThreads()

    def process_item(item):
        started.append(item)
        time.sleep(0.05 if item else 0)

    assert process_items(process_item, range(200), worker_count=worker_count, is_cancelled=lambda: True) == []
    assert len(started) < 200
    assert cv2.getNumThreads() == thread_count


def test_single_worker_runs_lazily_in_calling_thread():
    threads = []
    outcomes = iterate_outcomes(lambda _: threads.append(threading.current_thread()), range(3), worker_count=1)
    assert not threads
    assert next(outcomes) == ItemOutcome(0)
    outcomes.close()
    assert threads == [threading.current_thread()]


@for_each_worker_count
def test_unexpected_exception_propagates(worker_count):
    with pytest.raises(ZeroDivisionError):
        process_items(lambda number: 1 / number, range(3), worker_count=worker_count)
