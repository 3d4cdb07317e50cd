"""Numba kernels for the denoiser's pyramid, its input features and the synthesis of its result.

Images are H x CW uint8 with even sides, and maps are C x h x w float32. The conventions of `fusion.ops._kernels` apply.
"""

import numpy as np
from numpy import float32, ndarray, uint64

from fusion.ops.jit import HALF, MAX_LEVEL, ONE, ZERO, compile_kernel

_QUARTER = float32(0.25)


@compile_kernel
def _mix_channels(weights: tuple[float32, ...], first: float32, second: float32, third: float32) -> float32:
    return weights[0] * first + weights[1] * second + weights[2] * third


@compile_kernel
def _load_row(image_row: ndarray, matrix: tuple[tuple[float32, ...], ...], rows: ndarray) -> None:
    """Write a row of an image to C x W float32 `rows`. Three channels are multiplied by the color `matrix`."""
    if len(rows) == 1:
        for x in range(uint64(len(image_row))):
            rows[0, x] = image_row[x]
        return
    luma_row = rows[0]
    blue_row = rows[1]
    red_row = rows[2]
    for x in range(len(luma_row)):
        pixel = float32(image_row[3 * x]), float32(image_row[3 * x + 1]), float32(image_row[3 * x + 2])
        luma_row[x] = _mix_channels(matrix[0], *pixel)
        blue_row[x] = _mix_channels(matrix[1], *pixel)
        red_row[x] = _mix_channels(matrix[2], *pixel)


