"""Image statistics, and the tone curves that map each kind of source to uint8 on a common scale."""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import cv2
import numpy as np

from fusion.buffers import allocate_array, allocate_like
from fusion.ops.color import rgb_to_value
from fusion.ops.masks import sample_valid_pixels
from fusion.parallel import run_in_row_bands

LEVELS = np.arange(256, dtype=np.float32)
MAX_VISIBLE_GAIN = 7.0
TARGET_MEAN = 0.53
"""The mean HSV value, on 0..1, to which a dark image is enhanced."""
DAYLIGHT_MEAN = 0.38
"""An image whose mean value is above this is not enhanced."""
TRANSITION_WIDTH = 0.1
"""The width of the interval below DAYLIGHT_MEAN over which the gain rises from 1 to its full value."""
THERMAL_PERCENTILES = (0.5, 99.95)
MAX_THERMAL_GAIN = 2.5
"""A larger gain would show the quantization and the stripe noise of an 8-bit thermal image."""
GAMMA = 2.2
WHITE_PERCENTILE = 99.9
"""The percentile of a linear image that maps to white."""
WHITE_LEVELS = {f"{bits}-bit": 2**bits - 1 for bits in (10, 12, 14, 16)}
"""The white level of each display encoding that names a bit depth."""
ENCODINGS = ("display", "linear", *WHITE_LEVELS)
SAMPLE_SIDE = 200
TELEMETRY_ROW_COUNT = 4
"""The number of rows at the top and at the bottom of a thermal frame that may contain telemetry."""
_MAX_TAKE_STEP = 16
"""`take` gathers pixels twice as fast as a strided copy, but first copies the whole sampled rows."""
_BIT_EXPANSION_FACTORS = (4, 16, 64, 256, 257)
"""The factors by which levels are multiplied when an image is stored at more than its original bit depth."""


def compute_sample_step(*shape: int, side: int = SAMPLE_SIDE) -> int:
    """Return the odd stride that samples about `side` x `side` pixels of an image of `shape`, (H, W)."""
    return int(math.sqrt(math.prod(shape)) / side) | 1


def subsample_image(image: np.ndarray, side: int = SAMPLE_SIDE) -> np.ndarray:
    """Return about `side` x `side` evenly spaced pixels of an H x W or H x W x C `image`, for statistics."""
    step = compute_sample_step(*image.shape[:2], side=side)
    if image.ndim == 3 and step < _MAX_TAKE_STEP:
        return image[::step].take(np.arange(0, image.shape[1], step), axis=1)
    return np.ascontiguousarray(image[::step, ::step])


def compute_histogram(levels: np.ndarray) -> np.ndarray:
    """Return the 256 integer counts of the values in a uint8 array of any shape."""
    values = levels.ravel()
    chunk_size = 2**24  # OpenCV returns float32 counts, which are exact up to this size.
    counts = np.zeros(256, int)
    for start in range(0, values.size, chunk_size):
        counts += (
            cv2.calcHist([values[None, start : start + chunk_size]], [0], None, [256], (0, 256)).ravel().astype(int)
        )
    return counts


def _compute_sample_histogram(image: np.ndarray) -> np.ndarray:
    """Return the histogram of the HSV value over `subsample_image` of a uint8 RGB or gray `image`."""
    import fusion.ops._kernels as kernels

    step = compute_sample_step(*image.shape[:2])
    return kernels.compute_value_histogram(kernels.flatten_channels(image), image[0, 0].size, step).sum(axis=0)


def compute_percentiles(image: np.ndarray, *percentiles: float) -> list[float]:
    """Return the `percentiles`, each on 0..100, of the finite values in `subsample_image(image)`, or zeros if none."""
    if image.dtype == np.uint8 and image.ndim == 2:
        cumulative_counts = _compute_sample_histogram(image).cumsum()
        ranks = [round(percentile / 100 * (int(cumulative_counts[-1]) - 1)) for percentile in percentiles]
        return [float(cumulative_counts.searchsorted(rank, "right")) for rank in ranks]
    sample = subsample_image(image).ravel()
    values = allocate_like(sample, np.float32)
    values[:] = sample
    is_finite = np.isfinite(values)
    if not is_finite.all():
        values = values[is_finite]
    if not values.size:
        return [0.0] * len(percentiles)
    ranks = [round(percentile / 100 * (values.size - 1)) for percentile in percentiles]
    values.partition(ranks)
    return values[ranks].tolist()


