"""Bounded caches of opened video uploads, which previews, the alignment editor and renders share."""

from collections.abc import Hashable
from pathlib import Path
from threading import Condition
from typing import Any, NamedTuple

from cachetools import LRUCache, cached

from fusion.errors import InputError
from fusion.io.video_containers import VIDEO_SUFFIXES, is_video_file
from fusion.ops.display_geometry import DisplayGeometry
from fusion.parameters import TaskSpec
from fusion.ui.files import InputFile, InputFiles
from fusion.ui.limiter import VIDEO_ANALYSIS
from fusion.ui.state import VideoState
from fusion.ui.video_limits import check_video_file
from fusion.video.inputs import VideoInputs, get_video_roles, open_inputs
from fusion.video.reader import VideoFile, open_video
from fusion.video.timeline import Timeline, resolve_time_offset

_CACHE_SIZE = 64
"""An entry holds no frames and no open file."""


class FrameSelection(NamedTuple):
    """One frame of a scene's videos."""

    timeline: Timeline
    frame_index: int
    frame_count: int
    """The nominal number of frames in the time range that the videos share."""

    @property
    def display_geometry(self) -> DisplayGeometry:
        """The transform that makes the frame's views upright."""
        return self.timeline.sources[0].display_geometry

    @property
    def elapsed_seconds(self) -> float:
        """The frame's timestamp in the rendered video."""
        return self.frame_index * self.timeline.sources[0].header.frame_interval

    @property
    def time(self) -> float:
        """The middle of the frame's interval, in seconds of the first video."""
        return self.timeline.start + self.elapsed_seconds + self.timeline.sources[0].header.frame_interval / 2


def is_video_upload(file: InputFile) -> bool:
    """Return whether to read `file` as a video: by content, or by suffix so that a corrupt one is reported as such."""
    return file.path.suffix.lower() in VIDEO_SUFFIXES or is_video_file(file.path)


@cached(LRUCache(_CACHE_SIZE), condition=Condition())
def open_upload(task: TaskSpec, path: Path, role: str) -> VideoFile:
    """Return `open_video(path, role)`, or raise `InputError` if it exceeds the app's limits."""
    video = open_video(path, role)
    assert isinstance(video, VideoFile)
    check_video_file(task, video)
    return video


@cached(LRUCache(_CACHE_SIZE), condition=Condition())
def open_timeline(task: TaskSpec, files: InputFiles, time_offset: float | str) -> Timeline:
    """Return a scene's videos with their resolved time offset. Raise `InputError` unless all `files` are videos."""
    videos = [file for file in files if is_video_upload(file)]
    if videos and (other := next((file for file in files if file not in videos), None)):
        raise InputError(f"{videos[0].path} is a video, but {other.path} is not; expected 2 videos or 2 images")
    if len(files) > len(task.roles) and not task.has_multiplexed_files:
        raise InputError(f"{files[0].path}: expected at most {len(task.roles)} videos per scene, got {len(files)}")
    roles = get_video_roles(task, len(files))
    with VIDEO_ANALYSIS.acquire_slot():
        sources = tuple(open_upload(task, file.path, role) for file, role in zip(files, roles, strict=False))
        return Timeline(sources, resolve_time_offset(sources, time_offset))


def select_frame(task: TaskSpec, files: InputFiles, video: VideoState) -> FrameSelection:
    """Return the frame of `files` at the scrubber's position."""
    timeline = open_timeline(task, files, video.time_offset)
    frame_count = max(1, round((timeline.end - timeline.start) * timeline.sources[0].header.frame_rate))
    return FrameSelection(timeline, round(video.position * (frame_count - 1)), frame_count)


def _get_inputs_key(task: TaskSpec, timeline: Timeline, **options: Any) -> Hashable:
    return task, timeline, frozenset(item for item in options.items() if item[1] is not None)


@cached(LRUCache(_CACHE_SIZE), _get_inputs_key, condition=Condition())
def resolve_inputs(task: TaskSpec, timeline: Timeline, **options: Any) -> VideoInputs:
    """Return the inputs that a render of `timeline` with the input `options` has, including its alignment."""
    with VIDEO_ANALYSIS.acquire_slot():
        return open_inputs(
            task, [source.path for source in timeline.sources], time_offset=timeline.time_offset, **options
        )
