"""`NightStream` and `PolarizationStream`: fuse the frames of a video one at a time, without flicker."""

import math
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from numbers import Real
from typing import Any, Never

import numpy as np

from fusion import hub
from fusion.errors import InputError, reject_unknown_keywords
from fusion.io.angle_names import parse_polarizer_angles
from fusion.io.decoded import DecodedImage
from fusion.io.flir import apply_object_parameters
from fusion.io.image import ImageSource, read_image
from fusion.ops.masks import clear_invalid_pixels
from fusion.parameters import ModelSpec, Parameter, resolve_settings
from fusion.registration.selection import Align, resolve_align_option
from fusion.registry import get_task
from fusion.sensors.input_options import InputOptions, WhiteBalance
from fusion.tasks.night.api import prepare_night
from fusion.tasks.night.inputs import extract_visible_image, is_thermal_only
from fusion.tasks.night.spec import BRIGHTNESS, NIGHT
from fusion.tasks.polarization.api import prepare_polarization
from fusion.tasks.polarization.inputs import Angles, decode_single_source, expand_sources
from fusion.tasks.polarization.readers.labels import Labels
from fusion.tasks.polarization.spec import POLARIZATION
from fusion.tasks.result import Result
from fusion.video.change_detection import Thumbnail
from fusion.video.frame_scenes import SceneBuilder
from fusion.video.night_scenes import NightSceneBuilder
from fusion.video.polarization_scenes import PolarizationSceneBuilder
from fusion.video.statistics_tracker import StatisticsTracker
from fusion.video.temporal_filter import TemporalFilter
from fusion.video.thermal_tracking import ThermalViewTracker

TEMPORAL_SMOOTHING = Parameter(
    "temporal_smoothing", "Temporal smoothing", "Steadies brightness and static areas. 0 is off.", 0.5, 0, 1
)
DEFAULT_FRAME_INTERVAL = 1 / 30
"""The seconds between frames that have no timestamps, or equal ones."""
_MAX_STATISTICS_TIME_CONSTANT = 3.0
_MAX_FILTER_TIME_CONSTANT = 2.0
"""The time constants in seconds at `temporal_smoothing` 1. They are proportional to it."""
ImageFilter = Callable[[np.ndarray], np.ndarray]


