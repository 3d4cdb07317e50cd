"""The Numba backend of `filters.compute_weighted_ssim`, for CPU tensors that need no gradient."""

import numpy as np
from numpy import float32, ndarray

from fusion.ops.jit import HALF, ONE, ZERO, compile_kernel


@compile_kernel
def _compute_window_moments(planes: ndarray, top: int, taps: ndarray, column_sums: ndarray, moments: ndarray) -> None:
    """Write to `moments` the weighted means of F, A, B, F², A², B², FA and FB, for the windows that start in row `top`.

    F, A and B are the three `planes`. `column_sums` is an 8 x W scratch buffer for the vertical pass.
    """
    last_tap = len(taps) - 1
    column_sums[:] = 0
    moments[:] = 0
    for tap in range(last_tap // 2 + 1):  # The window is symmetric, so each iteration applies two taps.
        weight = taps[tap] * (HALF if 2 * tap == last_tap else ONE)
        for index in range(3):
            upper = planes[index, top + tap]
            lower = planes[index, top + last_tap - tap]
            total = column_sums[index]
            squares = column_sums[3 + index]
            for x in range(len(upper)):
                total[x] += weight * (upper[x] + lower[x])
                squares[x] += weight * (upper[x] * upper[x] + lower[x] * lower[x])
        upper_fused = planes[0, top + tap]
        lower_fused = planes[0, top + last_tap - tap]
        for index in range(1, 3):
            upper = planes[index, top + tap]
            lower = planes[index, top + last_tap - tap]
            products = column_sums[5 + index]
            for x in range(len(upper)):
                products[x] += weight * (upper[x] * upper_fused[x] + lower[x] * lower_fused[x])
    for index in range(len(moments)):
        for tap in range(last_tap // 2 + 1):
            weight = taps[tap] * (HALF if 2 * tap == last_tap else ONE)
            total = moments[index]
            left = column_sums[index, tap:]
            right = column_sums[index, last_tap - tap :]
            for x in range(len(total)):
                total[x] += weight * (left[x] + right[x])


@compile_kernel
def compute_weighted_ssim(planes: ndarray, taps: ndarray, constants: ndarray) -> float:
    """Return `filters.compute_weighted_ssim` of one image.

    Args:
        planes: 3 x H x W float32: the fused image, then the two sources.
        taps: the symmetric 1-D window, float32.
        constants: `c1`, `c2` and `min_variance`, float32.
    """
    c1, c2, min_variance = constants
    height = planes.shape[1] - len(taps) + 1
    width = planes.shape[2] - len(taps) + 1
    column_sums = np.empty((8, planes.shape[2]), float32)
    moments = np.empty((8, width), float32)
    ssim_sums = np.zeros(width)
    for top in range(height):
        _compute_window_moments(planes, top, taps, column_sums, moments)
        for x in range(width):
            # The local means, named as in `_compute_window_moments`.
            f = moments[0, x]
            a = moments[1, x]
            b = moments[2, x]
            variance_f = max(moments[3, x] - f * f, ZERO)
            variance_a = max(moments[4, x] - a * a, ZERO)
            variance_b = max(moments[5, x] - b * b, ZERO)
            # Each numerator omits a factor of 4, which is applied to the result.
            numerator_a = (f * a + HALF * c1) * (moments[6, x] - f * a + HALF * c2)
            numerator_b = (f * b + HALF * c1) * (moments[7, x] - f * b + HALF * c2)
            ssim_a = numerator_a / ((f * f + a * a + c1) * (variance_f + variance_a + c2))
            ssim_b = numerator_b / ((f * f + b * b + c1) * (variance_f + variance_b + c2))
            weight_a = max(variance_a, min_variance)
            weight_b = max(variance_b, min_variance)
            ssim_sums[x] += (weight_a * ssim_a + weight_b * ssim_b) / (weight_a + weight_b)
    return 4 * ssim_sums.mean() / height
