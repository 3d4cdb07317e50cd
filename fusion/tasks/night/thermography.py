"""The part of a night scene that does not depend on a model: thermal values, and the views that show them."""

import os
from dataclasses import dataclass, field, replace
from functools import cache, partial
from pathlib import Path
from typing import ClassVar

import numpy as np

from fusion.caching import cached_property
from fusion.errors import InputError
from fusion.io.writing import write_float_image
from fusion.registration.geometry import get_size
from fusion.sensors.input_format import GRAY_LEVELS
from fusion.sensors.thermal import TEMPERATURE_UNITS, convert_to_celsius
from fusion.sensors.thermal_units import mask_non_measurements, select_thermal_unit
from fusion.tasks.night.thermal_analysis import ColorScale, ThermalAnalyzer
from fusion.tasks.night.thermal_views import HeatmapRenderer, render_hotspots
from fusion.tasks.night.thermogram import Thermogram
from fusion.tasks.result import ViewFactories
from fusion.tasks.scene import Scene
from fusion.text import escape_control_characters

TEMPERATURES_SUFFIX = "_celsius.tif"
"""Follows a scene's name in the file name of its saved temperatures."""


@dataclass(eq=False)
class ThermographicScene(Scene):
    """A scene that keeps its thermal file's raw values."""

    has_visible_image: ClassVar[bool] = True
    fixed_range: tuple[float, float] | None = field(default=None, kw_only=True)
    """The user's thermal range, on the scale of `sensor_values`. The thermal image is then not stretched again."""
    sensor_values: np.ndarray = field(repr=False, kw_only=True)
    """The thermal file's values at its own size, before alignment."""
    thermal_unit: str | None = field(default=None, kw_only=True)
    """The unit of `thermal_values`: "°C", "°F", "K", "counts", "gray levels", or None if it is unspecified."""
    analyzer: ThermalAnalyzer = field(default_factory=ThermalAnalyzer, repr=False, kw_only=True)

    @cached_property
    def thermogram(self) -> Thermogram:
        """The thermal file's raw values, by position and as statistics. It adds a note if the hottest is cropped."""
        assert self.alignment is not None
        name, input_format = self.input_formats[-1]
        values = convert_to_celsius(self._measurements, self.thermal_unit)
        unit = select_thermal_unit(values, input_format)
        thermogram = Thermogram(values, unit, self.alignment, get_size(self.second), self.valid_mask)
        if self.thermal_unit != GRAY_LEVELS and (note := thermogram.describe_cropped_peak()):
            self.notes = tuple(dict.fromkeys((*self.notes, escape_control_characters(f"{name}: {note}"))))
        return thermogram

    @cached_property
    def _measurements(self) -> np.ndarray:
        return mask_non_measurements(self.sensor_values, self.thermal_unit)

    @cached_property
    def thermal_values(self) -> np.ndarray:
        """H x W float32 on the result's grid: the nearest value of the thermal file, or NaN where it has none."""
        return replace(self.thermogram, sensor_values=self._measurements).resample_values()

    @cached_property
    def temperatures(self) -> np.ndarray | None:
        """`thermal_values` in °C, or None unless the file states a unit of temperature."""
        if self.thermal_unit not in TEMPERATURE_UNITS:
            return None
        return convert_to_celsius(self.thermal_values, self.thermal_unit)

    def save_temperatures(self, path: str | os.PathLike[str]) -> None:
        """Write `temperatures` as a float32 TIFF with the scene's georeference. `InputError` if there are none."""
        if self.temperatures is None:
            raise InputError(
                f"{self.input_formats[-1][0]}: has no temperatures to save: its values are"
                f" {self.thermogram.unit or 'of an unstated unit'}; expected a FLIR radiometric JPEG or a CSV file"
                " with a temperature unit"
            )
        write_float_image(Path(path), self.temperatures, self.georeference)

    def _convert_to_signal(self, value: float) -> float:
        """Return a `value` in `thermal_unit` on the scale of `Thermogram.signal`."""
        return self.thermogram.thermal_unit.sign * convert_to_celsius(value, self.thermal_unit)

    def _create_heatmap_renderer(self, visible_luma: np.ndarray | None) -> HeatmapRenderer:
        if self.fixed_range is None:
            scale = self.analyzer.get_color_scale(self.thermogram)
        else:
            low, high = sorted(map(self._convert_to_signal, self.fixed_range))
            scale = ColorScale(np.array([low, high]), low, high)
        return HeatmapRenderer(self.thermogram, scale, visible_luma)

    def get_heatmap_views(self, visible_luma: np.ndarray | None) -> ViewFactories:
        """Return the factory of the heatmap, which embosses the H x W uint8 `visible_luma`."""
        get_renderer = cache(partial(self._create_heatmap_renderer, visible_luma))
        return {"heatmap": lambda colormap: get_renderer().render_view(colormap)}

    def _render_hotspots(self, fused: np.ndarray, hotspot_threshold: float | None) -> np.ndarray:
        threshold = None if hotspot_threshold is None else self._convert_to_signal(hotspot_threshold)
        report = self.analyzer.get_hotspot_report(self.thermogram, threshold)
        return render_hotspots(fused, self.thermogram, report, self.first if self.has_visible_image else None)

    @property
    def stateful_views(self) -> tuple[str, ...]:
        """The thermal views, in a frame of a stream."""
        return ("heatmap", "hotspots") if self.analyzer.is_stateful else ()

    def get_overlay_views(self) -> ViewFactories:
        """Return the factory of the hotspots view."""
        return {"hotspots": self._render_hotspots}
