"""Convert a thermal image to full-precision values and an 8-bit white-hot plane."""

from typing import NamedTuple, TypeVar

import cv2
import numpy as np

from fusion.errors import InputError
from fusion.io.decoded import CELSIUS
from fusion.ops.exposure import compute_percentiles, estimate_value_range, rescale_to_uint8
from fusion.ops.masks import combine_masks, fill_invalid_pixels, sample_valid_pixels
from fusion.sensors.colormaps import LUMINANCE
from fusion.sensors.input_format import GRAY_LEVELS, ISOTHERM_CHROMA, InputImage, compute_red_excess
from fusion.sensors.normalization import SensorLevels, read_scalar_values

_CELSIUS_CONVERSIONS = {"K": (273.15, 1), "°F": (32, 5 / 9)}
"""The value of 0 °C, and the size of a degree."""
TEMPERATURE_UNITS = (CELSIUS, *_CELSIUS_CONVERSIONS)
_STUCK_VALUES = (0, *(2**bits - 1 for bits in (12, 13, 14, 15, 16)), 2**16 - 4)
"""The limits of a sensor's analog-to-digital converter."""
MIN_TEMPERATURE = -273
_MAX_VALUE = 1e6
_MIN_NEIGHBOR_RESPONSE = 0.12
"""A lens spreads a saturated hot spot: a neighbor deviates by at least this fraction of the spot's deviation."""
_NEIGHBOR_OFFSETS = [(y, x) for y in (-1, 0, 1) for x in (-1, 0, 1) if y or x]
_MISSING = -(2.0**100)
"""The sentinel for NaN, which a median filter cannot sort."""
_Values = TypeVar("_Values", np.ndarray, float)


class ThermalImage(NamedTuple):
    """A thermal image at its own size. All planes are H x W."""

    values: np.ndarray
    """In the file's unit: uint8 levels, or float32 with NaN where there is no value."""
    plane: np.ndarray
    """uint8, white-hot."""
    auto_range_plane: np.ndarray
    """`plane` computed with the automatic range instead of `thermal_range`."""
    valid_mask: np.ndarray | None
    notes: tuple[str, ...]
    fixed_range: tuple[float, float] | None = None
    """The user's `thermal_range`, on the scale of `values`."""

    def mask_values(self) -> np.ndarray:
        """Return `values` with NaN outside `valid_mask`."""
        return self.values if self.valid_mask is None else np.where(self.valid_mask, self.values, np.float32("nan"))


def convert_to_celsius(values: _Values, unit: str | None) -> _Values:
    """Return `values` in °C, or `values` itself unless `unit` is another of `TEMPERATURE_UNITS`."""
    if unit not in _CELSIUS_CONVERSIONS:
        return values
    zero, degree = _CELSIUS_CONVERSIONS[unit]
    return (values - zero) * degree


def _may_have_defects(values: np.ndarray) -> bool:
    """Return whether any of float32 `values` is not finite, is impossible, or is at a converter's limit."""
    low, high = values.min(), values.max()
    if not MIN_TEMPERATURE <= low <= high <= _MAX_VALUE:
        return True
    return any(low <= limit <= high and (values == limit).any() for limit in _STUCK_VALUES)


def repair_stuck_pixels(values: np.ndarray) -> np.ndarray:
    """Return H x W counts or temperatures as float32, with each defective pixel set to its neighborhood median.

    A pixel is defective if it is not finite, or is an isolated outlier that is impossible or at the converter's
    limit. Any other outlier may be a small hot spot, and is preserved. Larger gaps remain NaN.
    """
    values = values.astype(np.float32)
    if not _may_have_defects(values):
        return values
    values = np.nan_to_num(values, copy=False, nan=_MISSING, posinf=_MISSING, neginf=_MISSING)
    values = values.clip(_MISSING, -_MISSING)
    median = cv2.medianBlur(values, 5)
    cold, hot = compute_percentiles(np.where(median > _MISSING, median, np.nan), 1, 99)
    ys, xs = np.nonzero((cv2.absdiff(values, median) > (hot - cold) / 2) & (median > _MISSING))
    outliers = values[ys, xs]
    background = median[ys, xs]
    is_defective = np.isin(outliers, _STUCK_VALUES) | (outliers < MIN_TEMPERATURE) | (outliers > _MAX_VALUE)
    # A saturated spot of 2 x 2 pixels is a hot object. Defects are single pixels, pairs and lines.
    block = np.ones((2, 2), np.uint8)
    opened = cv2.dilate(cv2.erode(values, block, anchor=(0, 0)), block, anchor=(1, 1))
    is_defective &= (outliers < background) | (opened[ys, xs] < outliers)
    for y, x in _NEIGHBOR_OFFSETS:
        neighbors = values[(ys + y).clip(0, values.shape[0] - 1), (xs + x).clip(0, values.shape[1] - 1)]
        response = (neighbors - background) * np.sign(outliers - background)
        is_unaffected = response < _MIN_NEIGHBOR_RESPONSE * abs(outliers - background)
        is_defective &= (neighbors == outliers) | (neighbors == _MISSING) | is_unaffected
    defects = (ys[is_defective], xs[is_defective])
    values[defects] = cv2.medianBlur(values, 3)[defects]
    values[values == _MISSING] = np.nan
    return values


