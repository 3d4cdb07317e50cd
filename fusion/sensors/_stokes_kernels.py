"""Numba kernels for polarization: demosaicing, Stokes parameters, DoLP and reflection views.

A modulation is the amplitude of a mosaic's pixel-to-pixel alternation along one axis, as a fraction of the intensity.
Modulations, normalized Stokes parameters and DoLP are stored in fixed point, in which FIXED_POINT_ONE represents 1.
"""

from typing import Any

import numpy as np
from numpy import float32, int16, int32, ndarray

from fusion.ops.jit import EPSILON, HALF, ONE, ZERO, compile_kernel

FIXED_POINT_ONE = float32(2**15 - 1)


@compile_kernel
def _to_fixed_point(value: float32) -> int16:
    return int16(int32(np.rint(min(max(value, -ONE), ONE) * FIXED_POINT_ONE)))


@compile_kernel
def _get_neighbor_index(index: int, offset: int, length: int) -> int:
    """Return `index` + `offset` if that is in 0..length - 1, and otherwise `index` - `offset`."""
    return index + offset if 0 <= index + offset < length else index - offset


@compile_kernel
def demodulate_mosaic(
    frame: ndarray, diagonal_index: int, s0: ndarray, x_modulation: ndarray, y_modulation: ndarray
) -> None:
    """Write the float32 `s0` and the two int16 modulations of a monochrome mosaic `frame`. All are H x W.

    The diagonal modulation replaces that along x if `diagonal_index` is 0, and that along y if it is 1.
    """
    height, width = frame.shape
    lowpass = np.empty(width + 2, float32)
    highpass = np.empty(width + 2, float32)
    signs = np.ones(width, float32)
    signs[1::2] = -1
    for y in range(height):
        upper_row = frame[_get_neighbor_index(y, -1, height)]
        center_row = frame[y]
        lower_row = frame[_get_neighbor_index(y, 1, height)]
        row_sign = signs[y % 2]
        for x in range(width):
            center = float32(center_row[x])
            neighbor_mean = (float32(upper_row[x]) + float32(lower_row[x])) * HALF
            lowpass[x + 1] = center + neighbor_mean
            highpass[x + 1] = center - neighbor_mean
        lowpass[0] = lowpass[2]
        lowpass[-1] = lowpass[-3]
        highpass[0] = highpass[2]
        highpass[-1] = highpass[-3]
        s0_row = s0[y]
        x_row = x_modulation[y]
        y_row = y_modulation[y]
        for x in range(width):
            center = lowpass[x + 1]
            neighbor_mean = (lowpass[x] + lowpass[x + 2]) * HALF
            s0_row[x] = (center + neighbor_mean) * HALF
            scale = ONE / max(center + neighbor_mean, EPSILON)
            x_row[x] = _to_fixed_point((center - neighbor_mean) * scale * signs[x])
            y_row[x] = _to_fixed_point((highpass[x + 1] + (highpass[x] + highpass[x + 2]) * HALF) * scale * row_sign)
        if diagonal_index < 2:
            diagonal_row = y_row if diagonal_index else x_row
            for x in range(width):
                scale = HALF / max(s0_row[x], EPSILON) * row_sign * signs[x]
                diagonal_row[x] = _to_fixed_point((highpass[x + 1] - (highpass[x] + highpass[x + 2]) * HALF) * scale)


@compile_kernel
def _sort_pair(a: Any, b: Any) -> tuple[Any, Any]:
    return min(a, b), max(a, b)


@compile_kernel
def _sort_five_values(a: Any, b: Any, c: Any, d: Any, e: Any) -> tuple[Any, ...]:
    """Return the arguments in ascending order. A sorting network has no branches, so it vectorizes over pixels."""
    a, b = _sort_pair(a, b)
    d, e = _sort_pair(d, e)
    c, e = _sort_pair(c, e)
    c, d = _sort_pair(c, d)
    b, e = _sort_pair(b, e)
    a, d = _sort_pair(a, d)
    a, c = _sort_pair(a, c)
    b, d = _sort_pair(b, d)
    b, c = _sort_pair(b, c)
    return a, b, c, d, e


@compile_kernel
def _sort_window(row: ndarray, x: int) -> tuple[Any, ...]:
    return _sort_five_values(row[x], row[x + 1], row[x + 2], row[x + 3], row[x + 4])


@compile_kernel
def apply_median_filter(plane: ndarray, medians: ndarray) -> None:
    """Write the 5 x 5 `cv2.medianBlur` of H x W `plane` to `medians`.

    After a window's columns and then its rows are sorted, its median lies on one of three antidiagonals.
    """
    height, width = plane.shape
    ranks = np.empty((5, width + 4), plane.dtype)
    rank0 = ranks[0]
    rank1 = ranks[1]
    rank2 = ranks[2]
    rank3 = ranks[3]
    rank4 = ranks[4]
    for y in range(height):
        top_row = plane[max(y - 2, 0)]
        upper_row = plane[max(y - 1, 0)]
        center_row = plane[y]
        lower_row = plane[min(y + 1, height - 1)]
        bottom_row = plane[min(y + 2, height - 1)]
        output_row = medians[y]
        for x in range(width):
            column = _sort_five_values(top_row[x], upper_row[x], center_row[x], lower_row[x], bottom_row[x])
            rank0[x + 2], rank1[x + 2], rank2[x + 2], rank3[x + 2], rank4[x + 2] = column
        for k in range(5):
            ranks[k, 0] = ranks[k, 1] = ranks[k, 2]
            ranks[k, -1] = ranks[k, -2] = ranks[k, -3]
        for x in range(width):
            row0 = _sort_window(rank0, x)
            row1 = _sort_window(rank1, x)
            row2 = _sort_window(rank2, x)
            row3 = _sort_window(rank3, x)
            row4 = _sort_window(rank4, x)
            low = max(row0[3], row1[2], row2[1], row3[0])
            high = min(row1[4], row2[3], row3[2], row4[1])
            middle = _sort_five_values(row0[4], row1[3], row2[2], row3[1], row4[0])[2]
            output_row[x] = max(min(low, high), min(max(low, high), middle))


