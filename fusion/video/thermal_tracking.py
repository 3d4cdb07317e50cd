"""Keep the color range, threshold, markers and labels of a stream's thermal views from flickering.

A frame is analyzed only when one of these views is requested, so other streams do not pay for it.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fusion.ops.exposure import subsample_image
from fusion.tasks.night.thermal_analysis import (
    MAX_HOTSPOT_COUNT,
    ColorScale,
    Hotspot,
    HotspotReport,
    PeakFinder,
    ThermalAnalyzer,
    compute_upper_limit,
    estimate_color_scale,
    estimate_threshold,
)
from fusion.tasks.night.thermogram import ThermalSignal, Thermogram
from fusion.video.smoothing import compute_update_weight

_SAMPLE_SIDE = 48
_LIMIT_TOLERANCE = 0.05
"""The change, as a fraction of a color bar's range, up to which the labels of its limits are held."""
_HYSTERESIS_DEGREES = 1.5
"""A spot keeps its marker until it is this far below the threshold, or below a competing peak."""
_LABEL_TOLERANCE_DEGREES = 0.3
_MIN_LABEL_SECONDS = 0.5
"""A spot's label changes only if its value differs by more than the tolerance, and at most once in this time."""
_SEARCH_RADIUS = 1 / 40
"""The motion of a spot between two frames that is followed, as a fraction of the image's longer side."""


class _Label(NamedTuple):
    """A displayed value, and the stream time at which it was set."""

    value: float
    time: float


class _Track(NamedTuple):
    spot: Hotspot
    label: _Label


def _hold_label(label: _Label | None, value: float, time: float, tolerance: float) -> _Label:
    """Return `label`, or a new one for `value` if it is off by more than `tolerance` and was shown for long enough."""
    if label and (abs(value - label.value) <= tolerance or abs(time - label.time) < _MIN_LABEL_SECONDS):
        return label
    return _Label(value, time)


def _blend_numbers(first: np.ndarray, second: np.ndarray, weight: float) -> np.ndarray:
    return first + weight * (second - first)


def _blend_curves(first: np.ndarray, second: np.ndarray, weight: float) -> np.ndarray:
    """Blend two arrays of `ColorScale.knots` by level, so that no color changes by more than `weight` of the scale."""
    levels = np.linspace(0, 1, len(first))
    values = np.union1d(first, second)
    blended = _blend_numbers(np.interp(values, first, levels), np.interp(values, second, levels), weight)
    return np.interp(levels, blended, values)


class _LevelFilter:
    """An exponential average of thermal values that follows the offset of the whole frame without delay."""

    def __init__(self, time_constant: float, blend: Callable[[np.ndarray, np.ndarray, float], np.ndarray]) -> None:
        self._time_constant = time_constant
        self._blend = blend
        self._previous: tuple[np.ndarray, np.ndarray, float] | None = None

    def filter_values(self, values: np.ndarray, signal: ThermalSignal, time: float) -> np.ndarray:
        sample = subsample_image(signal.plane, _SAMPLE_SIDE)
        if self._previous:
            previous_values, previous_sample, previous_time = self._previous
            weight = compute_update_weight(abs(time - previous_time), self._time_constant)
            values = self._blend(previous_values + np.median(sample - previous_sample), values, weight)
        self._previous = values, sample, time
        return values


def _follow_spot(spot: Hotspot, plane: np.ndarray, tolerance: float) -> Hotspot:
    """Return the peak of `plane` near `spot`. It keeps the position of `spot` if that is within `tolerance` of it."""
    radius = max(2, round(_SEARCH_RADIUS * max(plane.shape)))
    top, left = max(spot.y - radius, 0), max(spot.x - radius, 0)
    window = plane[top : spot.y + radius + 1, left : spot.x + radius + 1]
    peak = float(window.max())
    offsets = np.argwhere(window >= peak - tolerance)
    y, x = offsets[abs(offsets - (spot.y - top, spot.x - left)).sum(axis=1).argmin()].tolist()
    return Hotspot(left + x, top + y, peak)