def _check_range_overlap(source: InputImage, values: np.ndarray, thermal_range: tuple[float, float]) -> tuple[str, ...]:
    """Raise `InputError` for a range in another unit than the file's. Return a note if it clips most values."""
    low, high = thermal_range
    unit = source.input_format.unit
    minimum, median, maximum = compute_percentiles(values, 0, 50, 100)
    description = f"{source.image.name}: its values are {minimum:g} to {maximum:g} {unit or '(unit not stated)'}"
    if unit not in (CELSIUS, "°F", GRAY_LEVELS) and minimum > max(4 * high, 200):
        raise InputError(
            f"{description}, which do not overlap --thermal-range {low:g} {high:g}; expected a range in the same unit"
        )
    if minimum < maximum and (maximum <= low or minimum >= high or (unit == GRAY_LEVELS and median > high)):
        return (f"{description}, and most are outside the thermal range {low:g} to {high:g}",)
    return ()


def _describe_assumptions(source: InputImage) -> tuple[str, ...]:
    image, input_format = source
    if input_format.colormap:
        method = "by luminance" if input_format.colormap == LUMINANCE else f"in the {input_format.colormap} colormap"
        return (f"{image.name}: was read as false color, {method}. If its order is hot to cold, use --black-hot",)
    if input_format.has_isotherm:
        return (f"{image.name}: is gray with an isotherm. Red and yellow were read as hottest, and blue as coldest",)
    return ()


def read_thermal_values(source: InputImage) -> tuple[np.ndarray, np.ndarray | None]:
    """Return `ThermalImage.values`, with defective pixels repaired, and `ThermalImage.valid_mask`."""
    image, input_format = source
    if input_format.is_unknown_color:
        raise InputError(
            f"{image.name}: is a color image that matches no invertible colormap."
            " If it is the visible image, the inputs are swapped. If it is thermal, export it as white-hot"
        )
    mask = image.valid_mask
    values = read_scalar_values(source)
    if input_format.is_widened:
        values = rescale_to_uint8(values, 0, 65535 if values.dtype == np.uint16 else 1)
    if values.dtype != np.uint8:
        values = repair_stuck_pixels(values if mask is None else np.where(mask, values, np.nan))
        mask = None if mask is None else combine_masks(mask | np.isfinite(values))
    return values, mask


def estimate_auto_range(values: np.ndarray, valid_mask: np.ndarray | None, black_hot: bool) -> tuple[float, float]:
    """Return `SensorLevels.value_range` of H x W counts or temperatures."""
    sign = -1 if black_hot else 1  # The percentiles are asymmetric, so that small hot objects are not clipped.
    low, high = sorted(sign * limit for limit in estimate_value_range(sign * sample_valid_pixels(values, valid_mask)))
    return low, high


def render_thermal_image(
    source: InputImage,
    values: np.ndarray,
    mask: np.ndarray | None,
    thermal_range: tuple[float, float] | None,
    levels: SensorLevels,
) -> ThermalImage:
    """Return `normalize_thermal_image`, given the `values` and `mask` from `read_thermal_values`."""
    image, input_format = source
    notes = _describe_assumptions(source)

    def render_plane(black: float, white: float) -> np.ndarray:
        limits = (white, black) if input_format.black_hot else (black, white)
        plane = values if values.dtype == np.uint8 and limits == (0, 255) else rescale_to_uint8(values, *limits)
        if input_format.has_isotherm:
            excess = compute_red_excess(image.pixels)
            plane = np.select(
                [excess > ISOTHERM_CHROMA, excess < -ISOTHERM_CHROMA], [np.uint8(255), np.uint8(0)], plane
            )
        return fill_invalid_pixels(plane, mask)

    if values.dtype != np.uint8 and levels.value_range is None:
        levels.value_range = estimate_auto_range(values, mask, input_format.black_hot)
    auto_range_plane = render_plane(*levels.value_range or (0, 255))
    if input_format.has_isotherm:  # The luma of an isotherm's marks is not a thermal value.
        file_values = 255 - auto_range_plane if input_format.black_hot else auto_range_plane
    else:
        file_values = values
    if thermal_range is None:
        return ThermalImage(file_values, auto_range_plane, auto_range_plane, mask, notes)
    if input_format.is_widened:  # The range is in the file's own values.
        step = 257 if input_format.dtype == "uint16" else 1 / 255
        thermal_range = (thermal_range[0] / step, thermal_range[1] / step)
    notes += _check_range_overlap(source, sample_valid_pixels(values, mask), thermal_range)
    return ThermalImage(file_values, render_plane(*thermal_range), auto_range_plane, mask, notes, thermal_range)


def normalize_thermal_image(source: InputImage, thermal_range: tuple[float, float] | None = None) -> ThermalImage:
    """Return a thermal image's values and white-hot plane. `thermal_range`, in its unit, maps to black and white."""
    return render_thermal_image(source, *read_thermal_values(source), thermal_range, SensorLevels())
