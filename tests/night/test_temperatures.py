"""Thermal values: on the result's grid, by position, as statistics and as files."""

import csv

import flyr
import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st

import fusion
from fusion.io.writing import write_image
from fusion.registration.alignment import Alignment
from tests.io.radiometric_files import PLANCK_B, build_dji_jpeg, convert_to_counts
from tests.night.thermal_files import SPOT_X, SPOT_Y, create_visible, create_wall, wrap_values, write_flir_file

WALL = create_wall()
VISIBLE = create_visible()


def build_alignment(scale, angle=0.0, distortion=0.0):
    """Return an alignment of `WALL`, rotated about its center, into the center of a larger visible image."""
    size = round(200 * scale), round(160 * scale)
    rotation = scale * np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    offset = np.divide(size, 2) - rotation @ (80, 60)
    return Alignment(np.vstack([np.column_stack([rotation, offset]), (0, 0, 1)]), size, (160, 120), distortion)


def prepare_aligned_scene(values, alignment):
    return fusion.prepare_night(create_visible(alignment.visible_size[::-1]), wrap_values(values), align=alignment)


@given(st.floats(0.4, 3), st.floats(-0.02, 0.02), st.sampled_from([0, -0.03]), st.integers(0, 159), st.integers(0, 119))
def test_maximum_of_one_pixel_survives_any_alignment(scale, angle, distortion, x, y):
    values = create_wall(spot=None)
    values[y, x] = 97.85
    scene = prepare_aligned_scene(values, build_alignment(scale, angle, distortion))
    summary = scene.thermogram.summary
    assert summary.maximum == scene.temperatures.max() == scene.preview(64).temperatures.max() == values.max()
    assert np.isin(scene.temperatures, values).all()
    assert (summary.sensor_x, summary.sensor_y) == (x, y)
    assert scene.thermogram.get_value(summary.maximum_x, summary.maximum_y) == values.max()
    assert not scene.notes


@pytest.mark.parametrize("scale", [0.7, 2.3])
def test_preview_gives_the_full_size_value_at_any_position(scale):
    scene = prepare_aligned_scene(WALL, build_alignment(scale, 0.02))
    preview = scene.preview(60)
    factors = np.divide(preview.second.shape, scene.second.shape)
    for row, column in np.random.default_rng(0).integers(0, scene.second.shape, (12, 2)):
        y, x = (np.array([row, column]) + 0.5) * factors - 0.5
        assert preview.thermogram.get_value(x, y) == scene.temperatures[row, column]


def test_position_outside_the_result_raises():
    with pytest.raises(fusion.InputError, match=r"x must be between -0\.5 and 319\.5, got 320"):
        fusion.prepare_night(VISIBLE, wrap_values(WALL), align="resize").thermogram.get_value(320, 0)


def test_maximum_outside_the_visible_image_is_reported():
    alignment = Alignment(np.array([[2, 0, -160], [0, 2, 0], [0, 0, 1.0]]), (160, 240), (160, 120))
    scene = prepare_aligned_scene(WALL, alignment)
    assert scene.temperatures.max() < 40
    assert scene.thermogram.summary[2:] == (85, None, None, SPOT_X, SPOT_Y)
    assert scene.notes == (
        "wall: its hottest value, 85.0 °C, is outside the visible image, so the result does not show it",
    )


@pytest.mark.parametrize(
    ("thermal", "expected"),
    [
        (wrap_values(WALL), "85.0 °C"),
        (wrap_values(WALL * 1.8 + 32, "°F"), "85.0 °C"),
        (wrap_values(WALL + 273.15, "K"), "85.0 °C"),
        ((WALL * 100).astype(np.uint16), "8500 counts"),
        (WALL.astype(np.uint8), "85 gray levels"),
        (WALL, "85.0"),
    ],
    ids=["celsius", "fahrenheit", "kelvin", "16-bit", "8-bit", "float"],
)
def test_only_stated_temperatures_are_labelled_as_degrees(thermal, expected):
    scene = fusion.prepare_night(VISIBLE, thermal, align="resize")
    assert scene.thermogram.format_value(scene.thermogram.get_value(2 * SPOT_X, 2 * SPOT_Y)) == expected
    assert scene.thermogram.format_difference(85) == f"+{expected}".replace("8500", "85")
    assert (scene.temperatures is not None) == ("°C" in expected)


