"""The app's limits on videos: checked before frames are fused, and again during a render."""

import time
from collections import Counter
from functools import lru_cache

from fusion.errors import InputError
from fusion.io.limits import MAX_BYTES
from fusion.parameters import ModelSpec, TaskSpec
from fusion.video.demuxing import open_demuxer
from fusion.video.reader import VideoFile
from fusion.video.timeline import Timeline

MAX_SECONDS = 120
MAX_FRAME_COUNT = 60 * MAX_SECONDS
MAX_FRAME_SIZE = 4096, 2160
"""Only the product of the two is limited."""
RENDER_TIMEOUT_SECONDS = 900
LIMITS_TEXT = f"Videos: up to {MAX_SECONDS // 60} minutes, 4K and {MAX_BYTES // 10**6} MB; shorter at large sizes."
_CLI_HINT = "Use the command line, which has no limit"


@lru_cache(maxsize=64)
def count_frames(video: VideoFile) -> int:
    """Return the number of frames, from the packets and without decoding: a header's frame rate can be wrong."""
    counts: Counter[int] = Counter()
    with open_demuxer(video.path, video.container) as demuxer:
        for packet in demuxer.demux(list(demuxer.streams.video)):
            counts[packet.stream_index] += packet.size > 0
            if counts[packet.stream_index] > MAX_FRAME_COUNT:
                break
    return max(counts.values(), default=0)


def _count_frame_pixels(timeline: Timeline) -> int:
    return max(source.header.size[0] * source.header.size[1] for source in timeline.sources)


def check_video_file(task: TaskSpec, video: VideoFile) -> None:
    """Raise `InputError` if `video` is too long or too large for every model of `task`."""
    width, height = video.header.size
    max_width, max_height = MAX_FRAME_SIZE
    if width * height > max_width * max_height:
        raise InputError(
            f"{video.path}: frame size must be at most {max_width}x{max_height}, got {width}x{height}. {_CLI_HINT}"
        )
    if (duration := video.header.duration) > MAX_SECONDS:
        raise InputError(f"{video.path}: duration must be at most {MAX_SECONDS} s, got {duration:.1f} s. {_CLI_HINT}")
    if count_frames(video) > MAX_FRAME_COUNT:
        raise InputError(f"{video.path}: frame count must be at most {MAX_FRAME_COUNT}, got more. {_CLI_HINT}")
    max_frame_count = max(model.max_app_video_pixels for model in task.models) // (width * height)
    if count_frames(video) > max_frame_count:
        raise InputError(
            f"{video.path}: frame count at {width}x{height} must be at most {max_frame_count},"
            f" got {count_frames(video)}. {_CLI_HINT}"
        )


class RenderBudget:
    """The number of frames of `timeline` that a model may render."""

    def __init__(self, timeline: Timeline, model_spec: ModelSpec) -> None:
        self._video = timeline.sources[0]
        assert isinstance(self._video, VideoFile)
        self._model_title = model_spec.title
        self._frame_rate = count_frames(self._video) / self._video.header.duration
        self._duration = timeline.end - timeline.start
        self._max_frame_count = min(MAX_FRAME_COUNT, model_spec.max_app_video_pixels // _count_frame_pixels(timeline))

    def describe_limit(self) -> str:
        """Return the limit as a sentence, without a final period."""
        seconds = min(MAX_SECONDS, self._max_frame_count / self._frame_rate)
        return f"At this size and frame rate, {self._model_title} renders up to {seconds:.3g} s"

    def check_duration(self) -> None:
        """Raise `InputError` if the time range that the videos share has too many frames."""
        if round(self._duration * self._frame_rate) > self._max_frame_count:
            raise InputError(
                f"{self._video.path}: {self.describe_limit()}, got {self._duration:.3g} s."
                " Choose a faster model, or use the command line"
            )

    def check_progress(self, frame_count: int, start_time: float) -> None:
        """Raise `InputError` if a render that began at `start_time`, by `time.monotonic`, has exceeded a limit."""
        # The range may start and end within a frame.
        if frame_count > self._max_frame_count + 1:
            raise InputError(
                f"{self._video.path}: frame count for {self._model_title} must be at most {self._max_frame_count},"
                f" got more. {_CLI_HINT}"
            )
        if time.monotonic() - start_time > RENDER_TIMEOUT_SECONDS:
            raise InputError(f"{self._video.path}: the render timed out after {RENDER_TIMEOUT_SECONDS} s. {_CLI_HINT}")
