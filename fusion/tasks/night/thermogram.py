"""`Thermogram`: a thermal file's measurements, and their positions in a result."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

import cv2
import numpy as np

from fusion.caching import cached_property
from fusion.errors import InputError
from fusion.ops.exposure import subsample_image
from fusion.parameters import parse_number
from fusion.registration.alignment import Alignment
from fusion.registration.geometry import Size
from fusion.registration.sampling import (
    compute_coverage_mask,
    crop_alignment,
    map_to_visible_pixels,
    move_cropped_extrema,
    sample_values,
)
from fusion.sensors.thermal_units import ThermalUnit

_SAMPLE_SIDE = 128


class ThermalSummary(NamedTuple):
    """Statistics of the whole thermal file, including any part that the alignment crops from the result."""

    minimum: float
    mean: float
    maximum: float
    maximum_x: int | None
    maximum_y: int | None
    """The pixel of the maximum in the result, or None if the result does not show it."""
    sensor_x: int
    sensor_y: int
    """The pixel of the maximum in the thermal file."""


class ThermalSignal(NamedTuple):
    """The values that a result shows, multiplied by `ThermalUnit.sign` so that higher is hotter."""

    uncropped_plane: np.ndarray
    """float32, at the thermal file's size. NaN where there is no measurement."""
    plane: np.ndarray
    """The same, with the value `low` in the pixels that the result does not show."""
    sample: np.ndarray
    """Evenly spaced pixels, sorted, for percentiles."""
    low: float
    high: float

    def get_quantile(self, fraction: float) -> float:
        """Return the value below which `fraction`, on 0..1, of the pixels lie."""
        return float(self.sample[round(fraction * (len(self.sample) - 1))])


@dataclass(frozen=True, eq=False)
class Thermogram:
    """The raw values of a night scene, in °C if its file has temperatures. No value is interpolated."""

    sensor_values: np.ndarray = field(repr=False)
    """float32, at the thermal file's own size. NaN where there is no measurement."""
    thermal_unit: ThermalUnit
    alignment: Alignment = field(repr=False)
    size: Size
    """The result's width and height, which a preview reduces."""
    valid_mask: np.ndarray | None = field(repr=False)

    @property
    def unit(self) -> str:
        """The unit of all values: "°C", "counts", "gray levels", or "" for floats whose file states none."""
        return self.thermal_unit.name

    def format_value(self, value: float) -> str:
        """Return `value` with its unit, such as "85.3 °C"."""
        return self.thermal_unit.format_value(value)

    def format_difference(self, difference: float) -> str:
        """Return the `difference` of two values with its sign and unit, such as "+12.1 °C"."""
        return self.thermal_unit.format_value(difference, "+")

    @cached_property
    def result_alignment(self) -> Alignment:
        """The map from the thermal file's pixels to the result's."""
        return crop_alignment(self.alignment, self.size)

    @cached_property
    def _full_size_alignment(self) -> Alignment:
        return crop_alignment(self.alignment)

    @cached_property
    def _values(self) -> np.ndarray:
        """`sensor_values`, with extrema that the alignment crops by a few pixels at the result's border."""
        return move_cropped_extrema(self.sensor_values, self._full_size_alignment)

    def resample_values(self) -> np.ndarray:
        """Return H x W float32: the nearest value for each pixel of the result, or NaN if there is none."""
        values = sample_values(self._values, self.result_alignment, range(self.size[1]), range(self.size[0]))
        return values if self.valid_mask is None else np.where(self.valid_mask, values, np.nan)

    def get_value(self, x: float, y: float) -> float:
        """Return the value at a position in the result's pixels, or NaN if there is none.

        A preview gives the full-size result's value, also between its own pixels.

        Raises:
            InputError: the position is outside the result.
        """
        width, height = self.size
        position = np.array([parse_number("x", x, -0.5, width - 0.5), parse_number("y", y, -0.5, height - 0.5)])
        fractions = np.minimum((position + 0.5) / self.size, 1 - 1e-9)
        if self.valid_mask is not None and not self.valid_mask[tuple((fractions * self.size).astype(int)[::-1])]:
            return math.nan
        alignment = self._full_size_alignment
        column, row = (fractions * alignment.visible_size).astype(int)
        return sample_values(self._values, alignment, range(row, row + 1), range(column, column + 1)).item()

    @cached_property
    def _is_shown(self) -> np.ndarray:
        """Whether the result shows each pixel of `sensor_values`."""
        return compute_coverage_mask(self.result_alignment, self.valid_mask) & np.isfinite(self._values)

    @cached_property
    def signal(self) -> ThermalSignal:
        """The values from which the views take their ranges and hot spots. It is zero if there are none."""
        values = self._values if self.thermal_unit.sign > 0 else -self._values
        low, high, _, _ = cv2.minMaxLoc(values, self._is_shown.view(np.uint8))
        sample = np.sort(subsample_image(values, _SAMPLE_SIDE)[subsample_image(self._is_shown, _SAMPLE_SIDE)])
        plane = values if self._is_shown.all() else np.where(self._is_shown, values, np.float32(low))
        return ThermalSignal(values, plane, sample if sample.size else np.array([low]), low, high)

    @cached_property
    def summary(self) -> ThermalSummary:
        """The minimum, mean and maximum, and the position of the maximum. `InputError` if there is no value."""
        values = self.sensor_values
        if np.isnan(values).all():
            raise InputError("the thermal image contains no finite value; expected at least 1")
        maximum = float(np.nanmax(values))
        points = np.argwhere(values == maximum)[:, ::-1]
        shown_points = np.argwhere((self._values == maximum) & self._is_shown)[:, ::-1]
        x = y = None
        if shown_points.size:
            shown_point = select_central_point(shown_points)
            [[x, y]] = map_to_visible_pixels(self.result_alignment, shown_point[None]).tolist()
            point = points[abs(points - shown_point).sum(axis=1).argmin()]
        else:
            point = select_central_point(points)
        mean = float(np.nanmean(values, dtype=np.float64))
        return ThermalSummary(float(np.nanmin(values)), mean, maximum, x, y, *point.tolist())

    def describe_cropped_peak(self) -> str | None:
        """Return a note if the result does not show the file's hottest value."""
        sign = self.thermal_unit.sign
        hottest = self.format_value(float((np.fmax if sign > 0 else np.fmin).reduce(self.sensor_values, axis=None)))
        if hottest == self.format_value(sign * self.signal.high):
            return None
        return f"its hottest value, {hottest}, is outside the visible image, so the result does not show it"


def select_central_point(points: np.ndarray) -> np.ndarray:
    """Return the one of N x 2 `points` that is nearest to their mean, such as the center of a saturated area."""
    return points[np.linalg.norm(points - points.mean(axis=0), axis=1).argmin()]
