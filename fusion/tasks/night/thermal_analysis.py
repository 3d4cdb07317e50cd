"""The color scale and the hot spots of a thermogram. All values are those of `ThermalSignal`: higher is hotter.

Constants in degrees are multiples of `ThermalUnit.degree`.
"""

import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple

import cv2
import numpy as np

from fusion.sensors.thermal_units import ThermalUnit
from fusion.tasks.night.thermogram import ThermalSignal, Thermogram, select_central_point

MAX_HOTSPOT_COUNT = 5
_MAX_CANDIDATE_COUNT = 20
_MIN_SPAN_DEGREES = 3
"""A narrower color range would show a uniform scene's noise as structure."""
_LINEAR_WEIGHT = 0.3
"""The weight of a linear scale, against one whose slope is the square root of the histogram."""
_QUANTILES = np.array([0, 0.002, 0.01, 0.03, *np.linspace(0.1, 0.9, 9), 0.97, 0.99, 0.998, 1])
_KNOT_COUNT = 65
_RISE_LIMITS_DEGREES = (5, 20)
_RISE_PER_SPREAD = 3
_RISE_PER_PEAK = 1 / 3
"""The automatic threshold's rise over the upper quartile: its limits, and its least multiples of the quartile's
distances from the median and from the maximum."""
_MIN_EXCESS_DEGREES = 5
_MIN_EXCESS_FRACTION = 0.2
"""A peak is marked if it exceeds the threshold by these degrees, or by this fraction of the hottest peak's excess."""
_CELL_COUNT = 120
"""Along the longer side. Hot pixels in adjacent cells are connected."""
_MIN_SPOT_DISTANCE = 1 / 16
"""As a fraction of the longer side, so that markers do not overlap."""


class ColorScale(NamedTuple):
    """The heatmap's map from values to colors, and the range of its color bar."""

    knots: np.ndarray
    """The ascending values of evenly spaced colors."""
    low: float
    high: float


class Hotspot(NamedTuple):
    """The peak of a hot area, in the thermal file's pixels."""

    x: int
    y: int
    value: float


class HotspotReport(NamedTuple):
    """All that the hotspots view shows."""

    threshold: float
    high: float
    """The top of the color bar."""
    maximum: float
    spots: tuple[Hotspot, ...]
    layout_spots: tuple[Hotspot, ...]
    """The spots that the color bar avoids. In a video they are constant, so that it does not move."""


def estimate_color_scale(signal: ThermalSignal, degree: float) -> ColorScale:
    """Return a scale over all of `signal`, with more colors for frequent values, so that a hot spot hides no detail."""
    min_span = max(_MIN_SPAN_DEGREES * degree, float(np.spacing(np.float32(abs(signal.high)))))
    margin = max(min_span - (signal.high - signal.low), 0) / 2
    low, high = signal.low - margin, signal.high + margin
    values = np.array([low, signal.low, *map(signal.get_quantile, _QUANTILES[1:-1]), signal.high, high])
    widths = np.diff(values) / (high - low)
    masses = np.diff(_QUANTILES, prepend=0, append=1)
    levels = np.cumsum([0, *(_LINEAR_WEIGHT * widths + (1 - _LINEAR_WEIGHT) * np.sqrt(widths * masses))])
    return ColorScale(np.interp(np.linspace(0, levels[-1], _KNOT_COUNT), levels, values), low, high)


def estimate_threshold(signal: ThermalSignal, unit: ThermalUnit) -> float:
    """Return the value above which a pixel stands out from the scene. A scene with no hot spot stays below it."""
    median, quartile = signal.get_quantile(0.5), signal.get_quantile(0.75)
    rise = max(_RISE_PER_SPREAD * (quartile - median), _RISE_PER_PEAK * (signal.high - quartile))
    return round(quartile + float(np.clip(rise, *np.multiply(_RISE_LIMITS_DEGREES, unit.degree))), unit.decimals)


def compute_upper_limit(signal: ThermalSignal, threshold: float, degree: float) -> float:
    """Return the value at which the colors above `threshold` end."""
    return max(signal.high, threshold + _MIN_SPAN_DEGREES * degree)


