"""Read the frames of a video file, upright and with square pixels."""

import contextlib
import itertools
import math
import os
from collections.abc import Generator, Iterable, Iterator
from fractions import Fraction
from functools import partial
from pathlib import Path
from typing import NamedTuple

import av
import av.filter
import numpy as np
from av.video.frame import PictureType

from fusion.errors import InputError
from fusion.io.decoded import DecodedImage
from fusion.io.limits import MIN_SIDE
from fusion.ops.display_geometry import DisplayGeometry
from fusion.video.demuxing import (
    DECODER_OPTIONS,
    MAX_FRAME_PIXELS,
    open_demuxer,
    select_stream,
    verify_container,
    verify_ffv1_checksums,
)
from fusion.video.frame_directory import FrameDirectory
from fusion.video.pixel_formats import FrameConverter, PixelMode, get_bit_depth
from fusion.video.source import TIME_TOLERANCE, LazyFrame, VideoHeader, VideoSource

_ORIENTATIONS = {
    (1, 0, 0, 1): 1,
    (-1, 0, 0, 1): 2,
    (-1, 0, 0, -1): 3,
    (1, 0, 0, -1): 4,
    (0, 1, 1, 0): 5,
    (0, 1, -1, 0): 6,
    (0, -1, -1, 0): 7,
    (0, -1, 1, 0): 8,
}
"""The EXIF orientation of each 2 x 2 display matrix, in row-major order."""
_SELF_REPORTING_DECODERS = ("h264", "hevc")
"""These flag damaged frames. Other decoders conceal damage unless they are set to fail on any error."""
_PIXEL_MODES: dict[str, PixelMode] = {"infrared": "data", "dolp": "fraction", "mosaic": "raw"}
_DEFAULT_FRAME_RATE = Fraction(25)
_MAX_REFRESH_SECONDS = 10.0
"""A stream with periodic intra refresh has no I-frames, and decodes correctly only this long after a seek."""
_SEEK_MARGINS = (0.0, 1.0, _MAX_REFRESH_SECONDS, math.inf)
"""Seconds before the target. An index of decoding times can lead to a keyframe that is displayed after the target."""


class _TimedFrame(NamedTuple):
    stream_time: float
    """In seconds on the file's own clock."""
    frame: av.VideoFrame


def _convert_to_fraction(value: av.AVRational) -> Fraction:
    return Fraction(value.numerator, value.denominator)


def _get_nominal_rate(stream: av.VideoStream) -> Fraction:
    """Return the frame rate. For a variable rate, FFmpeg's guess is a multiple of all rates, so the mean is used."""
    rates = [_convert_to_fraction(rate) for rate in (stream.guessed_rate, stream.average_rate) if rate]
    return next((rate for rate in rates if rate < 1.5 * rates[-1]), _DEFAULT_FRAME_RATE)


def _read_orientation(frame: av.VideoFrame) -> int:
    """Return the EXIF orientation that is closest to the frame's display matrix."""
    side_data = frame.side_data.get("DISPLAYMATRIX")
    if side_data is None:
        return 1
    matrix = np.frombuffer(memoryview(side_data), np.int32)[[0, 1, 3, 4]].astype(float)
    return _ORIENTATIONS[max(_ORIENTATIONS, key=lambda candidate: matrix @ candidate)]


def _deinterlace_frames(frames: Iterator[av.VideoFrame]) -> Iterator[av.VideoFrame]:
    """Yield one progressive frame for each of `frames`, which have valid timestamps."""
    for frame in frames:
        if frame.interlaced_frame:
            break
        yield frame
    else:
        return
    graph = av.filter.Graph()
    source = graph.add_buffer(frame)
    graph.link_nodes(source, graph.add("bwdif", "mode=send_frame:deint=interlaced"), graph.add("buffersink"))
    graph.configure()
    for next_frame in itertools.chain([frame], frames, [None]):
        graph.vpush(next_frame)
        with contextlib.suppress(av.BlockingIOError, av.EOFError):
            while True:
                yield graph.vpull()


