"""The unit in which thermal values are shown, and the removal of values that are not measurements."""

import math
from dataclasses import dataclass

import numpy as np

from fusion.io.decoded import CELSIUS, COUNTS
from fusion.ops.exposure import compute_percentiles, estimate_value_range
from fusion.sensors.input_format import GRAY_LEVELS, InputFormat
from fusion.sensors.thermal import MIN_TEMPERATURE, TEMPERATURE_UNITS

_GRAY_LEVELS_PER_DEGREE = 6
_COUNTS_PER_DEGREE = 40
"""Typical of uncooled cameras, which have 25 to 100."""
_MIN_TYPICAL_COUNT = 1000
"""Smaller values of an unstated unit are scaled as degrees, but are not labelled as such."""
_NORMALIZED_DEGREE = _GRAY_LEVELS_PER_DEGREE / 255


@dataclass(frozen=True)
class ThermalUnit:
    """The unit of a `Thermogram`."""

    name: str
    """"°C", "counts", "gray levels", or "" for floats whose file states no unit."""
    decimals: int
    degree: float
    """The nominal size of 1 °C. It scales automatic ranges and thresholds, and never converts a value."""
    sign: int = 1
    """-1 if lower values are hotter."""

    def format_value(self, value: float, sign_option: str = "") -> str:
        """Return `value` with this unit, or "no data" for NaN. `sign_option` "+" also shows a positive sign."""
        return "no data" if math.isnan(value) else f"{value:{sign_option}z.{self.decimals}f} {self.name}".rstrip()


def select_thermal_unit(values: np.ndarray, input_format: InputFormat) -> ThermalUnit:
    """Return the unit for the H x W `values` of a file. Only a stated unit of temperature gives °C."""
    if input_format.unit in TEMPERATURE_UNITS:
        return ThermalUnit(CELSIUS, 1, 1)
    sign = -1 if input_format.black_hot else 1
    if input_format.unit == GRAY_LEVELS:
        return ThermalUnit(GRAY_LEVELS, 0, _GRAY_LEVELS_PER_DEGREE, sign)
    name = COUNTS if input_format.unit or input_format.dtype != "float32" else ""
    low, high = compute_percentiles(values, 1, 99)
    if high >= _MIN_TYPICAL_COUNT:
        return ThermalUnit(name, 0, _COUNTS_PER_DEGREE, sign)
    if not name and 0 <= low <= high <= 1:
        return ThermalUnit(name, 3, _NORMALIZED_DEGREE, sign)
    return ThermalUnit(name, 0 if name else 1, 1, sign)


def _select_border_lines(is_selected: np.ndarray) -> np.ndarray:
    """Return 1-D `is_selected` without the elements that are not connected to either end."""
    return np.logical_and.accumulate(is_selected) | np.logical_and.accumulate(is_selected[::-1])[::-1]


def mask_non_measurements(values: np.ndarray, unit: str | None) -> np.ndarray:
    """Return H x W `values`, in the file's `unit`, as float32 with NaN for fill values, borders and telemetry rows."""
    values = values.astype(np.float32, copy=False)
    if unit == GRAY_LEVELS:
        return values
    is_invalid = values < MIN_TEMPERATURE
    if unit not in TEMPERATURE_UNITS:
        low, high = estimate_value_range(values)
        margin = max(high - low, abs(low) / 4)
        is_outlier = (values < low - margin) | (values > high + margin)
        if margin and is_outlier.any():
            is_invalid |= is_outlier & (values == 0)
            is_invalid[_select_border_lines(is_outlier.mean(axis=1) > 0.5)] = True
            is_invalid[:, _select_border_lines(is_outlier.mean(axis=0) > 0.5)] = True
    return np.where(is_invalid, np.nan, values) if is_invalid.any() and not is_invalid.all() else values
