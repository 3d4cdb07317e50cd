"""Edge-directed color interpolation of a color polarization mosaic, to one monochrome mosaic for each channel.

The pixels of each polarizer angle form a Bayer pattern with a stride of 2. Green is interpolated along edges, and
red and blue as ratios to green, so that an edge has the same position in all channels and no color fringe. Unlike
color differences, ratios do not require a white-balanced frame.
"""

import numpy as np
from numpy import float32, int32, ndarray

from fusion.buffers import allocate_array, allocate_like
from fusion.ops.jit import EPSILON, HALF, ONE, compile_helper, compile_kernel

_PERIOD = 4
"""The period of the color pattern in pixels, and the width of the border of padded planes."""
_RATIO_OFFSET = float32(0.07)
"""The fraction of a channel that is added to both terms of its guide's ratio, which is noise near black."""


@compile_helper
def _scale_by_guide(mean: float32, guide: float32, guide_mean: float32) -> float32:
    """Return a channel's value at a pixel from its local `mean`, given the value and local mean of another channel."""
    offset = _RATIO_OFFSET * mean + EPSILON
    return mean * ((guide + offset) / (guide_mean + offset))


@compile_helper
def _estimate_green(
    far_before: float32, before: float32, center: float32, after: float32, far_after: float32
) -> tuple[float32, float32]:
    """Return green at a red or blue `center`, and the gradient magnitude, from five samples along one axis."""
    far_mean = (far_before + far_after) * HALF
    gradient = abs(before - after) + float32(2) * abs(center - far_mean) + EPSILON
    return _scale_by_guide((before + after) * HALF, center, (center + far_mean) * HALF), gradient


@compile_kernel
def _interpolate_green(frame: ndarray, row_phase: int, column_phase: int, green: ndarray) -> None:
    """Write the interior of `green` from `frame`. Both are padded float32 planes."""
    for y in range(len(frame) - 2 * _PERIOD):
        top, upper, row, lower, bottom = frame[y], frame[y + 2], frame[y + 4], frame[y + 6], frame[y + 8]
        green_row = green[y + 4]
        row_color = int32((y + row_phase) & 2)
        for x in range(len(row) - 2 * _PERIOD):
            center = row[x + 4]
            horizontal, x_gradient = _estimate_green(row[x], row[x + 2], center, row[x + 6], row[x + 8])
            vertical, y_gradient = _estimate_green(top[x + 4], upper[x + 4], center, lower[x + 4], bottom[x + 4])
            x_fraction = x_gradient / (x_gradient + y_gradient)
            y_fraction = ONE - x_fraction
            vertical_weight = x_fraction * x_fraction / (x_fraction * x_fraction + y_fraction * y_fraction)
            estimate = horizontal + vertical_weight * (vertical - horizontal)
            green_row[x + 4] = center if int32((x + column_phase) & 2) != row_color else estimate


@compile_kernel
def _interpolate_channel(frame: ndarray, green: ndarray, row_phase: int, column_phase: int, channel: ndarray) -> None:
    """Write the H x W `channel` that is sampled in the cells at phase 0, from the padded `frame` and `green`."""
    for y in range(len(channel)):
        row_offset = (y + row_phase) & 2
        upper, lower = frame[y + 4 - row_offset], frame[y + 4 + row_offset]
        upper_green, green_row, lower_green = green[y + 4 - row_offset], green[y + 4], green[y + 4 + row_offset]
        output_row = channel[y]
        for x in range(len(output_row)):
            is_sampled_column = int32((x + column_phase) & 2) == 0
            center = upper[x + 4] + lower[x + 4]
            sides = (upper[x + 2] + lower[x + 2] + (upper[x + 6] + lower[x + 6])) * HALF
            green_center = upper_green[x + 4] + lower_green[x + 4]
            green_sides = (upper_green[x + 2] + lower_green[x + 2] + (upper_green[x + 6] + lower_green[x + 6])) * HALF
            mean = (center if is_sampled_column else sides) * HALF
            green_mean = (green_center if is_sampled_column else green_sides) * HALF
            output_row[x] = _scale_by_guide(mean, green_row[x + 4], green_mean)


def _fill_border(padded: ndarray) -> None:
    """Fill the border of `padded` by repeating the outermost period of its interior."""
    for lines in (padded, padded.T):
        lines[:_PERIOD] = lines[_PERIOD : 2 * _PERIOD]
        lines[-_PERIOD:] = lines[-2 * _PERIOD : -_PERIOD]


def interpolate_colors(frame: ndarray, color_phase: tuple[int, int]) -> ndarray:
    """Return the monochrome mosaics of R, G and B, as 3 x H x W float32. Each pixel keeps its polarizer angle.

    Args:
        frame: an H x W color mosaic in linear light, with no negative values.
        color_phase: the row and column of its top-left pixel in the 4 x 4 pixels of RGGB cells.
    """
    row_phase, column_phase = color_phase
    interior = np.s_[_PERIOD:-_PERIOD, _PERIOD:-_PERIOD]
    padded = allocate_array([length + 2 * _PERIOD for length in frame.shape], float32)
    padded[interior] = frame
    _fill_border(padded)
    green = allocate_like(padded)
    _interpolate_green(padded, row_phase, column_phase, green)
    _fill_border(green)
    channels = allocate_array((3, *frame.shape), float32)
    _interpolate_channel(padded, green, row_phase, column_phase, channels[0])
    channels[1] = green[interior]
    _interpolate_channel(padded, green, row_phase + 2, column_phase + 2, channels[2])
    return channels