class Stream(ABC):
    """The state that a stream keeps between frames. One thread at a time may use it."""

    def __init__(
        self,
        model_spec: ModelSpec,
        network: Any,
        loss_weights: Mapping[str, float] | None,
        options: Mapping[str, float | str | None],
        temporal_smoothing: float,
    ) -> None:
        self._temporal_smoothing = TEMPORAL_SMOOTHING.validate_value(temporal_smoothing)
        given_options = {name: value for name, value in options.items() if value is not None}
        self._settings = resolve_settings(network.parameter_specs, loss_weights)
        self._settings |= resolve_settings((*model_spec.options, *get_task(model_spec).view_settings), given_options)
        self._deferred_filters: deque[ImageFilter] | None = None
        self.reset()

    def defer_filtering(self) -> deque[ImageFilter]:
        """Make `fuse_frame` append the temporal filter of each result's image to the returned queue, and not apply it.

        The caller applies each one, in order, in any one thread.
        """
        self._deferred_filters = deque()
        return self._deferred_filters

    def reset(self) -> None:
        """Discard all that earlier frames determined: formats, an estimated alignment, statistics and the time."""
        self._tracker: StatisticsTracker | None = None
        self._filter: TemporalFilter | None = None
        self._frame_types: list[tuple[object, ...]] = []
        self._is_provisional = False
        self._timestamp: float | None = None

    @abstractmethod
    def fuse_video_frames(self, images: Sequence[DecodedImage], timestamp: float) -> Result:
        """Return `fuse_frame` of `images`, which are one frame of each input video."""

    @abstractmethod
    def _create_builder(self, sources: Sequence[Any], image_count: int, is_blank: bool) -> SceneBuilder:
        """Infer formats and alignment from one frame's `sources`. If `is_blank`, assume what content would show."""

    def _track_views(self, scene: Any, elapsed_seconds: float, is_new_shot: bool) -> None:  # noqa: B027
        """Give `scene` the state that its views keep between frames, if they keep any."""

    def _compute_elapsed_seconds(self, timestamp: float | None) -> float:
        """Return the time since the previous frame, which is negative if `timestamp` went backwards."""
        if timestamp is not None and not (isinstance(timestamp, Real) and math.isfinite(timestamp)):
            raise InputError(f"timestamp must be a finite number of seconds or None, got {timestamp!r:.60}")
        if timestamp is None or self._timestamp is None:
            return DEFAULT_FRAME_INTERVAL
        return float(timestamp) - self._timestamp or DEFAULT_FRAME_INTERVAL

    def _start_tracking(self, create_builder: Callable[[bool], SceneBuilder], images: Sequence[DecodedImage]) -> None:
        is_blank = not _have_structure(images)
        try:
            self._builder = create_builder(False)
        except InputError:
            if not is_blank:
                raise
            self._builder = create_builder(True)
        self._is_provisional = is_blank
        self._tracker = None

    def _fuse_images(self, sources: Sequence[Any], images: Sequence[DecodedImage], timestamp: float | None) -> Result:
        elapsed_seconds = self._compute_elapsed_seconds(timestamp)
        frame_types = _list_frame_types(images)
        if frame_types != self._frame_types or (self._is_provisional and _have_structure(images)):
            self._start_tracking(partial(self._create_builder, sources, len(images)), images)
            self._frame_types = frame_types
        if self._tracker is None or elapsed_seconds < 0:
            time_constant = self._temporal_smoothing * _MAX_STATISTICS_TIME_CONSTANT
            self._tracker = StatisticsTracker(self._builder, images, self._settings, time_constant)
            elapsed_seconds = 0
        self._timestamp = None if timestamp is None else float(timestamp)
        scene, is_new_shot = self._tracker.build_scene(images, elapsed_seconds)
        self._track_views(scene, elapsed_seconds, is_new_shot)
        result = Result(scene, self._settings)
        if self._temporal_smoothing:
            filter_image = partial(self._filter_image, scene.first, scene.valid_mask, is_new_shot, elapsed_seconds)
            if self._deferred_filters is None:
                result.replace_image(filter_image(result.image))
            else:
                self._deferred_filters.append(filter_image)
        return result

    def _filter_image(
        self, guide: np.ndarray, mask: np.ndarray | None, is_new_shot: bool, elapsed_seconds: float, image: np.ndarray
    ) -> np.ndarray:
        if self._filter and not is_new_shot:
            return clear_invalid_pixels(self._filter.filter_image(image, guide, elapsed_seconds), mask)
        self._filter = TemporalFilter(image, guide, self._temporal_smoothing * _MAX_FILTER_TIME_CONSTANT)
        return image


def _list_frame_types(images: Sequence[DecodedImage]) -> list[tuple[object, ...]]:
    return [(image.pixels.shape, image.pixels.dtype) for image in images]


def _have_structure(images: Sequence[DecodedImage]) -> bool:
    return all(Thumbnail(image.pixels).has_structure() for image in images)


