"""Exact quantiles of small float32 arrays in Numba, by a binary search whose passes are vectorized."""

import numpy as np
from numpy import float32, int32, ndarray

from fusion.ops.jit import ZERO, compile_helper, compile_kernel

_MAGNITUDE_BITS = int32(2**31 - 1)


@compile_helper
def _convert_order(bits: int32) -> int32:
    """Convert between the bits of a float32 and an int32 that has the same order as the float. It is an involution."""
    return int32(bits ^ _MAGNITUDE_BITS) if bits < 0 else bits


@compile_kernel
def select_quantile(values: ndarray, fraction: float) -> float32:
    """Return the nearest-rank quantile of the 1-D float32 `values` that are not NaN, or 0 if there are none."""
    keys = np.empty(len(values), int32)
    count = 0
    for index in range(len(values)):
        value = values[index]
        keys[index] = _convert_order(float32(value).view(int32)) if value == value else _MAGNITUDE_BITS
        count += value == value
    if not count:
        return ZERO
    rank = np.rint(fraction * (count - 1))
    key = -(2**31)
    for bit in range(31, -1, -1):
        candidate = int32(key + (1 << bit))
        lower_count = int32(0)
        for index in range(len(keys)):
            lower_count = np.add(lower_count, int32(keys[index] < candidate))  # `+` would widen it to 64 bits.
        if lower_count <= rank:
            key += 1 << bit
    return int32(_convert_order(int32(key))).view(float32)
