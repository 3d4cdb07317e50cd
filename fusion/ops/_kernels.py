"""The CPU backend for uint8 images: exposure, grid statistics, blending, color and denoising.

Kernels check no bounds, and write to output arguments. One that takes `top` and `bottom` processes only those rows.
Color images are passed as H x 3W, as `flatten_channels` returns them. Indices are cast to uint64 in inner loops,
because Numba's handling of negative indices prevents vectorization.
"""

from collections.abc import Sequence

import numpy as np
from numpy import float32, int32, ndarray, uint8, uint16, uint32, uint64

from fusion.buffers import allocate_array
from fusion.ops._grid_kernels import mirror_index
from fusion.ops._simd import (
    LANE_COUNT,
    Vector,
    load_rgb,
    load_vector,
    round_lanes,
    select_maximum,
    select_minimum,
    store_rgb,
    store_vector,
)
from fusion.ops.jit import HALF, MAX_LEVEL, ONE, ZERO, compile_helper, compile_kernel

_RED_WEIGHT, _GREEN_WEIGHT, _BLUE_WEIGHT = map(float32, (0.299, 0.587, 0.114))
"""The BT.601 luma weights."""
_LANE_INDICES = np.arange(LANE_COUNT, dtype=float32)
_GRAY_CHANNEL_COUNT = _REFLECTED_BORDER = np.intp(1)
"""A Python int would make Numba compile a kernel again, for that literal."""
_BILINEAR_TAPS = tuple(np.array([2, 6, 0, 0, 6, 2], float32) / 8)
"""For 2x upsampling: the weights of the three nearest input values at an even output index, then at an odd one."""
_PYRAMID_TAPS = tuple(np.array([1, 6, 1, 0, 4, 4], float32) / 8)
"""The same weights for `cv2.pyrUp`."""


def flatten_channels(image: ndarray) -> ndarray:
    """Return an H x W x C array reshaped to H x CW."""
    return image.reshape(len(image), -1)


@compile_helper
def _round_to_uint8(value: float32) -> uint8:
    """Round and saturate `value`, which must fit in int32. Clamping integers compiles to a saturating pack."""
    return uint8(min(max(int32(np.rint(value)), int32(0)), int32(255)))


@compile_helper
def _reflect_index(index: int, length: int) -> int:
    """Return `index` reflected into 0..length - 1 without repeating the border, as `cv2.BORDER_REFLECT_101` does."""
    return length - 1 - abs(length - 1 - abs(index))


@compile_helper
def _sum_binomial_rows(image: ndarray, row_indices: tuple[int, ...], padded_row: ndarray) -> None:
    """Write the sum of five rows of uint8 `image`, with the weights 1, 4, 6, 4 and 1, to uint16 `padded_row`.

    Its two padding elements at each end are filled as `cv2.BORDER_REFLECT_101` does.
    """
    y0, y1, y2, y3, y4 = row_indices
    for x in range(image.shape[1]):
        padded_row[x + 2] = image[y0, x] + image[y4, x] + 4 * (image[y1, x] + image[y3, x]) + 6 * image[y2, x]
    padded_row[0] = padded_row[4]
    padded_row[1] = padded_row[3]
    padded_row[-2] = padded_row[-4]
    padded_row[-1] = padded_row[-5]


@compile_helper
def _sum_binomial_columns(padded_row: ndarray, x: int) -> uint16:
    """Return the sum of 5 x 5 pixels around column `x`, with a total weight of 256, from `_sum_binomial_rows`."""
    inner_sum = padded_row[x + 1] + padded_row[x + 3]
    return uint16(padded_row[x] + padded_row[x + 4] + 4 * inner_sum + 6 * padded_row[x + 2])


@compile_helper
def _blur_row(image: ndarray, y: int, sums: ndarray, output_row: ndarray) -> None:
    """Write row `y` of the 5 x 5 `cv2.GaussianBlur` of uint8 `image`. `sums` is a buffer of W + 4 uint16."""
    height, width = image.shape
    y0, y1 = _reflect_index(y - 2, height), _reflect_index(y - 1, height)
    y3, y4 = _reflect_index(y + 1, height), _reflect_index(y + 2, height)
    _sum_binomial_rows(image, (y0, y1, y, y3, y4), sums)
    for x in range(width):
        output_row[x] = uint16(_sum_binomial_columns(sums, x) + 128) >> 8


