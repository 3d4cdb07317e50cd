"""Three or more synchronized videos, one for each polarizer angle."""

import numpy as np
import pytest

import fusion
from fusion.io.writing import write_image
from tests.images import compute_difference
from tests.polarization.rendering import render_angles
from tests.video.files import decode_clip, write_clip

FRAME_COUNT = 3


def render_frames(angles, frame_count=FRAME_COUNT):
    """Return the angle images of each frame of a pan."""
    images = render_angles(angles)
    return [[image[60:124, 9 * index :][:, :96].copy() for image in images] for index in range(frame_count)]


def write_angle_video(path, angle, frame_count=FRAME_COUNT, rate=10):
    frames = [image for [image] in render_frames([angle], frame_count)]
    return write_clip(path, frames, rate, codec="ffv1", pix_fmt="gray16le")


def check_polarizer_video(path, angles):
    for actual, images in zip(decode_clip(path)[1], render_frames(angles), strict=True):
        expected = fusion.fuse_polarization(images, angles=angles).views["polarizer"]
        assert compute_difference(actual, np.atleast_3d(expected)).max() <= 1


@pytest.mark.parametrize(
    ("names", "angles", "options"),
    [
        (("pol_120", "pol_0", "pol_60"), (120, 0, 60), {}),
        ("abcd", (0, 45, 90, 135), {}),
        ("abc", (100, 10, 55), {"angles": "100,10,55"}),
    ],
)
def test_frames_match_angle_images(tmp_path, names, angles, options):
    paths = [write_angle_video(tmp_path / f"{name}.mkv", angle) for name, angle in zip(names, angles, strict=True)]
    fusion.fuse_polarization_video(paths, tmp_path / "out.mkv", view="polarizer", temporal_smoothing=0, **options)
    check_polarizer_video(tmp_path / "out.mkv", angles)


def test_command_reads_angles_from_frame_directories(tmp_path, command):
    angles = 60, 120, 0
    for index, images in enumerate(render_frames(angles)):
        for angle, image in zip(angles, images, strict=True):
            write_image(tmp_path / f"{angle}/{index}.png", image)
    flags = "--fps", 10, "--view", "polarizer", "--temporal-smoothing", 0
    assert command("polar", *(tmp_path / str(angle) for angle in angles), "-o", tmp_path / "out.mkv", *flags)[0] == 0
    check_polarizer_video(tmp_path / "out.mkv", angles)


def test_output_ends_with_the_shortest_video(tmp_path):
    paths = [write_angle_video(tmp_path / f"{angle}.mkv", angle, 3 if angle == 60 else 5) for angle in (0, 60, 120)]
    report = fusion.fuse_polarization_video(paths, tmp_path / "out.mkv")
    assert report.frame_count == 3
    assert report.notes == tuple(
        f"{path}: left out the last 0.20 s, which {paths[1]} does not cover" for path in paths[::2]
    )


def test_invalid_videos_raise_input_error(tmp_path):
    paths = [
        write_angle_video(tmp_path / f"{angle}.mkv", angle, rate=20 if angle else 10) for angle in (0, 45, 90, 135)
    ]
    output = tmp_path / "out.mkv"
    with pytest.raises(fusion.InputError, match=r"45\.mkv: angle videos must have the frame rate .* got 20 fps"):
        fusion.fuse_polarization_video(paths, output)
    with pytest.raises(fusion.InputError, match="a time offset requires 2 videos, got 3"):
        fusion.fuse_polarization_video(paths[1:], output, time_offset=0.1)
    with pytest.raises(fusion.InputError, match="must be a list of paths"):
        fusion.fuse_polarization_video([np.zeros((16, 16))] * 3, output)
    with pytest.raises(fusion.InputError, match="overwritten"):
        fusion.fuse_polarization_video(paths[1:], paths[3])
    assert not output.exists()
