"""The paths of the --save-* flags, the names in saved tables, and scoring a directory that was fused."""

from pathlib import Path

import pytest

from tests.batch.files import read_files, read_pixels, write_pairs, write_temperatures


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("visible/1.png infrared/1.png -o out.png --save-transform visible/2.png", "with the suffix .json"),
        ("visible infrared --fps 5 -o out.mkv --save-transform other.png", "with the suffix .json"),
        ("visible/1.png infrared/1.png -o out.png --save-temperatures celsius.csv", "require TIFF"),
    ],
)
def test_path_of_another_format_is_rejected(run_fusion, arguments, message):
    write_pairs("{role}/{name}.png", "1", "2")
    files = read_files(".")
    status, output = run_fusion(f"night {arguments}")
    assert status == 2
    assert message in output
    assert read_files(".") == files


def test_tables_keep_unicode_spaces_and_joiners(run_fusion):
    name = "9.41\u202fPM\u3000a\u200cb"
    write_pairs("in/{role}/{name}.png", name)
    assert run_fusion("night in -o out --save-csv table.csv") == (0, "")
    assert f"\n{name}," in Path("table.csv").read_text("utf-8")
    assert f"\n{name}," in run_fusion("score night in out --measures SF --csv")[1]


def test_scoring_skips_a_thermal_file_without_a_visible_image(run_fusion):
    write_pairs("in/{name}_{role}.png", "a")
    write_temperatures("in/wall.csv", read_pixels("in/a_infrared.png"))
    assert run_fusion("night in -o out")[0] == 0
    status, output = run_fusion("score night in out --measures SF")
    assert status == 0
    assert "wall.csv: skipped, since it has no visible image" in output
    assert "mean of 1" in output