def test_telemetry_rows_and_borders_are_not_measurements():
    counts = (WALL * 40 + 7000).astype(np.uint16)
    expected = counts[2:, 6:].min(), counts.max()
    counts[:, :6] = 0
    counts[:2] = np.random.default_rng(0).integers(0, 65535, (2, 160))
    thermogram = fusion.prepare_night(VISIBLE, counts, align="resize").thermogram
    assert (thermogram.summary.minimum, thermogram.summary.maximum) == expected
    assert thermogram.format_value(thermogram.get_value(0, 100)) == "no data"


@pytest.mark.parametrize(("emissivity", "reflected"), [(0.6, None), (0.8, -10), (1, 50)])
def test_emissivity_follows_the_radiance_balance(tmp_path, emissivity, reflected):
    def compute_radiance(celsius):
        return 1 / np.expm1(PLANCK_B / (celsius + 273.15))

    path = write_flir_file(tmp_path / "a.jpg", WALL, VISIBLE)
    options = {"emissivity": emissivity, "reflected_temperature": reflected, "align": "resize"}
    reflection = (1 - emissivity) * compute_radiance(20 if reflected is None else reflected)
    expected = PLANCK_B / np.log1p(emissivity / (compute_radiance(WALL) - reflection)) - 273.15
    for result in fusion.fuse_night(path, **options), fusion.NightStream(**options).fuse_frame(path):
        assert abs(result.scene.temperatures[::2, ::2] - expected).max() < 0.02


@pytest.mark.parametrize("name", ["with-photo/FLIR_T640", "with-photo/FLIR_AX8", "no-photo/FLIR_E40"])
@pytest.mark.parametrize("options", [{}, {"emissivity": 0.7, "reflected_temperature": 5}])
def test_real_files_match_flyr(data, name, options):
    path = data / f"camera/flir-rjpeg-{name}.jpg"
    adjustments = {"emissivity": 0.7, "reflected_apparent_temperature": 278.15} if options else {}
    expected = flyr.unpack(str(path)).adjust_metadata(**adjustments).celsius
    scene = fusion.prepare_night(path, **options)
    assert scene.thermogram.summary[:3] == pytest.approx((expected.min(), expected.mean(), expected.max()), abs=0.001)
    assert scene.temperatures.max() == pytest.approx(expected.max(), abs=0.001)
    points = np.random.default_rng(0).integers(8, np.subtract(expected.shape[::-1], 12), (50, 2))
    actual = [scene.thermogram.get_value(*each) for each in scene.thermogram.result_alignment.map_points(points)]
    assert actual == pytest.approx(expected[points[:, 1], points[:, 0]], abs=0.001)


@pytest.fixture
def camera_directory(tmp_path, monkeypatch):
    """A working directory whose `in` has FLIR files with and without a visible image, and `dji.jpg` beside it."""
    monkeypatch.chdir(tmp_path)
    write_flir_file(tmp_path / "in/=a, left.jpg", WALL, VISIBLE)
    write_flir_file(tmp_path / "in/roof/b.jpg", create_wall(10, 25))
    (tmp_path / "dji.jpg").write_bytes(build_dji_jpeg(convert_to_counts(WALL), WALL.astype(np.uint8)))
    np.savetxt(tmp_path / "wall.csv", WALL[:16, :16], "%.1f", ",")
    write_image(tmp_path / "gray.png", WALL.astype(np.uint8))
    write_image(tmp_path / "a_vis.png", convert_to_counts(WALL))
    return tmp_path


