"""Decide when a stream's statistics are estimated, and from which frames."""

from collections.abc import Sequence
from dataclasses import replace

from fusion.io.decoded import DecodedImage
from fusion.sensors.input_format import InputFormat
from fusion.tasks.scene import Scene, Settings, Statistics
from fusion.video.change_detection import ChangeDetector, Thumbnail
from fusion.video.frame_scenes import SceneBuilder
from fusion.video.smoothing import StatisticsSmoother

_CHECK_INTERVAL = 0.25
"""The seconds between two comparisons with the reference frames."""
_MIN_CHECK_FRAME_COUNT = 4
"""The least number of frames between them, which bounds their cost at a low frame rate."""
_MAX_SHUTTER_SECONDS = 2
"""The longest time for which a blank thermal frame is replaced by the last one that showed the scene."""


def _has_free_offset(input_format: InputFormat) -> bool:
    """Return whether the pixels of an input are thermal values, whose range follows any offset."""
    is_encoded = input_format.colormap or input_format.is_widened
    return input_format.role == "infrared" and not is_encoded


class StatisticsTracker:
    """Builds each frame's scene with smoothed statistics.

    Args:
        builder: for the stream's inputs.
        images: the first frame.
        settings: the model's options.
        time_constant: in seconds. At 0, each frame has its own statistics.
    """

    def __init__(
        self, builder: SceneBuilder, images: Sequence[DecodedImage], settings: Settings, time_constant: float
    ) -> None:
        self._builder = builder
        self._settings = settings
        self._time_constant = time_constant
        self._shutter_seconds = 0.0
        self._restart(images)

    def _restart(self, images: Sequence[DecodedImage]) -> None:
        inputs = zip(self._swap_bytes(images), self._builder.input_formats, strict=True)
        self._detectors = [ChangeDetector(image, _has_free_offset(input_format)) for image, input_format in inputs]
        self._smoother: StatisticsSmoother | None = None
        self._seconds_since_check = 0.0
        self._frames_since_check = 0

    def _swap_bytes(self, images: Sequence[DecodedImage]) -> list[DecodedImage]:
        """Convert `images` between the byte order of their formats and the native one, which detectors need."""
        inputs = zip(images, self._builder.input_formats, strict=True)
        return [replace(each, pixels=each.pixels.byteswap()) if held.is_byte_swapped else each for each, held in inputs]

    def _shift_thermal_range(self, statistics: Statistics, offset: float) -> Statistics:
        """Return `statistics` for thermal pixels that are higher by `offset`."""
        name = "value_range"
        if statistics.get(name) is None:  # An 8-bit image is stretched after its polarity is applied.
            name = "thermal_range"
            offset *= -1 if self._builder.input_formats[-1].black_hot else 1
        if statistics.get(name) is None:
            return statistics
        return {**statistics, name: tuple(limit + offset for limit in statistics[name])}

    def _estimate_statistics(self) -> Statistics:
        """Return the statistics of the reference frames, without the thermal camera's recalibrations."""
        references = self._swap_bytes([detector.reference for detector in self._detectors])
        statistics = self._builder.estimate_statistics(references, self._settings)
        return self._shift_thermal_range(statistics, -self._detectors[-1].reference_offset)

    def _detect_cuts(self, images: Sequence[DecodedImage], elapsed_seconds: float) -> tuple[list[bool], bool]:
        """Pass `images` to the detectors. Return whether each follows a cut, and whether the shutter is closed."""
        cuts: list[bool] = []
        is_shutter_closed = False
        inputs = zip(self._detectors, self._swap_bytes(images), self._builder.input_formats, strict=True)
        for detector, image, input_format in inputs:
            thumbnail = detector.thumbnail if image is detector.image else Thumbnail(image.pixels)
            if input_format.role == "infrared" and self._time_constant:
                is_blank = not any(cuts) and thumbnail.is_blank_after(detector.thumbnail)
                self._shutter_seconds = self._shutter_seconds + elapsed_seconds if is_blank else 0
                is_shutter_closed = 0 < self._shutter_seconds <= _MAX_SHUTTER_SECONDS
                if is_shutter_closed:
                    image, thumbnail = detector.image, detector.thumbnail
            cuts.append(detector.add_frame(image, thumbnail, elapsed_seconds))
        return cuts, is_shutter_closed

    def _update_references(self, cuts: Sequence[bool]) -> bool:
        """Replace the references that changed globally, and adjust the others. Return whether any is different."""
        are_stale = [is_cut or each.has_changed_globally() for each, is_cut in zip(self._detectors, cuts, strict=True)]
        has_changed = any(are_stale)
        for detector, is_stale in zip(self._detectors, are_stale, strict=True):
            if is_stale or (self._builder.is_single_camera and any(are_stale)):
                detector.replace_reference()
            else:
                has_changed |= detector.adjust_reference()
        return has_changed

    def build_scene(self, images: Sequence[DecodedImage], elapsed_seconds: float) -> tuple[Scene, bool]:
        """Return the scene of a frame that is `elapsed_seconds` after the last, and whether it starts a shot."""
        cuts, is_shutter_closed = self._detect_cuts(images, elapsed_seconds)
        if is_shutter_closed:
            images = self._swap_bytes([detector.image for detector in self._detectors])
        # A thermal camera's automatic gain also causes cuts, in a scene that continues.
        is_new_shot = self._smoother is None or (any(cuts) if self._builder.is_single_camera else cuts[0])
        if any(cuts):
            self._smoother = None
        self._seconds_since_check += elapsed_seconds
        self._frames_since_check += 1
        is_due = self._seconds_since_check >= _CHECK_INTERVAL and self._frames_since_check >= _MIN_CHECK_FRAME_COUNT
        if is_due or any(cuts):
            self._seconds_since_check = self._frames_since_check = 0
            if self._builder.extend_formats(images):
                self._restart(images)
            elif self._time_constant and self._update_references(cuts) and self._smoother:
                self._smoother.set_target(self._estimate_statistics())
        if not self._time_constant:
            return self._builder.build_scene(images, {}), True
        self._smoother = self._smoother or StatisticsSmoother(self._estimate_statistics(), self._time_constant)
        statistics = self._shift_thermal_range(self._smoother.advance(elapsed_seconds), self._detectors[-1].offset)
        return self._builder.build_scene(images, statistics), is_new_shot
