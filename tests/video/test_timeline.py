"""Pairing by timestamp, and the time range that two videos share."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fusion.errors import InputError
from fusion.video.pairing import pair_frames
from fusion.video.reader import open_video
from fusion.video.timeline import Timeline
from tests.video.files import create_numbered_frames, get_frame_index, write_gray_clip


def create_timeline(directory, first=(20, 10), second=(20, 10), time_offset=0.0):
    """Return a timeline of two videos, each given as (frame count, frame rate)."""
    paths = [
        write_gray_clip(directory / name, create_numbered_frames(count), rate)
        for name, (count, rate) in (("a.mkv", first), ("b.mkv", second))
    ]
    return Timeline(tuple(map(open_video, paths)), time_offset)


def list_indices(timeline):
    return [tuple(get_frame_index(image.pixels) for image in frames.images) for frames in timeline.iterate_frames()]


@given(st.integers(5, 60), st.integers(5, 60), st.floats(-1, 0))
def test_each_frame_gets_the_nearest_frame(first_rate, second_rate, time_offset):
    first = [(index / first_rate, index) for index in range(2 * first_rate)]
    second = [(index / second_rate, index) for index in range(4 * second_rate)]
    pairs = list(pair_frames(first, second, 1 / second_rate, time_offset))
    assert [pair[:2] for pair in pairs] == first
    assert all(abs((timestamp - time_offset) * second_rate - index) < 0.521 for timestamp, _, index in pairs)


def test_last_frame_is_held_across_a_gap():
    first = [(index / 10, None) for index in range(12)]
    second = [(0, "a"), (0.1, "b"), (1, "c"), (1.1, "d")]
    assert "".join(pair[2] for pair in pair_frames(first, second, 0.1)) == "abbbbbbbbbcd"


def test_slow_thermal_video_repeats_the_same_image(tmp_path):
    timeline = create_timeline(tmp_path, (30, 30), (9, 9))
    assert list_indices(timeline) == [(index, min(8, int(index * 0.3 + 0.49))) for index in range(30)]
    images = [frames.images[1] for frames in timeline.iterate_frames()]
    assert len(set(map(id, images))) == 9
    assert timeline.describe_omissions() == ()


@pytest.mark.parametrize(
    ("time_offset", "first_range", "shift"),
    [(0, (0, 20), 0), (0.02, (0, 20), 0), (0.5, (5, 20), -5), (0.47, (5, 20), -5), (-0.7, (0, 13), 7)],
)
def test_time_offset_shifts_the_second_video(tmp_path, time_offset, first_range, shift):
    timeline = create_timeline(tmp_path, time_offset=time_offset)
    assert list_indices(timeline) == [(index, index + shift) for index in range(*first_range)]
    assert list(timeline.iterate_frames())[-1].end_time == pytest.approx(first_range[1] / 10)
    assert len(timeline.describe_omissions()) == (2 if shift else 0)


def test_omissions_are_described(tmp_path):
    [note] = create_timeline(tmp_path, (40, 10), (10, 10), 0.5).describe_omissions()
    assert note.endswith(f"a.mkv: left out the first 0.50 s and the last 2.50 s, which {tmp_path}/b.mkv does not cover")


def test_random_access_agrees_with_iteration(tmp_path):
    timeline = create_timeline(tmp_path, (40, 20), (9, 9), 0.3)
    expected = list_indices(timeline)
    times = [-1, *(frames.timestamp for frames in timeline.iterate_frames()), np.inf]
    actual = [tuple(get_frame_index(image.pixels) for image in timeline.read_images(time)) for time in times]
    assert actual == [expected[0], *expected, expected[-1]]


@pytest.mark.parametrize("time_offset", [2, 1.99, -2, 1e9])
def test_videos_must_overlap(tmp_path, time_offset):
    with pytest.raises(InputError, match=r"a\.mkv and .*b\.mkv: do not overlap in time"):
        create_timeline(tmp_path, time_offset=time_offset)
