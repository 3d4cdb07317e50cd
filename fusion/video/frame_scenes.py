"""The base class that builds the scenes of a stream's frames, with the input formats of its first frame."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import fields, replace
from typing import ClassVar

from fusion.io.color_profiles import convert_to_srgb
from fusion.io.decoded import DecodedImage
from fusion.sensors.input_format import InputFormat, InputImage, infer_input_format
from fusion.sensors.input_options import InputOptions
from fusion.sensors.normalization import SensorLevels
from fusion.tasks.scene import Scene, Settings, Statistics


def _extend_format(held: InputFormat, image: DecodedImage, options: InputOptions) -> InputFormat:
    """Return `held`, extended by what `image` disproves. No change is ever reversed, so the format cannot alternate."""
    if held.role in ("angle", "mosaic") or held.colormap or held.has_isotherm:
        return held
    own = infer_input_format(image, held.role, options, held)
    if own.colormap or own.has_isotherm:
        return own
    if held.is_widened and not own.is_widened and not own.is_unknown_color:
        return own
    return replace(held, white_level=own.white_level) if (own.white_level or 0) > (held.white_level or 0) else held


def select_levels(statistics: Statistics) -> SensorLevels:
    """Return the `SensorLevels` among `statistics`."""
    return SensorLevels(*(statistics.get(each.name) for each in fields(SensorLevels)))


class SceneBuilder(ABC):
    """Builds each frame's scene from the first one, without repeating format inference, checks and registration.

    Attributes:
        input_formats: one for each of a frame's images.
    """

    is_single_camera: ClassVar[bool]
    """Whether the images of a frame are always captured together, so that they share one reference time."""

    def __init__(self, input_formats: Sequence[InputFormat], options: InputOptions) -> None:
        self.input_formats = list(input_formats)
        self._options = options

    def extend_formats(self, images: Sequence[DecodedImage]) -> bool:
        """Extend `input_formats` if `images` show more bits or a colormap, and return whether any changed."""
        previous = self.input_formats
        self.input_formats = [_extend_format(*each, self._options) for each in zip(previous, images, strict=True)]
        return self.input_formats != previous

    def _attach_formats(self, images: Sequence[DecodedImage]) -> list[InputImage]:
        return [
            InputImage(convert_to_srgb(image, held.white_level) if held.color_profile or held.colormap else image, held)
            for image, held in zip(images, self.input_formats, strict=True)
        ]

    @abstractmethod
    def estimate_statistics(self, images: Sequence[DecodedImage], settings: Settings) -> Statistics:
        """Return every value through which the result for one frame's `images` depends on the whole frame."""

    @abstractmethod
    def build_scene(self, images: Sequence[DecodedImage], statistics: Statistics) -> Scene:
        """Return the scene of one frame's `images`. Fields that `statistics` lacks are estimated from the frame."""
