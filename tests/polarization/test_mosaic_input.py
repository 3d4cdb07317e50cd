"""Mosaics of any layout, color phase and crop."""

from itertools import permutations, product

import numpy as np
import pytest

import fusion
from fusion.io.image import read_image
from fusion.io.writing import write_image
from fusion.sensors.directory_format import share_input_formats
from fusion.sensors.input_options import BAYER_PATTERNS, InputOptions
from fusion.sensors.mosaic_detection import detect_mosaic
from fusion.tasks.polarization.inputs import read_scene
from tests.images import compute_difference
from tests.polarization.rendering import LINEAR_S0, compute_aolp_error, render_mosaic

MONO_FRAME = render_mosaic()
COLOR_FRAME = render_mosaic(bayer_pattern="RGGB")
INTERIOR = np.s_[16:-16, 16:-16]


@pytest.mark.parametrize("bayer_pattern", [None, "RGGB"])
def test_explicit_layouts_recover_aolp(bayer_pattern):
    for layout in permutations((0, 45, 90, 135)):
        scene = fusion.prepare_polarization(render_mosaic(layout, bayer_pattern), mosaic_layout=layout)
        assert scene.first.ndim == (3 if bayer_pattern else 2)
        assert compute_aolp_error(scene.stokes) < 2


@pytest.mark.parametrize("layout", [(45, 0, 90, 135), (0, 45, 90, 135), (135, 45, 0, 90)])
def test_dolp_does_not_require_explicit_layout(layout):
    frame = render_mosaic(layout)
    assert compute_difference(read_scene(frame).dolp, read_scene(frame, mosaic_layout=layout).dolp).max() <= 1


def test_assumed_layout_is_reported_only_for_aolp_outputs(tmp_path, command):
    write_image(tmp_path / "raw.png", MONO_FRAME)
    arguments = "polar", tmp_path / "raw.png", "-o", tmp_path / "out/fused.png"
    assert "layout" not in command(*arguments)[1]
    for flags in (("--view", "aolp"), ("--view", "tinted"), ("--save-stokes", tmp_path / "stokes")):
        status, output = command(*arguments, *flags)
        assert status == 0
        assert "assume the layout 90,45,135,0" in output
        assert "layout" not in command(*arguments, *flags, "--mosaic-layout", "90,45,135,0")[1]
    assert "layout 90,45,135,0 (assumed)" in read_scene(MONO_FRAME).input_formats[0][1].describe()


@pytest.mark.parametrize(("top", "left"), list(product(range(4), repeat=2)))
def test_cropped_color_frame_equals_the_cropped_result(top, left):
    expected = fusion.prepare_polarization(COLOR_FRAME).stokes
    # Cropping two rows swaps red and blue, which detection cannot distinguish.
    bayer_pattern = None if top < 2 else "GBRG" if left < 2 else "BGGR"
    stokes = fusion.prepare_polarization(COLOR_FRAME[top:, left:], bayer_pattern=bayer_pattern).stokes
    assert np.array_equal(stokes.s0[INTERIOR], expected.s0[top:, left:][INTERIOR])
    assert compute_aolp_error(stokes, np.s_[top:, left:]) < 2


def test_mirrored_color_frame_keeps_its_colors():
    expected = read_scene(COLOR_FRAME)
    mirrored = read_scene(COLOR_FRAME[:, ::-1])
    assert compute_difference(mirrored.s0[:, ::-1], expected.s0).max() <= 1
    assert compute_difference(mirrored.dolp[:, ::-1], expected.dolp).mean() < 0.5


def test_rotated_color_frame_note_suggests_bayer_pattern():
    rotated = COLOR_FRAME[::-1, ::-1]
    assert read_scene(rotated).notes[0].endswith("use --bayer-pattern BGGR")
    corrected = read_scene(rotated, bayer_pattern="BGGR")
    assert compute_difference(corrected.s0[::-1, ::-1], read_scene(COLOR_FRAME).s0).max() <= 1
    assert not corrected.notes
    assert "on the other diagonal" in read_scene(rotated, bayer_pattern="GRBG").notes[0]


@pytest.mark.parametrize("bayer_pattern", BAYER_PATTERNS)
def test_green_diagonal_is_detected_when_red_equals_blue(bayer_pattern):
    gains = np.reshape([1 if color == "G" else 0.6 for color in bayer_pattern], (2, 2))
    frame = MONO_FRAME * np.tile(gains.repeat(2, 0).repeat(2, 1), (48, 64))
    assert detect_mosaic(frame).geometry.bayer_pattern.index("G") == bayer_pattern.index("G")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"mosaic_layout": "0,30,60,90"}, "must list 0, 45, 90 and 135"),
        ({"mosaic_layout": "0,45,90"}, "must be four angles"),
        ({"bayer_pattern": "RGBG"}, "unknown Bayer pattern"),
        ({"bayer_pattern": "RGGB", "mosaic": "mono"}, "cannot be used with --mosaic mono"),
        ({"angles": "0,45,90,135"}, "For a mosaic, use --mosaic-layout"),
    ],
)
def test_invalid_options_raise_input_error(options, message):
    with pytest.raises(fusion.InputError, match=message):
        read_scene(MONO_FRAME, **options)


def read_directory_formats(directory, frames):
    paths = [directory / f"{index}.png" for index in range(len(frames))]
    for path, frame in zip(paths, frames, strict=True):
        write_image(path, frame)
    return [read_scene(path).input_formats[0][1] for path in share_input_formats(paths, "mosaic", InputOptions())]


@pytest.mark.parametrize("frame", [MONO_FRAME, COLOR_FRAME[1:, 3:]])
def test_dark_unpolarized_and_gray_frames_inherit_directory_format(tmp_path, frame):
    height, width = frame.shape
    unpolarized = (LINEAR_S0[:height, :width, 1] * 30000).astype(np.uint16)
    frames = np.zeros_like(frame), frame, unpolarized, MONO_FRAME[:height, :width], frame // 2
    assert set(read_directory_formats(tmp_path, frames)) == {read_scene(tmp_path / "1.png").input_formats[0][1]}


def test_distinct_color_pattern_overrides_directory_format(tmp_path):
    formats = read_directory_formats(tmp_path, [MONO_FRAME, MONO_FRAME, COLOR_FRAME, COLOR_FRAME[:, ::-1]])
    assert [each.mosaic.geometry.bayer_pattern for each in formats] == [None, None, "RGGB", "GRBG"]


@pytest.mark.parametrize("frame", [MONO_FRAME, COLOR_FRAME])
def test_transparent_pixels_add_no_false_polarization(frame):
    alpha = np.zeros_like(frame)
    alpha[:, :201] = 65535
    results = [
        fusion.fuse_polarization(np.dstack([np.where(alpha, frame, fill), alpha]).astype(np.uint16))
        for fill in (0, 65535)
    ]
    assert np.array_equal(results[0].image, results[1].image)
    assert not results[0].image[:, 201:].any()
    border = np.s_[:, 197:201]
    expected = fusion.prepare_polarization(frame).stokes.dolp[border]
    assert np.median(compute_difference(results[0].scene.stokes.dolp[border], expected)) < 0.05


def test_color_phase_is_detected_in_cropped_real_frames(data):
    paths = list(data.glob("polar/raw/colour-mosaic*/raw.png"))
    assert paths
    for path, top, left in product(paths, range(2), range(4)):
        frame = read_image(path, "mosaic").pixels[top:, left:]
        assert detect_mosaic(frame).geometry.color_phase == (top, left)