class NightStream(Stream):
    """Fuses visible and thermal frames one at a time, in constant memory and without future frames.

    Args:
        temporal_smoothing: 0 to 1; how slowly statistics and static areas adapt. At 0, frames are fused separately.

    The other parameters are those of `fuse_night`. The input formats and the alignment are determined once.
    """

    def __init__(
        self,
        *,
        temporal_smoothing: float = TEMPORAL_SMOOTHING.default,
        loss_weights: Mapping[str, float] | None = None,
        brightness: float = BRIGHTNESS.default,
        remove_cast: bool = False,
        denoise: float | None = None,
        colormap: str | None = None,
        hotspot_threshold: float | None = None,
        model: str = "fast",
        weights: hub.WeightsSource = None,
        device: str | None = None,
        align: Align = None,
        black_hot: bool = False,
        thermal_range: Sequence[float] | None = None,
        encoding: str | None = None,
        emissivity: float | None = None,
        reflected_temperature: float | None = None,
        **unknown: Never,
    ) -> None:
        reject_unknown_keywords(NightStream, unknown)
        self._input_options = InputOptions(
            encoding, black_hot, thermal_range, emissivity=emissivity, reflected_temperature=reflected_temperature
        )
        self._align = resolve_align_option(align)
        self._prepare_scene = partial(
            prepare_night,
            model=model,
            weights=weights,
            device=device,
            black_hot=black_hot,
            thermal_range=self._input_options.thermal_range,
            encoding=encoding,
        )
        model_spec = NIGHT.get_model(model)
        network = hub.load_inference_network(model_spec, weights, device)
        options = {"brightness": brightness, "remove_cast": remove_cast, "denoise": denoise}
        view_settings = {"colormap": colormap, "hotspot_threshold": hotspot_threshold}
        super().__init__(model_spec, network, loss_weights, {**options, **view_settings}, temporal_smoothing)

    def _track_views(self, scene: Any, elapsed_seconds: float, is_new_shot: bool) -> None:
        if self._temporal_smoothing:
            if is_new_shot:
                self._view_tracker = ThermalViewTracker(self._temporal_smoothing * _MAX_STATISTICS_TIME_CONSTANT)
            scene.analyzer = self._view_tracker.add_frame(elapsed_seconds)

    def _render_thermal_frame(self, image: DecodedImage, timestamp: float | None) -> Result:
        """Return the result of a frame that has no visible image."""
        elapsed_seconds = self._compute_elapsed_seconds(timestamp)
        scene = self._prepare_scene(image)
        frame_types = _list_frame_types([image])
        self._track_views(scene, elapsed_seconds, elapsed_seconds < 0 or frame_types != self._frame_types)
        self._frame_types = frame_types
        self._timestamp = None if timestamp is None else float(timestamp)
        return Result(scene, self._settings)

    def _create_builder(self, sources: Sequence[Any], image_count: int, is_blank: bool) -> SceneBuilder:
        align = "resize" if is_blank and self._align in (None, "auto") else self._align
        return NightSceneBuilder(self._prepare_scene(*sources, align=align), self._input_options)

    def fuse_video_frames(self, images: Sequence[DecodedImage], timestamp: float) -> Result:
        return self.fuse_frame(images[0], images[1] if len(images) > 1 else None, timestamp)

    def fuse_frame(
        self, visible: ImageSource, infrared: ImageSource | None = None, timestamp: float | None = None
    ) -> Result:
        """Fuse the next frame. Arrays are copied, so the caller may reuse them.

        Args:
            visible: as for `fuse_night`; an array is RGB, not OpenCV's BGR.
            infrared: the latest thermal frame. The same pixels may be passed any number of times.
            timestamp: in seconds. Without it, frames are 1/30 s apart. An earlier one than the last is a cut.

        Returns:
            The result, which later frames do not change.

        Raises:
            InputError: for an invalid frame, or a timestamp that is not finite.
        """
        first = read_image(visible, "visible")
        thermal = first if infrared is None else read_image(infrared, "infrared")
        options = self._input_options
        thermal = apply_object_parameters(thermal, options.emissivity, options.reflected_temperature)
        if infrared is None and is_thermal_only(thermal):
            return self._render_thermal_frame(thermal, timestamp)
        if infrared is None and first.embedded_visible is None:
            raise InputError(f"{first.name}: contains no embedded visible image, and infrared is None")
        sources = (thermal,) if infrared is None else (first, thermal)
        return self._fuse_images(sources, (extract_visible_image(first), thermal), timestamp)