def compute_curve_steepness(gain: Any) -> Any:
    """Return the steepness of the curve that has `gain` at black: gain² below 1, and 2 gain - 1 above.

    `gain` is a positive number, array or tensor.
    """
    return 2 * gain - 1 + (gain < 1) * (1 - gain) ** 2


def compute_gain_factor(level: Any, steepness: Any) -> Any:
    """Return the multiplier of `level`, on 0..255: the gain at black, and 1 at white. Both may be arrays or tensors.

    With y = `level` / 255 and h = `steepness`, the curve is the mean of y and h·y / (1 + (h - 1)·y). The linear term
    keeps the slope above 1/2 in the highlights, so that the halo of a lamp does not become a uniform disk.
    """
    return 0.5 + 0.5 * steepness / (1 + (steepness - 1) / 255 * level)


def _build_gain_table(gain: float | np.ndarray) -> np.ndarray:
    """Return `compute_gain_factor` for each of the 256 levels, as float32."""
    return compute_gain_factor(LEVELS, compute_curve_steepness(gain)).astype(np.float32)


GAINS = np.geomspace(1, MAX_VISIBLE_GAIN, 24)
"""The gains between which `estimate_gain` interpolates."""
ENHANCED_LEVELS = _build_gain_table(GAINS[:, None]) * (LEVELS.astype(float) / 255)
"""24 x 256: the output on 0..1 for each of GAINS and each input level."""


def estimate_gain(visible: np.ndarray) -> float:
    """Return the gain, on 1..MAX_VISIBLE_GAIN, that maps the mean value of `visible` to TARGET_MEAN; 1 in daylight.

    `visible` is H x W x 3 or H x W uint8.
    """
    counts = _compute_sample_histogram(visible)
    means = ENHANCED_LEVELS @ counts / counts.sum()
    night_weight = np.interp(means[0], [DAYLIGHT_MEAN - TRANSITION_WIDTH, DAYLIGHT_MEAN], [1, 0])
    return float(np.interp(TARGET_MEAN, means, GAINS) ** night_weight)


def enhance_luma(visible: np.ndarray, gain: float) -> np.ndarray:
    """Return the H x W uint8 luma of `visible` after the gain curve.

    Each pixel's multiplier depends on its largest channel, so its color stays in gamut.

    Args:
        visible: H x W x 3 or H x W; uint8, or float32 gray levels, whose luma is not rounded before the gain.
        gain: the multiplier at black. A value below 1 darkens the image.
    """
    if visible.ndim == 2 and visible.dtype == np.uint8:
        return apply_gain(visible, gain)
    if visible.ndim == 2:
        return cv2.convertScaleAbs(visible * compute_gain_factor(visible, np.float32(compute_curve_steepness(gain))))
    import fusion.ops._kernels as kernels

    enhanced = allocate_array(visible.shape[:2], np.uint8)
    arguments = (kernels.flatten_channels(visible), np.float32(compute_curve_steepness(gain)), enhanced)
    run_in_row_bands(kernels.enhance_luma, arguments, len(enhanced), enhanced.size)
    return enhanced


def apply_gain(image: np.ndarray, gain: float) -> np.ndarray:
    """Return uint8 `image` with the curve of `enhance_luma` applied to each channel, or itself if `gain` is 1."""
    if gain == 1:
        return image
    if image.ndim == 2:
        return cv2.LUT(image, np.rint(LEVELS * _build_gain_table(gain)).astype(np.uint8), allocate_like(image))
    factors = cv2.LUT(rgb_to_value(image), _build_gain_table(gain), allocate_array(image.shape[:2], np.float32))
    channels = [cv2.multiply(channel, factors, dtype=cv2.CV_8U) for channel in cv2.split(image)]
    return cv2.merge(channels, allocate_like(image))


@lru_cache(4)
def _build_gamma_table(gamma: float) -> np.ndarray:
    """Return a uint8 table indexed by the input's square root, for precision near black; empty if `gamma` is 1."""
    return (np.linspace(0, 1, 0 if gamma == 1 else 2**14) ** (2 / gamma) * 255).round().astype(np.uint8)


