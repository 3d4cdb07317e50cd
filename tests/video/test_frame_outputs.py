"""The data that is saved beside a video, and the legends of a rotated one."""

import csv
import os
from pathlib import Path

import numpy as np
import pytest

import fusion
from fusion.io.image import read_image
from fusion.ops.display_geometry import DisplayGeometry
from tests.batch.files import list_files, read_files
from tests.night.thermal_files import SPOT_X, SPOT_Y, create_visible, create_wall, write_flir_file
from tests.polarization.rendering import render_mosaic
from tests.video.files import decode_clip, write_gray_clip

PEAKS = 60, 85, 70


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write_radiometric_frames(visible=None):
    for index, peak in enumerate(PEAKS):
        write_flir_file(Path(f"in/{index}.jpg"), create_wall(spot=peak, shape=(60, 80), seed=index), visible)


def read_table(path):
    with open(path, encoding="utf-8") as file:
        return list(csv.DictReader(file))


@pytest.mark.parametrize("visible", [create_visible((60, 80)), None], ids=["pair", "thermal only"])
def test_each_frame_has_the_temperatures_of_its_file(command, visible):
    write_radiometric_frames(visible)
    flags = "--fps 4 --align resize --emissivity 0.8 --save-csv out/report.csv --save-temperatures out"
    assert command("night", "in", "-o", "out", *flags.split())[0] == 0
    rows = read_table("out/report.csv")
    assert [(row["frame"], float(row["time"]), row["unit"]) for row in rows] == [
        (str(index), index / 4, "°C") for index in range(3)
    ]
    assert len(os.listdir("out")) == 7
    for index, row in enumerate(rows):
        scene = fusion.prepare_night(f"in/{index}.jpg", align="resize", emissivity=0.8)
        saved = read_image(f"out/fused_00000{index}_celsius.tif", "infrared").pixels
        np.testing.assert_array_equal(saved, scene.temperatures)
        summary = scene.thermogram.summary._asdict()
        assert {name: float(row[name]) for name in summary} == pytest.approx(summary, abs=1e-3)
        assert (summary["sensor_x"], summary["sensor_y"]) == (SPOT_X, SPOT_Y)


def test_counts_are_not_saved_as_degrees():
    counts = (create_wall(shape=(60, 80)) * 100).astype(np.uint16)
    write_gray_clip("counts.mkv", [counts] * 2)
    fusion.fuse_night_video("counts.mkv", None, "out.mp4", save_csv="report.csv")
    assert [(row["unit"], float(row["maximum"])) for row in read_table("report.csv")] == [("counts", 8500)] * 2
    with pytest.raises(fusion.InputError, match=r"counts\.mkv: has no temperatures to save: its values are counts"):
        fusion.fuse_night_video("counts.mkv", None, "out.mp4", save_temperatures="celsius")


def test_outputs_are_replaced_only_by_a_complete_result():
    def cancel_call(completed_seconds, total_seconds):
        raise TimeoutError

    write_radiometric_frames(create_visible((60, 80)))
    options = {"save_csv": "out/report.csv", "save_temperatures": "out/celsius", "save_pair": "out"}
    options |= {"fps": 4, "align": "resize"}
    fusion.fuse_night_video("in", None, "out/a.mp4", **options)
    Path("out/celsius/notes.txt").touch()
    earlier = read_files("out")
    earlier_names = list_files("out")
    with pytest.raises(TimeoutError):
        fusion.fuse_night_video("in", None, "out/a.mp4", emissivity=0.5, progress=cancel_call, **options)
    assert read_files("out") == earlier
    os.remove("in/2.jpg")
    fusion.fuse_night_video("in", None, "out/a.mp4", **options)
    assert list_files("out") == [name for name in earlier_names if "000002" not in name]
    assert len(read_table("out/report.csv")) == 2


def test_pairs_are_not_written_into_an_input_directory():
    os.makedirs("data/s0")
    with pytest.raises(fusion.InputError, match="s0: is an input"):
        fusion.fuse_polarization_video("data/s0", "data/dolp", "out.mp4", fps=4, save_pair="data")


def test_table_does_not_replace_an_input_frame():
    os.mkdir("in")
    for index in range(2):
        np.savetxt(f"in/{index}.csv", create_wall(shape=(60, 80)), delimiter=",")
    with pytest.raises(fusion.InputError, match=r"1\.csv: is an input"):
        fusion.fuse_night_video("in", None, "out.mp4", fps=4, save_csv="in/1.csv")


def test_pairs_do_not_replace_the_fused_frames():
    with pytest.raises(fusion.InputError, match="visible: two outputs have this path"):
        fusion.fuse_night_video("visible.mp4", "infrared.mp4", "pairs/visible", save_pair="pairs")


def test_file_in_place_of_a_pair_directory_is_rejected_before_rendering():
    os.mkdir("pairs")
    Path("pairs/infrared").touch()
    with pytest.raises(fusion.InputError, match="infrared: is a file; expected a directory"):
        fusion.fuse_night_video("visible.mp4", "infrared.mp4", "out.mkv", save_pair="pairs")


def test_stokes_frames_are_in_the_cameras_units():
    mosaics = [render_mosaic(bayer_pattern="RGGB") // divisor for divisor in (1, 2)]
    write_gray_clip("raw.mkv", mosaics)
    fusion.fuse_polarization_video("raw.mkv", "out.mp4", white_balance="2,1,3", save_stokes="stokes")
    assert len(list_files("stokes")) == 10
    expected = fusion.prepare_polarization(mosaics[1]).stokes.s0
    np.testing.assert_array_equal(read_image("stokes/s0/fused_000001.tif", "S0").pixels, expected)


def test_color_bar_of_a_rotated_mosaic_is_upright():
    mosaic = render_mosaic()
    write_gray_clip("raw.mkv", [mosaic], configure=lambda stream: stream.set_display_rotation(90))
    fusion.fuse_polarization_video("raw.mkv", "out.mkv", view="dolp_map", dolp_range=0.5)
    result = fusion.fuse_polarization(mosaic, dolp_range=0.5)
    expected = result.scene.dolp_values.render_map(np.rot90(result.views["dolp"]).copy(), 0.5, None)
    np.testing.assert_array_equal(decode_clip("out.mkv")[1][0], expected)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_aolp_legend_gives_each_displayed_direction_its_hue(orientation):
    rows, columns = np.indices((208, 208)) - 103.5
    radial_angle = np.arctan2(-rows, columns)
    images = [
        (20000 * (1 + np.cos(2 * (np.radians(angle) - radial_angle)))).astype(np.uint16) for angle in (0, 60, 120)
    ]
    result = fusion.fuse_polarization(images, angles=(0, 60, 120))
    view = result.get_displayed_view("aolp", DisplayGeometry(orientation)).astype(int)
    for x, y in (20, -8), (8, -20), (-15, -15):  # From the centers of the legend and of the radial polarization.
        assert np.abs(view[45 + y, 153 + x] - view[103 - 3 * y, 103 - 3 * x]).max() < 25
