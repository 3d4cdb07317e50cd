"""The interface that a video file and a directory of frames share."""

import contextlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Generator
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import NamedTuple

import numpy as np

from fusion.io.decoded import DecodedImage
from fusion.ops.color import rgb_to_gray
from fusion.ops.display_geometry import IDENTITY_GEOMETRY
from fusion.ops.resize import limit_size

TIME_TOLERANCE = 1e-6
"""Timestamps that differ by less than this many seconds are equal."""


@dataclass(frozen=True)
class VideoHeader:
    """The properties of a video."""

    size: tuple[int, int]
    """The width and height of the frames as they are returned."""
    duration: float
    """The seconds from the first frame's timestamp to the end of the last frame."""
    frame_rate: Fraction
    """In frames per second; nominal, if the rate is variable."""
    time_base: Fraction
    """The resolution of the timestamps, in seconds."""
    bit_depth: int
    has_audio: bool = False
    has_unsupported_audio: bool = False
    """Whether the first audio stream has no decoder."""

    @property
    def frame_interval(self) -> float:
        """The nominal seconds between frames."""
        return float(1 / self.frame_rate)


class LazyFrame(NamedTuple):
    """A frame whose pixels are converted, or read from a file, only on request."""

    timestamp: float
    load: Callable[[], DecodedImage]


class VideoSource(ABC):
    """A sequence of frames with timestamps in seconds from its first frame.

    It holds no open file: each iteration is independent, and may run in its own thread.
    """

    path: Path
    header: VideoHeader
    display_geometry = IDENTITY_GEOMETRY
    """The rotation and resampling that reading omits, to be applied to an image computed from a frame."""
    notes: tuple[str, ...] = ()
    """Messages for the user about how it is read."""

    @abstractmethod
    def iterate_lazily(self, start: float = 0.0, *, gray: bool = False) -> Generator[LazyFrame, None, None]:
        """Yield the frames from the one that is displayed at `start` seconds. With `gray`, color may be omitted."""

    def find_keyframe_time(self, time: float) -> float:
        """Return the latest time, up to `time`, from which reading decodes no earlier frames. It is an estimate."""
        return time

    def iterate_frames(
        self, start: float = 0.0, *, gray: bool = False, max_side: int | None = None
    ) -> Generator[tuple[float, np.ndarray], None, None]:
        """Yield (timestamp, pixels) from the frame that is displayed at `start` seconds.

        Args:
            start: the time in seconds from the first frame.
            gray: whether to return only the luma, as H x W.
            max_side: the longer side to which larger frames are downscaled.

        Raises:
            InputError: a frame is corrupt.
        """
        with contextlib.closing(self.iterate_lazily(start, gray=gray)) as frames:
            for timestamp, load in frames:
                pixels = rgb_to_gray(load().pixels) if gray else load().pixels
                yield timestamp, limit_size(pixels, max_side) if max_side else pixels