class PolarizationStream(Stream):
    """Fuses a polarization camera's frames one at a time, in constant memory and without future frames.

    Args:
        temporal_smoothing: 0 to 1; how slowly statistics and static areas adapt. At 0, frames are fused separately.

    The other parameters are those of `fuse_polarization`. The input formats are determined once.
    """

    def __init__(
        self,
        *,
        temporal_smoothing: float = TEMPORAL_SMOOTHING.default,
        loss_weights: Mapping[str, float] | None = None,
        denoise: float | None = None,
        polarizer_angle: float = 0,
        dolp_range: float | None = None,
        model: str = "fast",
        labels: Labels = None,
        weights: hub.WeightsSource = None,
        device: str | None = None,
        align: str | None = None,
        mosaic: str = "auto",
        mosaic_layout: Angles = None,
        bayer_pattern: str | None = None,
        angles: Angles = None,
        encoding: str | None = None,
        white_balance: WhiteBalance = "auto",
        **unknown: Never,
    ) -> None:
        reject_unknown_keywords(PolarizationStream, unknown)
        input_keywords: dict[str, Any] = {
            "mosaic": mosaic,
            "mosaic_layout": mosaic_layout,
            "bayer_pattern": bayer_pattern,
            "angles": angles,
            "encoding": encoding,
            "white_balance": white_balance,
        }
        self._input_options = InputOptions(**input_keywords)
        self._prepare_scene = partial(
            prepare_polarization,
            model=model,
            labels=labels,
            weights=weights,
            device=device,
            align=align,
            **input_keywords,
        )
        model_spec = POLARIZATION.get_model(model)
        network = hub.load_inference_network(model_spec, weights, device)
        options = {"denoise": denoise, "polarizer_angle": polarizer_angle, "dolp_range": dolp_range}
        super().__init__(model_spec, network, loss_weights, options, temporal_smoothing)

    def _create_builder(self, sources: Sequence[Any], image_count: int, is_blank: bool) -> SceneBuilder:
        mosaic = self._input_options.mosaic
        scene = self._prepare_scene(*sources, mosaic="mono" if is_blank and mosaic == "auto" else mosaic)
        return PolarizationSceneBuilder(scene, self._input_options, image_count)

    def _decode_images(self, sources: Sequence[ImageSource]) -> list[DecodedImage]:
        """Return one frame's images. Separate angle images are in ascending order of angle, as in their capture."""
        if len(sources) == 1:
            return decode_single_source(sources[0], self._input_options)
        if len(sources) == 2:
            return [read_image(sources[0], "S0"), read_image(sources[1], "DoLP")]
        images = [read_image(source, "angle") for source in sources]
        paths = [image.path for image in images if image.path]
        angles = self._input_options.angles or (parse_polarizer_angles(paths) if paths else None) or ()
        return [images[index] for index in np.argsort(angles)] if len(angles) == len(images) else images

    def fuse_video_frames(self, images: Sequence[DecodedImage], timestamp: float) -> Result:
        return self.fuse_frame(images, timestamp=timestamp)

    def fuse_frame(
        self,
        first: ImageSource | Sequence[ImageSource],
        second: ImageSource | None = None,
        timestamp: float | None = None,
    ) -> Result:
        """Fuse the next frame. Arrays are copied, so the caller may reuse them.

        Args:
            first: a raw mosaic, a stack or list of angle images, or S0.
            second: DoLP, if `first` is S0.
            timestamp: in seconds. Without it, frames are 1/30 s apart. An earlier one than the last is a cut.

        Returns:
            The result, which later frames do not change.

        Raises:
            InputError: for an invalid frame, or a timestamp that is not finite.
        """
        sources = expand_sources([first] if second is None else [first, second])
        return self._fuse_images([list(sources)], self._decode_images(sources), timestamp)
