"""Inspect an unpaired input file: its format, its thumbnail, and whether it is a complete scene."""

from contextlib import closing
from dataclasses import dataclass, replace
from functools import lru_cache, partial

import numpy as np

from fusion.errors import InputError
from fusion.io.decoded import DecodedImage
from fusion.io.image import read_image
from fusion.parameters import TaskSpec
from fusion.sensors.input_format import InputImage, infer_input_format, load_input
from fusion.sensors.input_options import InputOptions
from fusion.sensors.mosaic_detection import is_certain_mosaic
from fusion.sensors.normalization import normalize_dolp, normalize_intensity
from fusion.sensors.thermal import normalize_thermal_image
from fusion.tasks.night.inputs import is_thermal_only
from fusion.ui.decoding import decode_sources, decode_upload
from fusion.ui.files import InputFile
from fusion.ui.limiter import DECODING
from fusion.ui.store import THUMBNAIL_SIDE, encode_preview
from fusion.ui.video_inputs import is_video_upload, open_upload
from fusion.video.source import VideoHeader

_THUMBNAIL_SECONDS = 1.0
"""The time of a video's thumbnail, if it is long enough. The first frames are often black."""


@dataclass(frozen=True)
class FileSummary:
    kind: tuple[object, ...] = ()
    """Equal for two files from the same camera and export. An input option is kept only if it is equal."""
    is_complete_scene: bool = False
    is_unambiguous: bool = False
    """Whether scene detection is certain. DoLP computed from a mosaic can be misdetected as a mosaic."""
    thumbnail: bytes | None = None
    format_description: str = ""
    error: str | None = None
    """The error message, if reading the file for this slot failed."""
    is_thermal_only: bool = False
    """Whether the file has counts or temperatures and no visible image. It can be shown alone, or be paired."""


def _normalize_source(source: InputImage, options: InputOptions) -> np.ndarray:
    role = source.input_format.role
    if role == "infrared":
        return normalize_thermal_image(source, options.thermal_range).plane
    return normalize_dolp(source) if role == "dolp" else normalize_intensity(source)


def _get_kind(image: DecodedImage, *details: object) -> tuple[object, ...]:
    return image.file_format, image.pixels.dtype.name, image.pixels.shape, image.unit, *details


def _summarize_image(image: DecodedImage, role: str, options: InputOptions) -> FileSummary:
    source = load_input(image, role, options)
    return FileSummary(
        _get_kind(image, source.input_format.colormap),
        thumbnail=encode_preview(_normalize_source(source, options), THUMBNAIL_SIDE),
        format_description=source.input_format.describe(),
    )


def _inspect_night_file(file: InputFile, role: str, options: InputOptions) -> FileSummary:
    return _inspect_night_image(read_image(decode_sources([file.path], [role])[0], role), role, options)


def _inspect_night_image(image: DecodedImage, role: str, options: InputOptions) -> FileSummary:
    # Without a unit, a 16-bit gray file in the first slot is a visible image.
    if is_thermal_only(image) and (role == "infrared" or image.unit):
        return replace(_summarize_image(image, "infrared", options), is_thermal_only=True)
    if image.embedded_visible is None:
        return _summarize_image(image, role, options)
    shown = image if role == "infrared" else DecodedImage(image.embedded_visible, image.file_format, image.name)
    summary = _summarize_image(shown, role, options)
    return FileSummary(_get_kind(image), True, True, summary.thumbnail, summary.format_description)


def _inspect_polarization_file(file: InputFile, role: str, options: InputOptions) -> FileSummary:
    image, *other_pages = decode_upload(file.path, role)
    if other_pages:
        return FileSummary(_get_kind(image, len(other_pages)), True, True)
    return _inspect_polarization_image(image, role, options)


def _inspect_polarization_image(image: DecodedImage, role: str, options: InputOptions) -> FileSummary:
    mosaic = infer_input_format(image, "mosaic", options).mosaic
    summary = _summarize_image(image, role, options)
    is_unambiguous = mosaic is not None and is_certain_mosaic(np.atleast_3d(image.pixels)[..., 0])
    kind = *summary.kind, mosaic
    is_scene = mosaic is not None or options.mosaic != "auto" or options.angles is not None
    return FileSummary(kind, is_scene, is_unambiguous, summary.thumbnail, summary.format_description)


def describe_video(header: VideoHeader) -> str:
    """Return the size, frame rate and duration of a video."""
    return f"{header.size[0]}x{header.size[1]}, {float(header.frame_rate):.4g} fps, {header.duration:.1f} s"


def _inspect_video_file(task: TaskSpec, file: InputFile, role: str, options: InputOptions) -> FileSummary:
    def read_frame(read_as: str) -> DecodedImage:
        source = open_upload(task, file.path, read_as)
        with closing(source.iterate_lazily(min(_THUMBNAIL_SECONDS, source.header.duration / 2))) as frames:
            return next(frames).load()

    header = open_upload(task, file.path, role).header
    inspect_frame = _summarize_image if task.has_multiplexed_files else _inspect_night_image
    summary = inspect_frame(read_frame(role), role, options)
    if task.has_multiplexed_files:
        as_mosaic = _inspect_polarization_image(read_frame("mosaic"), role, options)
        summary = as_mosaic if as_mosaic.is_complete_scene else summary
    return replace(summary, format_description=f"{summary.format_description}; {describe_video(header)}")


@lru_cache(maxsize=64)
def inspect_file(task: TaskSpec, file: InputFile, slot: int, options: InputOptions) -> FileSummary:
    """Read `file` as the source of `task` that belongs in `slot`. An unreadable file gives a summary with `error`."""
    inspect = _inspect_polarization_file if task.has_multiplexed_files else _inspect_night_file
    if is_video_upload(file):
        inspect = partial(_inspect_video_file, task)
    with DECODING.acquire_slot():
        try:
            return inspect(file, task.roles[slot], options)
        except InputError as error:
            return FileSummary(error=str(error))
