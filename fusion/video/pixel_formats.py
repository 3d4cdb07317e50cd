"""Convert between FFmpeg's frames and arrays: bit depth, range, color matrix and transfer function."""

from functools import cache
from typing import Literal

import av
import cv2
import numpy as np
from av.video.reformatter import ColorRange, Interpolation, VideoReformatter

from fusion.buffers import allocate_array, copy_array
from fusion.io.decoded import is_gray
from fusion.ops.color import rgb_to_gray
from fusion.ops.exposure import rescale_to_uint8
from fusion.video import _yuv_kernels
from fusion.video.tone_mapping import HLG, PQ, map_hdr_to_sdr

PixelMode = Literal["color", "data", "fraction", "raw"]
"""How frames are read. "color": Y'CbCr is always converted to RGB. "data", for thermal values: a video with neutral
chroma gives its luma plane, at its own bit depth. "fraction", for DoLP: the same, but 9 to 15 bits become float32 in
0..1, because low values do not show their bit depth. "raw", for mosaics: as "data", without rotation or resampling."""

BT709 = 1
"""The code of the matrix, the primaries and the transfer function in ITU-T H.273."""
_BT601_WEIGHTS = 0.299, 0.114
_LUMA_WEIGHTS = {BT709: (0.2126, 0.0722), 4: (0.3, 0.11), 7: (0.212, 0.087), 9: (0.2627, 0.0593)}
"""The weights of red and blue by matrix code. Other matrices, and untagged video, are read as BT.601, as in FFmpeg."""
_KERNEL_FORMATS = ("yuv420p", "yuvj420p", "yuv422p", "yuvj422p")
_EXACT_CONVERSION = Interpolation.BILINEAR | Interpolation.ACCURATE_RND | Interpolation.FULL_CHR_H_INT
_MAX_NEUTRAL_CHROMA = 4
"""The largest deviation of a gray video's Cb and Cr from neutral, in 8-bit levels."""
_MAX_OVERSHOOT = 4
"""The number of 8-bit levels by which lossy compression commonly exceeds the limited range."""
_MAX_OUT_OF_RANGE_FRACTION = 0.005


def get_bit_depth(pixel_format: av.VideoFormat) -> int:
    """Return the number of bits per sample."""
    return _compute_bit_depth(pixel_format.name)


@cache
def _compute_bit_depth(format_name: str) -> int:
    pixel_format = av.VideoFormat(format_name)
    bits = [component.bits for component in pixel_format.components]
    return sum(bits) if pixel_format.is_bayer else max(8, *bits)


def _get_padded_plane(frame: av.VideoFrame, index: int) -> np.ndarray:
    """Return a contiguous view of a plane, including the padding of each row."""
    plane = frame.planes[index]
    dtype = np.dtype("u1" if get_bit_depth(frame.format) == 8 else "<u2")
    return np.frombuffer(memoryview(plane)[: plane.height * plane.line_size], dtype).reshape(plane.height, -1)


def _get_plane(frame: av.VideoFrame, index: int) -> np.ndarray:
    return _get_padded_plane(frame, index)[:, : frame.planes[index].width]


@cache
def _compute_rgb_coefficients(matrix: int, is_full_range: bool) -> np.ndarray:
    red_weight, blue_weight = _LUMA_WEIGHTS.get(matrix, _BT601_WEIGHTS)
    green_weight = 1 - red_weight - blue_weight
    luma_gain, chroma_gain, black_level = (1, 1, 0) if is_full_range else (255 / 219, 255 / 224, 16)
    red_gain = 2 * (1 - red_weight) * chroma_gain
    blue_gain = 2 * (1 - blue_weight) * chroma_gain
    green_gains = -blue_gain * blue_weight / green_weight, -red_gain * red_weight / green_weight
    coefficients = np.array([luma_gain, 0.5 - black_level * luma_gain, red_gain, *green_gains, blue_gain])
    return np.rint(coefficients * 2**16).astype(np.int32)


