"""Detect a polarization mosaic and infer its geometry from pixel values."""

from functools import cache
from typing import NamedTuple

import numpy as np

from fusion.ops.exposure import compute_sample_step
from fusion.sensors.mosaic_geometry import SONY_LAYOUT, Layout, MosaicGeometry, compute_stokes_matrix
from fusion.sensors.mosaic_spectrum import (
    ALONG_X,
    ALONG_Y,
    DIAGONAL,
    Frequency,
    MosaicSpectrum,
    compute_mosaic_spectrum,
)
from fusion.sensors.stokes import convert_to_intensity

_MIN_POLARIZER_PROMINENCE = 14.0
_MIN_COLOR_PROMINENCE = 6.0
_MIN_CERTAIN_COLOR_PROMINENCE = 20.0
_MIN_POLARIZER_AMPLITUDE = 0.002
"""A weaker pattern is the residual of demosaicing in a processed image."""
_MIN_BAYER_AMPLITUDE = 0.06
"""A Bayer raw frame alternates along its diagonal by more than this. Sony's four angles cancel there."""
_MAX_CROSSTALK_AMPLITUDE = 0.02
"""Real Sony frames alternate along the diagonal by about 0.01, since their four polarizers differ in gain."""
_COLUMN_CROSSED_LAYOUT = 0, 45, 90, 135
_ROW_CROSSED_LAYOUT = 0, 90, 45, 135
_COLOR_FREQUENCIES = (0, 1), (1, 0), (1, 1)
_GREEN_PRIOR_WEIGHT = 1e-3
_MIN_CERTAIN_AMPLITUDE = 0.006
_MIN_SCREENING_PROMINENCE = 5.0
_MIN_MONO_PATTERN_RATIO = 9.0
"""A pattern's amplitude over the relative noise variance. The training set's DoLP images reach 6.5."""
_MIN_COLOR_PATTERN_RATIO = 2.5
"""DoLP from bilinear demosaicing of a color frame reaches 1.7."""


class MosaicDetection(NamedTuple):
    geometry: MosaicGeometry
    is_certainly_color: bool
    """Whether the color pattern is too strong to be a scene's texture."""


def _infer_layout(spectrum: MosaicSpectrum) -> Layout:
    """Return the default among the layouts whose crossed polarizers lie as in the frame.

    Two crossed polarizers sum to S0, so one of the three alternations is absent: the diagonal one if they lie on a
    cell's diagonals, that along x if in its columns, and that along y if in its rows. In an ordinary Bayer frame,
    those along x and y are equal.
    """
    absent, present = sorted((ALONG_X, ALONG_Y), key=spectrum.get_amplitude)
    weakest_amplitude = min(spectrum.get_amplitude(present), spectrum.get_amplitude(DIAGONAL))
    min_amplitude = max(4 * spectrum.get_amplitude(absent), spectrum.get_amplitude(present) / 5)
    if weakest_amplitude <= max(min_amplitude, _MAX_CROSSTALK_AMPLITUDE):
        return SONY_LAYOUT
    if min(spectrum.get_prominence(present), spectrum.get_prominence(DIAGONAL)) <= _MIN_POLARIZER_PROMINENCE:
        return SONY_LAYOUT
    return _COLUMN_CROSSED_LAYOUT if absent == ALONG_X else _ROW_CROSSED_LAYOUT


def _compute_color_prominence(spectrum: MosaicSpectrum) -> float:
    red_blue_prominence = min(spectrum.get_prominence((0, 1)), spectrum.get_prominence((1, 0)))
    return max(spectrum.get_prominence((1, 1)), red_blue_prominence)


def _infer_color_geometry(spectrum: MosaicSpectrum, layout: Layout) -> MosaicGeometry:
    """Infer the cell offset and the green diagonal. Red and blue are ambiguous; red is assigned to the top row."""
    phase_means = spectrum.compute_phase_means()
    cell_means = {
        offset: np.roll(phase_means, offset, axis=(1, 2)).reshape(-1, 2, 2, 2, 2).mean(axis=(2, 4)).reshape(-1, 4)
        for offset in ((0, 0), (0, 1), (1, 0), (1, 1))
    }
    # Cells at a wrong offset mix two colors, and so differ less from each other.
    offset = max(cell_means, key=lambda each: cell_means[each].var(axis=1).sum())
    top_left, top_right, bottom_left, bottom_right = cell_means[offset].T
    # The two green cells are equal. Where red equals blue too, green is the brighter pair, as on every sensor.
    main_excess = top_left + bottom_right - top_right - bottom_left
    main_is_green = np.sum(
        (top_right - bottom_left) ** 2
        - (top_left - bottom_right) ** 2
        + _GREEN_PRIOR_WEIGHT * main_excess * np.abs(main_excess)
    )
    return MosaicGeometry(layout, "GRBG" if main_is_green > 0 else "RGGB", offset)


