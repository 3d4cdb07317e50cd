"""Demosaicing of raw frames from a polarization sensor such as Sony's IMX250MZR or MYR.

Each 2 x 2 cell has four polarizers, and on a color sensor one color filter.
With 90°, 45° over 135°, 0°, a monochrome frame is

    S0/2 - (-1)^x (S1 + S2)/4 - (-1)^y (S1 - S2)/4,

so polarization is a modulation at the Nyquist frequency. A sharp edge has the same spectrum over one or two pixels,
and linear interpolation turns it into a line of false polarization. A median filter removes those artifacts, and
preserves real steps in polarization.
"""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from fusion.buffers import allocate_array, allocate_like
from fusion.sensors import _stokes_kernels as kernels
from fusion.sensors.color_interpolation import interpolate_colors
from fusion.sensors.mosaic_geometry import MosaicGeometry, compute_stokes_matrix
from fusion.sensors.stokes import Stokes, convert_to_intensity

_EDGE_CONTRAST = 0.08
"""The local contrast of S0 above which the modulations of a color frame get less weight."""


class DemodulatedChannel(NamedTuple):
    """The S0 and the fixed-point modulations of one color channel, each H x W."""

    s0: np.ndarray
    x_modulation: np.ndarray
    y_modulation: np.ndarray


def _demodulate_mosaic(frame: np.ndarray, diagonal_index: int) -> DemodulatedChannel:
    modulations = allocate_array((2, *frame.shape), np.int16)
    channel = DemodulatedChannel(allocate_like(frame, np.float32), modulations[0], modulations[1])
    kernels.demodulate_mosaic(frame, diagonal_index, *channel)
    return channel


def _apply_median_filter(plane: np.ndarray) -> np.ndarray:
    medians = allocate_like(plane)
    kernels.apply_median_filter(plane, medians)
    return medians


def _halve_plane(plane: np.ndarray, halved: np.ndarray | None = None) -> np.ndarray:
    """Return the 2 x 2 means of `plane`, in `halved` if it is given. An odd side is first padded by replication."""
    height, width = plane.shape
    if height % 2 or width % 2:
        plane = cv2.copyMakeBorder(plane, 0, height % 2, 0, width % 2, cv2.BORDER_REPLICATE)
    return cv2.resize(plane, None, halved, 0.5, 0.5, cv2.INTER_AREA)


def _compute_confidence(s0: np.ndarray, buffers: np.ndarray) -> np.ndarray:
    """Return (_EDGE_CONTRAST + the 3 x 3 contrast of `s0`) ** -3 at half size, in the first of three `buffers`."""
    intensity = np.maximum(_halve_plane(s0, buffers[0]), 1e-20, out=buffers[0])
    footprint = np.ones((3, 3), np.uint8)
    contrast: np.ndarray = cv2.erode(intensity, footprint, buffers[1])
    contrast /= cv2.dilate(intensity, footprint, buffers[2])
    np.subtract(1 + _EDGE_CONTRAST, contrast, out=contrast)
    cubed_contrast = np.multiply(contrast, contrast, out=buffers[0])
    cubed_contrast *= contrast
    return np.divide(1, cubed_contrast, out=cubed_contrast)


def _inpaint_edges(channel: DemodulatedChannel) -> DemodulatedChannel:
    """Return `channel` with float32 modulations that are interpolated across the edges of S0.

    The edge artifacts of a color frame are too wide for a median filter alone.
    """
    height, width = channel.s0.shape
    half_height = (height + 1) // 2
    half_width = (width + 1) // 2
    buffers = allocate_array((4, half_height, half_width), np.float32)
    upsampled = allocate_array((2, 2 * half_height, 2 * half_width), np.float32)
    confidence = _compute_confidence(channel.s0, buffers[:3])
    total_confidence = cv2.GaussianBlur(confidence, (5, 5), 0, buffers[1])
    for modulation, output in zip(channel[1:], upsampled, strict=True):
        weighted = np.multiply(cv2.medianBlur(_halve_plane(modulation), 3), confidence, out=buffers[2])
        means: np.ndarray = cv2.GaussianBlur(weighted, (5, 5), 0, buffers[3])
        means /= total_confidence
        cv2.resize(means, output.shape[::-1], output)
    return DemodulatedChannel(channel.s0, *np.ascontiguousarray(upsampled[:, :height, :width]))


def get_demosaic_radius(geometry: MosaicGeometry) -> int:
    """Return the radius of `demosaic` in pixels, rounded up to the color pattern's period of 4."""
    return 16 if geometry.bayer_pattern else 4


def demodulate_channels(raw: np.ndarray, geometry: MosaicGeometry) -> tuple[DemodulatedChannel, ...]:
    """Return the one or three color channels of the H x W mosaic `raw`, at full size and without edge artifacts.

    S0 is only low-pass filtered: any residual modulation in it would cause zipper artifacts along edges. Negative
    values, which dark-frame subtraction leaves, count as 0.
    """
    frame = np.maximum(convert_to_intensity(raw), 0) if raw.dtype.kind == "f" else raw
    _, diagonal_index = compute_stokes_matrix(geometry)
    if geometry.bayer_pattern:
        mosaics = interpolate_colors(frame, geometry.color_phase)
        return tuple(_inpaint_edges(_demodulate_mosaic(mosaic, diagonal_index)) for mosaic in mosaics)
    s0, *modulations = _demodulate_mosaic(frame, diagonal_index)
    return (DemodulatedChannel(s0, *map(_apply_median_filter, modulations)),)


def convert_to_stokes(channels: Sequence[DemodulatedChannel], geometry: MosaicGeometry) -> Stokes:
    """Return the Stokes parameters of one or three `channels`, at their size."""
    shape = channels[0].s0.shape
    matrix, _ = compute_stokes_matrix(geometry)
    parameters = allocate_array((len(channels), 3, channels[0].s0.size), np.float32)
    parameters.fill(0)
    for channel, channel_parameters in zip(channels, parameters, strict=True):
        kernels.add_stokes(*(plane.ravel() for plane in channel), matrix, np.float32(1), channel_parameters)
    if len(channels) == 1:
        return Stokes(*parameters.reshape(3, *shape))
    merged = allocate_array((3, *shape, 3), np.float32)
    for index, output in enumerate(merged):
        cv2.merge([plane.reshape(shape) for plane in parameters[:, index]], output)
    return Stokes(*merged)


def demosaic(raw: np.ndarray, geometry: MosaicGeometry) -> Stokes:
    """Return the full-size Stokes parameters of `raw`, an H x W mosaic in linear light with the layout `geometry`."""
    return convert_to_stokes(demodulate_channels(raw, geometry), geometry)
