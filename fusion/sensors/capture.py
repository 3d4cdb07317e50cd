"""The raw frames of a polarization camera, angle images or one mosaic, and their conversion to S0 and DoLP."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from fusion.buffers import allocate_array
from fusion.ops.color import LUMA_WEIGHTS, rgb_to_gray
from fusion.ops.exposure import GAMMA, compute_sample_step, rescale_to_uint8
from fusion.ops.grid import Grid
from fusion.ops.masks import clear_invalid_pixels
from fusion.ops.resize import resize_image
from fusion.sensors import _stokes_kernels as kernels
from fusion.sensors.demosaic import (
    DemodulatedChannel,
    convert_to_stokes,
    demodulate_channels,
    demosaic,
    get_demosaic_radius,
)
from fusion.sensors.illuminant import SAMPLE_SIDE
from fusion.sensors.input_format import InputFormat
from fusion.sensors.mosaic_geometry import MosaicGeometry, compute_stokes_matrix
from fusion.sensors.normalization import SensorLevels, linearize_pixels
from fusion.sensors.stokes import Stokes
from fusion.sensors.white_balance import apply_gains, estimate_s0_levels, estimate_saturation_level

_Index = tuple[slice, slice]
DOLP_FULL_SCALE = float(kernels.FIXED_POINT_ONE)
_DOLP_FADE_LEVEL = 0.02
"""Below this fraction of white, DoLP is mostly noise, and is attenuated in proportion to S0."""


@dataclass(frozen=True, eq=False)
class Capture(ABC):
    """Frames at their stored precision, from which Stokes values are computed."""

    frames: Sequence[np.ndarray]
    formats: Sequence[InputFormat]
    valid_mask: np.ndarray | None

    @property
    @abstractmethod
    def _is_color(self) -> bool:
        """Whether S0 has three channels."""

    @property
    @abstractmethod
    def _strip_alignment(self) -> int:
        """Strips start at multiples of this many rows, and are at least four times as tall."""

    @abstractmethod
    def _compute_strip_stokes(self, rows: slice) -> Stokes:
        """Return `rows` of the Stokes values. `rows.start` must be a multiple of 4."""

    @abstractmethod
    def compute_rows(self, rows: slice, s0: np.ndarray, vectors: np.ndarray, sample: Stokes | None = None) -> None:
        """Write `rows` of linear `s0`, and of `vectors`: S1 / S0 and S2 / S0. `rows.start` must be a multiple of 4.

        `sample` receives the Stokes values of those pixels in `rows` whose indices are multiples of `_sample_step`.
        """

    @property
    def color_artifact_radius(self) -> int:
        """The distance in pixels within which the channels' interpolation errors in S1 and S2 average out."""
        return 0

    @property
    def _grid(self) -> Grid:
        height, width = self.frames[0].shape[:2]
        return Grid(height, width, self._strip_alignment)

    @property
    def _sample_step(self) -> int:
        return compute_sample_step(*self.frames[0].shape[:2], side=SAMPLE_SIDE)

    @property
    def _is_raw_color(self) -> bool:
        return self._is_color and (self.formats[0].encoding == "linear" or self.formats[0].role == "mosaic")

    def _write_sample(self, rows: slice, sample: Stokes | None, get_stokes: Callable[[_Index], Stokes]) -> None:
        """Write the part of `sample` in `rows`. `get_stokes` takes an index into an array of only those rows."""
        step = self._sample_step
        sample_rows = slice(-(-rows.start // step), -(-rows.stop // step))
        if sample is None or sample_rows.start == sample_rows.stop:
            return
        index = np.s_[-rows.start % step :: step, ::step]
        values = get_stokes(index)
        valid_mask = None if self.valid_mask is None else np.ascontiguousarray(self.valid_mask[rows][index])
        sample.s0[sample_rows] = clear_invalid_pixels(values.s0, valid_mask)
        sample.s1[sample_rows] = values.s1
        sample.s2[sample_rows] = values.s2

    def _allocate_plane(self, width: int) -> np.ndarray:
        """Return an uninitialized float32 array with the height and the channels of S0."""
        return allocate_array((self._grid.height, width, *[3] * self._is_color), np.float32)

    def _linearize_rows(self, rows: slice) -> list[np.ndarray]:
        inputs = zip(self.frames, self.formats, strict=True)
        return [linearize_pixels(frame[rows], input_format) for frame, input_format in inputs]

    def compute_stokes(self, height: int, width: int) -> Stokes:
        """Return the Stokes values at `height` x `width`, the full size or less. They are 0 outside `valid_mask`."""
        s0, s1, s2 = (self._allocate_plane(width) for _ in range(3))

        def compute_strip(rows: slice) -> None:
            strip = self._compute_strip_stokes(rows)
            valid_mask = None if self.valid_mask is None else self.valid_mask[rows]
            for plane, values in ((s0, strip.s0), (s1, strip.s1), (s2, strip.s2)):
                plane[rows] = resize_image(clear_invalid_pixels(values, valid_mask), len(values), width)

        self._grid.run_on_strips(compute_strip)
        return Stokes(s0, s1, s2).resize(height, width)

    def _estimate_s0_levels(self, s0: np.ndarray, levels: SensorLevels, sample: Stokes | None) -> None:
        saturation_levels = (estimate_saturation_level(frame, self.valid_mask) for frame in self.frames)
        full_scale = 2 * (self.formats[0].white_level or max(saturation_levels))  # A polarizer passes half of S0.
        estimate_s0_levels(s0, self.valid_mask, full_scale, self._is_raw_color, levels, sample)

    def compute_display_images(self, levels: SensorLevels) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return S0 as uint8 for display, and the luma's DoLP and its S1 / S0 and S2 / S0 in fixed point.

        The last two are H x W uint16 and H x W x 2 int16. The levels of S0 that are None are estimated, in place.
        """
        grid = self._grid
        s0 = self._allocate_plane(grid.width)
        vectors = allocate_array((grid.height, grid.width, 2), np.int16)
        dolp = allocate_array((grid.height, grid.width), np.uint16)

        def finish_strip(rows: slice) -> None:
            kernels.compute_dolp(vectors[rows].ravel(), rgb_to_gray(s0[rows]).ravel(), fade_level, dolp[rows].ravel())
            apply_gains(s0[rows], levels.white_balance, s0[rows])

        sample = None
        if self._is_raw_color and levels.white_balance is None:
            sample = Stokes(*np.empty((3, *s0[:: self._sample_step, :: self._sample_step].shape), np.float32))
        grid.run_on_strips(lambda rows: self.compute_rows(rows, s0, vectors, sample))
        if not self._is_color:
            levels.white_balance = None
        if levels.white_point is None:
            self._estimate_s0_levels(s0, levels, sample)
        white = levels.white_point or 0
        fade_level = np.float32(max(_DOLP_FADE_LEVEL * white, 1e-20))
        grid.run_on_strips(finish_strip)
        return rescale_to_uint8(s0, 0, white, GAMMA), dolp, vectors


@dataclass(frozen=True, eq=False)
class AngleCapture(Capture):
    """One frame for each polarizer angle, with zeros outside `valid_mask`."""

    angles: tuple[float, ...]

    @property
    def _is_color(self) -> bool:
        return self.frames[0].ndim == 3

    @property
    def _strip_alignment(self) -> int:
        return 4

    def _compute_strip_stokes(self, rows: slice) -> Stokes:
        return Stokes.from_angles(self._linearize_rows(rows), self.angles)

    def compute_rows(self, rows: slice, s0: np.ndarray, vectors: np.ndarray, sample: Stokes | None = None) -> None:
        strip = self._compute_strip_stokes(rows)
        s0[rows] = strip.s0
        lumas = (rgb_to_gray(parameter).ravel() for parameter in (strip.s0, strip.s1, strip.s2))
        kernels.normalize_stokes(*lumas, vectors[rows].ravel())
        self._write_sample(rows, sample, lambda index: Stokes(strip.s0[index], strip.s1[index], strip.s2[index]))


@dataclass(frozen=True, eq=False)
class MosaicCapture(Capture):
    """One raw frame, extrapolated outside `valid_mask`."""

    geometry: MosaicGeometry

    @property
    def _is_color(self) -> bool:
        return self.geometry.bayer_pattern is not None

    @property
    def _strip_alignment(self) -> int:
        return 2 * get_demosaic_radius(self.geometry)  # The strips overlap, so they are taller.

    @property
    def color_artifact_radius(self) -> int:
        return get_demosaic_radius(self.geometry) if self._is_color else 0

    def _linearize_with_margins(self, rows: slice) -> tuple[np.ndarray, slice]:
        """Return `rows` in linear light with the neighboring rows that demosaicing reads, and their slice in that."""
        radius = get_demosaic_radius(self.geometry)
        margin = min(rows.start, radius)
        [strip] = self._linearize_rows(slice(rows.start - margin, rows.stop + radius))
        return strip, slice(margin, margin + rows.stop - rows.start)

    def _compute_strip_stokes(self, rows: slice) -> Stokes:
        strip, interior = self._linearize_with_margins(rows)
        stokes = demosaic(strip, self.geometry)
        return Stokes(stokes.s0[interior], stokes.s1[interior], stokes.s2[interior])

    def compute_rows(self, rows: slice, s0: np.ndarray, vectors: np.ndarray, sample: Stokes | None = None) -> None:
        def get_stokes(index: _Index) -> Stokes:
            sampled = [DemodulatedChannel(*(plane[interior][index] for plane in channel)) for channel in channels]
            return convert_to_stokes(sampled, self.geometry)

        strip, interior = self._linearize_with_margins(rows)
        channels = demodulate_channels(strip, self.geometry)
        cv2.merge([channel.s0[interior] for channel in channels], s0[rows])
        weights = np.array(LUMA_WEIGHTS if self._is_color else [1], np.float32)
        matrix, _ = compute_stokes_matrix(self.geometry)
        kernels.combine_channels(channels, matrix, weights, interior.start, vectors[rows])
        self._write_sample(rows, sample, get_stokes)
