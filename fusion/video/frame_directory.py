"""Read a directory of numbered images as a video."""

import bisect
import os
from collections.abc import Generator
from fractions import Fraction
from functools import partial
from pathlib import Path

from fusion.errors import InputError
from fusion.io.decoded import DecodedImage
from fusion.io.image import format_size, read_image
from fusion.parameters import Parameter
from fusion.video.frame_names import infer_frame_indices, list_frames
from fusion.video.source import TIME_TOLERANCE, LazyFrame, VideoHeader, VideoSource

FPS = Parameter("fps", "Frame rate", "The frame rate of a directory of frames.", 30, 0.01, 1000)
_NTSC_DENOMINATOR = 1001
_MAX_DROPPED_RATIO = 0.25
"""The most dropped frames per file. Larger gaps separate recordings, or are the carries of a time such as 125959."""


class FrameDirectory(VideoSource):
    """The numbered images of a directory, in natural order. A dropped frame does not shift later timestamps.

    Args:
        path: the directory. Subdirectories, and files with no number in their name, are ignored.
        fps: the frame rate, in frames per second.
        role: the role of `read_image`, such as "infrared".
    """

    def __init__(self, path: str | os.PathLike[str], fps: float | None, role: str = "visible") -> None:
        self.path = Path(path)
        if fps is None:
            raise InputError(f"{self.path}: a directory of frames has no frame rate; pass --fps (fps= in Python)")
        frame_rate = Fraction(FPS.validate_value(fps)).limit_denominator(_NTSC_DENOMINATOR)
        self._role = role
        self._paths = list_frames(self.path)
        self._indices = infer_frame_indices(self._paths)
        if missing_count := self._indices[-1] + 1 - len(self._paths):
            outcome = "the frame before each gap is held"
            if missing_count > _MAX_DROPPED_RATIO * len(self._paths):
                self._indices = range(len(self._paths))
                outcome = "that is too many for dropped frames, so the files are read as consecutive frames"
            self.notes = (f"{self.path}: its numbering skips {missing_count} of the frames; {outcome}",)
        pixels = read_image(self._paths[0], role).pixels
        size = pixels.shape[1], pixels.shape[0]
        self.header = VideoHeader(
            size, float((self._indices[-1] + 1) / frame_rate), frame_rate, 1 / frame_rate, 8 * pixels.itemsize
        )

    def iterate_lazily(self, start: float = 0.0, *, gray: bool = False) -> Generator[LazyFrame, None, None]:
        """Yield the frames from the one that is displayed at `start` seconds. `gray` has no effect."""
        skipped_count = bisect.bisect(self._indices, (max(start, 0) + TIME_TOLERANCE) * self.header.frame_rate) - 1
        for index, path in zip(self._indices[skipped_count:], self._paths[skipped_count:], strict=True):
            yield LazyFrame(float(index * self.header.time_base), partial(self._load_frame, path))

    def _load_frame(self, path: Path) -> DecodedImage:
        image = read_image(path, self._role)
        width, height = self.header.size
        if image.pixels.shape[:2] != (height, width):
            raise InputError(
                f"{path}: is {format_size(image.pixels)}; expected {width}x{height}, the size of {self._paths[0].name}"
            )
        return image
