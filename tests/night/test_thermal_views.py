"""The heatmap and hotspots views, and view settings."""

import inspect
import pickle
from dataclasses import replace

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fusion
from fusion.registration.alignment import Alignment
from fusion.registration.geometry import IDENTITY
from fusion.registry import NIGHT
from fusion.sensors.colormaps import build_colormap
from fusion.tasks.night.spec import COLORMAP
from fusion.visualization import hotspots, legends
from fusion.visualization.upsampling import upsample_thermal_plane
from tests.images import compute_difference, generate_noise
from tests.night.thermal_files import SPOT_X, SPOT_Y, create_visible, create_wall, wrap_values, write_flir_file

WALL = create_wall()
VISIBLE = create_visible()
SPOT = 2 * SPOT_Y, 2 * SPOT_X
LEFT_OF_COLOR_BAR = np.s_[:, :240]


def fuse_wall(thermal, **options):
    return fusion.fuse_night(VISIBLE, thermal, align="resize", **options)


@pytest.fixture
def drawn_texts(monkeypatch):
    """The list of the texts that legends and labels draw."""
    texts = []
    draw_text = legends.draw_text
    for module in legends, hotspots:
        monkeypatch.setattr(module, "draw_text", lambda *args: (texts.append(args[1]), draw_text(*args)))
    return texts


@pytest.mark.parametrize("colormap", COLORMAP.choices)
def test_fixed_range_maps_values_linearly_to_the_colormap(colormap, drawn_texts):
    heatmap = fuse_wall(wrap_values(WALL), colormap=colormap, thermal_range=(0, 100)).views["heatmap"]
    colors = build_colormap(colormap)
    assert compute_difference(heatmap[SPOT[0] - 5, SPOT[1] - 5], colors[round(2.55 * 84)]).max() <= 2
    assert compute_difference(heatmap[150:, 150:170].mean(axis=(0, 1)), colors[round(2.55 * 38)]).max() <= 3
    assert {"°C", "0.0", "100.0"} <= set(drawn_texts)


def test_automatic_range_reaches_the_maximum_and_keeps_the_background_contrast(drawn_texts):
    values = WALL + np.linspace(-3, 3, 120, dtype=np.float32)[:, None] * (WALL < 50)
    values[SPOT_Y, SPOT_X] = 400
    heatmap = fuse_wall(wrap_values(values), colormap="gray").views["heatmap"]
    assert "400.0" in drawn_texts
    assert heatmap[-5, 200, 0] - int(heatmap[5, 200, 0]) > 5 * 255 * 6 / 365


def test_visible_detail_is_embossed_without_changing_the_mean():
    visible = VISIBLE.copy()
    visible[180:182] //= 3
    plain = fuse_wall(wrap_values(WALL), thermal_range=(0, 80), colormap="gray").views["heatmap"]
    embossed = fusion.fuse_night(visible, wrap_values(WALL), align="resize", thermal_range=(0, 80), colormap="gray")
    relief = (embossed.views["heatmap"].astype(int) - plain)[LEFT_OF_COLOR_BAR]
    assert relief[180:182].max() < -25
    assert abs(relief[:170]).max() <= 1


@pytest.mark.parametrize("polarity", [1, -1])
def test_upsampling_follows_visible_edges(polarity):
    disk = cv2.circle(np.zeros((240, 320), np.uint8), (150, 110), 70, 1, cv2.FILLED).astype(int)
    expected = (60 + 120 * disk).astype(np.uint8)
    coarse = cv2.resize(cv2.GaussianBlur(expected, (0, 0), 3), (40, 30), interpolation=cv2.INTER_AREA)
    alignment = Alignment.from_transform(IDENTITY, (320, 240), (40, 30))
    guided, plain = (
        compute_difference(upsample_thermal_plane(coarse, alignment, guide), expected).mean()
        for guide in ((128 + polarity * 60 * disk).astype(np.uint8), None)
    )
    assert guided < 0.6 * plain


@given(st.integers(0, 100))
def test_visible_texture_cannot_create_a_hot_spot(seed):
    coarse = generate_noise(seed, 12, 16, low=90, high=110)
    coarse[:, 12:] = 250
    alignment = Alignment.from_transform(IDENTITY, (96, 72), (16, 12))
    assert upsample_thermal_plane(coarse, alignment, generate_noise(seed, 72, 96))[:, :48].max() <= 120


@pytest.mark.parametrize(
    ("thermal", "options", "label"),
    [
        (wrap_values(WALL), {}, "85.0 °C"),
        (wrap_values(WALL + 273.15, "K"), {"hotspot_threshold": 330}, "85.0 °C"),
        ((WALL * 40 + 7000).astype(np.uint16), {}, "10400 counts"),
        ((WALL * 2).astype(np.uint8), {}, "170 gray levels"),
        (255 - (WALL * 2).astype(np.uint8), {"black_hot": True}, "85 gray levels"),
    ],
    ids=["celsius", "kelvin", "counts", "gray", "black-hot"],
)
def test_small_hot_spot_is_colored_and_labelled(thermal, options, label, drawn_texts):
    result = fuse_wall(thermal, **options)
    view = result.views["hotspots"]
    red, _, blue = view[SPOT].astype(int)
    assert red - blue > 130
    assert np.array_equal(view[110:, :240], result.image[110:, :240])
    assert drawn_texts[-1] == label
    assert sum(text.endswith(label.split()[-1]) for text in drawn_texts) == 2  # The label, and the color bar's title.
    assert any("°" in text for text in drawn_texts) == ("°" in label)