@cache
def _list_polarizer_frequencies(layout: Layout) -> tuple[Frequency, ...]:
    frequencies = [ALONG_X, ALONG_Y, DIAGONAL]
    del frequencies[compute_stokes_matrix(MosaicGeometry(layout))[1]]
    return tuple(frequencies)


def _compute_polarizer_pattern(spectrum: MosaicSpectrum, layout: Layout) -> tuple[float, float]:
    """Return the larger amplitude, and the larger prominence, of the two alternations that `layout` produces."""
    frequencies = _list_polarizer_frequencies(layout)
    return max(map(spectrum.get_amplitude, frequencies)), max(map(spectrum.get_prominence, frequencies))


def _detect_from_spectrum(spectrum: MosaicSpectrum, layout: Layout) -> MosaicDetection | None:
    amplitude, prominence = _compute_polarizer_pattern(spectrum, layout)
    if spectrum.get_amplitude(DIAGONAL) > max(amplitude, _MIN_BAYER_AMPLITUDE):
        return None
    color_prominence = _compute_color_prominence(spectrum)
    if color_prominence > _MIN_COLOR_PROMINENCE:
        geometry = _infer_color_geometry(spectrum, layout)
        return MosaicDetection(geometry, color_prominence > _MIN_CERTAIN_COLOR_PROMINENCE)
    is_mono = amplitude >= _MIN_POLARIZER_AMPLITUDE and prominence > _MIN_POLARIZER_PROMINENCE
    return MosaicDetection(MosaicGeometry(layout), False) if is_mono else None


def detect_mosaic(frame: np.ndarray, layout: Layout | None = None) -> MosaicDetection | None:
    """Detect a mosaic in an image that was passed as one.

    Args:
        frame: H x W, of any dtype.
        layout: the cells' polarizer angles, if they are known.

    Returns:
        The geometry, with defaults for ambiguous fields; or None if `frame` has no mosaic pattern.
    """
    spectrum = compute_mosaic_spectrum(frame)
    return _detect_from_spectrum(spectrum, layout or _infer_layout(spectrum))


def _estimate_relative_noise(frame: np.ndarray, period: int) -> float:
    """Return the mean mixed difference between pixels that are `period` apart, relative to their brightness."""
    step = compute_sample_step(*frame.shape)
    corners = [
        convert_to_intensity(
            frame[top : len(frame) - period + top : step, left : frame.shape[1] - period + left : step]
        )
        for top in (0, period)
        for left in (0, period)
    ]
    brightness = np.abs(corners).mean(axis=0)
    difference = np.abs(corners[0] - corners[1] - corners[2] + corners[3]) / 2
    return float(np.minimum(difference / (brightness + 0.02 * brightness.mean() + 1e-30), 0.3).mean())


def is_certain_mosaic(frame: np.ndarray, margin: float = 1) -> bool:
    """Return whether an H x W image that was passed as S0 or DoLP is a raw mosaic.

    This is stricter than `detect_mosaic`. In a DoLP image that was computed from a mosaic, the noise differs from
    pixel to pixel of a cell, which makes the same peaks as polarizers do. Such an image is noisier than a frame.
    `margin` multiplies the required ratio of pattern to noise.
    """
    screening_spectrum = compute_mosaic_spectrum(frame, max_tile_size=64, tiles_per_axis=3)
    frequencies = _list_polarizer_frequencies(SONY_LAYOUT)
    if (
        max(map(screening_spectrum.get_amplitude, frequencies)) < _MIN_CERTAIN_AMPLITUDE
        or max(map(screening_spectrum.get_prominence, frequencies)) < _MIN_SCREENING_PROMINENCE
    ):
        return False
    spectrum = compute_mosaic_spectrum(frame)
    layout = _infer_layout(spectrum)
    amplitude, prominence = _compute_polarizer_pattern(spectrum, layout)
    detection = _detect_from_spectrum(spectrum, layout)
    if detection is None or amplitude < _MIN_CERTAIN_AMPLITUDE or prominence < _MIN_POLARIZER_PROMINENCE:
        return False
    if detection.is_certainly_color:
        amplitude = max(amplitude, *map(spectrum.get_amplitude, _COLOR_FREQUENCIES))
        return amplitude > margin * _MIN_COLOR_PATTERN_RATIO * _estimate_relative_noise(frame, period=4) ** 2
    return amplitude > margin * _MIN_MONO_PATTERN_RATIO * _estimate_relative_noise(frame, period=2) ** 2
