"""Numba kernels for the layers of the fast network and of the denoiser."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numpy import float32, ndarray, uint64

from fusion.ops._simd import (
    LANE_COUNT,
    Vector,
    define_intrinsic,
    load_vector,
    select_maximum,
    store_vector,
    transpose_lanes,
)
from fusion.ops.jit import HALF, ONE, ZERO, compile_helper, compile_kernel

BLOCK_CHANNEL_COUNT = 4
BLOCK_PIXEL_COUNT = 16
"""The output channels and pixels of `_multiply_block`. Their sums fill half of the SIMD registers of AVX2."""
_CHUNK_PIXEL_COUNT = 400
"""The approximate number of pixels that `convolve_maps` processes in one pass."""
_CHUNK_TILE_COUNT = 128
"""The approximate number of tiles that `convolve_winograd` processes in one pass."""
WINOGRAD_TAP_TRANSFORM = np.array([[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]]) / 24
"""The matrix G of Winograd's F(4, 3) (Lavin and Gray, "Fast Algorithms for Convolutional Neural Networks", 2016)."""
_NO_MINIMUM = float32(-np.inf)
_TWO, _FOUR, _FIVE, _EIGHT = map(float32, (2, 4, 5, 8))


@compile_kernel
def downsample_features(features: ndarray, output: ndarray) -> None:
    """Write the mean of each 2 x 2 block of C x h x w `features` to `output`, replicating the end of an odd side."""
    channel_count, height, width = features.shape
    for channel in range(channel_count):
        for y in range(output.shape[1]):
            upper = features[channel, 2 * y]
            lower = features[channel, min(2 * y + 1, height - 1)]
            output_row = output[channel, y]
            output_row[-1] = (upper[-1] + lower[-1]) * HALF
            for x in range(width // 2):
                output_row[x] = (upper[2 * x] + upper[2 * x + 1] + lower[2 * x] + lower[2 * x + 1]) * HALF * HALF


@compile_kernel
def constrain_coefficients(maps: ndarray, max_gain: float32, pivot_level: float32) -> None:
    """Overwrite 6 x N `maps` with the blend coefficients, as `network._constrain_coefficients` does before its blur.

    The first 4 rows of `maps` are the odds against each gain, and the others are the head's output.
    """
    for x in range(maps.shape[1]):
        first_detail = max_gain / (ONE + maps[0, x])
        first_tone = max_gain / (ONE + maps[1, x])
        second_detail = max_gain / (ONE + maps[2, x])
        second_tone = max_gain / (ONE + maps[3, x])
        maps[0, x], maps[1, x] = first_detail, first_tone - first_detail
        maps[2, x], maps[3, x] = second_detail, second_tone - second_detail
        maps[4, x] = min(max(maps[4, x], -second_tone), first_tone)
        maps[5, x] += pivot_level * (ONE - first_tone - second_tone)


@define_intrinsic
def _multiply_block(
    typing_context: Any,
    taps: Any,
    first_tap: Any,
    offsets: Any,
    samples: Any,
    start: Any,
    sums: Any,
    first_sum: Any,
    sum_stride: Any,
) -> Any:
    """Compute one block of a matrix product. The arrays are contiguous, and are indexed as if they were flat.

    For c < BLOCK_CHANNEL_COUNT and x < BLOCK_PIXEL_COUNT, sums[first_sum + c x sum_stride + x] becomes the sum over k
    of taps[first_tap + k x BLOCK_CHANNEL_COUNT + c] x samples[start + offsets[k] + x]. It is written in LLVM's
    portable vector type, because the vectorizer does not keep the sums in registers, which halves the speed.
    """

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        taps, first_tap, offsets, samples, start, sums, first_sum, sum_stride = (
            context.make_array(kind)(context, builder, value) if isinstance(kind, types.Array) else value
            for kind, value in zip(signature.args, arguments, strict=True)
        )
        vector_type = ir.VectorType(ir.FloatType(), BLOCK_PIXEL_COUNT)
        first_lane_mask = ir.Constant(ir.VectorType(ir.IntType(32), BLOCK_PIXEL_COUNT), None)

        def get_vector_pointer(array: Any, index: Any) -> Any:
            return builder.bitcast(builder.gep(array.data, [index]), vector_type.as_pointer())

        totals = [cgutils.alloca_once_value(builder, vector_type(None)) for _ in range(BLOCK_CHANNEL_COUNT)]
        with cgutils.for_range(builder, offsets.nitems) as loop:
            offset = builder.load(builder.gep(offsets.data, [loop.index]))
            sample = builder.load(get_vector_pointer(samples, builder.add(start, offset)), align=4)
            tap_index = builder.add(first_tap, builder.mul(loop.index, start.type(BLOCK_CHANNEL_COUNT)))
            for channel, total in enumerate(totals):
                tap = builder.load(builder.gep(taps.data, [builder.add(tap_index, start.type(channel))]))
                lane = builder.insert_element(vector_type(None), tap, ir.IntType(32)(0))
                product = builder.fmul(builder.shuffle_vector(lane, lane, first_lane_mask), sample, flags=["contract"])
                builder.store(builder.fadd(builder.load(total), product, flags=["contract"]), total)
        for channel, total in enumerate(totals):
            index = builder.add(first_sum, builder.mul(sum_stride, start.type(channel)))
            builder.store(builder.load(total), get_vector_pointer(sums, index), align=4)

    return types.void(taps, types.intp, offsets, samples, types.intp, sums, types.intp, types.intp), generate_code


@compile_helper
def _allocate_aligned(size: int) -> ndarray:
    """Return `size` uninitialized float32 that start at a cache line, so that no block's load spans two."""
    buffer = np.empty(size + BLOCK_PIXEL_COUNT, float32)
    start = -(np.intp(buffer.ctypes.data) // 4) % BLOCK_PIXEL_COUNT
    return buffer[start : start + size]


@compile_helper
def _round_up_to_block(pixel_count: int) -> int:
    return pixel_count + -pixel_count % BLOCK_PIXEL_COUNT


@compile_helper
def _copy_values(
    source: ndarray, first_source: int, target: ndarray, first_target: int, count: int, bias: float32, minimum: float32
) -> None:
    """Copy `count` values between 1-D arrays, adding `bias` and clamping below at `minimum`.

    The last vector overlaps the one before it. LLVM would process the remainder of a short row as scalars.
    """
    if count < LANE_COUNT:
        for x in range(count):
            target[first_target + x] = max(source[first_source + x] + bias, minimum)
        return
    last = count - LANE_COUNT
    for x in range(0, last, LANE_COUNT):
        store_vector(target, first_target + x, select_maximum(minimum, load_vector(source, first_source + x) + bias))
    store_vector(target, first_target + last, select_maximum(minimum, load_vector(source, first_source + last) + bias))


@compile_helper
def _copy_padded_row(
    samples: ndarray, shape: tuple[int, ...], channel: int, y: int, radius: int, buffer: ndarray, start: int
) -> None:
    """Copy row `y` of a channel to 1-D `buffer` at `start`, replicating the border, with `radius` columns each side.

    `samples` is flattened from `shape`, (C, h, w).
    """
    _, height, width = shape
    first_sample = (channel * height + min(max(y, 0), height - 1)) * width
    _copy_values(samples, first_sample, buffer, start + radius, width, ZERO, _NO_MINIMUM)
    for x in range(radius):
        buffer[uint64(start + x)] = samples[uint64(first_sample)]
        buffer[uint64(start + radius + width + x)] = samples[uint64(first_sample + width - 1)]


@compile_kernel
def convolve_maps(
    features: ndarray,
    taps: ndarray,
    bias: ndarray,
    kernel_size: int,
    dilation: int,
    min_value: float32,
    output: ndarray,
    top: int,
    bottom: int,
) -> None:
    """Write rows `top` to `bottom` of the convolution of `features` to `output`, clamped below at `min_value`.

    `features` is C x h x w, and its border is replicated. `taps` is blocks x (C x `kernel_size`²) x
    BLOCK_CHANNEL_COUNT. Chunks of padded rows are copied to a flat buffer, so that each tap is a constant offset.
    """
    channel_count, height, width = features.shape
    samples = features.reshape(features.size)
    results = output.reshape(output.size)
    radius = kernel_size // 2 * dilation
    stride = width + 2 * radius
    chunk_height = max(1 + 2 * radius, _CHUNK_PIXEL_COUNT // width)
    # An odd number of blocks maps the channels to different cache sets.
    plane_size = _round_up_to_block((chunk_height + 2 * radius) * stride) | BLOCK_PIXEL_COUNT
    chunk = _allocate_aligned((channel_count + 1) * plane_size)
    chunk[:] = 0
    sums = _allocate_aligned(len(taps) * BLOCK_CHANNEL_COUNT * plane_size)
    offsets = np.empty(taps.shape[1], np.intp)
    for tap in range(len(offsets)):
        pixel_offset = (tap // kernel_size % kernel_size * stride + tap % kernel_size) * dilation
        offsets[tap] = tap // kernel_size**2 * plane_size + pixel_offset
    for start in range(top, bottom, chunk_height):
        row_count = min(chunk_height, bottom - start)
        for channel in range(channel_count):
            for y in range(row_count + 2 * radius):
                row_start = channel * plane_size + y * stride
                _copy_padded_row(samples, features.shape, channel, start + y - radius, radius, chunk, row_start)
        for x in range(0, row_count * stride, BLOCK_PIXEL_COUNT):
            for channel in range(0, len(output), BLOCK_CHANNEL_COUNT):
                first_sum = channel * plane_size + x
                _multiply_block(taps, channel * len(offsets), offsets, chunk, x, sums, first_sum, plane_size)
        for channel in range(len(output)):
            for y in range(row_count):
                first_sum = channel * plane_size + y * stride
                first_result = (channel * height + start + y) * width
                _copy_values(sums, first_sum, results, first_result, width, bias[channel], min_value)


@compile_helper
def _transform_samples(a: Vector, b: Vector, c: Vector, d: Vector, e: Vector, f: Vector) -> tuple[Vector, ...]:
    """Return the input transform of F(4, 3) of 6 adjacent samples."""
    return (
        _FOUR * a - _FIVE * c + e,
        (e - _FOUR * c) + (d - _FOUR * b),
        (e - _FOUR * c) - (d - _FOUR * b),
        (e - c) + _TWO * (d - b),
        (e - c) - _TWO * (d - b),
        _FOUR * b - _FIVE * d + f,
    )


@compile_helper
def _transform_sums(a: Vector, b: Vector, c: Vector, d: Vector, e: Vector, f: Vector) -> tuple[Vector, ...]:
    """Return the output transform of F(4, 3): 4 adjacent outputs."""
    return a + (b + c) + (d + e), (b - c) + _TWO * (d - e), (b + c) + _FOUR * (d + e), (b - c) + _EIGHT * (d - e) + f


@compile_helper
def _load_four_vectors(array: ndarray, start: int, step: int) -> tuple[Vector, ...]:
    return (
        load_vector(array, start),
        load_vector(array, start + step),
        load_vector(array, start + 2 * step),
        load_vector(array, start + 3 * step),
    )


@compile_helper
def _store_vectors(array: ndarray, start: int, step: int, vectors: tuple[Vector, ...]) -> None:
    for index in range(len(vectors)):
        store_vector(array, start + index * step, vectors[index])


@compile_helper
def _transform_input(phases: ndarray, stride: int, rows: ndarray, slots: ndarray, start: int, tile_count: int) -> None:
    """Write the 36 coefficients of `tile_count` tiles of one channel to rows 1 to 36 of `slots`, from column `start`.

    Row j of `phases` has every fourth padded row from row j, at intervals of `stride`. `rows` is a buffer of 6 rows.
    The tiles of each vector are permuted by `transpose_lanes`, and `_transform_output` restores their order.
    """
    phase_size = phases.shape[1]
    row_size = rows.shape[1]
    slot_size = slots.shape[1]
    for x in range(0, 4 * tile_count + 4, LANE_COUNT):
        a, b, c, d = _load_four_vectors(phases, x, phase_size)
        e, f = load_vector(phases, x + stride), load_vector(phases, x + stride + phase_size)
        _store_vectors(rows, x, row_size, _transform_samples(a, b, c, d, e, f))
    for i in range(len(rows)):
        for tile in range(0, tile_count, LANE_COUNT):
            x = i * row_size + 4 * tile
            a, b, c, d = transpose_lanes(*_load_four_vectors(rows, x, LANE_COUNT))
            e, f, _, _ = transpose_lanes(*_load_four_vectors(rows, x + 4, LANE_COUNT))
            coefficients = _transform_samples(a, b, c, d, e, f)
            _store_vectors(slots, (1 + 6 * i) * slot_size + start + tile, slot_size, coefficients)


@compile_helper
def _transform_six_vectors(array: ndarray, start: int, step: int) -> tuple[Vector, ...]:
    """Return `_transform_sums` of the vectors of `array` at intervals of `step` from `start`."""
    a, b, c, d = _load_four_vectors(array, start, step)
    return _transform_sums(a, b, c, d, load_vector(array, start + 4 * step), load_vector(array, start + 5 * step))


@compile_helper
def _transform_output(slots: ndarray, start: int, tile_count: int, buffer: ndarray, rows: ndarray) -> None:
    """Write the 4 x 4 outputs of `tile_count` tiles of `slots`, from column `start`, side by side to 4 `rows`.

    `buffer` holds 4 x 6 vectors.
    """
    slot_size = slots.shape[1]
    for tile in range(0, tile_count, LANE_COUNT):
        for j in range(6):
            column = _transform_six_vectors(slots, j * slot_size + start + tile, 6 * slot_size)
            _store_vectors(buffer, j * LANE_COUNT, 6 * LANE_COUNT, column)
        for i in range(4):
            row = transpose_lanes(*_transform_six_vectors(buffer, 6 * i * LANE_COUNT, LANE_COUNT))
            _store_vectors(rows, i * rows.shape[1] + 4 * tile, LANE_COUNT, row)


@compile_kernel
def convolve_winograd(features: ndarray, taps: ndarray, bias: ndarray, output: ndarray, top: int, bottom: int) -> None:
    """Write a rectified 3 x 3 `convolve_maps` to `output`, with a quarter of its multiplications.

    `top` and `bottom` count rows of 4 x 4 tiles. `taps` is 36 x blocks x C x BLOCK_CHANNEL_COUNT. Several rows of tiles
    are concatenated to a chunk, so that few vectors are partly filled. Each of the 36
    coefficients of a chunk is a matrix product from one slot to the preceding one, which halves the memory.
    """
    channel_count, height, width = features.shape
    samples = features.reshape(features.size)
    results = output.reshape(output.size)
    tiles_per_row = -(-width // 4) + 1  # The extra tile holds the border columns.
    stride = 4 * tiles_per_row
    chunk_count = max(1, -((top - bottom) // max(1, _CHUNK_TILE_COUNT // tiles_per_row)))
    chunk_height = max(1, -((top - bottom) // chunk_count))
    tile_count = _round_up_to_block(chunk_height * tiles_per_row - 1)
    padded_channel_count = taps.shape[1] * BLOCK_CHANNEL_COUNT
    slot_size = max(channel_count, padded_channel_count) * tile_count | BLOCK_PIXEL_COUNT
    slots = _allocate_aligned(37 * slot_size).reshape(37, slot_size)
    offsets = np.empty(channel_count, np.intp)
    for channel in range(channel_count):
        offsets[channel] = channel * tile_count
    row_length = 4 * tile_count + LANE_COUNT
    phase_size = _round_up_to_block(row_length + stride)
    flat_phases = _allocate_aligned(4 * phase_size)
    flat_phases[:] = 0
    phases = flat_phases.reshape(4, phase_size)
    flat_rows = _allocate_aligned(6 * row_length)
    rows = flat_rows.reshape(6, row_length)
    buffer = _allocate_aligned(4 * 6 * LANE_COUNT)
    for first_row in range(top, bottom, chunk_height):
        row_count = min(chunk_height, bottom - first_row)
        used_count = _round_up_to_block(row_count * tiles_per_row - 1)
        for channel in range(channel_count):
            for y in range(4 * row_count + 2):
                row_start = y % 4 * phase_size + y // 4 * stride
                _copy_padded_row(samples, features.shape, channel, 4 * first_row + y - 1, 1, flat_phases, row_start)
            _transform_input(phases, stride, rows, slots, channel * tile_count, used_count)
        for slot in range(36):
            for start in range(slot * slot_size, slot * slot_size + used_count, BLOCK_PIXEL_COUNT):
                for channel in range(0, len(output), BLOCK_CHANNEL_COUNT):
                    first_tap = (slot * padded_channel_count + channel) * channel_count
                    first_sum = start + channel * tile_count
                    _multiply_block(taps, first_tap, offsets, slots, start + slot_size, slots, first_sum, tile_count)
        for channel in range(len(output)):
            _transform_output(slots, channel * tile_count, used_count, buffer, rows)
            for y in range(min(4 * row_count, height - 4 * first_row)):
                row_start = y % 4 * row_length + y // 4 * stride
                first_result = (channel * height + 4 * first_row + y) * width
                _copy_values(flat_rows, row_start, results, first_result, width, bias[channel], ZERO)
