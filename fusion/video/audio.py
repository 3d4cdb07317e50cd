"""Carry the audio of a video file over to the output, trimmed to the output's time range."""

import itertools
import math
from collections.abc import Generator, Iterator, Mapping
from fractions import Fraction
from typing import NamedTuple

import av

from fusion.io.limits import wrap_decode_errors
from fusion.video.demuxing import open_demuxer, select_stream
from fusion.video.reader import VideoFile

_PREROLL_SECONDS = 0.1
"""The copied audio before the start, which an edit list hides. An AAC frame depends on the one before it."""
_FRAME_SIZE = 1024
"""The samples per transcoded frame, and so the precision of the audio's end."""
_LAYOUTS = {1: "mono", 6: "5.1"}
_DEFAULT_SAMPLE_RATE = 48_000
_RESAMPLER_OPTIONS = {"async": "1", "min_hard_comp": "0.01"}
"""Fill a gap of more than 10 ms in the timestamps with silence. One packet lasts about 20 ms."""


class AudioEncoding(NamedTuple):
    """The audio codec of an output format."""

    codec: str
    sample_format: str
    has_edit_list: bool = False
    """Whether the container can hide samples before time 0, so that audio in `codec` is copied without decoding."""
    codec_options: Mapping[str, str] = {}


class AudioExcerpt(NamedTuple):
    """The audio of `video`, from `start` seconds after its first frame."""

    video: VideoFile
    start: float


def _decode_packets(stream: av.AudioStream, packets: Iterator[av.Packet]) -> Iterator[av.AudioFrame]:
    """Yield the frames of `packets`, without the damaged ones. Raise the decoder's error if all are damaged."""
    last_error = None
    frame_count = 0
    for packet in itertools.chain(packets, [None]):
        try:
            frames = stream.decode(packet)
        except av.FFmpegError as error:
            if isinstance(error, MemoryError):
                raise
            last_error = error
        else:
            frame_count += len(frames)
            yield from frames
    if last_error and not frame_count:
        raise last_error


def _get_frame_format(frame: av.AudioFrame) -> tuple[str, str, int]:
    return frame.format.name, frame.layout.name, frame.sample_rate


class AudioTrack:
    """An audio stream of the output, which is multiplexed as the video advances.

    Args:
        excerpt: the source. Its first audio stream that has a decoder is used; if there is none, nothing is written.
        muxer: the output, before its header is written.
        encoding: the output's audio codec.
    """

    def __init__(self, excerpt: AudioExcerpt, muxer: av.container.OutputContainer, encoding: AudioEncoding) -> None:
        self._video = excerpt.video
        self._origin = excerpt.video.first_frame_time + excerpt.start
        self._muxer = muxer
        self._encoding = encoding
        self._encoded_stream: av.AudioStream | None = None
        self._items = self._read_items()
        self._next_item = next(self._items, None)

    def write_until(self, end_time: float) -> None:
        """Multiplex the audio that starts before `end_time`, in seconds of the output."""
        while (item := self._next_item) is not None and (item.pts or 0) * item.time_base < end_time:
            if isinstance(item, av.Packet):
                self._muxer.mux(item)
            elif self._encoded_stream:
                self._muxer.mux(self._encoded_stream.encode(item))
            self._next_item = next(self._items, None)

    def finish(self, end_time: float) -> None:
        """Multiplex the remaining audio before `end_time`, and flush the encoder."""
        self.write_until(end_time)
        if self._encoded_stream:
            self._muxer.mux(self._encoded_stream.encode(None))

    def close(self) -> None:
        """Close the source file."""
        self._items.close()

    def _read_items(self) -> Generator[av.Packet | av.AudioFrame, None, None]:
        """Add the output's stream, then yield packets to copy or frames to encode, with the output's timestamps."""
        video = self._video
        with open_demuxer(video.path, video.container) as demuxer:
            source = next((stream for stream in demuxer.streams.audio if stream.cctx), None)
            if source is None:
                return
            select_stream(demuxer, source)
            packets = (packet for packet in demuxer.demux(source) if packet.size)
            # An AVI file's audio packets may lack timestamps.
            is_copied = self._encoding.has_edit_list and video.container.demuxer != "avi"
            with wrap_decode_errors(video.path, "its audio is corrupt"):
                if is_copied and source.cctx.name == self._encoding.codec:
                    yield from self._copy_packets(source, packets)
                else:
                    yield from self._resample_frames(source, _decode_packets(source, packets))

    def _copy_packets(self, source: av.AudioStream, packets: Iterator[av.Packet]) -> Iterator[av.Packet]:
        stream = None
        shift = round(self._origin / source.time_base)
        previous = -math.inf
        for packet in packets:
            if packet.pts is None or (timestamp := packet.pts - shift) <= previous:
                continue
            if timestamp * source.time_base >= -_PREROLL_SECONDS:
                stream = stream or self._muxer.add_stream_from_template(source)
                packet.pts = packet.dts = previous = timestamp
                packet.stream = stream
                yield packet

    def _resample_frames(self, source: av.AudioStream, frames: Iterator[av.AudioFrame]) -> Iterator[av.AudioFrame]:
        """Yield continuous audio from time 0: earlier samples are dropped, and gaps are filled with silence."""
        codec, sample_format, _, codec_options = self._encoding
        rate = source.cctx.sample_rate
        rate = rate if rate in (av.Codec(codec, "w").audio_rates or [rate]) else _DEFAULT_SAMPLE_RATE
        layout = _LAYOUTS.get(source.cctx.channels, "stereo")
        sample_count = 0
        # A resampler has one input format. A broadcast, or a damaged packet's header, may change the format.
        for _, group in itertools.groupby(self._shift_frames(frames), _get_frame_format):
            first = next(group)
            options = _RESAMPLER_OPTIONS | {"first_pts": str(round(sample_count * first.sample_rate / rate))}
            resampler = av.AudioResampler(sample_format, layout, rate, _FRAME_SIZE, options)
            for resampled in itertools.chain.from_iterable(
                map(resampler.resample, itertools.chain([first], group, [None]))
            ):
                if self._encoded_stream is None:
                    stream = self._muxer.add_stream(
                        codec, rate, dict(codec_options), layout=layout, format=sample_format
                    )
                    assert isinstance(stream, av.AudioStream)
                    self._encoded_stream = stream
                resampled.pts = sample_count
                sample_count += resampled.samples
                yield resampled

    def _shift_frames(self, frames: Iterator[av.AudioFrame]) -> Iterator[av.AudioFrame]:
        end = 0
        for frame in frames:
            frame.pts = end if frame.time is None else round((frame.time - self._origin) * frame.sample_rate)
            frame.time_base = Fraction(1, frame.sample_rate)
            end = frame.pts + frame.samples
            if end > 0:
                yield frame
