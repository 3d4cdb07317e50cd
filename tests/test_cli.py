import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image

from fusion import fuse_night, fuse_polarization
from fusion.cli import main
from fusion.io.writing import write_image
from fusion.registry import NIGHT, POLARIZATION
from tests.batch.files import read_pixels
from tests.images import apply_malus_law, build_mosaic, for_each_model, for_each_task, load_small_pair


@pytest.fixture
def run_fusion(tmp_path, monkeypatch, capsys):
    """Return a function that runs a command line in `tmp_path`, and returns its exit status and standard error."""
    monkeypatch.chdir(tmp_path)

    def run_command(line):
        with pytest.raises(SystemExit) as exit_info:
            main(line.split())
        return exit_info.value.code, capsys.readouterr().err

    return run_command


def _write_pair_files(directory, task, *file_names):
    """Write the first and second image of an example pair to `file_names` alternately, and return the pair."""
    pair = load_small_pair(task)
    for name, image in zip(file_names, pair * len(file_names), strict=False):
        write_image(directory / name, image)
    return pair


@pytest.mark.slow
@for_each_task
@for_each_model
def test_command_output_equals_python_api_output(run_fusion, tmp_path, task, model):
    pair = _write_pair_files(tmp_path, task, "a.png", "b.png")
    option = task.get_model(model).options[0]
    line = f"{task.command} a.png b.png -o new/out.png --model {model} --set ssim=4 --set {option.name}=0.5"
    assert run_fusion(line) == (0, "")
    expected = task.prepare_scene(*pair, model=model).fuse({"ssim": 4}, **{option.name: 0.5}).image
    assert np.array_equal(read_pixels("new/out.png"), expected)


@for_each_task
def test_directories_are_paired_by_stem(run_fusion, tmp_path, task):
    _write_pair_files(tmp_path, task, "a/one.JPG", "b/ONE.png", "a/v1.2.png", "b/v1.2.tif")
    (tmp_path / "a/.DS_Store").write_text("not an image")
    (tmp_path / "a/one.xmp").write_text("a sidecar")
    assert run_fusion(f"{task.command} a b -o out") == (0, "")
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == ["one.png", "v1.2.png"]


def test_invalid_files_are_reported_and_other_pairs_are_fused(run_fusion, tmp_path):
    _write_pair_files(
        tmp_path, NIGHT, "a/good.png", "b/good.png", "a/bad.png", "b/bad.png", "a/two.png", "b/two.png", "a/two.jpg"
    )
    _write_pair_files(tmp_path, NIGHT, "a/alone.png")
    (tmp_path / "b/bad.png").write_text("not an image")
    status, messages = run_fusion("night a b -o out")
    assert status == 2
    assert [line.split(":")[0] for line in messages.splitlines()] == [
        "a/alone.png",
        "a/two.jpg, a/two.png, b/two.png",
        "b/bad.png",
    ]
    assert [path.name for path in (tmp_path / "out").iterdir()] == ["good.png"]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("night a/x.png notes.txt -o out.png", "notes.txt: expected a table"),
        ("night a/x.png missing.png -o out.png", "missing.png: no such file"),
        ("night a/x.png b -o out.png", "not both"),
        ("night a/x.png b/x.png -o a/../b/x.png", "would be overwritten"),
        ("night a/x.png b/x.png -o a", "would be overwritten"),
        ("night a b -o b", "contains input files"),
        ("night a b -o notes.txt", "must be a directory"),
        ("night a/x.png b/x.png -o out.doc", "unsupported output format"),
        ("night a/x.png b/x.png -o notes.txt/out.png", "cannot be written"),
        ("night a b -o out --set infrared", "NAME=VALUE"),
        ("night a b -o out --set infrared=99", "between 0.125 and 32"),
        ("night a b -o out --set remove_cast=0.5", "0 or 1"),
        ("polar a b -o out --set brightness=1", "unknown setting"),
        ("night a b -o out --weights a", "no night-fast model"),
        ("night a b -o out --model best", "unknown model"),
        ("polar a/x.png a/x.png -o b/x.png --model paper --labels b/x.png", "would be overwritten"),
        ("polar a a -o b --model paper --labels b", "contains input files"),
        ("polar a b -o out --model paper --labels a/x.png", "directories for directories"),
        ("polar a b -o out --model paper --labels .", "no label map"),
        ("polar a b -o out --model paper --labels a", "x.png: a label map must have"),
        ("night a/x.png -o out.png", "contains no embedded visible image"),
        ("polar a/x.png -o out.png", "not a polarization mosaic"),
        ("polar a/x.png b/x.png a/x.png -o out.png", "got 3 images"),
        ("night a b -o out --align missing.json", "missing.json: cannot be read"),
        ("night a b -o out --thermal-range 5 -5", "thermal range"),
        ("night a b -o out --view aolp", "unknown view"),
        ("polar a b -o out --save-stokes out", "require angle images or a mosaic"),
        ("night a/x.png b/x.png -o out.png --save-transform b/x.png", "would be overwritten"),
        ("night a/x.png b/x.png -o out.png --save-transform out.png", "two outputs"),
        pytest.param("app --examples a", "found no pairs", marks=pytest.mark.slow),
    ],
)
def test_input_error_prints_one_line_and_modifies_no_file(run_fusion, tmp_path, line, message):
    _write_pair_files(tmp_path, NIGHT, "a/x.png", "b/x.png")
    (tmp_path / "notes.txt").write_text("not an image")

    def read_directory_contents():
        return {path: path.is_file() and path.read_bytes() for path in tmp_path.rglob("*")}

    before = read_directory_contents()
    status, messages = run_fusion(line)
    assert (status, len(messages.splitlines())) == (2, 1)
    assert message in messages
    assert read_directory_contents() == before


