"""A bounded pool of memory blocks for image-sized arrays.

The C allocator returns large freed blocks to the operating system, so each new array causes page faults, which would
take a quarter of the time of a fusion. A block returns to the pool only when the last view of its array is destroyed,
so live arrays never overlap.
"""

import math
import os
import sys
import threading
from collections.abc import Callable, Sequence
from functools import cache, lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from fusion.parallel import run_in_row_bands

MAX_POOL_BYTES = 128 * 2**20
"""The maximum total size of the idle blocks."""
MAX_BLOCK_BYTES = MAX_POOL_BYTES // 2
MIN_BLOCK_BYTES = 2**19
"""Smaller arrays caused no page faults in repeated fusions, and pooling them cost 4% of the time at 640 x 480."""
_COPIED_BYTES_PER_PIXEL = 12
"""The number of bytes whose copy takes as long as one pixel in the image kernels."""


class _Block(NamedTuple):
    memory: np.ndarray
    address: int


class _BlockPool:
    """Idle blocks by size. The size that was released least recently is evicted first.

    No method waits for the lock, because the garbage collector can call `release` in a thread that already holds it.
    While the lock is held, other calls bypass the pool.
    """

    def __init__(self) -> None:
        self.idle_bytes = 0
        self._blocks_by_size: dict[int, list[_Block]] = {}
        self._lock = threading.Lock()

    def acquire(self, size: int) -> _Block:
        """Return the most recently released block of `size` bytes, or a new one."""
        if self._lock.acquire(False):
            try:
                if size in self._blocks_by_size:
                    return self._pop_block(size)
            finally:
                self._lock.release()
        memory = np.empty(size, np.uint8)
        return _Block(memory, memory.ctypes.data)

    def release(self, block: _Block) -> None:
        """Store `block` for reuse, and evict blocks until at most MAX_POOL_BYTES are idle."""
        if not self._lock.acquire(False):
            return
        try:
            size = block.memory.size
            blocks = self._blocks_by_size.pop(size, [])
            blocks.append(block)
            self._blocks_by_size[size] = blocks
            self.idle_bytes += size
            while self.idle_bytes > MAX_POOL_BYTES:
                self._pop_block(next(iter(self._blocks_by_size)))
        finally:
            self._lock.release()

    def _pop_block(self, size: int) -> _Block:
        blocks = self._blocks_by_size[size]
        block = blocks.pop()
        if not blocks:
            del self._blocks_by_size[size]
        self.idle_bytes -= size
        return block


class _BlockOwner:
    """The `base` object of a pooled array. Every view keeps it alive, and its finalizer releases the block."""

    __slots__ = ("__array_interface__", "_block", "_pool")

    def __init__(self, pool: _BlockPool, block: _Block, interface: dict[str, Any]) -> None:
        self._pool = pool
        self._block = block
        self.__array_interface__ = {**interface, "data": (block.address, False)}

    def __del__(self, is_finalizing: Callable[[], bool] = sys.is_finalizing) -> None:
        if not is_finalizing():  # At exit, this module's globals may already be None.
            self._pool.release(self._block)


@cache
def _get_pool(process_id: int) -> _BlockPool:
    """Return the pool of one process. A forked child may inherit its parent's pool with the lock held."""
    return _BlockPool()


@lru_cache(512)
def _compute_layout(shape: int | tuple[int, ...], dtype: np.dtype[Any]) -> tuple[int, dict[str, Any]]:
    """Return an array's block size in bytes, or 0 if it is not pooled, and its array interface without the address."""
    dimensions = tuple(np.atleast_1d(shape).tolist())
    size = math.prod(dimensions) * dtype.itemsize
    if not MIN_BLOCK_BYTES <= size <= MAX_BLOCK_BYTES or dtype.kind not in "biufc":
        return 0, {}
    granularity = 1 << (size.bit_length() - 4)  # Similar sizes use the same blocks, with at most 1/8 unused.
    return size + -size % granularity, {"version": 3, "shape": dimensions, "typestr": dtype.str}


def allocate_array(shape: int | Sequence[int], dtype: DTypeLike = float) -> np.ndarray:
    """Return an uninitialized, writable, C-contiguous array as `np.empty` does, in reused memory where possible.

    Args:
        shape: the array's dimensions.
        dtype: the element type. Only boolean and numeric arrays of MIN_BLOCK_BYTES to MAX_BLOCK_BYTES are pooled.
    """
    block_size, interface = _compute_layout(tuple(shape) if isinstance(shape, list) else shape, np.dtype(dtype))
    if not block_size:
        return np.empty(shape, dtype)
    pool = _get_pool(os.getpid())
    return np.asarray(_BlockOwner(pool, pool.acquire(block_size), interface))


def allocate_like(array: np.ndarray, dtype: DTypeLike | None = None) -> np.ndarray:
    """Return `allocate_array` with the shape of `array`, and with its dtype unless `dtype` is given."""
    return allocate_array(array.shape, array.dtype if dtype is None else dtype)


def copy_array(array: np.ndarray) -> np.ndarray:
    """Return a C-contiguous copy of `array`, in memory from `allocate_array`."""
    copy = allocate_like(array)

    def copy_rows(top: int, bottom: int) -> None:
        np.copyto(copy[top:bottom], array[top:bottom])

    run_in_row_bands(copy_rows, (), len(copy), copy.nbytes // _COPIED_BYTES_PER_PIXEL)
    return copy