class PeakFinder:
    """Finds the peaks of a `signal` above `threshold`. A peak's area extends halfway down to the threshold."""

    def __init__(self, signal: ThermalSignal, threshold: float, degree: float) -> None:
        self._plane = plane = signal.plane
        self._threshold = threshold
        excess = max(signal.high - threshold, 0)
        self.min_peak = threshold + min(_MIN_EXCESS_DEGREES * degree, _MIN_EXCESS_FRACTION * excess)
        self._cell_side = side = max(1, round(max(plane.shape) / _CELL_COUNT))
        padded = cv2.copyMakeBorder(plane, 0, -len(plane) % side, 0, -plane.shape[1] % side, cv2.BORDER_REPLICATE)
        row_maxima = padded.reshape(-1, side, padded.shape[1]).max(axis=1)
        self._maxima = np.ascontiguousarray(row_maxima.T).reshape(-1, side, len(row_maxima)).max(axis=1).T.astype(float)

    def _get_cell(self, spot: Hotspot) -> tuple[int, int]:
        return spot.y // self._cell_side, spot.x // self._cell_side

    def _compute_area(self, cell: tuple[int, ...], value: float) -> np.ndarray:
        """Return the mask of the cells in the area of a peak at `cell` with `value`."""
        is_hot = np.ascontiguousarray(self._maxima >= (self._threshold + value) / 2)
        is_hot[cell] = True
        indices = cv2.connectedComponents(is_hot.view(np.uint8))[1]
        return indices == indices[cell]

    def are_connected(self, first: Hotspot, second: Hotspot) -> bool:
        """Return whether `second` is in the area of `first`."""
        return bool(self._compute_area(self._get_cell(first), first.value)[self._get_cell(second)])

    def are_adjacent(self, first: Hotspot, second: Hotspot) -> bool:
        """Return whether the markers of two spots would overlap."""
        return math.dist(first[:2], second[:2]) < _MIN_SPOT_DISTANCE * max(self._plane.shape)

    def _iterate_peaks(self) -> Iterator[Hotspot]:
        """Yield the peaks above `min_peak`, the hottest first, and the widest first among equal ones."""
        remaining = self._maxima.copy()
        local_means = cv2.blur(remaining, (5, 5))
        side = self._cell_side
        while (value := float(remaining.max())) > self.min_peak:
            index = np.where(remaining == value, local_means, -np.inf).argmax()
            area = self._compute_area(divmod(int(index), remaining.shape[1]), value)
            if np.isfinite(remaining[area]).all():  # Otherwise it is the shoulder of a hotter peak.
                top, left = select_central_point(np.argwhere(area & (remaining == value))) * side
                y, x = select_central_point(np.argwhere(self._plane[top : top + side, left : left + side] == value))
                yield Hotspot(int(left + x), int(top + y), value)
            remaining[area] = -np.inf

    def find_peaks(self) -> list[Hotspot]:
        """Return up to `MAX_HOTSPOT_COUNT` peaks. Each region above the threshold gets one before any gets a second."""
        regions = cv2.connectedComponents(np.ascontiguousarray(self._maxima > self._threshold).view(np.uint8))[1]
        primary_peaks: dict[int, Hotspot] = {}
        secondary_peaks: list[Hotspot] = []
        for peak in itertools.islice(self._iterate_peaks(), _MAX_CANDIDATE_COUNT):
            if any(self.are_adjacent(peak, other) for other in (*primary_peaks.values(), *secondary_peaks)):
                continue
            if primary_peaks.setdefault(regions[self._get_cell(peak)], peak) is not peak:
                secondary_peaks.append(peak)
            if len(primary_peaks) == MAX_HOTSPOT_COUNT:
                break
        return [*primary_peaks.values(), *secondary_peaks][:MAX_HOTSPOT_COUNT]


class ThermalAnalyzer:
    """Analyzes each thermogram by itself. A stream's frames have a subclass that depends on earlier frames."""

    is_stateful = False

    def get_color_scale(self, thermogram: Thermogram) -> ColorScale:
        """Return the heatmap's automatic scale."""
        return estimate_color_scale(thermogram.signal, thermogram.thermal_unit.degree)

    def get_hotspot_report(self, thermogram: Thermogram, threshold: float | None) -> HotspotReport:
        """Return the hottest spots above `threshold`, which is automatic if it is None."""
        signal, unit = thermogram.signal, thermogram.thermal_unit
        if threshold is None:
            threshold = estimate_threshold(signal, unit)
        spots = tuple(PeakFinder(signal, threshold, unit.degree).find_peaks())
        return HotspotReport(threshold, compute_upper_limit(signal, threshold, unit.degree), signal.high, spots, spots)