@compile_kernel
def _double_row(plane: ndarray, y: int, buffer: ndarray, output_row: ndarray) -> None:
    """Write row `y` of h x w `plane`, upsampled bilinearly by 2, to `output_row`. `buffer` has w elements."""
    near_row = plane[y // 2]
    far_row = plane[min(max(y // 2 + 2 * (y % 2) - 1, 0), len(plane) - 1)]
    for x in range(len(buffer)):
        buffer[x] = near_row[x] + _QUARTER * (far_row[x] - near_row[x])
    output_row[0] = buffer[0]
    output_row[-1] = buffer[-1]
    interior = output_row[1:]
    for x in range(len(buffer) - 1):
        left = buffer[x]
        right = buffer[x + 1]
        interior[2 * x] = left + _QUARTER * (right - left)
        interior[2 * x + 1] = right - _QUARTER * (right - left)


@compile_kernel
def _halve_rows(upper: ndarray, lower: ndarray, output_row: ndarray) -> None:
    for x in range(len(output_row)):
        output_row[x] = (upper[2 * x] + upper[2 * x + 1] + lower[2 * x] + lower[2 * x + 1]) * _QUARTER


@compile_kernel
def halve_image(image: ndarray, matrix: tuple[tuple[float32, ...], ...], level: ndarray, top: int, bottom: int) -> None:
    """Write the 2 x 2 means of `image`, converted by the color `matrix`, to `level`."""
    rows = np.empty((2, len(level), 2 * level.shape[2]), float32)
    for y in range(top, bottom):
        for offset in range(2):
            _load_row(image[2 * y + offset], matrix, rows[offset])
        for channel in range(len(level)):
            _halve_rows(rows[0, channel], rows[1, channel], level[channel, y])


@compile_kernel
def compute_finest_amplitude(
    image: ndarray, matrix: tuple[tuple[float32, ...], ...], level: ndarray, amplitude: ndarray, top: int, bottom: int
) -> None:
    """Write the 2 x 2 means of the finest band's absolute value to `amplitude`. `level` is from `halve_image`."""
    rows = np.empty((2, len(level), 2 * level.shape[2]), float32)
    buffer = np.empty(level.shape[2], float32)
    lowpass_row = np.empty(rows.shape[2], float32)
    for y in range(top, bottom):
        for offset in range(2):
            _load_row(image[2 * y + offset], matrix, rows[offset])
            for channel in range(len(level)):
                _double_row(level[channel], 2 * y + offset, buffer, lowpass_row)
                row = rows[offset, channel]
                for x in range(len(row)):
                    row[x] = abs(row[x] - lowpass_row[x])
        for channel in range(len(level)):
            _halve_rows(rows[0, channel], rows[1, channel], amplitude[channel, y])


@compile_kernel
def compute_band(level: ndarray, coarser_level: ndarray, band: ndarray, top: int, bottom: int) -> None:
    """Write `level` minus the upsampled `coarser_level` to `band`."""
    buffer = np.empty(coarser_level.shape[2], float32)
    for channel in range(len(level)):
        for y in range(top, bottom):
            level_row = level[channel, y]
            band_row = band[channel, y]
            _double_row(coarser_level[channel], y, buffer, band_row)
            for x in range(len(band_row)):
                band_row[x] = level_row[x] - band_row[x]


@compile_kernel
def _compress_value(value: float32) -> float32:
    return value / np.sqrt(abs(value) + HALF)


@compile_kernel
def compress_range(maps: ndarray, scale: float32, output: ndarray) -> None:
    """Write about the signed square root of `maps` x `scale` to `output`."""
    values = maps.ravel()
    output_values = output.ravel()
    for index in range(len(values)):
        output_values[index] = _compress_value(values[index] * scale)


@compile_kernel
def unshuffle_and_compress(maps: ndarray, output: ndarray, top: int, bottom: int) -> None:
    """Write `compress_range` of C x 2h x 2w `maps` to 4C x h x w `output`, in the order of `pixel_unshuffle`."""
    for index in range(2 * len(maps)):
        for y in range(top, bottom):
            row = maps[index // 2, 2 * y + index % 2]
            even_row = output[2 * index, y]
            odd_row = output[2 * index + 1, y]
            for x in range(len(even_row)):
                even_row[x], odd_row[x] = _compress_value(row[2 * x]), _compress_value(row[2 * x + 1])


@compile_kernel
def shuffle_pixels(maps: ndarray, output: ndarray, top: int, bottom: int) -> None:
    """Write the first 4C of `maps` to C x 2h x 2w `output`, as `pixel_shuffle` does."""
    for index in range(2 * len(output)):
        for y in range(top, bottom):
            row = output[index // 2, 2 * y + index % 2]
            even_row = maps[2 * index, y]
            odd_row = maps[2 * index + 1, y]
            for x in range(len(even_row)):
                row[uint64(2 * x)], row[uint64(2 * x + 1)] = even_row[x], odd_row[x]


@compile_kernel
def compute_fractions(odds: ndarray, max_fraction: float32, odds_factor: float32) -> None:
    """Overwrite 2-D `odds` with `max_fraction` x the probability whose odds are `odds` x `odds_factor`."""
    values = odds.ravel()
    for index in range(len(values)):
        values[index] = max_fraction - max_fraction / (ONE + values[index] * odds_factor)


@compile_kernel
def accumulate_noise(
    level: ndarray, coarser_level: ndarray, coarser_noise: ndarray, fractions: ndarray, top: int, bottom: int
) -> None:
    """Overwrite `fractions` with the noise of `level`: that fraction of its band, plus `coarser_noise` upsampled."""
    buffer = np.empty(coarser_level.shape[2], float32)
    lowpass_row = np.empty(level.shape[2], float32)
    noise_row = np.empty(level.shape[2], float32)
    for channel in range(len(level)):
        for y in range(top, bottom):
            _double_row(coarser_level[channel], y, buffer, lowpass_row)
            _double_row(coarser_noise[channel], y, buffer, noise_row)
            level_row = level[channel, y]
            output_row = fractions[channel, y]
            for x in range(len(output_row)):
                output_row[x] = noise_row[x] + output_row[x] * (level_row[x] - lowpass_row[x])


@compile_kernel
def _clip_level(value: float32) -> float32:
    return min(max(value, ZERO), MAX_LEVEL)


@compile_kernel
def _subtract_color_row(
    image_row: ndarray, rows: ndarray, matrix: tuple[tuple[float32, ...], ...], output_row: ndarray
) -> None:
    """Write RGB `image_row` minus the product of `matrix` and 3 x W `rows` to `output_row`."""
    for x in range(uint64(len(output_row)) // uint64(3)):
        noise = rows[0, x], rows[1, x], rows[2, x]
        for channel in range(3):
            index = uint64(3) * x + uint64(channel)
            output_row[index] = _clip_level(float32(image_row[index]) - _mix_channels(matrix[channel], *noise))


@compile_kernel
def subtract_noise(
    image: ndarray,
    matrices: tuple[tuple[tuple[float32, ...], ...], ...],
    maps: tuple[ndarray, ...],
    denoised: ndarray,
    top: int,
    bottom: int,
) -> None:
    """Write `image` minus its noise to float32 `denoised`, which may have fewer rows and columns.

    Args:
        matrices: the color matrix from RGB, and its inverse.
        maps: at half resolution: the lowpass level, its noise, and the fraction to remove from the finest band.
    """
    channel_count, _, half_width = maps[0].shape
    rows = np.empty((channel_count, 2 * half_width), float32)
    buffer = np.empty(half_width, float32)
    lowpass_row = np.empty(2 * half_width, float32)
    noise_row = np.empty(2 * half_width, float32)
    fraction_row = np.empty(2 * half_width, float32)
    for y in range(top, bottom):
        image_row = image[y]
        output_row = denoised[y]
        _load_row(image_row, matrices[0], rows)
        for channel in range(channel_count):
            _double_row(maps[0][channel], y, buffer, lowpass_row)
            _double_row(maps[1][channel], y, buffer, noise_row)
            _double_row(maps[2][channel], y, buffer, fraction_row)
            row = rows[channel]
            for x in range(len(row)):
                row[x] = noise_row[x] + fraction_row[x] * (row[x] - lowpass_row[x])
        if channel_count == 1:
            for x in range(len(output_row)):
                output_row[x] = _clip_level(float32(image_row[x]) - rows[0, x])
            continue
        _subtract_color_row(image_row, rows, matrices[1], output_row)