@compile_helper
def _allocate_row_cache(map_count: int, column_count: int, cell_size: int) -> ndarray:
    """Return the buffer of `_update_row_cache` for `map_count` grid maps. The image's first column starts a vector."""
    row_length = ((column_count + 1) * cell_size // LANE_COUNT + 2) * LANE_COUNT
    size = 2 * map_count * row_length
    start = -((cell_size + 1) // 2) % LANE_COUNT
    return np.empty(size + LANE_COUNT, float32)[start : start + size].reshape(2, map_count, row_length)


@compile_helper
def _update_row_cache(
    maps: ndarray | Sequence[ndarray], cell_size: int, y: int, top: int, row_cache: ndarray
) -> float32:
    """Prepare `row_cache` for pixel row `y`, and return the distance of `y` below a row of `maps`, in cells.

    `row_cache[0]` is that row, upsampled from half a cell left of the image, and `row_cache[1]` is the next row minus
    it. Call it for each `y` in order, from `top`.
    """
    _, map_count, row_length = row_cache.shape
    height, width = maps[0].shape
    row_index, row_offset = divmod(y - cell_size // 2, cell_size)
    phase = float32(0.5 if cell_size % 2 == 0 else 0)
    step = ONE / float32(cell_size)
    if y == top or row_offset == 0:
        upper = uint64(max(row_index, 0))
        lower = uint64(min(row_index + 1, height - 1))
        for k in range(map_count):
            cells = maps[k]
            # Whole vectors are written. The next cell's first one, which comes later, overwrites the excess.
            for offset in range((cell_size - 1) // LANE_COUNT * LANE_COUNT, -1, -LANE_COUNT):
                offsets = load_vector(_LANE_INDICES, 0) + offset
                left = cells[upper, 0]
                left_difference = cells[lower, 0] - left
                for column in range(width + 1):
                    right = cells[upper, uint64(min(column, width - 1))]
                    right_difference = cells[lower, uint64(min(column, width - 1))] - right
                    index = k * row_length + column * cell_size + offset
                    slope = (right - left) * step
                    store_vector(row_cache, index, offsets * slope + (left + phase * slope))
                    slope = (right_difference - left_difference) * step
                    differences = offsets * slope + (left_difference + phase * slope)
                    store_vector(row_cache, index + map_count * row_length, differences)
                    left = right
                    left_difference = right_difference
    return (float32(row_offset) + phase) * step


@compile_helper
def _interpolate_rows(row_cache: ndarray, map_index: int, column: int, row_weight: float32) -> Vector:
    """Return a vector of `Grid.upsample_cells`, in the row for which `_update_row_cache` returned `row_weight`."""
    _, map_count, row_length = row_cache.shape
    index = map_index * row_length + column
    return load_vector(row_cache, index) + row_weight * load_vector(row_cache, index + map_count * row_length)


@compile_helper
def _split_row(width: int) -> tuple[tuple[int, int], ...]:
    """Return the column range of a row's whole vectors, and that of one overlapping vector for any remainder."""
    if width < LANE_COUNT:
        raise ValueError("the image's width must be at least LANE_COUNT")
    last_start = width - LANE_COUNT
    return (0, last_start + 1), (last_start, last_start + width % LANE_COUNT)


@compile_helper
def _compute_luma(red: Vector, green: Vector, blue: Vector) -> Vector:
    return _RED_WEIGHT * red + _GREEN_WEIGHT * green + _BLUE_WEIGHT * blue


@compile_kernel
def enhance_luma(image: ndarray, steepness: float32, enhanced: ndarray, top: int, bottom: int) -> None:
    """Write `exposure.enhance_luma` of H x 3W `image` to H x W `enhanced`, for a gain curve of `steepness`."""
    width = enhanced.shape[1]
    column_ranges = _split_row(width)
    for y in range(top, bottom):
        for left, right in column_ranges:
            for x in range(left, right, LANE_COUNT):
                index = y * width + x
                red, green, blue = load_rgb(image, 3 * index)
                value = select_maximum(select_maximum(red, green), blue)
                factor = HALF + HALF * steepness / (ONE + (steepness - ONE) / MAX_LEVEL * value)
                luma = _compute_luma(red, green, blue)
                store_vector(enhanced, index, (round_lanes(luma) if image.itemsize == 1 else luma) * factor)


@compile_kernel
def blend_planes(
    planes: tuple[ndarray, ...],
    coefficients: ndarray,
    cell_size: int,
    highlight_curve: ndarray,
    fused: ndarray,
    top: int,
    bottom: int,
) -> None:
    """Write the weighted sum of `planes`, with compressed highlights, to H x W uint8 `fused`.

    Args:
        planes: four H x W uint8 arrays: the first source, its blurred copy, the second source and its blurred copy.
        coefficients: 6 x h x w float32 grid maps: a gain for each plane, a gain for the positive part of the blurred
            second minus the blurred first, and an offset in units of white.
        cell_size: the side of a grid cell, in pixels.
        highlight_curve: the knee and the width of the shoulder, in gray levels.
    """
    row_cache = _allocate_row_cache(len(coefficients), coefficients.shape[2], cell_size)
    knee, shoulder = highlight_curve
    first, blurred_first, second, blurred_second = planes
    width = fused.shape[1]
    column_ranges = _split_row(width)
    for y in range(top, bottom):
        row_weight = _update_row_cache(coefficients, cell_size, y, top, row_cache)
        for left, right in column_ranges:
            for x in range(left, right, LANE_COUNT):
                index = y * width + x
                column = x + (cell_size + 1) // 2
                first_tone = load_vector(blurred_first, index)
                second_tone = load_vector(blurred_second, index)
                excess = select_maximum(second_tone - first_tone, ZERO)
                total = (
                    _interpolate_rows(row_cache, 5, column, row_weight) * MAX_LEVEL
                    + _interpolate_rows(row_cache, 0, column, row_weight) * load_vector(first, index)
                    + _interpolate_rows(row_cache, 1, column, row_weight) * first_tone
                    + _interpolate_rows(row_cache, 2, column, row_weight) * load_vector(second, index)
                    + _interpolate_rows(row_cache, 3, column, row_weight) * second_tone
                    + _interpolate_rows(row_cache, 4, column, row_weight) * excess
                )
                total = select_minimum(total, knee + shoulder)
                overshoot = select_maximum(total - knee, ZERO)
                store_vector(fused, index, total - overshoot * overshoot * (HALF / shoulder))


@compile_kernel
def restore_color(
    planes: tuple[ndarray, ...],
    grid_maps: tuple[ndarray, ...],
    cell_size: int,
    limits: ndarray,
    restored: ndarray,
    top: int,
    bottom: int,
) -> None:
    """Write the result of `ColorRestorer.restore_color` to H x 3W uint8 `restored`.

    Args:
        planes: the H x 3W color image, and the H x W uint8 target luma, source luma and thermal image.
        grid_maps: four h x w float32 arrays: the RGB ambient light, and `Warmth.threshold`.
        cell_size: the side of a grid cell, in pixels.
        limits: MAX_OUTPUT_LEVEL and the fields of `ColorLimits`, as float32.
    """
    image, target, source, thermal = planes
    max_level, max_gain, margin, compression, green_compression, _, _, warm_compression = limits
    is_compressed = compression + green_compression + warm_compression > 0
    row_cache = _allocate_row_cache(3 + is_compressed, grid_maps[0].shape[1], cell_size)
    width = target.shape[1]
    column_ranges = _split_row(width)
    for y in range(top, bottom):
        row_weight = _update_row_cache(grid_maps, cell_size, y, top, row_cache)
        for left, right in column_ranges:
            for x in range(left, right, LANE_COUNT):
                index = y * width + x
                column = x + (cell_size + 1) // 2
                red, green, blue = load_rgb(image, 3 * index)
                original_luma = _compute_luma(red, green, blue)
                red = red + _interpolate_rows(row_cache, 0, column, row_weight)
                green = green + _interpolate_rows(row_cache, 1, column, row_weight)
                blue = blue + _interpolate_rows(row_cache, 2, column, row_weight)
                luma = _compute_luma(red, green, blue)
                target_luma = load_vector(target, index)
                colored_luma = select_minimum(target_luma, round_lanes(max_gain * load_vector(source, index) + margin))
                value = select_maximum(select_maximum(red, blue), green)
                gamut_gain = select_maximum(max_level - target_luma, ZERO) / (value - luma + float32(1e-3))
                numerator, denominator = colored_luma, luma
                if is_compressed:
                    green_excess = value - select_maximum(red, blue)
                    minimum = select_minimum(select_minimum(red, blue), green)
                    chroma = (value - minimum) * compression + green_excess * green_compression
                    added_chroma = select_maximum(colored_luma - luma, ZERO) * chroma
                    warmth = load_vector(thermal, index) - _interpolate_rows(row_cache, 3, column, row_weight)
                    warm_weight = select_maximum(warmth, ZERO) * green_excess * warm_compression
                    numerator = numerator + added_chroma + warm_weight * select_minimum(original_luma, colored_luma)
                    denominator = denominator + added_chroma + warm_weight * luma
                gain = select_minimum(numerator / denominator, gamut_gain)
                offset = target_luma - gain * luma  # The two bounds on `gain` keep each channel in 0..255.
                store_rgb(restored, 3 * index, gain * red + offset, gain * green + offset, gain * blue + offset)


@compile_helper
def _update_doubled_rows(
    plane: ndarray, y: int, top: int, taps: tuple[float32, ...], rows: ndarray
) -> tuple[float32, ...]:
    """Store the three rows of h x w `plane` around row `y` // 2, each upsampled by 2 with `taps`, in 3 x 2w `rows`.

    Return their weights in row `y` of the upsampled plane. Call it for each `y` in order, from `top`.
    """
    height, width = plane.shape
    center_y = y // 2
    for row_index in range(center_y - 1 if y == top else center_y + 1 + y % 2, center_y + 2):
        row = plane[min(max(row_index, 0), height - 1)]
        doubled = rows[row_index % 3]
        for x in range(width - 2):
            left, center, right = row[x], row[x + 1], row[x + 2]
            doubled[2 * x + 2] = taps[0] * left + taps[1] * center + taps[2] * right
            doubled[2 * x + 3] = taps[3] * left + taps[4] * center + taps[5] * right
        for x in (0, width - 1):
            left, center, right = row[max(x - 1, 0)], row[x], row[min(x + 1, width - 1)]
            doubled[2 * x] = taps[0] * left + taps[1] * center + taps[2] * right
            doubled[2 * x + 1] = taps[3] * left + taps[4] * center + taps[5] * right
    first_tap = 3 * (y % 2)
    shift = 2 - (center_y + 1) % 3
    return taps[first_tap + shift], taps[first_tap + (shift + 1) % 3], taps[first_tap + (shift + 2) % 3]


@compile_helper
def _mix_rows(rows: ndarray, weights: tuple[float32, ...], x: int) -> float32:
    """Return one pixel of the upsampled row for which `_update_doubled_rows` returned `weights`."""
    return weights[0] * rows[0, x] + weights[1] * rows[1, x] + weights[2] * rows[2, x]


@compile_kernel
def add_upsampled_maps(maps: ndarray, coarse_maps: ndarray) -> None:
    """Add `coarse_maps`, upsampled bilinearly by 2, to C x h x w float32 `maps` in place."""
    rows = np.empty((3, 2 * coarse_maps.shape[2]), float32)
    for k in range(len(maps)):
        plane = coarse_maps[k]
        for y in range(maps.shape[1]):
            weights = _update_doubled_rows(plane, y, 0, _BILINEAR_TAPS, rows)
            for x in range(maps.shape[2]):
                maps[k, y, x] += _mix_rows(rows, weights, x)


@compile_helper
def _compute_distance(first: uint8, second: uint8) -> uint8:
    return uint8(max(first, second) - min(first, second))


@compile_kernel
def compute_band_amplitude(image: ndarray, lowpass: ndarray, amplitude: ndarray) -> None:
    """Write `cv2.pyrDown` of |image - lowpass| to float32 `amplitude`. The inputs are H x W uint8."""
    height, width = image.shape
    distances = np.empty((5, width), uint8)  # A ring buffer of rows.
    sums = np.empty(width + 4, uint16)
    total_pairs = np.empty(amplitude.shape[1], uint32)
    totals = total_pairs.view(uint16)
    for y in range(len(amplitude)):
        for row_index in range(2 * y + 1 if y else -2, 2 * y + 3):
            source_y = uint64(_reflect_index(row_index, height))
            for x in range(width):
                distances[row_index % 5, x] = _compute_distance(image[source_y, x], lowpass[source_y, x])
        top = 2 * y - 2
        _sum_binomial_rows(distances, (top % 5, (top + 1) % 5, (top + 2) % 5, (top + 3) % 5, (top + 4) % 5), sums)
        for x in range(width):
            totals[x] = _sum_binomial_columns(sums, x)
        for x in range(amplitude.shape[1]):
            amplitude[y, x] = float32(uint16(total_pairs[x])) / float32(256)  # `totals[2 * x]`, without a gather.


@compile_kernel
def downsample_plane(image: ndarray, halved: ndarray) -> None:
    """Write `cv2.pyrDown` of H x W uint8 `image` to `halved`. Blurring all columns is faster than strided loads."""
    sums = np.empty(image.shape[1] + 4, uint16)
    blurred_row = np.empty(image.shape[1], uint8)
    for y in range(len(halved)):
        _blur_row(image, 2 * y, sums, blurred_row)
        for x in range(halved.shape[1]):
            halved[y, x] = blurred_row[2 * x]


@compile_helper
def _double_columns(row: ndarray, pairs: ndarray) -> None:
    """Write 8 times the horizontal `cv2.pyrUp` of uint8 `row` to uint32 `pairs`, which each hold two uint16."""
    last = len(row) - 1
    for x in range(last - 1):
        pairs[x + 1] = uint16(row[x] + 6 * row[x + 1] + row[x + 2]) | uint32(4 * (row[x + 1] + row[x + 2])) << 16
    for x in (0, last):
        right = row[min(x + 1, last)]
        pairs[x] = uint16(row[abs(x - 1)] + 6 * row[x] + right) | uint32(4 * (row[x] + right)) << 16


@compile_kernel
def upsample_plane(image: ndarray, doubled: ndarray) -> None:
    """Write `cv2.pyrUp` of h x w uint8 `image`, at least 2 x 2, to `doubled`. 16-bit sums make it faster."""
    height, width = image.shape
    pairs = np.empty((3, width), uint32)  # A ring buffer of rows.
    rows = pairs.view(uint16)
    for y in range(len(doubled)):
        center_y = y // 2
        for row_index in range(center_y + 1 + y % 2 if y else -1, center_y + 2):
            _double_columns(image[min(abs(row_index), height - 1)], pairs[row_index % 3])
        above, center, below = rows[(center_y - 1) % 3], rows[center_y % 3], rows[(center_y + 1) % 3]
        if y % 2:
            for x in range(doubled.shape[1]):
                doubled[y, x] = uint16(center[x] + below[x] + 8) >> 4
        else:
            for x in range(doubled.shape[1]):
                doubled[y, x] = uint16(above[x] + 6 * center[x] + below[x] + 32) >> 6


@compile_kernel
def blur_maps(maps: ndarray, border_index: int, blurred: ndarray) -> None:
    """Write the 3 x 3 `cv2.GaussianBlur` of C x h x w float32 `maps` to `blurred`.

    The border repeats the row or column at `border_index` from the edge: 0 replicates it, and 1 reflects it.
    """
    _, height, width = maps.shape
    border_row, border_column = min(border_index, height - 1), min(border_index, width - 1)
    sums = np.empty(width + 2, float32)
    for k in range(len(maps)):
        for y in range(height):
            above = y - 1 if y else border_row
            below = y + 1 if y + 1 < height else y - border_row
            for x in range(width):
                sums[x + 1] = maps[k, above, x] + maps[k, below, x] + float32(2) * maps[k, y, x]
            sums[0] = sums[1 + border_column]
            sums[width + 1] = sums[width - border_column]
            for x in range(width):
                blurred[k, y, x] = (sums[x] + sums[x + 2] + float32(2) * sums[x + 1]) * float32(1 / 16)


@compile_kernel
def compute_ambient_light(cell_means: ndarray, levels: ndarray, buffer: ndarray, light: ndarray) -> None:
    """Write `torch_ops.compute_ambient_light` of the 5 x 5 blur of h x 3w `cell_means` to 3 x h x w `light`.

    `levels` has `ambient_level`, `ambient_cutoff` and NEUTRAL_AMBIENT_LEVEL. `buffer` is another array like `light`.
    """
    ambient_level, cutoff, neutral_level = levels
    means = cell_means.reshape(cell_means.size)
    colors = light.reshape(3, light.size // 3)
    red, green, blue = colors[0], colors[1], colors[2]
    for x in range(len(red)):
        red[x], green[x], blue[x] = means[3 * x], means[3 * x + 1], means[3 * x + 2]
    blur_maps(light, _REFLECTED_BORDER, buffer)
    blur_maps(buffer, _REFLECTED_BORDER, light)
    for x in range(len(red)):
        value = max(red[x], green[x], blue[x]) + float32(0.01)
        darkness = min(max(ONE - value / cutoff, ZERO), ONE)
        strength = ambient_level * darkness * darkness + float32(0.01)
        color_weight = value / (value * value + neutral_level * neutral_level)
        gray = ONE - color_weight * value
        red[x] = strength * (gray + color_weight * red[x])
        green[x] = strength * (gray + color_weight * green[x])
        blue[x] = strength * (gray + color_weight * blue[x])


@compile_kernel
def compute_lower_terciles(keys: ndarray, values: ndarray, group_count: int) -> ndarray:
    """Return each group's median key and lower tercile of `values`, as 2 x `group_count` float64.

    `keys` and `values` are 1-D uint8 arrays, which are sorted stably by key and split into groups of equal size.
    """
    offsets = np.zeros(257, int32)
    sorted_pairs = np.empty((2, len(keys)), uint8)
    statistics = np.empty((2, group_count))
    for key in keys:
        offsets[key + 1] += 1
    for key in range(256):
        offsets[key + 1] += offsets[key]
    for index, key in enumerate(keys):
        sorted_pairs[0, offsets[key]] = key
        sorted_pairs[1, offsets[key]] = values[index]
        offsets[key] += 1
    start = 0
    for group_index in range(group_count):
        group_size = (len(keys) - group_index - 1) // group_count + 1
        counts = np.zeros(256, int32)
        for index in range(start, start + group_size):
            counts[sorted_pairs[1, index]] += 1
        tercile = 0
        while counts[tercile] <= group_size // 3:
            counts[tercile + 1] += counts[tercile]
            tercile += 1
        statistics[0, group_index] = sorted_pairs[0, start + group_size // 2]
        statistics[1, group_index] = tercile
        start += group_size
    return statistics


@compile_kernel
def compute_shrinkage(noise: ndarray, amplitude: ndarray, max_fraction: float32) -> None:
    """Overwrite `noise` with the fraction of a band to remove, on 0..`max_fraction`. The arrays are 1-D float32."""
    for i in range(len(noise)):
        ratio = min(noise[i] / (amplitude[i] + float32(0.1)), ONE)
        noise[i] = max_fraction * (ratio * ratio) * (ratio * ratio)


@compile_kernel
def accumulate_speckle(
    image: ndarray,
    lowpass: ndarray,
    shrinkage: ndarray,
    coarse_speckle: ndarray,
    output: ndarray,
    top: int,
    bottom: int,
) -> None:
    """Compute the speckle of a pyramid level: `shrinkage` x (`image` - `lowpass`) + `coarse_speckle`.

    `shrinkage` and `coarse_speckle` are float32 at half size. A float32 `output` receives the speckle, and a uint8 one
    receives `image` minus the speckle.
    """
    shrinkage_rows = np.empty((3, 2 * shrinkage.shape[1]), float32)
    speckle_rows = np.empty((3, 2 * shrinkage.shape[1]), float32)
    for y in range(top, bottom):
        image_row = image[y]
        lowpass_row = lowpass[y]
        output_row = output[y]
        shrinkage_weights = _update_doubled_rows(shrinkage, y, top, _BILINEAR_TAPS, shrinkage_rows)
        speckle_weights = _update_doubled_rows(coarse_speckle, y, top, _PYRAMID_TAPS, speckle_rows)
        for x in range(len(output_row)):
            level = float32(image_row[x])
            speckle = _mix_rows(speckle_rows, speckle_weights, x)
            speckle += (level - float32(lowpass_row[x])) * _mix_rows(shrinkage_rows, shrinkage_weights, x)
            if output.itemsize == 1:
                output_row[x] = _round_to_uint8(level - speckle)
            else:
                output_row[x] = speckle


@compile_helper
def _average_four(a: uint8, b: uint8, c: uint8, d: uint8) -> uint8:
    """Return (`a` + `b` + `c` + `d` + 2) // 4. Averaging pairs keeps the lanes at 8 bits, which doubles the speed."""
    first = uint8((a + b + 1) >> 1)
    second = uint8((c + d + 1) >> 1)
    excess = ((a ^ b) | (c ^ d)) & (first ^ second) & 1  # Both steps rounded up.
    return uint8(((first + second + 1) >> 1) - excess)


@compile_helper
def _allocate_strip(means_row_length: int, cell_size: int) -> ndarray:
    """Return a buffer for the pixels of one row of cells, whose means have `means_row_length` elements.

    Its spare columns let `_average_strip` process whole vectors.
    """
    return np.empty((cell_size, (means_row_length + 2) * cell_size), uint8)


@compile_kernel
def _average_strip(strip: ndarray, length: int, channel_count: int, buffer: ndarray, means_row: ndarray) -> None:
    """Write the cell means of `strip` to `means_row`. Columns from `length` on are first filled by mirroring.

    While the cell size is even, the pixels are halved into `buffer`, another strip, and rounded: the stored weights
    were trained with that rounding. Halved rows are not compacted, so that loads stay contiguous; instead the
    `distance` between their pixels doubles.
    """
    size = len(strip)
    padded_length = len(means_row) * size
    cell_length = uint64(size * channel_count)
    for x in range(length, padded_length):
        source_x = mirror_index(x // channel_count, length // channel_count) * channel_count + x % channel_count
        for y in range(size):
            strip[y, x] = strip[y, source_x]
    distance = uint64(channel_count)
    while size % 2 == 0:
        size //= 2
        for y in range(size):
            for x in range(min(uint64(padded_length), uint64(strip.shape[1]) - distance)):
                right = x + distance
                buffer[y, x] = _average_four(
                    strip[2 * y, x], strip[2 * y + 1, x], strip[2 * y, right], strip[2 * y + 1, right]
                )
        strip, buffer = buffer, buffer[size:]
        distance += distance
    step = uint64(channel_count)
    column_count = uint64(len(means_row) // channel_count)
    if size == 1:
        for channel in range(step):
            for column in range(column_count):
                means_row[column * step + channel] = strip[0, column * cell_length + channel]
        return
    sums = np.zeros(padded_length, int32)
    totals = np.zeros(len(means_row), int32)
    for y in range(size):
        for x in range(padded_length):
            sums[x] += strip[y, x]
    for channel in range(step):
        for index in range(uint64(size)):
            for column in range(column_count):
                totals[column * step + channel] += sums[column * cell_length + channel + index * distance]
    scale = ONE / float32(size * size)
    for x in range(len(totals)):
        means_row[x] = _round_to_uint8(float32(totals[x]) * scale)


@compile_kernel
def compute_cell_means(image: ndarray, channel_count: int, cell_size: int, means: ndarray) -> None:
    """Write the cell means of H x CW uint8 `image`, mirrored where cells overhang, to h x Cw `means`."""
    height, length = image.shape
    padded_strip = _allocate_strip(means.shape[1], cell_size)
    buffer = _allocate_strip(means.shape[1], cell_size)
    for row_index in range(len(means)):
        top = row_index * cell_size
        strip = image[top : top + cell_size]
        if strip.shape != (cell_size, means.shape[1] * cell_size):
            strip = padded_strip
            for offset in range(cell_size):
                y = uint64(mirror_index(top + offset, height))
                for x in range(length):
                    strip[offset, x] = image[y, x]
        _average_strip(strip, length, channel_count, buffer, means[row_index])


@compile_kernel
def compute_excess_means(first: ndarray, second: ndarray, cell_size: int, means: ndarray) -> None:
    """Write `compute_cell_means` of max(`second` - `first`, 0) to `means`. The inputs are H x W uint8."""
    height, width = first.shape
    strip = _allocate_strip(means.shape[1], cell_size)
    buffer = _allocate_strip(means.shape[1], cell_size)
    for row_index in range(len(means)):
        for offset in range(cell_size):
            y = uint64(mirror_index(row_index * cell_size + offset, height))
            for x in range(width):
                strip[offset, x] = max(first[y, x], second[y, x]) - first[y, x]
        _average_strip(strip, width, _GRAY_CHANNEL_COUNT, buffer, means[row_index])


@compile_kernel
def blur_plane(image: ndarray, blurred: ndarray, top: int, bottom: int) -> None:
    """Write the 5 x 5 `cv2.GaussianBlur` of H x W uint8 `image` to `blurred`."""
    sums = np.empty(image.shape[1] + 4, uint16)
    for y in range(top, bottom):
        _blur_row(image, y, sums, blurred[y])


@compile_kernel
def blur_with_means(image: ndarray, cell_size: int, blurred: ndarray, means: ndarray, top: int, bottom: int) -> None:
    """Write the 5 x 5 `cv2.GaussianBlur` of H x W uint8 `image` to `blurred`, and two grid maps to `means`.

    They are `compute_cell_means` of `blurred`, and of the detail, min(8 |`image` - `blurred`|, 255). `top` and
    `bottom` count rows of cells.
    """
    height, width = image.shape
    sums = np.empty(width + 4, uint16)
    blurred_strip = _allocate_strip(means.shape[2], cell_size)
    detail_strip = _allocate_strip(means.shape[2], cell_size)
    buffer = _allocate_strip(means.shape[2], cell_size)
    for row_index in range(top, bottom):
        for offset in range(cell_size):
            y = mirror_index(row_index * cell_size + offset, height)
            _blur_row(image, y, sums, blurred_strip[offset])
            for x in range(width):
                level = blurred_strip[offset, x]
                distance = _compute_distance(image[y, x], level)
                blurred[y, x] = level
                detail_strip[offset, x] = 255 if distance > 31 else uint8(8 * distance)
        _average_strip(blurred_strip, width, _GRAY_CHANNEL_COUNT, buffer, means[0, row_index])
        _average_strip(detail_strip, width, _GRAY_CHANNEL_COUNT, buffer, means[1, row_index])


@compile_kernel
def _halve_with_padding(image: ndarray, halved: ndarray) -> None:
    """Write the 2 x 2 means of H x W uint8 `image` to `halved`, which has a replicated column on each side."""
    width = halved.shape[1] - 2
    for y in range(len(halved)):
        upper = image[2 * y]
        lower = image[min(2 * y + 1, len(image) - 1)]
        output_row = halved[y, 1:]
        output_row[width - 1] = (upper[-1] + lower[-1] + 1) >> 1
        for x in range(len(upper) // 2):
            output_row[x] = uint16(upper[2 * x] + upper[2 * x + 1] + lower[2 * x] + lower[2 * x + 1] + 2) >> 2
        halved[y, 0] = halved[y, 1]
        halved[y, -1] = halved[y, -2]


@compile_kernel
def _average_gradient(padded: ndarray, means: ndarray) -> None:
    """Write the 3 x 3 morphological gradient of a result of `_halve_with_padding` to `means`, resized by area."""
    height = len(padded)
    width = padded.shape[1] - 2
    cell_height = height / means.shape[0]
    cell_width = width / means.shape[1]
    sums = np.empty(width + 1, float32)
    maxima = np.empty(width + 2, uint8)
    minima = np.empty(width + 2, uint8)
    gradients = np.empty(width, uint8)
    ends = np.empty(means.shape[1], uint64)
    end_fractions = np.empty(means.shape[1], float32)
    for column in range(len(ends)):
        ends[column] = (column + 1) * cell_width
        end_fractions[column] = (column + 1) * cell_width - ends[column]
    for row_index in range(len(means)):
        sums[:] = 0
        cell_top = row_index * cell_height
        cell_bottom = (row_index + 1) * cell_height
        for y in range(int(cell_top), min(int(np.ceil(cell_bottom)), height)):
            upper, center, lower = uint64(max(y - 1, 0)), uint64(y), uint64(min(y + 1, height - 1))
            for x in range(width + 2):
                column_values = padded[upper, x], padded[center, x], padded[lower, x]
                maxima[x] = max(column_values)
                minima[x] = min(column_values)
            for x in range(width):
                maximum = max(maxima[x], maxima[x + 1], maxima[x + 2])
                gradients[x] = maximum - min(minima[x], minima[x + 1], minima[x + 2])
            weight = float32((min(y + 1, cell_bottom) - max(y, cell_top)) / (cell_height * cell_width))
            for x in range(width):
                sums[x] += weight * float32(gradients[x])
        start = uint64(0)
        partial_sum = ZERO  # The part of `sums[start]` that belongs to the previous cell.
        for column in range(len(ends)):
            total = -partial_sum
            for x in range(start, ends[column]):
                total += sums[x]
            start = ends[column]
            partial_sum = sums[start] * end_fractions[column]
            means[row_index, column] = _round_to_uint8(total + partial_sum)


def compute_edge_means(image: ndarray, means: ndarray) -> None:
    """Write the 3 x 3 morphological gradient of H x W uint8 `image`, at half size, to `means`, resized by area."""
    halved = allocate_array((round(image.shape[0] / 2), round(image.shape[1] / 2) + 2), uint8)
    _halve_with_padding(image, halved)
    _average_gradient(halved, means)


@compile_kernel
def compute_value_histogram(image: ndarray, channel_count: int, step: int) -> ndarray:
    """Return 4 x 256 counts, whose sum is the histogram of the largest channel of H x CW uint8 `image`.

    Every `step`th row and column is sampled. `channel_count` is 1 or 3.
    """
    counts = np.zeros((4, 256), np.int64)  # Adjacent samples are often equal, and would serialize on one counter.
    stride = channel_count * step
    for y in range(0, len(image), step):
        row = image[y]
        for sample_index in range(-(-len(row) // stride)):
            x = uint64(stride * sample_index)
            value = row[x] if channel_count == 1 else max(row[x], row[x + uint64(1)], row[x + uint64(2)])
            counts[sample_index & 3, value] += 1
    return counts


@compile_helper
def _normalize_value(value: float32, black: float32, scale: float32) -> float32:
    """Return (`value` - `black`) * `scale` clipped to 0..1, or 0 for NaN."""
    normalized = (float32(value) - black) * scale
    return min(normalized, ONE) if normalized > 0 else ZERO


@compile_kernel
def rescale_values(
    values: ndarray, black: float32, scale: float32, table: ndarray, output: ndarray, top: int, bottom: int
) -> None:
    """Map 2-D `values` from `black`..`black` + 1 / `scale` to uint8 `output`. NaN becomes 0.

    `table` is a lookup table indexed by the square root of the normalized value. If it is empty, the mapping is linear.
    """
    indices = np.empty(values.shape[1], uint16)
    max_index = float32(len(table) - 1)
    for y in range(top, bottom):
        row = values[y]
        output_row = output[y]
        if not len(table):
            for x in range(len(row)):
                output_row[x] = _round_to_uint8(_normalize_value(row[x], black, scale) * MAX_LEVEL)
            continue
        for x in range(len(row)):
            indices[x] = int32(np.sqrt(_normalize_value(row[x], black, scale)) * max_index + HALF)
        for x in range(len(row)):
            output_row[x] = table[indices[x]]
