"""Write a video file or a directory of frames atomically."""

import contextlib
import os
from collections.abc import Callable, Iterator, Mapping
from fractions import Fraction
from pathlib import Path
from typing import NamedTuple, Protocol

import av
import numpy as np
from av.video.reformatter import ColorRange

from fusion.errors import InputError
from fusion.io.video_containers import VIDEO_SUFFIXES
from fusion.io.writing import create_partial_path, encode_image
from fusion.video.audio import AudioEncoding, AudioExcerpt, AudioTrack
from fusion.video.avi_remuxing import INTERMEDIATE_MUXER, remux_to_avi
from fusion.video.demuxing import format_file_url
from fusion.video.pixel_formats import BT709, create_rgb_frame, create_yuv420_frame
from fusion.video.staging import format_frame_name, stage_file, stage_frames, wrap_write_errors

H264_OPTIONS = {"preset": "veryfast", "crf": "18"}


class _OutputFormat(NamedTuple):
    muxer: str
    codec: str
    codec_options: Mapping[str, str]
    create_frame: Callable[[np.ndarray], av.VideoFrame]
    audio_encoding: AudioEncoding
    muxer_options: Mapping[str, str] = {}
    remux: Callable[[Path, Path, Fraction, float], None] | None = None
    """Converts the file of `muxer` to the output, given the nominal frame rate and the duration."""


# FFmpeg's default AAC coder can loop forever at low sample rates.
_AAC = AudioEncoding("aac", "fltp", True, {"aac_coder": "twoloop"})
_MP4 = _OutputFormat("mp4", "libx264", H264_OPTIONS, create_yuv420_frame, _AAC, {"movflags": "+faststart"})
_OUTPUT_FORMATS = {
    ".mp4": _MP4,
    ".m4v": _MP4,
    ".mov": _MP4._replace(muxer="mov"),
    ".mkv": _OutputFormat("matroska", "ffv1", {"level": "3"}, create_rgb_frame, AudioEncoding("flac", "s32")),
    # AVI cannot store the presentation times of B-frames, and its players expect the SPS and PPS in each keyframe.
    ".avi": _OutputFormat(
        INTERMEDIATE_MUXER,
        "libx264",
        H264_OPTIONS | {"bf": "0", "x264-params": "repeat-headers=1"},
        create_yuv420_frame,
        AudioEncoding("pcm_s16le", "s16"),
        remux=remux_to_avi,
    ),
}


class FrameWriter(Protocol):
    """The destination of a video's frames."""

    def write_frame(self, timestamp: float, pixels: np.ndarray) -> None:
        """Append H x W or H x W x 3 uint8 `pixels` of a constant size. `timestamp` increases from 0, in seconds."""

    def set_duration(self, duration: float) -> None:
        """Set the end of the last frame, in seconds. By default, that frame lasts one nominal frame interval."""


