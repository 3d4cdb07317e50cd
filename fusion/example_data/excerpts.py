"""Extract a frame or a clip from a downloaded video."""

import io
from contextlib import closing
from pathlib import Path

import av

from fusion.example_data.specs import Excerpt
from fusion.io.writing import encode_image
from fusion.video.reader import VideoFile


def _extract_frame(path: Path, seconds: float) -> bytes:
    with closing(VideoFile(path).iterate_frames(seconds)) as frames:
        _, pixels = next(frames)
    return encode_image(pixels, ".png")


def _extract_clip(path: Path, start_seconds: float, duration_seconds: float) -> bytes:
    """Copy the packets from the keyframe at `start_seconds`, without re-encoding. The video must have no B-frames."""
    content = io.BytesIO()
    with av.open(path) as source, av.open(content, "w", "mp4") as output:
        source_stream = source.streams.video[0]
        output_stream = output.add_stream_from_template(source_stream)
        start, duration = (round(seconds / source_stream.time_base) for seconds in (start_seconds, duration_seconds))
        for packet in source.demux(source_stream):
            if packet.pts is not None and start <= packet.pts < start + duration:
                packet.pts = packet.dts = packet.pts - start
                packet.stream = output_stream
                output.mux(packet)
    return content.getvalue()


def extract_excerpt(excerpt: Excerpt, directory: Path) -> bytes:
    """Return `excerpt` of a video in `directory` as a file's content: PNG for a frame, or MP4 for a clip."""
    path = directory / excerpt.video_path
    if excerpt.duration_seconds is None:
        return _extract_frame(path, excerpt.start_seconds)
    return _extract_clip(path, excerpt.start_seconds, excerpt.duration_seconds)
