"""Remux an encoded video to AVI, at a constant frame rate that keeps every frame."""

import math
from fractions import Fraction
from pathlib import Path

import av
import numpy as np

from fusion.video.demuxing import format_file_url

INTERMEDIATE_MUXER = "nut"
"""It stores timestamps in any time base, and H.264 and PCM packets in the form that AVI requires."""
_MAX_FRAME_RATE = 1000
"""The limit of FFmpeg's AVI muxer."""


def _open_intermediate(path: Path) -> av.container.InputContainer:
    return av.open(format_file_url(path), "r", INTERMEDIATE_MUXER)


def _read_timestamps(path: Path) -> np.ndarray:
    with _open_intermediate(path) as demuxer:
        packets = demuxer.demux(video=0)
        return np.fromiter((packet.pts * packet.time_base for packet in packets if packet.pts is not None), float)


def _select_frame_rate(timestamps: np.ndarray, nominal_rate: Fraction) -> Fraction:
    """Return the lowest multiple of `nominal_rate` at which `timestamps` have distinct indices, or else the highest."""
    rate = nominal_rate
    for multiplier in range(1, math.floor(_MAX_FRAME_RATE / nominal_rate) + 1):
        rate = multiplier * nominal_rate
        if np.diff(np.rint(timestamps * float(rate))).all():
            break
    return rate


def remux_to_avi(source: Path, destination: Path, nominal_rate: Fraction, duration: float) -> None:
    """Copy the packets of `source`, an `INTERMEDIATE_MUXER` file of `duration` seconds without B-frames.

    AVI has no timestamps. The muxer writes an empty chunk, which holds the previous frame, at each unused index.
    """
    timestamps = _read_timestamps(source)
    rate = _select_frame_rate(timestamps, nominal_rate)
    indices = np.rint(np.append(timestamps, duration) * float(rate)).astype(int)
    ordinals = np.arange(len(indices))
    indices = np.maximum.accumulate(indices - ordinals) + ordinals  # A frame whose index is taken gets the next one.
    frame_spans = zip(indices, np.diff(indices), strict=False)
    with _open_intermediate(source) as demuxer, av.open(format_file_url(destination), "w", "avi") as muxer:
        streams = [muxer.add_stream_from_template(stream, opaque=True) for stream in demuxer.streams]
        muxer.streams.video[0].time_base = 1 / rate
        for packet in demuxer.demux():
            if packet.stream is None or not packet.size:
                continue
            if packet.stream.type == "video":
                packet.pts, packet.duration = map(int, next(frame_spans))
                packet.dts = packet.pts
                packet.time_base = 1 / rate
            packet.stream = streams[packet.stream.index]
            muxer.mux(packet)