def _expand_limited_range(luma: np.ndarray, bit_depth: int) -> np.ndarray:
    """Return limited-range `luma` scaled to 0..2^`bit_depth` - 1."""
    if bit_depth == 8:  # OpenCV would wake its thread pool, whose spinning costs ten times as much.
        return rescale_to_uint8(luma, 16, 235)
    level = 2 ** (bit_depth - 8)
    gain = (2**bit_depth - 1) / (219 * level)
    expanded = cv2.addWeighted(luma, gain, luma, 0, -16 * level * gain, allocate_array(luma.shape, luma.dtype))
    return expanded if bit_depth == 16 else np.minimum(expanded, 2**bit_depth - 1, out=expanded)


def _exceeds_limited_range(luma: np.ndarray, bit_depth: int) -> bool:
    levels = luma >> (bit_depth - 8)
    return ((levels < 16 - _MAX_OVERSHOOT) | (levels > 235 + _MAX_OVERSHOOT)).mean() > _MAX_OUT_OF_RANGE_FRACTION


def _has_neutral_chroma(frame: av.VideoFrame) -> bool:
    level = 2 ** (get_bit_depth(frame.format) - 8)
    extrema = (value for index in (1, 2) for value in cv2.minMaxLoc(_get_plane(frame, index))[:2])
    return all(abs(value / level - 128) <= _MAX_NEUTRAL_CHROMA for value in extrema)


class FrameConverter:
    """Converts the frames of one video to arrays, in order. It is not thread-safe.

    Args:
        mode: how to read the frames.
        is_raw_full_range: the result of `infer_raw_range` for the video's first frame.
    """

    def __init__(self, mode: PixelMode, is_raw_full_range: bool = False) -> None:
        self._mode = mode
        self._is_raw_full_range = is_raw_full_range
        self._is_color = mode == "color"
        self._layout_reformatter = VideoReformatter()
        self._rgb_reformatter = VideoReformatter()

    def infer_raw_range(self, frame: av.VideoFrame) -> bool:
        """Return whether `frame` has sensor values in its luma plane: more than the limited range can represent."""
        if frame.format.is_rgb or frame.format.has_palette:
            return False
        return _exceeds_limited_range(_get_plane(self._convert_to_planar(frame), 0), get_bit_depth(frame.format))

    def convert_frame(self, frame: av.VideoFrame, gray: bool = False) -> np.ndarray:
        """Return `frame` as full-range H x W or H x W x 3 RGB; only its luma if `gray`.

        Gray and 16-bit RGB samples keep their values, unless the mode is "fraction". Other color becomes uint8.
        """
        pixel_format = frame.format
        if pixel_format.is_bayer and self._mode == "raw":
            return frame.to_ndarray(copy=True)
        if pixel_format.is_rgb or pixel_format.has_palette:
            pixels = self._reformat_to_rgb(frame, "rgb48le" if get_bit_depth(pixel_format) == 16 else "rgb24")
            self._is_color = self._is_color or not is_gray(pixels)
            return rgb_to_gray(pixels) if gray or not self._is_color else pixels
        frame = self._convert_to_planar(frame)
        if len(frame.planes) == 1:
            # Some writers tag all video as limited-range, including sensor counts.
            is_limited = frame.color_range == ColorRange.MPEG and frame.format.name == "gray" and self._mode != "raw"
            return self._read_luma(frame, is_limited)
        is_full_range = frame.color_range == ColorRange.JPEG or "yuvj" in pixel_format.name or self._is_raw_full_range
        # After the first color frame, all frames are read as color, so that their format does not alternate.
        self._is_color = self._is_color or not (gray or _has_neutral_chroma(frame))
        if gray or not self._is_color:
            return self._read_luma(frame, not is_full_range)
        if frame.color_trc in (PQ, HLG):
            # From vertically subsampled chroma, libswscale computes wrong colors for rgb48le.
            planar = self._reformat_exactly(frame, "gbrp16le")
            return map_hdr_to_sdr(cv2.merge([_get_plane(planar, index) for index in (2, 0, 1)]), frame.color_trc)
        if frame.format.name not in _KERNEL_FORMATS:
            return self._reformat_to_rgb(frame, "rgb24")
        pixels = allocate_array((frame.height, frame.width, 3), np.uint8)
        _yuv_kernels.convert_yuv_to_rgb(
            *(_get_padded_plane(frame, index) for index in range(3)),
            int(frame.planes[1].height < frame.height),
            _compute_rgb_coefficients(frame.colorspace, is_full_range),
            pixels.reshape(frame.height, -1),
        )
        return pixels

    def _convert_to_planar(self, frame: av.VideoFrame) -> av.VideoFrame:
        """Return a gray or Y'CbCr `frame` with one little-endian plane per component."""
        pixel_format = frame.format
        is_monochrome = len(pixel_format.components) < 3
        is_planar = len(frame.planes) == len(pixel_format.components)
        if is_planar and not (
            pixel_format.is_big_endian or pixel_format.is_bit_stream or frame.planes[0].line_size < 0
        ):
            return frame
        bit_depth = get_bit_depth(pixel_format)
        name = ("gray" if is_monochrome else "yuv422p") + ("" if bit_depth == 8 else f"{bit_depth}le")
        return self._layout_reformatter.reformat(frame, format=name, threads=1)

    def _read_luma(self, frame: av.VideoFrame, is_limited_range: bool) -> np.ndarray:
        luma = _get_plane(frame, 0)
        bit_depth = get_bit_depth(frame.format)
        luma = _expand_limited_range(luma, bit_depth) if is_limited_range else copy_array(luma)
        return luma / np.float32(2**bit_depth - 1) if self._mode == "fraction" and 8 < bit_depth < 16 else luma

    def _reformat_exactly(self, frame: av.VideoFrame, name: str) -> av.VideoFrame:
        return self._rgb_reformatter.reformat(frame, format=name, interpolation=_EXACT_CONVERSION, threads=1)

    def _reformat_to_rgb(self, frame: av.VideoFrame, name: str) -> np.ndarray:
        return copy_array(self._reformat_exactly(frame, name).to_ndarray())


