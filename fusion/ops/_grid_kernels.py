"""The Numba kernels of `grid.py` with float32 results. Images are passed as H x CW, and no bounds are checked."""

import numpy as np
from numpy import float32, ndarray, uint16, uint64

from fusion.ops._simd import LANE_COUNT, create_vector, load_vector, sum_lanes
from fusion.ops.jit import compile_helper, compile_kernel


@compile_kernel
def mirror_index(index: int, length: int) -> int:
    """Return `index` reflected into 0..length - 1 with the border repeated, as `cv2.BORDER_REFLECT` does."""
    return min(index % (2 * length), 2 * length - 1 - index % (2 * length))


@compile_helper
def allocate_column_sums(column_count: int, taps: ndarray) -> ndarray:
    """Return the buffer of `average_cell_row` for `column_count` cells."""
    return np.zeros((column_count + 1) * taps.shape[1], float32)


@compile_helper
def average_cell_row(
    image: ndarray, channel_count: int, cell_size: int, taps: ndarray, row: int, sums: ndarray, means: ndarray
) -> None:
    """Write the weighted means of cell row `row` of `image`, mirrored where cells overhang, to the Kw `means`.

    `image` is float32, or has integers in 0..2**14 - 1, so that four rows can be added in 16 bits. `taps` is a result
    of `build_cell_taps`, and `sums` of `allocate_column_sums`.
    """
    height, length = image.shape
    span = cell_size * channel_count
    column_count = len(means) // len(taps)
    top, bottom = row * cell_size, (row + 1) * cell_size
    for x in range(length):
        sums[x] = 0
    while top + 4 <= min(bottom, height):
        a, b, c, d = image[top], image[top + 1], image[top + 2], image[top + 3]
        for x in range(length):
            total = a[x] + b[x] + c[x] + d[x]
            sums[x] += float32(total) if image.itemsize == 4 else float32(uint16(total))
        top += 4
    for y in range(top, bottom):
        image_row = image[mirror_index(y, height)]
        for x in range(length):
            sums[x] += float32(image_row[x])
    for x in range(length, column_count * span):
        sums[x] = sums[mirror_index(x // channel_count, length // channel_count) * channel_count + x % channel_count]
    for k in range(len(taps)):
        for column in range(column_count):
            products = create_vector(0)
            for x in range(0, span, LANE_COUNT):
                products = products + load_vector(sums, column * span + x) * load_vector(taps, k * taps.shape[1] + x)
            means[uint64(column * len(taps) + k)] = sum_lanes(products)


@compile_kernel
def compute_weighted_means(
    image: ndarray, channel_count: int, cell_size: int, taps: ndarray, means: ndarray, top: int, bottom: int
) -> None:
    """Write `average_cell_row` to rows `top`..`bottom` of h x Kw `means`."""
    sums = allocate_column_sums(means.shape[1] // len(taps), taps)
    for row in range(top, bottom):
        average_cell_row(image, channel_count, cell_size, taps, row, sums, means[row])


@compile_kernel
def compute_sampled_means(image: ndarray, channel_count: int, side: int, means: ndarray) -> None:
    """Write the mean of `side` x `side` evenly spaced pixels of each of h x w cells of `image` to h x Cw `means`."""
    height, length = image.shape
    column_count = means.shape[1] // channel_count
    sums = np.empty(length, float32)
    offsets = np.empty((column_count, side), uint64)
    for index in range(offsets.size):
        offsets[index // side, index % side] = index * (length // channel_count) // offsets.size * channel_count
    for row in range(len(means)):
        sums[:] = 0
        for index in range(row * side, (row + 1) * side):
            image_row = image[index * height // (len(means) * side)]
            for x in range(length):  # Whole vectors take less time than single samples.
                sums[x] += float32(image_row[x])
        for column in range(column_count):
            for channel in range(channel_count):
                total = float32(0)
                for index in range(side):
                    total += sums[offsets[column, index] + uint64(channel)]
                means[row, column * channel_count + channel] = total / float32(side * side)
