"""The Numba kernel of `TemporalFilter`'s pixels. Images and the state are H x CW, and cell maps are h x w float32.

NumPy's functions keep the arithmetic at 16 bits. Operators would widen it to 64, which takes 8 times as long.
"""

import numpy as np
from numpy import float32, int16, int32, ndarray, uint16, uint32

from fusion.ops._grid_kernels import allocate_column_sums, average_cell_row
from fusion.ops._simd import LANE_COUNT, store_vector
from fusion.ops.jit import HALF, ONE, compile_helper, compile_kernel

FRACTION_BITS = 6
"""The state is int16, in gray levels with this many fractional bits."""


@compile_helper
def _repeat_cells(values: ndarray, scale: float32, span: int, repeated: ndarray) -> None:
    """Write each of `values`, times `scale` and rounded, `span` times to the integer row `repeated`."""
    for column in range(len(values)):
        value = int32(np.rint(values[column] * scale))
        for x in range(0, span, LANE_COUNT):  # The next cell overwrites the excess.
            store_vector(repeated, column * span + x, value)


@compile_kernel
def filter_rows(
    image: ndarray,
    state: ndarray,
    retentions: ndarray,
    target_means: ndarray,
    channel_count: int,
    cell_size: int,
    taps: ndarray,
    max_difference: int,
    top: int,
    bottom: int,
) -> None:
    """Move `state` toward `image` in cell rows `top`..`bottom`, and overwrite `image` with it.

    A value keeps the fraction of its difference that `retentions` has for its cell. From half of `max_difference`, in
    gray levels, the retained difference falls again, and reaches 0 at `max_difference`. Each cell of `image` gets
    the offset that makes its mean with `taps` equal to `target_means`, up to 1 level, so that cells are invisible.
    """
    length = image.shape[1]
    span = cell_size * channel_count
    scale = float32(1 << FRACTION_BITS)
    limit = int16(max_difference << FRACTION_BITS)
    retention_row = np.empty(retentions.shape[1] * span + LANE_COUNT, uint16)
    offset_row = np.empty(len(retention_row), int16)
    sums = allocate_column_sums(retentions.shape[1], taps)
    offsets = np.empty(retentions.shape[1], float32)
    for row in range(top, bottom):
        rows = range(row * cell_size, min((row + 1) * cell_size, len(image)))
        _repeat_cells(retentions[row], float32(65535), span, retention_row)
        for y in rows:
            image_row = image[y]
            state_row = state[y]
            for x in range(length):
                level = np.left_shift(int16(image_row[x]), int16(FRACTION_BITS))
                difference = np.subtract(state_row[x], level)
                distance = max(min(abs(difference), np.subtract(limit, abs(difference))), int16(0))
                # The magnitude is rounded down, so a static difference decays to exactly 0.
                retained = int16(np.right_shift(np.multiply(uint32(uint16(distance)), retention_row[x]), uint32(16)))
                state_row[x] = np.add(level, retained if difference > 0 else np.negative(retained))
        average_cell_row(state, channel_count, cell_size, taps, row, sums, offsets)
        for column in range(len(offsets)):
            offset = target_means[row, column] - offsets[column] / scale
            offsets[column] = min(max(offset, -ONE), ONE) + HALF
        _repeat_cells(offsets, scale, span, offset_row)
        for y in rows:
            state_row = state[y]
            image_row = image[y]
            for x in range(length):
                level = np.right_shift(np.add(state_row[x], offset_row[x]), int16(FRACTION_BITS))
                image_row[x] = min(max(level, int16(0)), int16(255))
