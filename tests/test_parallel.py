import multiprocessing
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from fusion import parallel
from fusion.parallel import map_in_parallel


def compute_triangular_numbers(count):
    return map_in_parallel(lambda n: sum(map_in_parallel(int, range(n + 1))), range(count))


def test_nested_calls_preserve_result_order():
    assert compute_triangular_numbers(40) == [n * (n + 1) // 2 for n in range(40)]


def test_worker_exception_propagates_to_caller():
    with pytest.raises(ZeroDivisionError):
        map_in_parallel(lambda n: 1 / n, range(-20, 20))


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
def test_thread_pool_runs_in_forked_process():
    expected = compute_triangular_numbers(5)
    with multiprocessing.get_context("fork").Pool(1) as child:
        assert child.apply_async(compute_triangular_numbers, [5]).get(30) == expected


def test_divided_thread_count_applies_only_to_the_calling_thread():
    def count_bands():
        bands = []
        parallel.run_in_row_bands(lambda top, bottom: bands.append(top), (), 100, 10**7)
        return len(bands)

    with parallel.limit_thread_count(2), ThreadPoolExecutor(1) as executor:
        with parallel.divide_thread_count(2):
            assert (count_bands(), executor.submit(count_bands).result()) == (1, 2)
        assert count_bands() == 2


@pytest.mark.parametrize("thread_count", [2, 3])
def test_nested_calls_use_at_most_thread_count_threads(thread_count):
    def get_thread_id(_):
        time.sleep(0.002)
        return threading.get_ident()

    with parallel.limit_thread_count(thread_count):
        thread_ids = map_in_parallel(lambda _: map_in_parallel(get_thread_id, range(4)), range(4))
    assert len(set().union(*thread_ids)) <= thread_count


@pytest.mark.parametrize("thread_count", [2, 3, 4])
@pytest.mark.parametrize("pixel_count", [0, 150_000, 450_000, 10**8])
@pytest.mark.parametrize("row_count", [1, 3, 101])
def test_bands_cover_each_row_once(thread_count, pixel_count, row_count):
    rows = []
    with parallel.limit_thread_count(thread_count):
        parallel.run_in_row_bands(lambda top, bottom: rows.extend(range(top, bottom)), (), row_count, pixel_count)
    assert sorted(rows) == list(range(row_count))
