"""Automatic and manual white balance, in images, directories and streams."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fusion
from fusion.example_data import RENDERED_DIRECTORY
from fusion.io.writing import write_image
from fusion.metrics import score_polarization
from fusion.sensors.illuminant import estimate_gains
from fusion.tasks.polarization.inputs import read_scene
from tests.images import apply_malus_law, build_mosaic, compute_difference, generate_noise, read_pixels
from tests.polarization.rendering import DOLP, LINEAR_S0, S0, SENSOR_RESPONSE, TRUE_DOLP, render_mosaic

CHART = np.kron(generate_noise(0, 6, 8, 3, low=5, high=150) / 255, np.ones((16, 16, 1)))
CHART[:16, :48] = 0.8
"""Random colors and a white patch, in linear light."""
for_each_input_form = pytest.mark.parametrize("input_form", ["angles", "mosaic", "pair"])


def capture_scene(s0, input_form):
    """Return the 16-bit sources of a polarized scene. A linear `s0` of 1 is near the sensor's saturation."""
    if input_form == "pair":
        return [(s0 * 45000).clip(0, 65535).astype(np.uint16), generate_noise(0, *s0.shape[:2])]
    images = [image.clip(0, 65535).astype(np.uint16) for image in apply_malus_law(s0 * 90000, 0.2, 1)]
    return images if input_form == "angles" else [build_mosaic(images, "colour")]


@given(st.floats(0.35, 0.85), st.floats(0.35, 0.85), st.floats(1e-3, 1e6))
def test_gains_invert_the_sensor_response(red, blue, exposure):
    response = np.array([red, 1, blue])
    assert np.allclose(estimate_gains(CHART * response * exposure, np.inf) * response, 1, atol=0.1)


@for_each_input_form
def test_green_cast_is_removed_by_default(input_form):
    expected = read_scene(*capture_scene(CHART, input_form)).s0
    sources = capture_scene(CHART * SENSOR_RESPONSE, input_form)
    assert np.median(compute_difference(read_scene(*sources).s0, expected)) <= 2
    assert compute_difference(read_scene(*sources, white_balance="off").s0, expected).mean() > 10


@for_each_input_form
def test_cast_is_removed_under_light_in_which_red_exceeds_green(input_form):
    response = np.array([1, 0.9, 0.3])
    gains = read_scene(*capture_scene(CHART * response, input_form)).levels.white_balance
    assert min(gains) == 1
    assert np.allclose(gains * response, 1, atol=0.12)


def capture_glossy_scene(diffuse, reflection_color, input_form):
    """Return the raw sources of a scene with a fully polarized reflection on its lower third."""
    reflection = np.zeros_like(diffuse)
    reflection[64:] = reflection_color
    s0 = (diffuse + reflection) * SENSOR_RESPONSE
    polarized = reflection * SENSOR_RESPONSE
    images = [((s0 + polarized * factor) * 30000).astype(np.uint16) for factor in (1, 0, -1, 0)]
    return images if input_form == "angles" else [build_mosaic(images, "colour")]


@pytest.mark.parametrize("input_form", ["angles", "mosaic"])
@pytest.mark.parametrize(
    ("pale_color", "reflection_color"),
    [((0.8, 0.6, 0.35), 0.08), ((0.4, 0.6, 0.8), 0.08), ((0.8, 0.8, 0.8), (0.05, 0.08, 0.13))],
    ids=["wood", "pale blue", "white with a reflected sky"],
)
def test_white_is_the_less_colored_of_the_palest_surface_and_the_reflection(input_form, pale_color, reflection_color):
    diffuse = CHART / 3
    diffuse[:48] = pale_color
    gains = read_scene(*capture_glossy_scene(diffuse, reflection_color, input_form)).levels.white_balance
    assert np.allclose(gains * SENSOR_RESPONSE, 1, atol=0.06)


def test_wood_of_the_chess_example_is_not_taken_for_white():
    gains = read_scene(RENDERED_DIRECTORY / "mosaic/chess.png").levels.white_balance
    assert np.allclose(np.multiply(gains, (0.62, 1, 0.55)), 1, atol=0.08)  # The rendered sensor's response.


def create_lawn():
    lawn = np.tile((0.3, 0.6, 0.2), (96, 128, 1))
    lawn[:8, :32] = 0.7
    return lawn


@for_each_input_form
@pytest.mark.parametrize(
    "s0", [LINEAR_S0, CHART, CHART * (1, 0.8, 0.4), CHART * (0.6, 0.8, 1), create_lawn()], ids=range(5)
)
def test_balanced_scene_is_unchanged(input_form, s0):
    sources = capture_scene(s0, input_form)
    assert np.array_equal(read_scene(*sources).s0, read_scene(*sources, white_balance="off").s0)


