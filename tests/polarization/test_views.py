"""The diffuse, specular, polarizer and DoLP views."""

import pickle

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fusion
from fusion.io.writing import write_image
from fusion.sensors.capture import Capture
from tests.images import apply_malus_law, build_mosaic, compute_difference, read_pixels
from tests.polarization.rendering import DOLP, LINEAR_S0, S0, render_angle, render_angles, render_mosaic
from tests.video.files import decode_clip, write_clip

REFLECTION_VIEWS = ("diffuse", "specular", "polarizer")
COLOR_FRAME = render_mosaic(bayer_pattern="RGGB")


def encode_for_display(linear, white):
    return 255 * np.clip(linear / white, 0, 1) ** (1 / 2.2)


@pytest.mark.parametrize("input_form", ["angles", "mono", "colour"])
@given(degree=st.floats(0.02, 0.98), aolp=st.floats(0, 180), polarizer_angle=st.floats(0, 180))
def test_views_follow_malus_law(input_form, degree, aolp, polarizer_angle):
    color = np.array((1, 0.6, 0.3) if input_form != "mono" else (1, 1, 1))
    images = apply_malus_law(np.full((16, 20, 3), 3000) * color, degree, np.radians(aolp))
    source, mosaic = (images, "auto") if input_form == "angles" else (build_mosaic(images, input_form), input_form)
    views = fusion.fuse_polarization(source, mosaic=mosaic, polarizer_angle=polarizer_angle).views
    transmission = (1 - degree) / 2 + degree * np.cos(np.radians(polarizer_angle - aolp)) ** 2
    for name, fraction in zip(REFLECTION_VIEWS, (1 - degree, degree, 2 * transmission), strict=True):
        assert views[name].shape == views["s0"].shape
        assert compute_difference(np.atleast_3d(views[name]), encode_for_display(fraction * color, 1)).max() <= 1


def test_colored_reflection_is_separated_from_the_scene():
    reflection = LINEAR_S0[::-1, ::-1, ::-1]
    images = [LINEAR_S0 / 2 + image for image in apply_malus_law(reflection, 1, 0.7)]
    result = fusion.fuse_polarization(images, white_balance="off", polarizer_angle=np.degrees(0.7) + 90)
    for name, expected in zip(REFLECTION_VIEWS, (LINEAR_S0, reflection, LINEAR_S0), strict=True):
        expected_view = encode_for_display(expected, result.scene.levels.white_point)
        assert compute_difference(result.views[name], expected_view).max() <= 1


def test_polarizer_of_display_encoded_angles_matches_another_angle_image():
    images = [render_angle(angle, is_color=True) ** (1 / 2.2) for angle in (0, 60, 120)]
    result = fusion.fuse_polarization(images, angles="0,60,120", encoding="display", polarizer_angle=25)
    expected = encode_for_display(2 * render_angle(25, is_color=True), result.scene.levels.white_point)
    assert compute_difference(result.views["polarizer"], expected).max() <= 1


@pytest.mark.parametrize("source", [render_mosaic(), COLOR_FRAME, render_angles(is_color=True)])
def test_preview_views_match_reduced_full_size_views(source):
    scene = fusion.prepare_polarization(source, white_balance=(1.5, 1, 2))
    settings = {"polarizer_angle": 70, "dolp_range": 0.9}
    preview = pickle.loads(pickle.dumps(scene.preview(200).preview(128)))
    assert preview.stokes is None
    for name in (*REFLECTION_VIEWS, "dolp"):
        expected = cv2.resize(scene.fuse(**settings).views[name], (128, 96), interpolation=cv2.INTER_AREA)
        assert np.median(compute_difference(preview.fuse(**settings).views[name], expected)) <= 1


def test_stokes_values_are_computed_once_on_demand(monkeypatch):
    calls = []
    compute_stokes = Capture.compute_stokes
    monkeypatch.setattr(Capture, "compute_stokes", lambda *args: calls.append(args) or compute_stokes(*args))
    result = fusion.fuse_polarization(COLOR_FRAME[:32, :48], mosaic="colour")
    assert not calls
    views = [result.replace_view_settings(polarizer_angle=angle).views["polarizer"] for angle in (0, 90, 180)]
    assert result.scene.stokes
    assert len(calls) == 1
    assert compute_difference(views[0], views[1]).mean() > 5
    assert compute_difference(views[0], views[2]).max() <= 1


def test_specular_view_of_a_gray_scene_has_little_false_color():
    gray = np.dstack([LINEAR_S0[..., 1]] * 3) * 60000
    frame = build_mosaic(apply_malus_law(gray, 0.02, 1), "colour")
    result = fusion.fuse_polarization(frame, mosaic="colour")
    stokes = result.scene.stokes
    unsmoothed = encode_for_display(np.hypot(stokes.s1, stokes.s2), result.scene.levels.white_point)
    assert np.ptp(result.views["specular"], axis=2).mean() < 0.5 * np.ptp(unsmoothed, axis=2).mean()