class _FileWriter:
    """Encodes to a temporary file. Each frame is held until the next one determines its duration."""

    def __init__(
        self, path: Path, partial_path: Path, frame_rate: Fraction, time_base: Fraction, audio: AudioExcerpt | None
    ) -> None:
        self._path = path
        self._partial_path = partial_path
        self._format = _OUTPUT_FORMATS[path.suffix.lower()]
        self._muxer_path = create_partial_path(path.parent) if self._format.remux else partial_path
        self._frame_rate = frame_rate
        self._time_base = time_base
        self._audio_excerpt = audio
        self._muxer: av.container.OutputContainer | None = None
        self._audio_track: AudioTrack | None = None
        self._pending_frame: av.VideoFrame | None = None
        self._pending_pts = 0
        self._end_pts: int | None = None
        self._durations_by_pts: dict[int | None, int] = {}

    def write_frame(self, timestamp: float, pixels: np.ndarray) -> None:
        pts = round(timestamp / self._time_base)
        if self._pending_frame:
            pts = max(pts, self._pending_pts + 1)
        frame = self._format.create_frame(pixels)
        frame.pts = pts
        frame.time_base = self._time_base
        with wrap_write_errors(self._path):
            if self._pending_frame:
                self._encode_pending_frame(pts)
            else:
                self._open_muxer(frame)
        self._pending_frame = frame
        self._pending_pts = pts

    def set_duration(self, duration: float) -> None:
        self._end_pts = round(duration / self._time_base)

    def finish(self) -> None:
        if self._muxer is None:
            raise InputError(f"{self._path}: was not written; expected at least 1 frame")
        end_pts = self._end_pts or self._pending_pts + round(1 / (self._frame_rate * self._time_base))
        end_pts = max(end_pts, self._pending_pts + 1)
        self._encode_pending_frame(end_pts)
        self._encode_frame(None)
        duration = float(end_pts * self._time_base)
        if self._audio_track:
            self._audio_track.finish(duration)
        self._muxer.close()
        self._muxer = None
        if self._format.remux:
            self._format.remux(self._muxer_path, self._partial_path, self._frame_rate, duration)

    def close(self) -> None:
        if self._audio_track:
            self._audio_track.close()
        if self._muxer or self._format.remux:
            # The file is removed first, so that the muxer fails to reopen it instead of rewriting it for fast start.
            with contextlib.suppress(OSError):
                self._muxer_path.unlink()
        if self._muxer:
            with contextlib.suppress(OSError, av.FFmpegError):
                self._muxer.close()

    def _open_muxer(self, frame: av.VideoFrame) -> None:
        output_format = self._format
        url = format_file_url(self._muxer_path)
        self._muxer = av.open(url, "w", output_format.muxer, container_options=dict(output_format.muxer_options))
        stream = self._muxer.add_stream(output_format.codec, self._frame_rate, dict(output_format.codec_options))
        assert isinstance(stream, av.VideoStream)
        encoder = stream.cctx
        stream.time_base = encoder.time_base = self._time_base
        encoder.width = frame.width
        encoder.height = frame.height
        encoder.pix_fmt = frame.format.name
        encoder.thread_type = "AUTO"
        if not frame.format.is_rgb:
            encoder.color_range = ColorRange.MPEG
            encoder.colorspace = encoder.color_primaries = encoder.color_trc = BT709
        if self._audio_excerpt:
            self._audio_track = AudioTrack(self._audio_excerpt, self._muxer, output_format.audio_encoding)

    def _encode_pending_frame(self, end_pts: int) -> None:
        self._durations_by_pts[self._pending_pts] = end_pts - self._pending_pts
        self._encode_frame(self._pending_frame)
        if self._audio_track:
            self._audio_track.write_until(float(end_pts * self._time_base))

    def _encode_frame(self, frame: av.VideoFrame | None) -> None:
        assert self._muxer is not None
        for packet in self._muxer.streams.video[0].encode(frame):
            packet.duration = self._durations_by_pts.pop(packet.pts)
            self._muxer.mux(packet)


class _DirectoryWriter:
    """Writes PNG frames to a temporary directory."""

    def __init__(self, path: Path, partial_path: Path) -> None:
        self._path = path
        self._partial_path = partial_path
        self._frame_count = 0

    def write_frame(self, timestamp: float, pixels: np.ndarray) -> None:
        data = encode_image(pixels, ".png")
        with wrap_write_errors(self._path):
            (self._partial_path / f"{format_frame_name(self._frame_count)}.png").write_bytes(data)
        self._frame_count += 1

    def set_duration(self, duration: float) -> None:
        """Do nothing: images have no timestamps."""


def is_directory_output(output: str | os.PathLike[str]) -> bool:
    """Return whether `output` names a directory of frames. Raise `InputError` if it names no video file either."""
    path = Path(output)
    if os.path.isdir(path) or not path.suffix or os.fspath(output).endswith(("/", os.sep)):
        if os.path.lexists(path) and not os.path.isdir(path):
            raise InputError(f"{path}: is a file; expected a directory, or a suffix such as .mp4")
        return True
    if path.suffix.lower() not in VIDEO_SUFFIXES:
        raise InputError(
            f"{path}: unsupported video output format {path.suffix!r};"
            f" expected one of {', '.join(VIDEO_SUFFIXES)}, or a directory for PNG frames"
        )
    return False


@contextlib.contextmanager
def write_video(
    output: str | os.PathLike[str],
    frame_rate: float | Fraction,
    *,
    time_base: Fraction | None = None,
    audio: AudioExcerpt | None = None,
) -> Iterator[FrameWriter]:
    """Yield a writer. `output` is replaced when the block ends, and is unchanged if the block raises an exception.

    Args:
        output: an MP4, MOV or AVI file for H.264, an MKV file for lossless FFV1, or a directory for PNG frames.
        frame_rate: the nominal rate, in frames per second.
        time_base: the resolution of the timestamps in seconds. Default: one frame interval.
        audio: the audio of a video file.

    Raises:
        InputError: `output` has an unsupported suffix, or cannot be written.
    """
    path = Path(output)
    if is_directory_output(output):
        with stage_frames(path) as partial_path:
            yield _DirectoryWriter(path, partial_path)
        return
    rate = Fraction(frame_rate).limit_denominator(100_000)
    with (
        stage_file(path) as partial_path,
        contextlib.closing(_FileWriter(path, partial_path, rate, time_base or 1 / rate, audio)) as writer,
    ):
        yield writer
        with wrap_write_errors(path):
            writer.finish()
