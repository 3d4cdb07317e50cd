from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fusion.io.pairing import group_files, match_names, pair_files
from fusion.registry import NIGHT, POLARIZATION


def format_scenes(discovery):
    return {scene.name: "|".join(path.name for path in scene.files) for scene in discovery.scenes}


def group_names(task, names, *arguments):
    discovery = group_files([Path(name) for name in names.split("|")], task.roles, *arguments)
    return format_scenes(discovery), discovery.errors + discovery.notes


@pytest.fixture
def write_files(tmp_path, monkeypatch):
    """Creates files in the working directory. A CSV file is a temperature table, unless its name has "log"."""
    monkeypatch.chdir(tmp_path)

    def write_named_files(names):
        for path in map(Path, names.split("|")):
            if path.suffix == ".csv" and "log" not in path.name:
                np.savetxt(path, np.linspace(20, 30, 400).reshape(20, 20), "%.2f", ",")
            else:
                path.write_text("time,event\n1,start\n")
        return names

    return write_named_files


@pytest.mark.parametrize(
    ("name", "files"),
    [
        ("a", "a_vis.JPG|A_IR.png"),
        ("01", "VIS01.png|IR01.png"),
        ("FLIR_7", "FLIR_7_visible.jpg|FLIR_7-thermal.tif"),
        ("DJI_0001", "DJI_0001_W.JPG|DJI_0001_T.JPG"),
        ("DJI_20260101120001_0007", "DJI_20260101120001_0007_V.JPG|DJI_20260101120002_0007_T.JPG"),
        ("café 夜", "café 夜 rgb.png|cafe\u0301 夜 lwir.png"),
        ("a", "a.jpg|a_ir.png"),
        ("Photo 1", "Photo 1.jpg|Photo 1_ir.png"),
        ("街", "街vis.png|街ir.png"),
        ("DJI_20260101125959_0001_mast", "DJI_20260101125959_0001_W_mast.JPG|DJI_20260101130000_0001_T_mast.JPG"),
        ("DJI_20260101120001_0007_Z", "DJI_20260101120001_0007_Z.JPG|DJI_20260101120002_0007_T.JPG"),
        ("a_z", "a_vis_z.png|a_ir_z.png"),
        ("a", "a.jpg|a.npy"),
        ("a", "a_vis.jpg|a_ir.npy"),
        ("stair", "stair.jpg"),
        ("IR_0042", "IR_0042.jpg"),
    ],
)
def test_night_files_are_grouped_by_modality_tag(name, files):
    assert group_names(NIGHT, "|".join(reversed(files.split("|")))) == ({name: files}, [])


@pytest.mark.parametrize(
    ("name", "files"),
    [
        ("", "0.bmp|45.bmp|90.bmp|135.bmp"),
        ("scene045_i", "scene045_i000.png|scene045_i045.png|scene045_i090.png|scene045_i135.png"),
        ("pol", "pol_0.png|pol_30.png|pol_60.png|pol_90.png"),
        ("cup", "cup_0.png|cup_60.png|cup_120.png"),
        ("a_I", "a_I0.png|a_I90.png"),
        ("cup", "cup_S0.png|cup_DoLP.tif"),
    ],
)
def test_polarization_files_are_grouped_by_angle_or_modality_tag(name, files):
    assert group_names(POLARIZATION, "|".join(sorted(files.split("|")))) == ({name: files}, [])


def test_numbered_frames_are_not_angles():
    assert len(group_names(POLARIZATION, "|".join(f"{n:03}.png" for n in range(140)))[0]) == 140


def test_numbered_mosaics_and_pairs_are_not_angles():
    assert len(group_names(POLARIZATION, "m_0.png|m_30.png|m_60.png", lambda path: True)[0]) == 3
    names = "|".join(f"{role}_{number}.png" for role in ("s0", "dolp") for number in (0, 60, 120))
    assert group_names(POLARIZATION, names) == ({f"{n}": f"s0_{n}.png|dolp_{n}.png" for n in (0, 60, 120)}, [])


def test_pair_with_same_name_as_angle_set_is_skipped_with_note():
    scenes, messages = group_names(POLARIZATION, "a_0.png|a_45.png|a_90.png|a_135.png|a_s0.png|a_dolp.png")
    assert scenes == {"a": "a_0.png|a_45.png|a_90.png|a_135.png"}
    assert [line.split(": skipped")[0] for line in messages] == ["a_s0.png", "a_dolp.png"]