@compile_kernel
def add_stokes(
    s0: ndarray, x_modulation: ndarray, y_modulation: ndarray, matrix: ndarray, weight: float32, stokes: ndarray
) -> None:
    """Add `weight` times the flattened outputs of `demodulate_mosaic` to 3 x N float32 `stokes`.

    The 2 x 2 `matrix` maps the two modulations to S1 / S0 and S2 / S0.
    """
    x_to_s1, y_to_s1 = matrix[0]
    x_to_s2, y_to_s2 = matrix[1]
    for i in range(len(s0)):
        intensity = weight * s0[i]
        x_fraction = float32(x_modulation[i]) / FIXED_POINT_ONE
        y_fraction = float32(y_modulation[i]) / FIXED_POINT_ONE
        stokes[0, i] += intensity
        stokes[1, i] += intensity * (x_to_s1 * x_fraction + y_to_s1 * y_fraction)
        stokes[2, i] += intensity * (x_to_s2 * x_fraction + y_to_s2 * y_fraction)


@compile_kernel
def add_angle(intensity: ndarray, weights: ndarray, stokes: ndarray) -> None:
    """Add a flattened angle image to 3 x N Stokes values, with one of the three `weights` for each."""
    for parameter_index in range(3):
        weight = weights[parameter_index]
        if weight != ZERO:
            total = stokes[parameter_index]
            for i in range(len(intensity)):
                total[i] += weight * float32(intensity[i])


@compile_kernel
def mix_stokes(s0: ndarray, s1: ndarray, s2: ndarray, weights: ndarray, scales: ndarray, mixed: ndarray) -> None:
    """Write the sum of 2-D `s0`, `s1`, `s2` and √(s1² + s2²), with four `weights` and one of `scales` per column."""
    s0_weight, s1_weight, s2_weight, norm_weight = weights
    for y in range(len(mixed)):
        s0_row, s1_row, s2_row, mixed_row = s0[y], s1[y], s2[y], mixed[y]
        for x in range(len(mixed_row)):
            scaled_s1 = s1_row[x] * scales[x]
            scaled_s2 = s2_row[x] * scales[x]
            linear_sum = s0_weight * s0_row[x] * scales[x] + s1_weight * scaled_s1 + s2_weight * scaled_s2
            mixed_row[x] = linear_sum + norm_weight * np.sqrt(scaled_s1 * scaled_s1 + scaled_s2 * scaled_s2)


@compile_kernel
def project_columns(tile: ndarray, basis: ndarray, projections: ndarray) -> None:
    """Write `basis @ tile` to `projections`. BLAS threads would busy-wait during the subsequent fusion."""
    projections[:] = 0
    for y in range(0, len(tile), 2):
        upper = tile[y]
        lower = tile[y + 1]
        for k in range(len(basis)):
            upper_weight = basis[k, y]
            lower_weight = basis[k, y + 1]
            projection = projections[k]
            for x in range(len(upper)):
                projection[x] += upper_weight * upper[x] + lower_weight * lower[x]


@compile_kernel
def normalize_stokes(s0: ndarray, s1: ndarray, s2: ndarray, vectors: ndarray) -> None:
    """Write S1 / S0 and S2 / S0, interleaved, to int16 `vectors`. All arrays are 1-D."""
    for i in range(len(s0)):
        scale = ONE / max(s0[i], EPSILON)
        normalized_s1 = _to_fixed_point(s1[i] * scale)
        normalized_s2 = _to_fixed_point(s2[i] * scale)
        vectors[2 * i] = normalized_s1
        vectors[2 * i + 1] = normalized_s2


@compile_kernel
def combine_channels(
    channels: tuple[tuple[ndarray, ...], ...], matrix: ndarray, weights: ndarray, top: int, vectors: ndarray
) -> None:
    """Write `normalize_stokes` of the weighted sum of `channels`, from their row `top`, to h x W x 2 `vectors`.

    Each channel consists of the outputs of `demodulate_mosaic`. `matrix` is as for `add_stokes`.
    """
    stokes = np.empty((3, vectors.shape[1]), float32)
    for y in range(len(vectors)):
        stokes[:] = 0
        for k, (s0, x_modulation, y_modulation) in enumerate(channels):
            add_stokes(s0[top + y], x_modulation[top + y], y_modulation[top + y], matrix, weights[k], stokes)
        normalize_stokes(stokes[0], stokes[1], stokes[2], vectors[y].ravel())


@compile_kernel
def compute_dolp(vectors: ndarray, s0: ndarray, fade_level: float32, dolp: ndarray) -> None:
    """Write the norm of interleaved `vectors` to `dolp`, attenuated where `s0` < `fade_level`. All arrays are 1-D."""
    for i in range(len(s0)):
        s1 = float32(vectors[2 * i])
        s2 = float32(vectors[2 * i + 1])
        norm = min(np.sqrt(s1 * s1 + s2 * s2), FIXED_POINT_ONE)
        dolp[i] = int32(norm * min(max(s0[i] / fade_level, ZERO), ONE) + HALF)