@pytest.mark.slow
def test_label_maps_apply_only_to_matching_pairs(run_fusion, tmp_path):
    pair = _write_pair_files(tmp_path, POLARIZATION, "a/one.png", "b/one.png", "a/two.png", "b/two.png")
    labels = np.zeros(pair[1].shape[:2], np.uint8)
    labels[40:90, 30:120] = 1
    write_image(tmp_path / "labels/ONE.png", labels)
    assert run_fusion("polar a b -o out --model paper --labels labels") == (0, "")
    for name, label_map in (("one", labels), ("two", None)):
        expected = POLARIZATION.prepare_scene(*pair, model="paper", labels=label_map).fuse().image
        assert np.array_equal(read_pixels(f"out/{name}.png"), expected)
    assert run_fusion("polar a b -o fast --labels labels")[0] == 2
    assert not (tmp_path / "fast").exists()


def test_two_files_accept_an_output_directory(run_fusion, tmp_path):
    _write_pair_files(tmp_path, NIGHT, "a/x.jpg", "b/x.png", "a/x.png")
    assert run_fusion("night a/x.jpg b/x.png -o run_0.5/") == (0, "")
    assert (tmp_path / "run_0.5/x.png").is_file()
    assert "would be overwritten" in run_fusion("night a/x.jpg b/x.png -o a")[1]


def _list_file_names(directory):
    return sorted(path.relative_to(directory).as_posix() for path in directory.rglob("*.*"))


def test_tagged_pairs_accept_output_inside_input_directory(run_fusion, tmp_path):
    _write_pair_files(
        tmp_path, NIGHT, "in/DJI_0001_W.JPG", "in/DJI_0001_T.JPG", "in/b_vis.png", "in/B_ir.tif", "in/c_vis.png"
    )
    (tmp_path / "in/Thumbs.db").write_text("not an image")
    for _ in range(2):
        assert run_fusion("night in -o in/out") == (2, "in/c_vis.png: no infrared file of the same name\n")
        assert _list_file_names(tmp_path / "in/out") == ["DJI_0001.png", "b.png"]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("night d -o d/b_vis.png", "would be overwritten"),
        ("night e -o e/one", "contains input files"),
        ("night f -o f/visible", "contains input files"),
        ("night f/visible/a.jpg f/infrared/a.jpg -o out.png --save-pair f", "contains input files"),
        ("night f/infrared f/visible -o out", "swapped"),
    ],
)
def test_output_to_an_input_directory_is_rejected(run_fusion, tmp_path, line, message):
    _write_pair_files(tmp_path, NIGHT, "e/one/vis.png", "e/one/ir.png", "e/two/vis.png", "e/two/ir.png")
    _write_pair_files(
        tmp_path, NIGHT, "f/visible/a.jpg", "f/infrared/a.jpg", "d/a_vis.png", "d/a_ir.png", "d/b_vis.png"
    )
    before = {name: (tmp_path / name).read_bytes() for name in _list_file_names(tmp_path)}
    assert message in run_fusion(line)[1]
    assert {name: (tmp_path / name).read_bytes() for name in _list_file_names(tmp_path)} == before