@pytest.mark.parametrize("has_sky", [False, True])
def test_scene_without_hot_spot_has_only_a_caption(has_sky, drawn_texts):
    values = create_wall(spot=None)
    values[: 70 * has_sky] = -30
    result = fuse_wall(wrap_values(values))
    assert np.array_equal(result.views["hotspots"][30:], result.image[30:])
    [caption] = drawn_texts
    assert caption.startswith("Nothing above ")
    assert caption.endswith(f"maximum {values.max():.1f} °C")


def test_hot_spot_is_found_under_a_cold_sky_and_beside_a_far_hotter_one(drawn_texts):
    values = create_wall(20, 600)
    values[50:] = -40
    values[20:26, 100:106] = 55
    fuse_wall(wrap_values(values)).get_view("hotspots")
    assert drawn_texts[-2:] == ["600.0 °C", "55.0 °C"]


def test_threshold_sets_the_contour():
    ramp = np.tile(np.linspace(0, 159, 160, dtype=np.float32), (120, 1))
    result = fuse_wall(wrap_values(ramp), hotspot_threshold=50)
    is_changed = (result.views["hotspots"] != result.image).any(axis=2)[0]
    assert abs(is_changed.argmax() - 101) <= 1


@pytest.mark.parametrize("model", ["fast", "quality", pytest.param("paper", marks=pytest.mark.slow)])
def test_view_setting_changes_its_view_without_running_the_model(model, monkeypatch):
    arguments = create_visible((32, 40)), wrap_values(WALL[24:56, 30:70])
    expected = fusion.fuse_night(*arguments, model=model, colormap="turbo").views["heatmap"]
    result = fusion.fuse_night(*arguments, model=model)
    views = dict(result.views)
    monkeypatch.setattr(type(result.scene), "run_model", None)
    changed = result.replace_view_settings(colormap="turbo")
    assert np.array_equal(changed.views["heatmap"], expected)
    assert [name for name, view in views.items() if changed.views[name] is not view] == ["heatmap"]
    assert result.views["heatmap"] is views["heatmap"]
    with pytest.raises(fusion.InputError, match="unknown setting 'brightness'"):
        result.replace_view_settings(brightness=2)


@pytest.mark.parametrize("function", [fusion.fuse_night, fusion.fuse_night_video, fusion.NightStream])
def test_every_view_setting_is_a_keyword(function):
    assert {each.name for each in NIGHT.view_settings} <= inspect.signature(function).parameters.keys()


def test_fusion_does_not_analyze_thermal_values():
    assert "thermogram" not in vars(fuse_wall(wrap_values(WALL)).scene)


def test_radiometric_file_alone_gives_its_heatmap(tmp_path, drawn_texts):
    result = fusion.fuse_night(write_flir_file(tmp_path / "a.jpg", WALL))
    assert list(result.views) == ["fused", "infrared", "heatmap", "hotspots"]
    assert result.image is result.views["heatmap"]
    assert result.image.shape == (480, 640, 3)
    assert abs(result.scene.temperatures[::4, ::4] - WALL).max() < 0.01
    assert "the result is its heatmap" in result.notes[0]
    assert np.ptp(result.replace_view_settings(colormap="gray").image[:, :500], axis=2).max() == 0
    assert np.array_equal(pickle.loads(pickle.dumps(result)).views["hotspots"], result.views["hotspots"])
    assert drawn_texts[-1] == "85.0 °C"


def test_masked_pixels_hide_neither_the_color_bar_nor_count_as_hot(drawn_texts):
    mask = np.ones(WALL.shape, bool)
    mask[:, 120:] = False
    result = fuse_wall(replace(wrap_values(np.where(mask, WALL, 999)), valid_mask=mask), colormap="gray")
    assert result.views["heatmap"][:, 180:240].max() == 255
    assert "85.0" in drawn_texts
    assert np.isnan(result.scene.thermogram.get_value(300, 0))


@given(st.floats(-1e5, 1e5), st.floats(0.01, 1e5), st.integers(120, 300), st.integers(120, 300))
def test_color_bar_fits_any_range_and_image(low, span, height, width):
    image = np.full((height, width, 3), 200, np.uint8)
    box = legends.draw_color_bar(image, build_colormap("turbo").astype(np.uint8), (low, low + span), "gray levels")
    assert box.crop_image(image).shape == (box.height, box.width, 3)
    box.crop_image(image)[:] = 200
    assert (image == 200).all()