def test_exact_name_takes_precedence_and_ambiguous_names_are_reported():
    matches = match_names(
        map(Path, ["a.png", "a_vis.png", "b.png", "c.png"]), map(Path, ["a.tif", "a_ir.png", "b_ir.png", "b_T.png"])
    )
    assert [second.name for _, second in matches.pairs] == ["a.tif", "a_ir.png"]
    assert matches.ambiguous == [[Path("b.png"), Path("b_ir.png"), Path("b_T.png")]]
    assert (matches.unmatched_first, matches.unmatched_second) == ([Path("c.png")], [])


def test_wide_and_zoom_images_share_one_thermal_image():
    visible = ["DJI_0001_W.JPG", "DJI_0001_Z.JPG", "DJI_0002_Z.JPG", "DJI_0003_W.JPG"]
    infrared = ["DJI_0001_T.JPG", "DJI_0002_T.JPG", "DJI_0003_T.JPG"]
    expected = {
        "DJI_0001": "DJI_0001_W.JPG|DJI_0001_T.JPG",
        "DJI_0001_Z": "DJI_0001_Z.JPG|DJI_0001_T.JPG",
        "DJI_0002_Z": "DJI_0002_Z.JPG|DJI_0002_T.JPG",
        "DJI_0003": "DJI_0003_W.JPG|DJI_0003_T.JPG",
    }
    assert group_names(NIGHT, "|".join(visible + infrared)) == (expected, [])
    discovery = pair_files(map(Path, visible), map(Path, infrared), ["a", "b"])
    assert (format_scenes(discovery), discovery.errors) == (expected, [])


@pytest.mark.parametrize(
    ("names", "expected_scenes", "expected_messages"),
    [
        ("a.jpg|a.csv|flight_log.csv", {"a": "a.jpg|a.csv"}, []),
        ("a_vis.jpg|a_thermal.csv", {"a": "a_vis.jpg|a_thermal.csv"}, []),
        ("a_vis.jpg|a_ir.png|a_ir.csv|a.csv", {"a": "a_vis.jpg|a_ir.png"}, []),
        ("FLIR1.jpg|FLIR1.csv", {"FLIR1": "FLIR1.jpg"}, []),
        ("log_vis.jpg|log.csv", {}, ["log_vis.jpg: no infrared file of the same name"]),
        ("a.jpg|a.csv|b.csv", {"a": "a.jpg|a.csv", "b": "b.csv"}, []),
        ("b_ir.csv|c.csv|log.csv", {"b_ir": "b_ir.csv", "c": "c.csv"}, []),
    ],
)
def test_csv_is_thermal_input_unless_it_is_a_sidecar_or_log(write_files, names, expected_scenes, expected_messages):
    found = group_names(NIGHT, write_files(names), lambda path: path.name.startswith("FLIR"))
    assert found == (expected_scenes, expected_messages)


def test_csv_in_infrared_directory_is_used_only_without_an_image(write_files):
    infrared = write_files("a.csv|b.png|b.csv|c.csv|log.csv").split("|")
    discovery = pair_files(map(Path, ["a.jpg", "b.jpg", "index.csv"]), map(Path, infrared), ["vis", "ir"])
    assert format_scenes(discovery) == {"a": "a.jpg|a.csv", "b": "b.jpg|b.png"}
    assert discovery.errors + discovery.notes == ["c.csv: no file of the same name in vis"]


@pytest.mark.parametrize("task", [NIGHT, POLARIZATION], ids=lambda task: task.name)
@given(
    st.sets(
        st.builds(
            "{}{}{}".format,
            st.sampled_from(["a", "A", "DJI_0001"]),
            st.sampled_from(["", "_vis", "_ir", "_W", "_Z", "_T", "_s0", "_dolp", "_0", "_45", "_90", "_135", "_180"]),
            st.sampled_from([".png", ".npy"]),
        ),
        min_size=4,
        max_size=30,
    )
)
def test_every_file_is_used_or_reported(task, names):
    paths = sorted(map(Path, names))
    discovery = group_files(paths, task.roles)
    assert {path for scene in discovery.scenes for path in scene.files}.union(discovery.unused_files) == set(paths)
    assert all(str(path) in " ".join(discovery.errors + discovery.notes) for path in discovery.unused_files)