@pytest.mark.slow
def test_saved_alignment_applies_to_directory_and_saved_pairs_are_scored(run_fusion, tmp_path):
    visible, thermal = load_small_pair(NIGHT, 400, 300)
    for name, thermal_crop in (("clear", thermal[40:260, 50:350]), ("fog", np.full((220, 300), 90, np.uint8))):
        write_image(tmp_path / f"visible/{name}.png", visible)
        write_image(tmp_path / f"infrared/{name}.png", thermal_crop)
    assert "no confident match" in run_fusion("night . -o first")[1]
    assert run_fusion("night visible/clear.png infrared/clear.png -o first --save-transform rig.json") == (0, "")
    assert "contains input files" in run_fusion("night visible infrared -o out --align rig.json --save-pair .")[1]
    assert "requires 1 pair" in run_fusion("night visible infrared -o out --save-transform other.json")[1]
    assert run_fusion("night visible infrared -o out --align rig.json --save-pair pairs") == (0, "")
    assert (tmp_path / "out/clear.png").read_bytes() == (tmp_path / "first/clear.png").read_bytes()
    assert np.array_equal(
        fuse_night("pairs/visible/fog.png", "pairs/infrared/fog.png").image, read_pixels("out/fog.png")
    )
    assert run_fusion("score night pairs out --measures SCD") == (0, "")


def test_thermal_flags_apply_and_output_has_no_exif(run_fusion, tmp_path):
    visible, thermal = load_small_pair(NIGHT)
    exif = Image.Exif()
    exif[0x010F] = "Camera"
    exif[0x8825] = {1: "N", 2: (51.0, 30.0, 0.0)}
    Image.fromarray(visible).save("a.jpg", exif=exif)
    tifffile.imwrite("b.tif", thermal / np.float32(-10))
    assert run_fusion("night a.jpg b.tif -o out.png --black-hot --thermal-range -20 0") == (0, "")
    assert np.array_equal(
        read_pixels("out.png"), fuse_night("a.jpg", "b.tif", black_hot=True, thermal_range=(-20, 0)).image
    )
    assert run_fusion("night a.jpg b.tif -o out.jpg") == (0, "")
    assert not Image.open("out.png").getexif()
    assert not Image.open("out.jpg").getexif()


@pytest.mark.slow
def test_polar_accepts_angles_mosaics_and_scene_directories(run_fusion, tmp_path):
    angles = [image.astype(np.uint8) for image in apply_malus_law(load_small_pair(POLARIZATION)[0], 0.3, 1)]
    for angle, image in zip((0, 45, 90, 135), angles, strict=True):
        write_image(tmp_path / f"raw/cup/{angle}.png", image)
    write_image(tmp_path / "raw/frame.png", build_mosaic(angles, "mono"))
    _write_pair_files(tmp_path, POLARIZATION, "raw/pair/s0.png", "raw/pair/dolp.png")
    assert run_fusion("polar raw -o all") == (0, "")
    assert _list_file_names(tmp_path / "all") == ["cup.png", "frame.png", "pair.png"]
    assert np.array_equal(read_pixels("all/frame.png"), fuse_polarization("raw/frame.png").image)
    assert run_fusion(
        "polar raw/cup/0.png raw/cup/135.png raw/cup/45.png raw/cup/90.png -o four --save-stokes four"
    ) == (
        0,
        "",
    )
    assert (tmp_path / "four/cup.png").read_bytes() == (tmp_path / "all/cup.png").read_bytes()
    assert np.median(tifffile.imread("four/dolp/cup.tif")) == pytest.approx(0.3, abs=0.01)
    assert run_fusion("polar raw/cup -o aolp.png --view aolp") == (0, "")
    assert np.array_equal(read_pixels("aolp.png"), fuse_polarization(angles).views["aolp"])
    for angle, image in zip((0, 45, 90, 135), angles, strict=True):
        write_image(tmp_path / f"set/{angle}/cup.png", image)
    assert run_fusion("polar set -o from-set") == (0, "")
    assert (tmp_path / "from-set/cup.png").read_bytes() == (tmp_path / "all/cup.png").read_bytes()
    assert "must be a directory" in run_fusion("polar raw -o one.png")[1]