class VideoFile(VideoSource):
    """The first video stream of an MP4, MOV, MKV or AVI file. Opening verifies the container and decodes one frame.

    Args:
        path: the file. Its suffix is ignored.
        mode: how to read the pixels.

    Attributes:
        container: the container format.
        first_frame_time: the first frame's timestamp on the clock of the file's audio, in seconds.

    Raises:
        InputError: the file is unreadable, truncated or corrupt, or has no video stream of a supported size.
    """

    def __init__(self, path: str | os.PathLike[str], mode: PixelMode = "color") -> None:
        self.path = Path(path)
        self.container = verify_container(self.path)
        self._mode = mode
        with open_demuxer(self.path, self.container) as demuxer:
            stream = self._find_video_stream(demuxer)
            self._stream_index = stream.index
            self._stored_size = stream.cctx.width, stream.cctx.height
            self._check_frame_size(*self._stored_size)
            self._frame_rate = _get_nominal_rate(stream)
            first = next(self._decode_frames(demuxer), None)
            if first is None:
                raise InputError(f"{self.path}: contains no decodable video frames")
            self._origin = first.stream_time
            # An AVI file has only decoding times, which the decoder's delay shifts.
            self.first_frame_time = self._get_stream_start(stream) if self._has_decoding_times else self._origin
            self._stored_size = first.frame.width, first.frame.height
            square_size = self._compute_square_size(stream.sample_aspect_ratio)
            scales = np.divide(square_size, self._stored_size).tolist()
            self._geometry = DisplayGeometry(_read_orientation(first.frame), *scales)
            if mode == "raw":
                self.display_geometry = self._geometry
            self._is_raw_full_range = mode == "raw" and FrameConverter(mode).infer_raw_range(first.frame)
            upright_size = square_size[::-1] if self._geometry.orientation > 4 else square_size
            self.header = VideoHeader(
                self._stored_size if mode == "raw" else upright_size,
                self._find_end_time(demuxer) - self.first_frame_time,
                self._frame_rate,
                _convert_to_fraction(stream.time_base),
                get_bit_depth(first.frame.format),
                bool(demuxer.streams.audio),
                any(stream.cctx is None for stream in demuxer.streams.audio[:1]),
            )

    def iterate_lazily(self, start: float = 0.0, *, gray: bool = False) -> Generator[LazyFrame, None, None]:
        """Yield the frames from the one that is displayed at `start` seconds. With `gray`, color may be omitted."""
        converter = FrameConverter(self._mode, self._is_raw_full_range)
        start = min(start, self.header.duration)
        for margin in _SEEK_MARGINS:
            with open_demuxer(self.path, self.container) as demuxer:
                if start > margin:
                    self._seek_keyframe(demuxer, start - margin)
                frames = self._decode_frames(demuxer)
                first = next(frames, None)
                if start > margin and not (first and self._is_valid_entry_point(first, start)):
                    continue
                for stream_time, frame in self._skip_frames(first, frames, self._origin + start):
                    yield LazyFrame(stream_time - self._origin, partial(self._load_frame, frame, converter, gray))
                return

    def find_keyframe_time(self, time: float) -> float:
        """Return the time of the keyframe at or before `time`, or `time` if its packet has no presentation time."""
        with open_demuxer(self.path, self.container) as demuxer:
            self._seek_keyframe(demuxer, time)
            packet = next(demuxer.demux(demuxer.streams[self._stream_index]), None)
            if packet is None or packet.pts is None or self._has_decoding_times:
                return time
            return min(float(packet.pts * packet.time_base) - self._origin, time)

    def _seek_keyframe(self, demuxer: av.container.InputContainer, time: float) -> None:
        stream = demuxer.streams[self._stream_index]
        demuxer.seek(int((self.first_frame_time + time + TIME_TOLERANCE) / stream.time_base), stream=stream)

    @property
    def _has_decoding_times(self) -> bool:
        return self.container.demuxer == "avi"

    @staticmethod
    def _get_stream_start(stream: av.stream.Stream) -> float:
        return float((stream.start_time or 0) * stream.time_base)

    @staticmethod
    def _skip_frames(
        first: _TimedFrame | None, frames: Iterator[_TimedFrame], stream_time: float
    ) -> Iterable[_TimedFrame]:
        """Return `first` and `frames`, without those that are replaced by `stream_time`."""
        for frame in frames:
            if first and frame.stream_time > stream_time + TIME_TOLERANCE:
                return itertools.chain(iter([first, frame]), frames)
            first = frame
        return [first] if first else []

    def _is_valid_entry_point(self, first: _TimedFrame, start: float) -> bool:
        """Return whether decoding from `first`, the first frame after a seek, gives the correct frame at `start`."""
        lead = _MAX_REFRESH_SECONDS if first.frame.pict_type in (PictureType.P, PictureType.B) else 0
        return 0 <= first.stream_time - self._origin <= start - lead + TIME_TOLERANCE

    def _find_video_stream(self, demuxer: av.container.InputContainer) -> av.VideoStream:
        cover_art = av.stream.Disposition.attached_pic
        stream = next((each for each in demuxer.streams.video if not each.disposition & cover_art), None)
        if stream is None:
            raise InputError(f"{self.path}: contains no video stream")
        if stream.cctx is None:
            raise InputError(f"{self.path}: its video codec is unsupported; convert it to H.264 or FFV1")
        return stream

    def _check_frame_size(self, width: int, height: int) -> None:
        # FFmpeg reports a size of 0 for a stream that exceeds its max_pixels option.
        if not 0 < width * height <= MAX_FRAME_PIXELS:
            actual = f"{width}x{height}" if width * height else "a larger or invalid size"
            raise InputError(f"{self.path}: frame size must be at most {MAX_FRAME_PIXELS} pixels, got {actual}")
        if min(width, height) < MIN_SIDE:
            raise InputError(
                f"{self.path}: {width}x{height} is too small; width and height must be at least {MIN_SIDE} pixels"
            )

    def _compute_square_size(self, sample_aspect_ratio: av.AVRational) -> tuple[int, int]:
        """Return the size with square pixels, in which neither side is downscaled."""
        ratio = float(sample_aspect_ratio) if sample_aspect_ratio else 1
        width, height = self._stored_size
        size = round(width * max(ratio, 1)), round(height / min(ratio, 1))
        self._check_frame_size(*size)
        return size

    def _find_end_time(self, demuxer: av.container.InputContainer) -> float:
        """Return the end of the last frame, from the last packets: a header's duration may be absent or the audio's."""
        stream = demuxer.streams[self._stream_index]
        demuxer.seek(2**48, stream=stream)
        end_time = self.first_frame_time + 1 / self._frame_rate
        for packet in demuxer.demux(stream):
            timestamp = packet.dts if self._has_decoding_times else packet.pts
            if timestamp is not None and not packet.is_discard:
                ticks = 0 if self._has_decoding_times else packet.duration  # In AVI, it is always 1.
                duration = ticks * stream.time_base if ticks else 1 / self._frame_rate
                end_time = max(end_time, float(timestamp * stream.time_base + duration))
        return end_time

    def _decode_frames(self, demuxer: av.container.InputContainer) -> Iterator[_TimedFrame]:
        """Yield progressive frames with strictly increasing timestamps, from the demuxer's position."""
        frames = self._decode_stream(demuxer)
        for frame in frames if self._mode == "raw" else _deinterlace_frames(frames):
            yield _TimedFrame(frame.time or 0.0, frame)

    def _decode_stream(self, demuxer: av.container.InputContainer) -> Iterator[av.VideoFrame]:
        stream = demuxer.streams[self._stream_index]
        assert isinstance(stream, av.VideoStream)
        select_stream(demuxer, stream)
        error_detection = "crccheck" if stream.cctx.name in _SELF_REPORTING_DECODERS else "crccheck+explode"
        stream.cctx.options = {**DECODER_OPTIONS, "err_detect": error_detection}
        interval = max(1, round(1 / (self._frame_rate * stream.time_base)))
        packets = demuxer.demux(stream)
        if stream.cctx.name == "ffv1":
            packets = verify_ffv1_checksums(packets)
        previous = None
        try:
            for frame in (frame for packet in packets for frame in stream.decode(packet)):
                if frame.is_corrupt:
                    raise av.InvalidDataError(0, "the decoder concealed an error")
                timestamp = frame.dts if self._has_decoding_times else frame.best_effort_timestamp
                if timestamp is None:
                    timestamp = (stream.start_time or 0) if previous is None else previous + interval
                if previous is None or timestamp > previous:
                    frame.pts = previous = timestamp
                    frame.time_base = stream.time_base
                    yield frame
        except av.FFmpegError as error:
            if isinstance(error, MemoryError):
                raise
            position = 0 if previous is None else float(previous * stream.time_base) - self._get_stream_start(stream)
            raise InputError(f"{self.path}: is corrupt: a frame near {position:.2f} s cannot be decoded") from error

    def _load_frame(self, frame: av.VideoFrame, converter: FrameConverter, gray: bool) -> DecodedImage:
        if (frame.width, frame.height) != self._stored_size:
            raise InputError(
                f"{self.path}: the frame size changes from {self._stored_size[0]}x{self._stored_size[1]}"
                f" to {frame.width}x{frame.height}; expected a constant size"
            )
        pixels = converter.convert_frame(frame, gray)
        pixels = pixels if self._mode == "raw" else self._geometry.transform_image(pixels)
        return DecodedImage(pixels, self.container.name, str(self.path), self.path)


def open_video(path: str | os.PathLike[str], role: str = "visible", fps: float | None = None) -> VideoSource:
    """Open a video file, or a directory of numbered frames.

    Args:
        path: the file or directory.
        role: "infrared" and "dolp" read gray video as one plane, at its own precision. "mosaic" also keeps the sensor's
            grid, without rotation. Any other role, such as "visible", reads an image for display.
        fps: the frame rate of a directory. A file has its own.

    Raises:
        InputError: the video is unreadable, truncated or corrupt, or has no frames.
    """
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"the {role} video must be a path, got {type(path).__name__}; pass single frames to a stream")
    if os.path.isdir(path):
        return FrameDirectory(path, fps, role)
    return VideoFile(path, _PIXEL_MODES.get(role, "color"))
