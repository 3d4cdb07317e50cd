"""Compose the heatmap and hotspots views of a thermogram."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from fusion.caching import cached_property
from fusion.ops.color import rgb_to_gray
from fusion.ops.masks import combine_masks
from fusion.registration.sampling import map_to_visible_pixels
from fusion.sensors.colormaps import build_colormap
from fusion.tasks.night.thermal_analysis import ColorScale, Hotspot, HotspotReport
from fusion.tasks.night.thermogram import Thermogram
from fusion.visualization import heatmap, hotspots
from fusion.visualization.drawing import Box
from fusion.visualization.legends import draw_color_bar
from fusion.visualization.upsampling import upsample_thermal_plane

_BAR_SAMPLE_COUNT = 512


def _draw_scale(
    image: np.ndarray, thermogram: Thermogram, colors: np.ndarray, low: float, high: float, mask: np.ndarray | None
) -> Box | None:
    """Draw the color bar of `colors`, which run from the signal `low` to `high`, in the thermogram's unit."""
    unit = thermogram.thermal_unit
    value_range = (low, high) if unit.sign > 0 else (-high, -low)
    return draw_color_bar(image, colors[:: unit.sign], value_range, unit.name or "value", unit.decimals, mask)


def _resample_levels(thermogram: Thermogram, knots: np.ndarray, guide: np.ndarray | None) -> np.ndarray:
    """Return the uint8 levels that `knots`, values of the signal, give on the result's grid."""
    levels = heatmap.convert_to_levels(thermogram.signal.uncropped_plane, knots)
    return upsample_thermal_plane(levels, thermogram.result_alignment, guide)


@dataclass(eq=False)
class HeatmapRenderer:
    """Renders one scene's heatmap in any colormap, and keeps the layers that do not depend on it."""

    thermogram: Thermogram
    scale: ColorScale
    visible_luma: np.ndarray | None
    """H x W uint8, brightened. None if the scene has no visible image."""

    @cached_property
    def levels(self) -> np.ndarray:
        """H x W uint8: each pixel's index in the colormap."""
        return _resample_levels(self.thermogram, self.scale.knots, self.visible_luma)

    @cached_property
    def _relief(self) -> np.ndarray | None:
        return None if self.visible_luma is None else heatmap.extract_relief(self.visible_luma, self.levels)

    def render_view(self, colormap: str) -> np.ndarray:
        """Return the H x W x 3 uint8 heatmap."""
        colors = build_colormap(colormap).round().astype(np.uint8)
        image = heatmap.apply_colormap(self.levels, colors)
        if self._relief is not None:
            heatmap.emboss_image(image, self._relief)
        knots, low, high = self.scale
        bar_levels = heatmap.compute_levels(np.linspace(low, high, _BAR_SAMPLE_COUNT), knots)
        _draw_scale(image, self.thermogram, colors[bar_levels], low, high, self.thermogram.valid_mask)
        return image


def _create_markers(thermogram: Thermogram, spots: Sequence[Hotspot]) -> list[hotspots.Marker]:
    pixels = map_to_visible_pixels(thermogram.result_alignment, np.array([spot[:2] for spot in spots]))
    return [
        hotspots.Marker(x, y, thermogram.format_value(thermogram.thermal_unit.sign * spot.value))
        for (x, y), spot in zip(pixels.tolist(), spots, strict=True)
    ]


def render_hotspots(
    background: np.ndarray, thermogram: Thermogram, report: HotspotReport, visible: np.ndarray | None
) -> np.ndarray:
    """Return the H x W x 3 uint8 hotspots view, over the gray or RGB uint8 image `background`."""
    image = cv2.cvtColor(background, cv2.COLOR_GRAY2RGB) if background.ndim == 2 else background.copy()
    sign = thermogram.thermal_unit.sign
    threshold = report.threshold
    if not report.spots:
        limits = (thermogram.format_value(sign * value) for value in (threshold, report.maximum))
        template = "Nothing above {}; maximum {}" if sign > 0 else "Nothing below {}; minimum {}"
        hotspots.draw_caption(image, template.format(*limits), thermogram.valid_mask)
        return image
    high = max(report.high, threshold + thermogram.thermal_unit.degree)  # A video's held limit may lag.
    # Levels are rounded, so the threshold lies between two of them.
    step = (high - threshold) / (255 - hotspots.THRESHOLD_LEVEL - 0.5)
    levels = _resample_levels(
        thermogram, np.array([high - 255 * step, high]), None if visible is None else rgb_to_gray(visible)
    )
    hotspots.color_hot_areas(image, levels)
    markers = _create_markers(thermogram, report.spots)
    free_mask = hotspots.compute_free_mask(image, _create_markers(thermogram, report.layout_spots))
    mask = combine_masks(thermogram.valid_mask, free_mask)
    color_bar = _draw_scale(image, thermogram, hotspots.BAR_COLORS, threshold, high, mask)
    hotspots.draw_markers(image, markers, color_bar)
    return image