def test_help_lists_the_settings():
    process = subprocess.run([sys.executable, "-m", "fusion", "night", "--help"], capture_output=True, text=True)
    assert all(parameter.name in process.stdout for parameter in NIGHT.default_model.parameter_specs)


@pytest.mark.slow
def test_help_lists_a_new_model_and_imports_no_array_library():
    script = """
import contextlib, dataclasses, sys
from fusion.registry import TASKS
for task in TASKS:
    model = dataclasses.replace(task.default_model, name="third", accepts_label_maps=True)
    object.__setattr__(task, "models", (*task.models, model))
from fusion.cli import main
for command in "", "night", "polar", "score", "app", "examples", "push", "deploy":
    with contextlib.suppress(SystemExit):
        main([*command.split(), "--help"])
assert not {"cv2", "numpy", "torch"} & sys.modules.keys()
"""
    process = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    help_text = " ".join(process.stdout.split())
    assert help_text.count("|third") == 2
    assert "or --model third" in help_text


def test_mosaic_in_output_directory_is_not_overwritten(run_fusion, tmp_path):
    raw = build_mosaic(apply_malus_law(load_small_pair(POLARIZATION)[0], 0.3, 1), "mono").astype(np.uint8)
    write_image(tmp_path / "all/frame.png", raw)
    assert [run_fusion("polar all -o all/fused")[0] for _ in range(2)] == [0, 0]
    write_image(tmp_path / "all/later/frame.png", raw)
    assert run_fusion("polar all -o all/later")[0] == 2
    assert np.array_equal(read_pixels(tmp_path / "all/later/frame.png"), raw)


def test_mosaic_declared_by_flag_in_output_directory_is_not_overwritten(run_fusion, tmp_path):
    _write_pair_files(tmp_path, POLARIZATION, "unused.png", "all/x.png", "unused.png", "all/later/x.png")
    assert run_fusion("polar all -o all/later --mosaic mono")[0] == 2


def test_align_mode_is_not_treated_as_an_input_path(run_fusion, tmp_path):
    _write_pair_files(tmp_path, NIGHT, "a.png", "b.png")
    assert [run_fusion("night a.png b.png -o resize --align resize")[0] for _ in range(2)] == [0, 0]


@pytest.mark.parametrize(
    ("flags", "options"),
    [
        ("--mosaic-layout 45,0,90,135", {"mosaic_layout": "45,0,90,135"}),
        ("--mosaic colour --bayer-pattern BGGR", {"mosaic": "colour", "bayer_pattern": "BGGR"}),
        ("--mosaic tiled", {"mosaic": "tiled"}),
        ("--angles 0,60,120", {"angles": (0, 60, 120)}),
    ],
)
def test_polarization_input_flags_match_the_python_keywords(run_fusion, flags, options):
    images = np.stack(apply_malus_law(load_small_pair(POLARIZATION, 160, 120)[0], 0.3, 1)).astype(np.uint8)
    green = images[..., 1]
    if "angles" in options:
        pixels = green[:3]
    elif options.get("mosaic") == "tiled":
        pixels = np.block([[green[0], green[1]], [green[2], green[3]]])
    else:
        pixels = build_mosaic(images, options.get("mosaic", "mono"))
    Path("in").mkdir()
    np.save("in/a.npy", pixels)
    assert run_fusion(f"polar in -o out --view tinted {flags}")[0] == 0
    assert np.array_equal(read_pixels("out/a.png"), fuse_polarization(pixels, **options).views["tinted"])
    assert run_fusion(f"score polar in out --measures SCD {flags}")[0] == 0


def test_note_added_after_fusing_is_printed_once(run_fusion, tmp_path):
    mosaic = build_mosaic(apply_malus_law(load_small_pair(POLARIZATION)[0], 0.3, 1), "mono").astype(np.uint8)
    for name in "ab":
        write_image(tmp_path / f"in/{name}.png", mosaic)
    assert run_fusion("polar in -o out") == (0, "")
    assert run_fusion("polar in -o out --save-stokes stokes")[1].count("--mosaic-layout") == 1
