"""Conversion between 8-bit planar Y'CbCr and RGB, in 16-bit fixed point.

libswscale's fast conversion to RGB is a level too dark, which night fusion amplifies, and its exact one takes ten times
as long. OpenCV supports only limited-range BT.601. Kernels check no bounds. RGB images are passed as H x 3W.
"""

import numpy as np
from numpy import int32, ndarray, uint8, uint16

from fusion.ops.jit import compile_helper, compile_kernel

_MIN_LEVEL = int32(0)
_MAX_LEVEL = int32(255)


@compile_kernel
def convert_yuv_to_rgb(
    luma: ndarray, blue: ndarray, red: ndarray, row_shift: int, coefficients: ndarray, output: ndarray
) -> None:
    """Convert planes whose chroma has half the width, and half the height if `row_shift` is 1.

    The planes may be wider than the image. `coefficients` are int32: the luma gain and offset, then the gains of Cr in
    R, of Cb and Cr in G, and of Cb in B.
    """
    width = output.shape[1] // 3
    luma_gain, offset, red_gain, green_blue_gain, green_red_gain, blue_gain = coefficients
    red_terms = np.empty(width + 1, int32)
    green_terms = np.empty(width + 1, int32)
    blue_terms = np.empty(width + 1, int32)
    for y in range(output.shape[0]):
        if y & row_shift == 0:
            blue_row = blue[y >> row_shift]
            red_row = red[y >> row_shift]
            for x in range((width + 1) // 2):
                cb = int32(int32(blue_row[x]) - 128)
                cr = int32(int32(red_row[x]) - 128)
                red_terms[2 * x] = red_terms[2 * x + 1] = red_gain * cr + offset
                green_terms[2 * x] = green_terms[2 * x + 1] = green_blue_gain * cb + green_red_gain * cr + offset
                blue_terms[2 * x] = blue_terms[2 * x + 1] = blue_gain * cb + offset
        luma_row = luma[y]
        output_row = output[y]
        for x in range(width):
            level = int32(luma_gain * int32(luma_row[x]))
            # With the clamp in a function of its own, the kernel takes twice as long.
            output_row[3 * x] = min(max(int32(int32(level + red_terms[x]) >> 16), _MIN_LEVEL), _MAX_LEVEL)
            output_row[3 * x + 1] = min(max(int32(int32(level + green_terms[x]) >> 16), _MIN_LEVEL), _MAX_LEVEL)
            output_row[3 * x + 2] = min(max(int32(int32(level + blue_terms[x]) >> 16), _MIN_LEVEL), _MAX_LEVEL)


@compile_helper
def _sum_block(pairs: ndarray, channel: int, x: int) -> int32:
    """Return the sum of a 2 x 2 block, from 2 x 3 x W / 2 uint16 that each hold two adjacent samples."""
    upper, lower = pairs[0, channel, x], pairs[1, channel, x]
    return int32(uint16((upper & 255) + (upper >> 8) + (lower & 255) + (lower >> 8)))


@compile_kernel
def convert_rgb_to_yuv420(image: ndarray, luma: ndarray, blue: ndarray, red: ndarray) -> None:
    """Convert an image of even width and height to limited-range BT.709. Chroma is the mean of each 2 x 2 block."""
    width = image.shape[1] // 3
    pairs = np.empty((2, 3, width // 2), uint16)
    planar_rows = pairs.view(uint8)
    for y in range(image.shape[0]):
        row = image[y]
        luma_row = luma[y]
        reds, greens, blues = planar_rows[y & 1, 0], planar_rows[y & 1, 1], planar_rows[y & 1, 2]
        for x in range(width):
            reds[x], greens[x], blues[x] = row[3 * x], row[3 * x + 1], row[3 * x + 2]
        for x in range(width):
            weighted_sum = 11966 * int32(reds[x]) + 40254 * int32(greens[x]) + 4064 * int32(blues[x])
            luma_row[x] = int32(weighted_sum + (33 << 15)) >> 16
        if y & 1:
            blue_row = blue[y >> 1]
            red_row = red[y >> 1]
            for x in range(width // 2):
                r, g, b = _sum_block(pairs, 0, x), _sum_block(pairs, 1, x), _sum_block(pairs, 2, x)
                blue_row[x] = int32(28784 * b - 6596 * r - 22188 * g + (257 << 17)) >> 18
                red_row[x] = int32(28784 * r - 26145 * g - 2639 * b + (257 << 17)) >> 18
