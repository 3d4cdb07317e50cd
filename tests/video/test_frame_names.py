"""The order and the timestamps that a directory's file names give its frames."""

import cv2
import numpy as np
import pytest

from fusion.registry import NIGHT
from fusion.video.frame_names import list_frames
from fusion.video.inputs import open_inputs
from fusion.video.reader import open_video
from tests.video.files import create_numbered_frames, get_frame_index


def write_frames(directory, stems_by_index):
    directory.mkdir(exist_ok=True)
    frames = create_numbered_frames(max(stems_by_index) + 1)
    for index, stem in stems_by_index.items():
        cv2.imwrite(directory / f"{stem}.png", frames[index])
    return directory


@pytest.mark.parametrize(
    "stems",
    [
        [f"ir_{seconds}" for seconds in (1.7e9 + np.random.default_rng(0).uniform(0.02, 0.05, 40).cumsum()).tolist()],
        [str(index / 4) for index in range(9)],
        [str(index / 100) for index in range(120)],
        [f"shot1.{index}" for index in range(1, 13)],
        [f"shot1.{index:02}" for index in range(95, 105)],
        [f"12.30.{index}" for index in range(0, 30, 5)],
    ],
    ids=["Unix time", "quarters", "hundredths", "counter", "padded counter", "time of day"],
)
def test_seconds_are_sorted_by_value_and_counters_naturally(tmp_path, stems):
    for stem in stems:
        (tmp_path / f"{stem}.png").touch()
    assert [path.stem for path in list_frames(tmp_path)] == stems


def test_videos_among_frames_are_ignored(tmp_path):
    for name in "1.png", "2.PNG", "fused2.MP4":
        (tmp_path / name).touch()
    assert [path.name for path in list_frames(tmp_path)] == ["1.png", "2.PNG"]


@pytest.mark.parametrize("stride", [1, 5])
@pytest.mark.parametrize("role_index", [0, 1])
def test_dropped_frames_do_not_shift_later_pairs(tmp_path, role_index, stride):
    indices = [list(range(12)), list(range(12))]
    del indices[role_index][3:5]
    directories = [
        write_frames(tmp_path / role, {index: f"cam2_{100 + stride * index}" for index in each})
        for role, each in zip(NIGHT.roles, indices, strict=True)
    ]
    inputs = open_inputs(NIGHT, directories, fps=10, align="resize")
    frames = list(inputs.iterate_frames())
    assert [each.timestamp for each in frames] == pytest.approx([index / 10 for index in indices[0]])
    expected = [[index, index if index in indices[1] else 2] for index in indices[0]]
    assert [[get_frame_index(image.pixels) for image in each.images] for each in frames] == expected
    assert inputs.notes == (
        f"{directories[role_index]}: its numbering skips 2 of the frames; the frame before each gap is held",
    )
    starts = [next(inputs.sources[role_index].iterate_frames(time))[0] for time in (-1, 0.45, 0.5, 9)]
    assert starts == pytest.approx([0, 0.2, 0.5, 1.1])


@pytest.mark.parametrize(
    ("stems", "note_count"),
    [
        ([7], 0),
        ([0, 33, 67, 100, 133], 0),
        (["1_28", "1_29", "2_0", "2_1"], 0),
        ([125957, 125958, 125959, 130000, 130001], 1),
    ],
    ids=["one frame", "milliseconds", "two counters", "time of day"],
)
def test_other_numbers_give_consecutive_frames(tmp_path, stems, note_count):
    video = open_video(write_frames(tmp_path, dict(enumerate(stems))), fps=1)
    assert [timestamp for timestamp, _ in video.iterate_frames()] == list(range(len(stems)))
    assert (video.header.duration, len(video.notes)) == (len(stems), note_count)
