import shutil
from pathlib import Path

import numpy as np
import pytest

from fusion import fuse_night, fuse_polarization
from fusion.io.geotiff import has_georeference
from fusion.io.writing import write_image
from fusion.registry import NIGHT, POLARIZATION
from tests.batch.files import list_files, read_files, read_pixels, write_geotiff, write_pairs, write_temperatures
from tests.images import apply_malus_law, build_mosaic, generate_noise, load_small_pair


@pytest.mark.parametrize("inputs", ["a", "a/visible a/infrared"])
def test_output_mirrors_subdirectories(run_fusion, inputs):
    write_pairs("a/{role}/{name}.png", "ice/1", "snow/1", "snow/2", "top")
    assert run_fusion(f"night {inputs} -o out --save-pair pairs") == (0, "")
    assert list_files("out") == list_files("pairs/infrared") == ["ice/1.png", "snow/1.png", "snow/2.png", "top.png"]


def test_wide_and_zoom_images_each_produce_a_result(run_fusion):
    visible, thermal = load_small_pair(NIGHT)
    for tag, image in ("W", visible), ("Z", visible // 2), ("T", thermal):
        write_image(Path(f"a/DJI_0001_{tag}.JPG"), image)
    assert run_fusion("night a -o out") == (0, "")
    for name, tag in ("DJI_0001", "W"), ("DJI_0001_Z", "Z"):
        expected = fuse_night(f"a/DJI_0001_{tag}.JPG", "a/DJI_0001_T.JPG").image
        assert np.array_equal(read_pixels(f"out/{name}.png"), expected)


def test_temperature_files_are_thermal_inputs(run_fusion):
    visible, thermal = load_small_pair(NIGHT)
    for name in "ab":
        write_image(Path(f"in/{name}.png"), visible)
    write_temperatures("in/a.csv", thermal)
    np.save("in/b.npy", np.loadtxt("in/a.csv", delimiter=";"))
    Path("in/flight.csv").write_text("time,altitude\n" + "1,2\n" * 50)
    assert run_fusion("night in -o out") == (0, "")
    assert list_files("out") == ["a.png", "b.png"]
    assert np.array_equal(read_pixels("out/a.png"), fuse_night("in/b.png", "in/b.npy").image)


def test_temperature_table_without_a_visible_image_gives_its_heatmap(run_fusion):
    thermal = load_small_pair(NIGHT)[1]
    write_image(Path("in/IR_2.jpg"), thermal)
    for name in "1", "IR_2":
        write_temperatures(f"in/{name}.csv", thermal)
    for _ in range(2):  # The table of the first run is not a scene of the second.
        status, output = run_fusion("night in -o out --save-csv in/report.csv")
        assert (status, list_files("out")) == (0, ["1.png", "IR_2.png"])
    assert "IR_2.jpg: skipped, since IR_2.csv has the values" in output
    assert np.array_equal(read_pixels("out/1.png"), fuse_night("in/1.csv").views["heatmap"])


def test_geotiff_input_produces_geotiff_output(run_fusion):
    write_pairs("in/{name}_{role}.tif", "plain")
    for role, image in zip(NIGHT.roles, load_small_pair(NIGHT), strict=True):
        write_geotiff(f"in/map_{role}.tif", image)
    for _ in range(2):
        assert run_fusion("night in -o in/out") == (0, "")
        assert list_files("in/out") == ["map.tif", "plain.png"]
    assert run_fusion("night in/map_visible.tif in/map_infrared.tif -o one --view infrared") == (0, "")
    assert has_georeference("in/out/map.tif")
    assert has_georeference("one/map_visible.tif")


@pytest.mark.parametrize(
    "arguments",
    [
        "a -o a/out",
        "a -o a/out --save-pair a/out",
        "a -o out --save-pair a/pairs",
        "a -o a/visible/out",
        "a/visible a/infrared -o a/infrared/out",
    ],
)
def test_second_run_ignores_the_output_of_the_first(run_fusion, arguments):
    write_pairs("a/{role}/{name}.png", "day/1", "image 1")
    assert run_fusion(f"night {arguments}") == (0, "")
    files = read_files(".")
    assert run_fusion(f"night {arguments}") == (0, "")
    assert read_files(".") == files


@pytest.mark.parametrize(
    "arguments",
    [
        "a -o first --save-pair a/pairs",
        "a/visible a/infrared -o first --save-pair a/more/pairs",
        "a/visible/1.png a/infrared/1.png -o first.png --save-pair a/pairs",
    ],
)
def test_saved_pairs_are_not_scenes_of_later_commands(run_fusion, arguments):
    write_pairs("a/{role}/{name}.png", "1", "day/2")
    write_pairs("a/other/{role}/{name}.png", "1")
    assert run_fusion(f"night {arguments}") == (0, "")
    assert run_fusion("night a -o second") == (0, "")
    assert list_files("second") == ["1.png", "day/2.png", "other/1.png"]
    assert run_fusion("score night a second --measures EN")[0] == 0


def test_saved_pairs_are_scenes_without_their_sources(run_fusion):
    write_pairs("a/{name}_{role}.png", "1", "2")
    for name in "12":
        assert run_fusion(f"night a/{name}_visible.png a/{name}_infrared.png -o b.png --save-pair a/pairs") == (0, "")
    shutil.copytree("a/pairs", "sets/pairs")
    for directory in "a", "a/pairs", "sets":
        assert run_fusion(f"night {directory} -o out/{directory}/results") == (0, "")
        assert len(list_files(f"out/{directory}/results")) == 2


def test_saved_stokes_values_are_not_scenes_of_later_commands(run_fusion):
    for angle, image in zip((0, 45, 90, 135), apply_malus_law(generate_noise(0, 32, 32), 0.5, 1), strict=True):
        write_image(Path(f"a/cup_{angle}.png"), image.astype(np.uint8))
    assert run_fusion("polar a -o first --save-stokes a/stokes") == (0, "")
    assert run_fusion("polar a -o second") == (0, "")
    assert list_files("second") == ["cup.png"]


def test_results_in_another_directory_are_skipped_with_a_note(run_fusion):
    write_pairs("in/{name}_{role}.png", "a", "day/b")
    assert run_fusion("night in -o in/first") == (0, "")
    expected_note = "in/first: skipped, since its file names match the output names of other scenes\n"
    assert run_fusion("night in -o in/second") == (0, expected_note)
    assert read_files("in/second") == read_files("in/first")


def test_subdirectory_without_a_counterpart_is_an_error(run_fusion):
    write_pairs("a/{role}/{name}.png", "1", "snow/1")
    shutil.rmtree("a/infrared/snow")
    for inputs in "a", "a/visible a/infrared":
        expected = (2, "a/visible/snow: no directory of the same name in a/infrared\n")
        assert run_fusion(f"night {inputs} -o out") == expected
        assert list_files("out") == ["1.png"]


@pytest.mark.parametrize(
    "arguments",
    ["a/visible a/infrared -o a/visible/day", "a -o a/infrared/day", "a -o link", "a -o out --save-pair a/more"],
)
def test_nested_inputs_are_never_overwritten(run_fusion, arguments):
    write_pairs("a/{role}/{name}.png", "1", "day/1")
    write_pairs("a/more/{role}/{name}.png", "1")
    Path("link").symlink_to("a/visible/day")
    files = read_files(".")
    status, messages = run_fusion(f"night {arguments}")
    assert status == 2
    assert "contains input files" in messages
    assert read_files(".") == files


def test_control_characters_in_names_are_escaped(run_fusion):
    write_pairs("a/{role}/{name}.png", "1")
    write_pairs("a/{name}/1.png", "labels\x1b[2J")
    write_pairs("a/visible/{name}.png", "x\ny", "z")
    status, messages = run_fusion("night a -o out")
    assert status == 2
    assert [line.split(":")[0] for line in messages.splitlines()] == [
        "a/labels\\x1b[2J",
        "a/visible/x\\ny.png",
        "a/visible/z.png",
    ]


def test_mosaics_numbered_like_angles_are_separate_scenes(run_fusion):
    mosaic = build_mosaic(apply_malus_law(load_small_pair(POLARIZATION)[0], 0.3, 1), "mono").astype(np.uint8)
    names = ["target_0.png", "target_30.png", "target_60.png"]
    for name in names:
        write_image(Path("in", name), mosaic)
    assert run_fusion("polar in -o out")[0] == 0
    assert list_files("out") == names
    assert np.array_equal(read_pixels("out/target_0.png"), fuse_polarization(mosaic).image)
