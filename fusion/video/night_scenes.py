"""Build the scenes of a night stream: one alignment, and no repeated work on an unchanged thermal frame."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

import cv2
import numpy as np

from fusion.buffers import copy_array
from fusion.io.decoded import DecodedImage
from fusion.ops.exposure import compute_percentiles
from fusion.ops.masks import combine_masks, fill_invalid_pixels, sample_valid_pixels
from fusion.registration.alignment import Alignment
from fusion.registration.geometry import get_size
from fusion.sensors.input_format import InputImage
from fusion.sensors.input_options import InputOptions
from fusion.sensors.normalization import SensorLevels, normalize_intensity
from fusion.sensors.thermal import ThermalImage, estimate_auto_range, read_thermal_values, render_thermal_image
from fusion.tasks.night.inputs import rectify_thermal_image, warp_masks
from fusion.tasks.night.scenes import NightScene
from fusion.tasks.scene import Settings, Statistics
from fusion.video.frame_scenes import SceneBuilder, select_levels
from fusion.video.thermal_highlights import compress_highlights

_BULK_PERCENTILES = (2, 80)
_MAX_HOT_DISTANCE = 8
"""Values further above the bulk than this multiple of its width do not count in the range. People are nearer."""
_HOT_MARGIN = 9
"""The side, in pixels, of the square around such a value that its blur may reach."""
_RANGE_TOLERANCE = 1 / 1024
"""The change of the range, as a fraction of its width, up to which an unchanged thermal frame is not rendered again."""


class _ThermalFrame(NamedTuple):
    source: InputImage
    values: tuple[np.ndarray, np.ndarray | None]
    """The result of `read_thermal_values`."""
    value_range: tuple[float, float] | None
    level_limits: Sequence[float] | None
    image: ThermalImage
    warped: np.ndarray


def _mask_hot_objects(values: np.ndarray, valid_mask: np.ndarray | None, black_hot: bool) -> np.ndarray | None:
    """Return `valid_mask` without objects such as an exhaust or a fire, whose range would flatten all others."""
    signed = -values if black_hot else values
    low, high = compute_percentiles(sample_valid_pixels(signed, valid_mask), *_BULK_PERCENTILES)
    is_hot = signed > high + _MAX_HOT_DISTANCE * (high - low)
    if low == high or not is_hot.any():
        return valid_mask
    mask = combine_masks(valid_mask, cv2.dilate(is_hot.view(np.uint8), np.ones((_HOT_MARGIN,) * 2, np.uint8)) == 0)
    return mask if mask is None or mask.any() else valid_mask


def _is_same_input(first: InputImage, second: InputImage) -> bool:
    if first.image is second.image and first.input_format is second.input_format:
        return True
    if first.input_format != second.input_format or first.image.valid_mask is not second.image.valid_mask:
        return False
    first_bytes, second_bytes = (each.image.pixels.view(np.uint8) for each in (first, second))  # NaN equals NaN.
    middle = len(first_bytes) // 2  # Noise makes nearly every row of a new frame differ.
    return np.array_equal(first_bytes[middle], second_bytes[middle]) and np.array_equal(first_bytes, second_bytes)


def _is_same_range(first: Sequence[float] | None, second: Sequence[float] | None) -> bool:
    if first is None or second is None:
        return first is second
    return max(abs(first[0] - second[0]), abs(first[1] - second[1])) <= _RANGE_TOLERANCE * (first[1] - first[0])


class NightSceneBuilder(SceneBuilder):
    """Builds scenes like `scene`, that of the first frame, from a visible and a thermal image."""

    is_single_camera = False

    def __init__(self, scene: NightScene, options: InputOptions) -> None:
        super().__init__([input_format for _, input_format in scene.input_formats], options)
        assert scene.alignment is not None
        self._scene = scene
        self._alignment: Alignment = scene.alignment
        self._crop = None if self._alignment.only_resizes else self._alignment.compute_overlap()
        self._get_resampler = lru_cache(1)(self._alignment.create_resampler)
        self._thermal: _ThermalFrame | None = None

    def _render_thermal_frame(
        self,
        inputs: Sequence[InputImage],
        values: tuple[np.ndarray, np.ndarray | None],
        levels: SensorLevels,
        level_limits: Sequence[float] | None = None,
    ) -> _ThermalFrame:
        """Render and warp a thermal frame. With `level_limits`, as for `compress_highlights`, a held range is soft."""
        visible, source = inputs
        value_range = levels.value_range
        image = render_thermal_image(source, *values, self._options.thermal_range, levels)
        if level_limits and self._options.thermal_range is None:
            if value_range is None:  # An 8-bit plane is not clipped until the model stretches it.
                plane = compress_highlights(image.plane, image.plane, (0, 255), level_limits)
            else:
                value_limits = value_range[::-1] if source.input_format.black_hot else value_range
                plane = compress_highlights(image.plane, image.values, value_limits, level_limits)
            image = image._replace(plane=plane)
        image, _ = rectify_thermal_image(image, source.image.georeference, visible.image)
        warped = self._get_resampler(get_size(image.plane))(image.plane)
        return _ThermalFrame(source, values, value_range, level_limits, image, warped)

    def _assemble_scene(self, visible: InputImage, thermal: _ThermalFrame, levels: SensorLevels) -> NightScene:
        pixels = fill_invalid_pixels(normalize_intensity(visible, levels), visible.image.valid_mask)
        names = visible.image.name, thermal.source.image.name
        return replace(
            self._scene,
            first=copy_array(pixels[self._crop]) if self._crop else pixels,
            second=thermal.warped,
            input_formats=tuple(zip(names, self.input_formats, strict=True)),
            valid_mask=warp_masks(self._alignment, visible.image.valid_mask, thermal.image.valid_mask, names),
            sensor_values=thermal.image.mask_values(),
            fixed_range=thermal.image.fixed_range,
            thermal_unit=thermal.source.input_format.unit,
        )

    def estimate_statistics(self, images: Sequence[DecodedImage], settings: Settings) -> Statistics:
        visible, source = inputs = self._attach_formats(images)
        levels = SensorLevels()
        values, mask = read_thermal_values(source)
        if values.dtype != np.uint8:
            black_hot = source.input_format.black_hot
            bulk_mask = _mask_hot_objects(values, mask, black_hot)
            bulk = values if bulk_mask is None else np.where(bulk_mask, values, np.nan)
            levels.value_range = estimate_auto_range(bulk, mask, black_hot)
            mask = bulk_mask
        scene = self._assemble_scene(visible, self._render_thermal_frame(inputs, (values, mask), levels), levels)
        return {**vars(levels), **scene.estimate_statistics(settings)}

    def build_scene(self, images: Sequence[DecodedImage], statistics: Statistics) -> NightScene:
        visible, source = inputs = self._attach_formats(images)
        levels = select_levels(statistics)
        level_limits = statistics.get("thermal_range") or (0, 255)
        thermal = self._thermal
        if thermal is None or not _is_same_input(thermal.source, source):
            thermal = self._render_thermal_frame(inputs, read_thermal_values(source), levels, level_limits)
        elif not all(
            map(_is_same_range, (thermal.value_range, thermal.level_limits), (levels.value_range, level_limits))
        ):
            thermal = self._render_thermal_frame(inputs, thermal.values, levels, level_limits)
        self._thermal = thermal
        scene = self._assemble_scene(visible, thermal, levels)
        scene.set_statistics(statistics)
        return scene
