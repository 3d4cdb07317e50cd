"""Put videos on a common clock: the time offset, the shared time range, and the frames at each time."""

import contextlib
import itertools
import math
import operator
from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import NamedTuple

from fusion.errors import InputError
from fusion.io.decoded import DecodedImage
from fusion.video.pairing import pair_frames
from fusion.video.source import LazyFrame, VideoSource

_ANALYSIS_SIDE = 256
"""The longer side of the frames from which the time offset is estimated."""
_END_TOLERANCE = 0.1
"""The fraction of a frame interval by which rounded timestamps may differ."""


class SourceFrames(NamedTuple):
    """A frame of the first video, and the frames of the others that belong to it."""

    timestamp: float
    end_time: float
    """In seconds of the first video, as is `timestamp`."""
    images: tuple[DecodedImage, ...]
    """One for each video. A repeated frame is the same object."""


def resolve_time_offset(sources: Sequence[VideoSource], time_offset: float | str) -> float:
    """Return `time_offset` in seconds: a validated number, or for "auto" the estimate from motion."""
    is_auto = isinstance(time_offset, str) and time_offset == "auto"
    try:
        seconds = 0.0 if is_auto else float(time_offset)
    except (TypeError, ValueError, OverflowError):
        seconds = math.nan
    if not math.isfinite(seconds):
        raise InputError(f"the time offset must be a finite number of seconds or auto, got {time_offset!r:.60}")
    if len(sources) != 2 and (is_auto or seconds):
        raise InputError(f"{sources[0].path}: a time offset requires 2 videos, got {len(sources)}")
    return _estimate_from_motion(*sources) if is_auto else seconds


def _estimate_from_motion(first: VideoSource, second: VideoSource) -> float:
    from fusion.video.time_offset import estimate_time_offset

    # A false-color video's luma is not monotonic in temperature, but it changes where the scene moves.
    with (
        contextlib.closing(first.iterate_frames(gray=True, max_side=_ANALYSIS_SIDE)) as first_frames,
        contextlib.closing(second.iterate_frames(gray=True, max_side=_ANALYSIS_SIDE)) as second_frames,
    ):
        try:
            return estimate_time_offset(first_frames, second_frames)
        except InputError as error:
            if str(error).startswith((str(first.path), str(second.path))):
                raise
            raise InputError(f"{first.path} and {second.path}: {error}. Pass --time-offset SECONDS") from error


def _cache_repeated_loads(frames: Iterator[LazyFrame]) -> Iterator[LazyFrame]:
    """Return `frames`, each of which returns the same image until another one is loaded."""
    call_once = lru_cache(1)(operator.call)
    return (LazyFrame(timestamp, partial(call_once, load)) for timestamp, load in frames)


@dataclass(frozen=True, eq=False)
class Timeline:
    """One or more videos, with times in seconds from the first video's first frame. It holds no open file.

    Raises:
        InputError: the videos do not overlap in time.
    """

    sources: tuple[VideoSource, ...]
    time_offset: float = 0.0
    """The seconds that are added to the timestamps of the videos after the first."""

    def __post_init__(self) -> None:
        if len(self.sources) > 1 and self.end - self.start < min(self._interval, self.sources[0].header.duration) / 2:
            first, second = self.sources[0], self._find_shortest_other(self.sources[0])
            raise InputError(
                f"{first.path} and {second.path}: do not overlap in time. The first covers 0 to"
                f" {first.header.duration:.2f} s, and the second {self.time_offset:g} to"
                f" {self.time_offset + second.header.duration:.2f} s with a time offset of {self.time_offset:g} s"
            )

    @property
    def start(self) -> float:
        """The start of the time range that all videos cover."""
        return max(0.0, self.time_offset)

    @property
    def end(self) -> float:
        """The end of that range."""
        first = self.sources[0]
        return min(first.header.duration, self._find_shortest_other(first).header.duration + self.time_offset)

    @property
    def _interval(self) -> float:
        return self.sources[0].header.frame_interval

    def _find_shortest_other(self, source: VideoSource) -> VideoSource:
        """Return the shortest video besides `source`, or `source` if it is the only one."""
        others = (each for each in self.sources if each is not source)
        return min(others, key=lambda each: each.header.duration, default=source)

    def describe_omissions(self) -> tuple[str, ...]:
        """Return a note for each video that has frames outside the shared time range."""
        notes = []
        for index, source in enumerate(self.sources):
            other = self._find_shortest_other(source)
            offset = self.time_offset if index else 0
            omissions = {"first": self.start - offset, "last": offset + source.header.duration - self.end}
            min_seconds = source.header.frame_interval / 2
            parts = [f"the {name} {seconds:.2f} s" for name, seconds in omissions.items() if seconds > min_seconds]
            if parts:
                notes.append(f"{source.path}: left out {' and '.join(parts)}, which {other.path} does not cover")
        return tuple(notes)

    def iterate_frames(self) -> Generator[SourceFrames, None, None]:
        """Yield the first video's frames in the shared range."""
        with contextlib.closing(self._iterate_images(self.start)) as frames:
            timestamp, images = next(frames)
            for next_timestamp, next_images in frames:
                yield SourceFrames(timestamp, next_timestamp, images)
                timestamp = next_timestamp
                images = next_images
        end_time = min(self.sources[0].header.duration, max(self.end, timestamp + self._interval))
        yield SourceFrames(timestamp, end_time, images)

    def read_images(self, time: float) -> tuple[DecodedImage, ...]:
        """Return each video's frame at `time`, which is clamped to the shared range."""
        with contextlib.closing(self._iterate_images(time)) as frames:
            return next(frames)[1]

    def _iterate_images(self, time: float) -> Generator[tuple[float, tuple[DecodedImage, ...]], None, None]:
        """Yield the timestamps and images in the shared range, from the frame that is displayed at `time`."""
        first = self.sources[0]
        latest = self.end - _END_TOLERANCE * self._interval
        with contextlib.ExitStack() as stack:
            frames = stack.enter_context(contextlib.closing(first.iterate_lazily(max(self.start, min(time, latest)))))
            limit = latest if self.end < first.header.duration else math.inf
            head = next(frames)
            remaining = itertools.takewhile(lambda frame: frame.timestamp < limit, frames)
            following = list(itertools.islice(remaining, 1))
            if following and (head.timestamp + following[0].timestamp) / 2 < self.start:
                head = following.pop()  # Most of the head frame's duration is before the range.
            elif head.timestamp < self.start - self._interval:  # With a variable frame rate, a frame may last long.
                head = head._replace(timestamp=self.start)
            first_frames = itertools.chain([head], following, remaining)
            groups: Iterator[tuple[float, tuple[Callable[[], DecodedImage], ...]]]
            groups = ((timestamp, (load,)) for timestamp, load in first_frames)
            for other in self.sources[1:]:
                other_start = head.timestamp - self.time_offset
                frames = stack.enter_context(contextlib.closing(other.iterate_lazily(other_start)))
                other_frames = _cache_repeated_loads(frames)
                pairs = pair_frames(groups, other_frames, other.header.frame_interval, self.time_offset)
                groups = ((timestamp, (*loaders, load)) for timestamp, loaders, load in pairs)
            for timestamp, loaders in groups:
                yield timestamp, tuple(load() for load in loaders)