class ThermalViewTracker:
    """The state of the thermal views over one shot. Levels adapt with `time_constant`, in seconds."""

    def __init__(self, time_constant: float) -> None:
        self._time = 0.0
        self._knot_filter = _LevelFilter(time_constant, _blend_curves)
        self._threshold_filter = _LevelFilter(time_constant, _blend_numbers)
        self._labels: dict[str, _Label] = {}
        self._tracks: list[_Track] = []
        self._layout_spots: tuple[Hotspot, ...] = ()

    def add_frame(self, elapsed_seconds: float) -> ThermalAnalyzer:
        """Return the analyzer for the frame that is `elapsed_seconds` after the last."""
        self._time += elapsed_seconds
        return _FrameAnalyzer(self, self._time)

    def _hold_value(self, name: str, value: float, time: float, tolerance: float) -> float:
        self._labels[name] = _hold_label(self._labels.get(name), float(value), time, tolerance)
        return self._labels[name].value

    def update_color_scale(self, thermogram: Thermogram, time: float) -> ColorScale:
        """Return the heatmap's scale for the frame at `time`."""
        target = estimate_color_scale(thermogram.signal, thermogram.thermal_unit.degree)
        knots = self._knot_filter.filter_values(target.knots, thermogram.signal, time)
        tolerance = _LIMIT_TOLERANCE * (target.high - target.low)
        low = self._hold_value("scale_low", target.low, time, tolerance)
        return ColorScale(knots, low, self._hold_value("scale_high", target.high, time, tolerance))

    def _update_tracks(self, signal: ThermalSignal, threshold: float, degree: float, time: float) -> None:
        """Follow the marked spots, and add new ones. Earlier spots take precedence unless they are clearly colder."""
        hysteresis = _HYSTERESIS_DEGREES * degree
        finder = PeakFinder(signal, threshold, degree)
        peaks = finder.find_peaks()
        tracks: list[_Track] = []
        for previous_spot, label in self._tracks:
            spot = _follow_spot(previous_spot, signal.plane, hysteresis / 2)
            if spot.value > finder.min_peak - hysteresis and not any(
                finder.are_adjacent(spot, each.spot) for each in tracks
            ):
                tracks.append(_Track(spot, label))
        for peak in peaks:
            candidates = [
                each for each in tracks if finder.are_adjacent(peak, each.spot) or finder.are_connected(peak, each.spot)
            ]
            is_marked = bool(candidates)
            if not is_marked and len(tracks) == MAX_HOTSPOT_COUNT:
                unmatched = [
                    each for each in tracks if not any(finder.are_adjacent(each.spot, other) for other in peaks)
                ]
                candidates = [min(unmatched or tracks, key=lambda each: each.spot.value)]
            hottest = max(candidates, key=lambda each: each.spot.value, default=None)
            if hottest is None or peak.value > hottest.spot.value + hysteresis:
                tracks = [each for each in tracks if each not in candidates] + [_Track(peak, _Label(peak.value, time))]
            elif is_marked and peak.value > hottest.spot.value:
                tracks[tracks.index(hottest)] = hottest._replace(spot=hottest.spot._replace(value=peak.value))
        tolerance = _LABEL_TOLERANCE_DEGREES * degree
        self._tracks = [_Track(spot, _hold_label(label, spot.value, time, tolerance)) for spot, label in tracks]

    def update_hotspot_report(self, thermogram: Thermogram, threshold: float | None, time: float) -> HotspotReport:
        """Return the hot spots of the frame at `time` above `threshold`, which is automatic if it is None."""
        signal, degree = thermogram.signal, thermogram.thermal_unit.degree
        if threshold is None:
            target = np.array([estimate_threshold(signal, thermogram.thermal_unit)])
            [level] = self._threshold_filter.filter_values(target, signal, time)
            threshold = self._hold_value("threshold", level, time, degree)
        self._update_tracks(signal, threshold, degree, time)
        spots = tuple(track.spot._replace(value=track.label.value) for track in self._tracks)
        high = compute_upper_limit(signal, threshold, degree)
        high = self._hold_value("bar_high", high, time, max(degree, _LIMIT_TOLERANCE * (high - threshold)))
        maximum = self._hold_value("maximum", signal.high, time, _LABEL_TOLERANCE_DEGREES * degree)
        self._layout_spots = self._layout_spots or spots
        return HotspotReport(threshold, high, maximum, spots, self._layout_spots)


@dataclass(frozen=True)
class _FrameAnalyzer(ThermalAnalyzer):
    is_stateful = True
    tracker: ThermalViewTracker
    time: float

    def get_color_scale(self, thermogram: Thermogram) -> ColorScale:
        return self.tracker.update_color_scale(thermogram, self.time)

    def get_hotspot_report(self, thermogram: Thermogram, threshold: float | None) -> HotspotReport:
        return self.tracker.update_hotspot_report(thermogram, threshold, self.time)