def test_only_the_polarizer_reports_the_assumed_layout():
    result = fusion.fuse_polarization(render_mosaic())
    assert result.views["diffuse"].any()
    assert not result.notes
    assert result.views["polarizer"].any()
    assert "assume the layout" in result.notes[0]


def test_pair_has_no_reflection_views():
    with pytest.raises(fusion.InputError, match="unknown view 'diffuse'"):
        fusion.fuse_polarization(S0, DOLP).get_view("diffuse")


@pytest.mark.parametrize("input_form", ["angles", "uint16", "float32"])
@pytest.mark.parametrize("background", [0.05, 0.5])
def test_fixed_dolp_range_is_independent_of_the_scene(input_form, background):
    dolp = np.full(DOLP.shape, background, np.float32)
    dolp[:4, :4] = 0.72  # Above the automatic range.
    sources = {
        "angles": apply_malus_law(np.ones_like(dolp), dolp, 1),
        "uint16": (S0, (dolp * 65535).astype(np.uint16)),
        "float32": (S0, dolp),
    }[input_form]
    automatic = fusion.fuse_polarization(*sources)
    fixed = fusion.fuse_polarization(*sources, dolp_range=0.8)
    assert compute_difference(fixed.views["dolp"], dolp / 0.8 * 255).max() <= 1
    assert np.array_equal(fixed.image, automatic.image)
    assert np.array_equal(automatic.views["dolp"], fixed.scene.second)
    # The automatic legend is that of the fixed range at which the colors are the same.
    equivalent = automatic.replace_view_settings(dolp_range=max(background, 0.25))
    assert compute_difference(equivalent.views["dolp_map"], automatic.views["dolp_map"]).mean() < 0.1


def test_dolp_map_has_a_legend_with_its_range():
    maps = []
    for degree in (0.2, 0.4):
        images = apply_malus_law(np.ones((200, 300)), degree, 1)
        maps.append(fusion.fuse_polarization(images, dolp_range=2.5 * degree).views["dolp_map"])
    assert np.array_equal(maps[0][:, :200], maps[1][:, :200])
    assert tuple(maps[0][0, 0, ::-1]) == tuple(cv2.applyColorMap(np.uint8([102]), cv2.COLORMAP_VIRIDIS).ravel())
    assert compute_difference(*maps)[:, 200:].max() > 100


def test_transparent_pixels_do_not_change_the_views():
    alpha = np.zeros(DOLP.shape, np.uint16)
    alpha[:, :201] = 65535
    results = [
        fusion.fuse_polarization(np.dstack([np.where(alpha, COLOR_FRAME, fill), alpha]).astype(np.uint16))
        for fill in (0, 65535)
    ]
    for name in (*REFLECTION_VIEWS, "dolp_map"):
        assert np.array_equal(results[0].views[name], results[1].views[name])
        assert not results[0].views[name][:, 201:].any()


@pytest.mark.parametrize(("view", "setting"), [("polarizer", "polarizer_angle=40"), ("dolp_map", "dolp_range=0.3")])
def test_image_and_video_commands_match_python(tmp_path, command, view, setting):
    name, value = setting.split("=")
    expected = fusion.fuse_polarization(COLOR_FRAME, white_balance=(2, 1, 1.5), **{name: float(value)}).views[view]
    write_image(tmp_path / "raw.png", COLOR_FRAME)
    write_clip(tmp_path / "raw.mkv", [COLOR_FRAME] * 2, codec="ffv1", pix_fmt="gray16le")
    for suffix in ("png", "mkv"):
        flags = "--view", view, "--set", setting, "--white-balance", "2,1,1.5"
        assert command("polar", tmp_path / f"raw.{suffix}", "-o", tmp_path / f"out.{suffix}", *flags)[0] == 0
    assert np.array_equal(read_pixels(tmp_path / "out.png"), expected)
    assert np.array_equal(decode_clip(tmp_path / "out.mkv")[1][1], expected)


def test_diffuse_removes_most_of_a_real_window_reflection(data):
    views = fusion.fuse_polarization(data / "polar/raw/mono-mosaic-16bit/raw.png").views
    # Two parts of one beam, behind the reflection and beside it.
    steps = {name: views[name][262:282, 325:345].mean() - views[name][235:255, 255:275].mean() for name in views}
    assert steps["s0"] > 30
    assert abs(steps["diffuse"]) < 0.3 * steps["s0"]