def create_yuv420_frame(pixels: np.ndarray) -> av.VideoFrame:
    """Return uint8 gray or RGB `pixels` as limited-range BT.709. An odd size gets a copy of its last row or column."""
    if pixels.ndim == 2:
        pixels = cv2.cvtColor(pixels, cv2.COLOR_GRAY2RGB)
    height, width = pixels.shape[:2]
    if height % 2 or width % 2:
        pixels = cv2.copyMakeBorder(pixels, 0, height % 2, 0, width % 2, cv2.BORDER_REPLICATE)
        height, width = pixels.shape[:2]
    planes = allocate_array((height * 3 // 2, width), np.uint8)
    _yuv_kernels.convert_rgb_to_yuv420(
        np.ascontiguousarray(pixels).reshape(height, -1), planes[:height], *planes[height:].reshape(2, height // 2, -1)
    )
    frame = av.VideoFrame.from_numpy_buffer(planes, "yuv420p")
    frame.colorspace = BT709
    frame.color_range = ColorRange.MPEG
    return frame


def create_rgb_frame(pixels: np.ndarray) -> av.VideoFrame:
    """Return uint8 gray or RGB `pixels` in the pixel format in which FFV1 stores RGB exactly."""
    converted: np.ndarray = cv2.cvtColor(pixels, cv2.COLOR_GRAY2BGRA if pixels.ndim == 2 else cv2.COLOR_RGB2BGRA)
    return av.VideoFrame.from_numpy_buffer(converted, "bgra").reformat(format="bgr0", threads=1)
