"""Visible, S0 and DoLP images as uint8 for display, or as linear light, given their `InputFormat`."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fusion.errors import InputError
from fusion.ops.color import rgb_to_gray
from fusion.ops.exposure import GAMMA, WHITE_PERCENTILE, compute_percentiles, convert_to_uint8, rescale_to_uint8
from fusion.ops.masks import sample_valid_pixels
from fusion.sensors.colormaps import CYCLIC, invert_colormap
from fusion.sensors.input_format import InputFormat, InputImage

DOLP_PERCENTILE = 99.5
MAX_DOLP_GAIN = 4
STRETCHED_DOLP_FRACTION = 0.9
"""A DoLP image whose DOLP_PERCENTILE reaches this fraction of its full scale is not stretched."""


@dataclass
class SensorLevels:
    """The values through which normalization depends on the whole frame, in the sensor's own units.

    A function that takes them estimates each field that it needs and that is None, and stores it here.
    """

    white_point: float | None = None
    """The value of a linear visible or S0 image that becomes white."""
    dolp_range: float | None = None
    """The DoLP value that becomes white."""
    value_range: tuple[float, float] | None = None
    """The automatic range of thermal counts or temperatures, in ascending order."""
    white_balance: Sequence[float] | None = None
    """The gains of a color S0's channels, which apply before `white_point`."""


def estimate_white_point(linear: np.ndarray, valid_mask: np.ndarray | None = None) -> float:
    """Return the value of a `linear` image that becomes white."""
    return compute_percentiles(sample_valid_pixels(linear, valid_mask), WHITE_PERCENTILE)[0]


def estimate_dolp_range(dolp: np.ndarray, full_scale: float, valid_mask: np.ndarray | None = None) -> float:
    """Return the value of H x W `dolp` that becomes white: its 99.5th percentile, and at least `full_scale` / 4.

    For a DoLP that is already stretched, this is `full_scale`.
    """
    white = max(
        compute_percentiles(sample_valid_pixels(dolp, valid_mask), DOLP_PERCENTILE)[0], full_scale / MAX_DOLP_GAIN
    )
    return white if white < STRETCHED_DOLP_FRACTION * full_scale else full_scale


def normalize_intensity(source: InputImage, levels: SensorLevels | None = None) -> np.ndarray:
    """Return a visible or S0 image as display-encoded uint8. A linear one gets a white point and gamma."""
    image, input_format = source
    if input_format.encoding != "linear" and image.pixels.dtype == np.uint8:
        return image.pixels
    if input_format.white_level is None:
        levels = levels or SensorLevels()
        if levels.white_point is None:
            levels.white_point = estimate_white_point(image.pixels, image.valid_mask)
        return rescale_to_uint8(image.pixels, 0, levels.white_point, GAMMA)
    [low] = compute_percentiles(sample_valid_pixels(image.pixels, image.valid_mask), 5)
    min_low = -0.1 * input_format.white_level
    if low < min_low:
        raise InputError(
            f"{image.name}: has negative values: the 5th percentile must be at least {min_low:g}, got {low:g}."
            " The black level must be 0"
        )
    return rescale_to_uint8(image.pixels, 0, input_format.white_level)


def read_scalar_values(source: InputImage) -> np.ndarray:
    """Return the H x W values of a thermal or DoLP image: its gray values, or positions in its colormap."""
    image, input_format = source
    if input_format.colormap == CYCLIC:
        raise InputError(
            f"{image.name}: the order of its values is ambiguous: it has a cyclic colormap such as twilight, or the"
            " hues of DJI's rainbow, which hsv and gist_rainbow have in the opposite order; export it in grayscale"
        )
    if input_format.colormap:
        return invert_colormap(convert_to_uint8(image.pixels), input_format.colormap)
    return image.pixels.byteswap() if input_format.is_byte_swapped else rgb_to_gray(image.pixels)


def stretch_dolp(
    dolp: np.ndarray, full_scale: float, valid_mask: np.ndarray | None, levels: SensorLevels
) -> np.ndarray:
    """Return H x W `dolp` as uint8, with white at `levels.dolp_range`, by default its `estimate_dolp_range`."""
    if levels.dolp_range is None:
        levels.dolp_range = estimate_dolp_range(dolp, full_scale, valid_mask)
    is_stretched = dolp.dtype == np.uint8 and levels.dolp_range == 255
    return np.ascontiguousarray(dolp) if is_stretched else rescale_to_uint8(dolp, 0, levels.dolp_range)


def normalize_dolp(source: InputImage, levels: SensorLevels | None = None) -> np.ndarray:
    """Return a DoLP image as stretched H x W uint8."""
    full_scale = source.input_format.white_level or 1
    return stretch_dolp(read_scalar_values(source), full_scale, source.image.valid_mask, levels or SensorLevels())


def linearize_pixels(pixels: np.ndarray, input_format: InputFormat) -> np.ndarray:
    """Return `pixels` as linear light in their own units: unchanged if they are linear, and otherwise float32."""
    white_level = input_format.white_level
    if white_level is None:
        return pixels
    is_integer = pixels.dtype.kind == "u"
    values = np.arange(np.iinfo(pixels.dtype).max + 1) if is_integer else np.where(pixels < 1e15, pixels, 0).clip(0)
    encoded = values / white_level
    if input_format.encoding == "srgb":
        linear = np.where(encoded <= 0.04045, encoded / 12.92, ((encoded + 0.055) / 1.055) ** 2.4)
    else:
        linear = encoded**GAMMA
    light = (linear * white_level).astype(np.float32)
    return light[pixels] if is_integer else light