@for_each_input_form
def test_saturated_highlights_stay_white(input_form):
    s0 = CHART * SENSOR_RESPONSE
    s0[48:, 64:] = 10
    scene = fusion.prepare_polarization(*capture_scene(s0, input_form), mosaic="colour")
    assert np.allclose(scene.white_balance * SENSOR_RESPONSE, 1, atol=0.1)
    assert (scene.first[60:, 76:] == 255).all()


@pytest.mark.parametrize("input_form", ["angles", "mosaic"])
def test_gains_apply_to_views_but_not_to_stokes_values(input_form):
    sources = capture_scene(CHART * SENSOR_RESPONSE, input_form)
    result = fusion.fuse_polarization(*sources, white_balance=3 / SENSOR_RESPONSE)
    assert np.allclose(result.scene.white_balance, 1 / SENSOR_RESPONSE)
    assert all(np.ptp(result.views[name][4, 20]) <= 1 for name in ("s0", "diffuse", "specular", "polarizer"))
    assert np.allclose(result.scene.stokes.s0[4, 20], 0.8 * 90000 * SENSOR_RESPONSE, rtol=1e-3)


def test_display_encoded_input_takes_only_manual_gains():
    green_s0 = (S0 * SENSOR_RESPONSE ** (1 / 2.2)).round().astype(np.uint8)
    scene = fusion.prepare_polarization(green_s0, DOLP)
    assert scene.white_balance is None
    assert np.array_equal(scene.first, green_s0)
    assert compute_difference(read_scene(green_s0, DOLP, white_balance=1 / SENSOR_RESPONSE).s0, S0).max() <= 1
    angle_images = capture_scene(CHART * SENSOR_RESPONSE, "angles")
    assert fusion.prepare_polarization(angle_images, encoding="display").white_balance is None


@pytest.mark.parametrize("sources", [(render_mosaic(),), (LINEAR_S0[..., 1], TRUE_DOLP)])
def test_gray_input_ignores_gains(sources):
    result = fusion.PolarizationStream(white_balance="2,1,3").fuse_frame(*sources)
    assert result.scene.white_balance is None
    assert np.array_equal(result.image, fusion.fuse_polarization(*sources).image)


@pytest.mark.parametrize("value", ["on", "", "1,2", "1,0,1", "1,nan,1", (-1, -1, -1), (1, 1, 1e9), True, 2])
def test_invalid_value_raises_input_error(value):
    with pytest.raises(fusion.InputError, match="--white-balance"):
        fusion.fuse_polarization(S0, DOLP, white_balance=value)


def create_frames():
    """Return raw mosaics of a static scene. In the third, a bright yellow object is in front of it."""
    scenes = [CHART.copy() for _ in range(5)]
    scenes[2][:32, :48] = 0.8, 0.8, 0.5
    return [capture_scene(scene * SENSOR_RESPONSE, "mosaic")[0] for scene in scenes]


def test_numbered_frames_share_gains(tmp_path, command):
    frames = create_frames()
    for index, frame in enumerate(frames):
        write_image(tmp_path / f"in/frame{index}.png", frame)
    write_image(tmp_path / "in/other.png", frames[2])
    (tmp_path / "in/frame5.png").write_bytes((tmp_path / "in/frame0.png").read_bytes()[:200])
    status, output = command("polar", tmp_path / "in", "-o", tmp_path / "out", "--view", "s0")
    assert status == 2
    assert "frame5.png" in output
    first, shared, separate = (read_pixels(tmp_path / f"out/{name}.png")[48:] for name in ("frame0", "frame2", "other"))
    assert compute_difference(shared, first).mean() < 1
    assert compute_difference(separate, first).mean() > 5


def test_stream_gains_change_gradually():
    first, _, second, *_ = create_frames()
    stream = fusion.PolarizationStream()
    gains = np.array([stream.fuse_frame(frame).scene.white_balance for frame in [first] * 2 + [second] * 12])
    assert np.allclose(gains[0] * SENSOR_RESPONSE, 1, atol=0.1)
    step = compute_difference(gains[0], fusion.prepare_polarization(second).white_balance).max()
    assert np.abs(np.diff(gains, axis=0)).max() < 0.05 * step


@for_each_input_form
@pytest.mark.parametrize("white_balance", ["auto", "off"])
def test_scoring_reads_the_s0_that_was_fused(input_form, white_balance):
    sources = capture_scene(CHART * SENSOR_RESPONSE, input_form)
    scene = read_scene(*sources, white_balance=white_balance)
    actual = score_polarization(scene.s0, *sources, white_balance=white_balance, measures=["MSE"])
    assert actual == score_polarization(scene.s0, scene.s0, scene.dolp, measures=["MSE"])


def test_real_casts_are_removed_and_brass_is_unchanged(data):
    def read_gains(name):
        return read_scene(data / "polar/raw" / name).levels.white_balance

    assert read_gains("colour-mosaic-16bit") == (1, 1, 1)
    for name in ("colour-mosaic-8bit", "angles-rgb-16bit"):
        red, green, blue = read_gains(name)
        assert min(red, blue) > 1.05 * green
