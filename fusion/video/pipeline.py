"""Process a video in three threads: one decodes, one fuses, and one filters and encodes."""

import contextlib
import itertools
import math
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from fusion.parallel import divide_thread_count
from fusion.parameters import ModelSpec
from fusion.registration.alignment import Alignment
from fusion.text import escape_control_characters
from fusion.video.audio import AudioExcerpt
from fusion.video.background import call_in_background, prefetch_items
from fusion.video.frame_outputs import open_frame_outputs
from fusion.video.inputs import VideoInputs
from fusion.video.reader import VideoFile
from fusion.video.source import VideoSource
from fusion.video.streams import ImageFilter, Stream
from fusion.video.writer import is_directory_output, write_video

_QUEUE_PIXEL_COUNT = 8_000_000
_QUEUE_LENGTH_LIMITS = (3, 8)
"""In frames. A longer queue keeps the cores busy during a keyframe, or while statistics are estimated."""
ProgressCallback = Callable[[float, float], object]
"""Receives the completed and the total seconds of video."""


@dataclass(frozen=True)
class VideoReport:
    """The description of a fused video."""

    path: Path
    frame_count: int
    start: float
    end: float
    """The output's time range, in seconds from the first frame of the first input."""
    time_offset: float
    """The seconds that were added to the second input's timestamps."""
    alignment: Alignment | None
    """The map from the thermal video to the visible one; None for polarization."""
    notes: tuple[str, ...]
    """Messages for the user, such as which time ranges were left out."""


def _describe_omitted_audio(source: VideoSource, output: str | os.PathLike[str]) -> tuple[str, ...]:
    if not source.header.has_unsupported_audio or is_directory_output(output):
        return ()
    return (f"{source.path}: left out its first audio track, whose codec is unsupported; convert it to AAC",)


def render_video(
    inputs: VideoInputs,
    stream: Stream,
    model: ModelSpec,
    output: str | os.PathLike[str],
    view: str,
    progress: ProgressCallback | None,
    frame_outputs: Mapping[str, Path],
) -> VideoReport:
    """Write `view` of each result of a new `stream` to `output`, with the first input's timing and audio.

    `frame_outputs` is the result of `resolve_frame_outputs`.
    """
    first = inputs.sources[0]
    notes = dict.fromkeys(map(escape_control_characters, inputs.notes + _describe_omitted_audio(first, output)))
    total_seconds = inputs.end - inputs.start
    geometry = first.display_geometry
    frame_count = 0
    queue_length = int(np.clip(_QUEUE_PIXEL_COUNT // math.prod(first.header.size), *_QUEUE_LENGTH_LIMITS))
    filters = stream.defer_filtering() if view == "fused" else None

    def write_frame(timestamp: float, image: np.ndarray, filter_image: ImageFilter | None) -> None:
        with divide_thread_count(2):
            writer.write_frame(timestamp, geometry.transform_image(filter_image(image)) if filter_image else image)

    with contextlib.closing(prefetch_items(inputs.iterate_frames(), queue_length)) as remaining_frames:
        first_frames = next(remaining_frames)
        start = first_frames.timestamp
        audio = AudioExcerpt(first, start) if isinstance(first, VideoFile) and first.header.has_audio else None
        with (
            open_frame_outputs(frame_outputs) as save_scene,
            write_video(output, first.header.frame_rate, time_base=first.header.time_base, audio=audio) as writer,
            call_in_background(write_frame, queue_length) as queue_frame,
            divide_thread_count(2 if model.is_codec_bound else 1),
        ):
            for frames in itertools.chain([first_frames], remaining_frames):
                result = stream.fuse_video_frames(frames.images, frames.timestamp)
                image = result.image if filters else result.get_displayed_view(view, geometry)
                queue_frame(frames.timestamp - start, image, filters.pop() if filters else None)
                save_scene(frames.timestamp - start, result.scene)
                frame_count += 1
                if progress:
                    progress(min(frames.end_time - inputs.start, total_seconds), total_seconds)
            writer.set_duration(frames.end_time - start)
    # Earlier results may have the notes of provisional frames, such as a black first frame that has no color.
    notes.update(dict.fromkeys(result.notes))
    end = frames.end_time
    return VideoReport(Path(output), frame_count, start, end, inputs.time_offset, inputs.alignment, tuple(notes))