def rescale_to_uint8(image: np.ndarray, black: float, white: float, gamma: float = 1) -> np.ndarray:
    """Return `image` as uint8 of the same shape, with `black`..`white` mapped to 0..255 by the exponent 1 / `gamma`.

    Values outside that range are clipped, and NaN becomes 0. `image` is H x W or H x W x C, of any real dtype.
    """
    import fusion.ops._kernels as kernels

    rescaled = allocate_like(image, np.uint8)
    if image.dtype == np.uint8 and gamma != 1:  # With a gamma, OpenCV's table lookup is faster than the kernel.
        return cv2.LUT(image, rescale_to_uint8(LEVELS[None], black, white, gamma), rescaled)
    values = np.ascontiguousarray(image, None if image.dtype in (np.uint8, np.uint16) else np.float32)
    arguments = (
        kernels.flatten_channels(values),
        np.float32(black),
        1 / np.float32((white - black) or 1),
        _build_gamma_table(gamma),
        kernels.flatten_channels(rescaled),
    )
    run_in_row_bands(kernels.rescale_values, arguments, len(rescaled), rescaled.size // (4 if gamma == 1 else 1))
    return rescaled


def recover_8_bit_image(image: np.ndarray) -> np.ndarray | None:
    """Return the uint8 original of an `image` that was converted to uint16 or to floats on 0..1, and otherwise None."""
    step = np.float32(257 if image.dtype == np.uint16 else 1 / 255)

    def quantize_losslessly(values: np.ndarray) -> np.ndarray | None:
        with np.errstate(over="ignore"):
            levels = np.nan_to_num(values / step, nan=-1)
        rounded = levels.round().clip(0, 255)
        return rounded.astype(np.uint8) if np.abs(levels - rounded).max() < 1e-3 else None

    if image.dtype == np.uint8 or quantize_losslessly(subsample_image(image, 30)) is None:
        return None
    return quantize_losslessly(image)


def estimate_full_scale(image: np.ndarray, depths: Sequence[int] = (8, 10, 12, 14, 16)) -> float:
    """Return the white level of `image`: 255 for uint8, 1 for floats on about 0..1, and otherwise 2**bits - 1.

    The bit depth is the smallest of `depths` that holds the 99.99th percentile. If none does, that value is returned.
    """
    if image.dtype == np.uint8:
        return 255
    upper_decile, peak = compute_percentiles(image, 90, 99.99)
    if image.dtype.kind == "f" and upper_decile <= 1.5:
        return 1
    if image.dtype == np.uint16:
        step = np.gcd.reduce(subsample_image(image), axis=None)
        if step in _BIT_EXPANSION_FACTORS:
            peak = max(peak, 255 * int(step))  # The original had at least 8 bits, even if it is dark.
    return next((2**bits - 1 for bits in depths if peak < 2**bits), peak)


def convert_to_uint8(image: np.ndarray) -> np.ndarray:
    """Return a display-encoded image as uint8, with white at its `estimate_full_scale`."""
    return image if image.dtype == np.uint8 else rescale_to_uint8(image, 0, estimate_full_scale(image))


def stretch_to_uint8(image: np.ndarray) -> np.ndarray:
    """Return raw counts or temperatures as uint8, over their `estimate_value_range`. A uint8 image is unchanged."""
    return image if image.dtype == np.uint8 else rescale_to_uint8(image, *estimate_value_range(image))


def estimate_value_range(image: np.ndarray) -> list[float]:
    """Return the counts or temperatures that become black and white, ignoring NaN, fill values and telemetry rows."""
    if len(image) > 4 * TELEMETRY_ROW_COUNT:
        image = image[TELEMETRY_ROW_COUNT:-TELEMETRY_ROW_COUNT]
    values = subsample_image(image)
    minimum, maximum = compute_percentiles(values, 0, 100)
    # A fill value, such as a border of zeros or of 65535, is an outlier, and is excluded from the range estimate.
    interior_values = np.where((values > minimum) & (values < maximum), values, np.nan)
    low, high = compute_percentiles(interior_values, *THERMAL_PERCENTILES)
    extreme_distances = ((minimum, low - minimum), (maximum, maximum - high))
    fill_values = [extreme for extreme, distance in extreme_distances if distance > high - low > 0]
    return compute_percentiles(np.where(np.isin(values, fill_values), np.nan, values), *THERMAL_PERCENTILES)


def estimate_thermal_range(thermal: np.ndarray, valid_mask: np.ndarray | None = None) -> tuple[float, float]:
    """Return the levels of a thermal image that `rescale_to_uint8` should map to black and white.

    They are its THERMAL_PERCENTILES, with white raised so that 255 / (white - black) is at most MAX_THERMAL_GAIN.

    Args:
        thermal: H x W uint8.
        valid_mask: H x W bool, the pixels to sample, or None for all.
    """
    black, white = compute_percentiles(sample_valid_pixels(thermal, valid_mask), *THERMAL_PERCENTILES)
    return black, max(white, black + 255 / MAX_THERMAL_GAIN)
