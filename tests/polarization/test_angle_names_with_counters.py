"""Numbers in file names that are counters, times or a target's rotation, and not polarizer angles."""

import cv2
import numpy as np
import pytest

import fusion
from fusion.io.discovery import find_scenes
from tests.polarization.rendering import render_angles


@pytest.mark.parametrize("numbers", [("12-30-00", "12-30-17", "12-30-31", "12-30-52"), (100, 120, 140, 160)])
def test_counters_are_not_read_as_angles(tmp_path, numbers):
    frames = render_angles((0, 45, 90, 135))
    paths = [tmp_path / f"cap_{number}.png" for number in numbers]
    for path, frame in zip(paths, frames, strict=True):
        cv2.imwrite(str(path), frame)
    assert np.array_equal(fusion.fuse_polarization(paths).image, fusion.fuse_polarization(frames).image)


@pytest.mark.parametrize(
    ("names", "file_counts"),
    [
        ([f"cup_{angle}_{role}.png" for angle in (0, 45, 90, 135) for role in ("s0", "dolp")], [2] * 4),
        ([f"{angle}/{role}.png" for angle in (0, 45, 90, 135) for role in ("s0", "dolp")], [2] * 4),
        ([f"IMG_{1001 + index}_{index % 4 * 45}deg.png" for index in range(8)], [4, 4]),
    ],
)
def test_numbered_files_are_grouped_into_scenes(tmp_path, names, file_counts):
    for name in names:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    assert [len(scene.files) for scene in find_scenes([tmp_path], ("s0", "dolp")).scenes] == file_counts
