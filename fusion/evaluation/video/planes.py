"""Read the sources of a fused video as gray planes on its grid, paired and aligned as for fusion."""

from collections.abc import Generator
from contextlib import closing

import numpy as np

from fusion.errors import InputError
from fusion.io.decoded import DecodedImage
from fusion.ops.color import rgb_to_gray
from fusion.registration.alignment import Alignment
from fusion.registration.geometry import IDENTITY, Size
from fusion.sensors.input_format import InputFormat, InputImage, load_input
from fusion.sensors.input_options import InputOptions
from fusion.sensors.normalization import SensorLevels, normalize_intensity
from fusion.sensors.thermal import read_thermal_values, render_thermal_image
from fusion.video.inputs import VideoInputs
from fusion.video.source import VideoSource


class _PlaneReader:
    """Normalizes all frames of a source with the format and the levels of `sample`, so that it adds no flicker."""

    def __init__(self, role: str, options: InputOptions, sample: DecodedImage) -> None:
        self._role = role
        self._options = options
        self._levels = SensorLevels()
        self._formats: dict[tuple[int, np.dtype], InputFormat] = {}
        self.read_plane(sample)

    def read_plane(self, image: DecodedImage) -> np.ndarray:
        """Return `image` as H x W uint8."""
        key = image.pixels.ndim, image.pixels.dtype
        if key not in self._formats:
            self._formats[key] = load_input(image, self._role, self._options).input_format
        source = InputImage(image, self._formats[key])
        if self._role == "visible":
            return rgb_to_gray(normalize_intensity(source, self._levels))
        values, mask = read_thermal_values(source)
        return render_thermal_image(source, values, mask, self._options.thermal_range, self._levels).plane


def _compute_overlap_size(alignment: Alignment) -> Size:
    rows, columns = alignment.compute_overlap()
    return columns.stop - columns.start, rows.stop - rows.start


def check_frame_size(video: VideoSource, expected: Size) -> None:
    """Raise `InputError` unless the frames of `video` have the `expected` size."""
    if not _has_size(video, expected):
        raise InputError(
            "{}: its frames are {}x{}; expected {}x{}, the size of the aligned sources."
            " Pass the --align that it was fused with".format(video.path, *video.header.size, *expected)
        )


def _has_size(video: VideoSource, expected: Size) -> bool:
    """Return whether `video` has the `expected` size, or that size padded to even sides for H.264."""
    return video.header.size in (expected, tuple(side + side % 2 for side in expected))


def select_alignment(inputs: VideoInputs, fused: VideoSource, is_align_default: bool) -> tuple[Alignment, Size]:
    """Return the alignment that `fused` was made with, and the size of the aligned sources.

    It is that of `inputs`. If `is_align_default` and only the whole visible frame fits, it is a plain resize.
    """
    alignment = inputs.alignment
    assert alignment is not None
    is_uncropped = not _has_size(fused, _compute_overlap_size(alignment)) and _has_size(fused, alignment.visible_size)
    if is_align_default and is_uncropped:
        alignment = Alignment.from_transform(IDENTITY, alignment.visible_size, alignment.infrared_size)
    return alignment, _compute_overlap_size(alignment)


def iterate_source_planes(
    inputs: VideoInputs, alignment: Alignment
) -> Generator[tuple[np.ndarray, np.ndarray], None, None]:
    """Yield the visible and the thermal plane of each frame that fusing `inputs` writes, as uint8."""
    options = InputOptions(**{name: value for name, value in inputs.options.items() if name != "align"})
    # A video's first frame is often blank.
    samples = inputs.read_images((inputs.start + inputs.end) / 2)
    visible_reader, thermal_reader = (
        _PlaneReader(role, options, sample) for role, sample in zip(inputs.task.roles, samples, strict=True)
    )
    overlap = alignment.compute_overlap()
    with closing(inputs.iterate_frames()) as frames:
        for _, _, (visible, thermal) in frames:
            yield visible_reader.read_plane(visible)[overlap], alignment.warp(thermal_reader.read_plane(thermal))
