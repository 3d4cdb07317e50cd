"""Pair the frames of two videos by timestamp."""

from collections.abc import Iterable, Iterator
from typing import TypeVar

_LEAD_FRACTION = 0.48
"""Just under a half, so that the rounding of timestamps does not decide between two equally near frames."""
A = TypeVar("A")
B = TypeVar("B")


def pair_frames(
    first_frames: Iterable[tuple[float, A]],
    second_frames: Iterable[tuple[float, B]],
    second_interval: float,
    time_offset: float = 0.0,
) -> Iterator[tuple[float, A, B]]:
    """Yield each first frame with its timestamp and the nearest second frame, which may repeat or be skipped.

    Across a gap in the second video, such as a shutter freeze, its last frame is held.

    Args:
        first_frames: (timestamp in seconds, frame), with increasing timestamps.
        second_frames: the same for the second video. If it is empty, nothing is yielded.
        second_interval: the nominal seconds between the second video's frames.
        time_offset: the seconds that are added to the second video's timestamps.
    """
    remaining = iter(second_frames)
    current = next(remaining, None)
    upcoming = next(remaining, None)
    if current is None:
        return
    for timestamp, first in first_frames:
        while upcoming:
            lead = _LEAD_FRACTION * min(second_interval, upcoming[0] - current[0])
            if upcoming[0] + time_offset - lead > timestamp:
                break
            current = upcoming
            upcoming = next(remaining, None)
        yield timestamp, first, current[1]