def test_batch_writes_table_and_temperatures_and_can_be_repeated(camera_directory, command):
    arguments = "night in -o in/out --align resize --save-csv in/table.csv --save-temperatures in/celsius"
    for _ in range(2):
        assert command(*arguments.split())[0] == 0
        with open("in/table.csv", encoding="utf-8") as file:
            rows = list(csv.DictReader(file))
        assert [(row["scene"], row["unit"]) for row in rows] == [("'=a, left", "°C"), ("roof/b", "°C")]
    for row, name, expected in zip(rows, ("=a, left", "roof/b"), (WALL, create_wall(10, 25)), strict=True):
        statistics = [float(row[column]) for column in ("minimum", "mean", "maximum")]
        assert statistics == pytest.approx([expected.min(), expected.mean(), expected.max()], abs=0.01)
        saved = tifffile.imread(f"in/celsius/{name}_celsius.tif")
        assert saved.dtype == np.float32
        assert saved[int(row["maximum_y"]), int(row["maximum_x"])] == saved.max() == pytest.approx(statistics[2], 1e-4)


def test_thermal_only_files_are_not_treated_as_earlier_results(tmp_path, command):
    for name in "in/a.png", "in/day2/a.png":
        write_image(tmp_path / name, convert_to_counts(WALL))
    content = (tmp_path / "in/day2/a.png").read_bytes()
    status, output = command("night", tmp_path / "in", "-o", tmp_path / "in/day2")
    assert status == 2
    assert "contains input files" in output
    assert (tmp_path / "in/day2/a.png").read_bytes() == content
    assert command("night", tmp_path / "in", "-o", tmp_path / "out")[0] == 0
    assert (tmp_path / "out/day2/a.png").exists()


def test_saved_temperatures_in_the_output_directory_are_not_inputs(camera_directory, command):
    arguments = ["night", "in", "-o", "in/out", "--align", "resize"]
    assert command(*arguments, "--save-temperatures", "in/out")[0] == 0
    files = set(camera_directory.rglob("*"))
    assert command(*arguments)[0] == 0
    assert set(camera_directory.rglob("*")) == files


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("dji.jpg -o a.png --save-temperatures a.tif", "dji.jpg: has no temperatures to save: its values are counts"),
        ("dji.jpg -o a.png --emissivity 0.9", "dji.jpg: has no FLIR calibration; --emissivity requires"),
        ("in/roof/b.jpg -o a.png --emissivity 0", "emissivity must be between 0.01 and 1, got 0"),
        ("in/roof/b.jpg -o a.png --emissivity 0.1 --reflected-temperature 200", "the reflection exceeds"),
        ("in/roof/b.jpg -o a.png --save-temperatures b.png", "b.png: floating-point values require TIFF"),
        ("in/roof/b.jpg -o a.tif --save-temperatures a.tif", "a.tif: two outputs have this path"),
        ("--save-csv dji.jpg in/roof/b.jpg -o a.png", "dji.jpg: the thermal table requires a file name"),
        ("wall.csv -o a.png --save-csv wall.csv", "wall.csv: is an input"),
        ("in -o out --save-temperatures a.tif", "must be a directory for 2 scenes"),
        ("in -o out --set colormap=pink", "unknown colormap 'pink'; choose from ironbow"),
        ("in -o out --set hotspot_threshold=inf", "hotspot_threshold must be finite"),
        ("dji.jpg -o a.png --save-pair pair", "dji.jpg: has no visible image"),
        ("dji.jpg -o a.png --save-transform a.json", "dji.jpg: has no visible image"),
        ("a_vis.png -o a.png", "a_vis.png: contains no embedded visible image"),
        ("gray.png -o a.png", "gray.png: contains no embedded visible image"),
    ],
)
def test_invalid_command_writes_nothing(camera_directory, command, arguments, message):
    files = set(camera_directory.rglob("*"))
    status, output = command("night", *arguments.split())
    assert status == 2
    assert output.count(message) == 1
    assert set(camera_directory.rglob("*")) == files
