"""The pool of memory blocks."""

import multiprocessing
import os
import pickle
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import pytest

from fusion import buffers
from fusion.buffers import allocate_array, allocate_like

SHAPE = (800, 900)


@pytest.fixture
def pool():
    buffers._get_pool.cache_clear()
    return buffers._get_pool(os.getpid())


def is_block_reused():
    """Return whether a released block is in the pool, and is the memory of the next array."""
    address = allocate_array(SHAPE, np.uint8).ctypes.data
    is_pooled = buffers._get_pool(os.getpid()).idle_bytes > 0
    return is_pooled and allocate_array(SHAPE, np.uint8).ctypes.data == address


@pytest.mark.parametrize("shape", [0, 600_000, np.int64(600_000), (), (0, 5), SHAPE, [3, np.int32(900), 201]])
@pytest.mark.parametrize("dtype", [np.uint8, bool, ">u2", np.float32, object])
def test_array_has_same_layout_as_numpy_empty(shape, dtype):
    actual = allocate_array(shape, dtype)
    expected = np.empty(shape, dtype)
    assert type(actual) is np.ndarray
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    assert actual.flags.carray


def test_released_block_is_reused(pool):
    assert is_block_reused()


@pytest.mark.parametrize("create_view", [lambda array: array[10:].T[::2], np.ravel, memoryview])
def test_view_keeps_block_out_of_pool(pool, create_view):
    view = create_view(allocate_array(SHAPE, np.uint8))
    assert pool.idle_bytes == 0
    assert not np.may_share_memory(view, allocate_array(SHAPE, np.uint8))


def test_idle_bytes_are_bounded(pool):
    arrays = [allocate_array(megabytes * 2**20, np.uint8) for megabytes in range(20, 40)]
    arrays.clear()
    assert 0 < pool.idle_bytes <= buffers.MAX_POOL_BYTES


def test_array_is_valid_as_opencv_destination_and_in_pickle():
    image = np.full(SHAPE, 7, np.uint8)
    destination = allocate_like(image)
    assert cv2.add(image, image, destination) is destination
    assert np.array_equal(pickle.loads(pickle.dumps(destination)), 2 * image)


def test_concurrent_arrays_do_not_overlap(pool):
    def fill_and_verify(value):
        array = allocate_array(SHAPE, np.int32)
        array.fill(value)
        return (array == value).all()

    with ThreadPoolExecutor(4) as executor:
        assert all(executor.map(fill_and_verify, range(100)))


def test_held_lock_does_not_block_allocation_or_release(pool):
    with pool._lock:
        allocate_array(SHAPE, np.uint8).fill(0)
    assert pool.idle_bytes == 0


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
def test_child_forked_with_lock_held_reuses_blocks(pool):
    with pool._lock, multiprocessing.get_context("fork").Pool(1) as child:
        assert child.apply_async(is_block_reused).get(30)
