import shutil
from pathlib import Path

import cv2
import numpy as np
import pytest

from fusion import Alignment, fuse_night
from fusion.batch import resolve_scene_inputs
from fusion.batch.scene_inputs import group_sequences
from fusion.io import image
from fusion.registry import NIGHT
from tests.batch.files import read_pixels, write_pairs
from tests.images import generate_noise, load_small_pair
from train.data.discovery import find_scenes
from train.data.scenes import SceneReader, load_night_scene


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def load_training_scenes(root):
    [scenes] = find_scenes(Path(root), NIGHT.roles)[0].values()
    reader = SceneReader(load_night_scene, Path("cache"))
    reader.resolve_inputs(NIGHT, scenes, {})
    return [reader(files) for files in scenes]


def _write_rig_sequence():
    """Write 3 frames of a rig whose thermal image covers the central 300x220 pixels, and is noise in frame 3."""
    visible, thermal = load_small_pair(NIGHT, 400, 300)
    for number in 1, 2:
        shifted_visible, shifted_thermal = (np.roll(pixels, 37 * number, axis=1) for pixels in (visible, thermal))
        write_pairs("in/{role}/{name}.png", number, images=(shifted_visible, shifted_thermal[40:260, 50:350]))
    write_pairs("in/{role}/{name}.png", 3, images=(visible, generate_noise(0, 220, 300, low=88, high=92)))


def test_sequences_are_grouped_by_directory_and_name_and_sorted_by_number():
    names = ["a/f_10", "a/f_9", "a/gate", "b/f_1", "a/door", "a/f_100", "a/f_9_Z"]
    scenes = [(Path(f"{name}_vis.png"), Path(f"{name}_ir.png")) for name in names]
    assert group_sequences(scenes) == [[1, 0, 5], [2], [3], [4], [6]]


def test_directory_has_one_bit_depth(run_fusion):
    visible, thermal = load_small_pair(NIGHT)
    for name, maximum in ("dark", 1015), ("light", 1030):
        visible_uint16 = (visible * (maximum / visible.max())).round().astype(np.uint16)
        write_pairs("in/{role}/{name}.png", name, images=(visible_uint16, thermal))
    expected_mean = 255 * visible.mean() / visible.max() * 1022 / 4095
    assert run_fusion("night in -o out --view visible") == (0, "")
    means = [read_pixels(f"out/{name}.png").mean() for name in ("dark", "light")]
    assert means == pytest.approx([expected_mean] * 2, abs=0.5)
    assert [images[0].mean() for images in load_training_scenes("in")] == means
    status, table = run_fusion("score night in out --measures dE --csv")
    assert (status, table.splitlines()[1:3]) == (0, ["dark,0.000000", "light,0.000000"])


@pytest.mark.slow
def test_numbered_frames_share_one_alignment(run_fusion):
    _write_rig_sequence()
    assert run_fusion("night in -o out --save-transform rig.json") == (0, "")
    alignment = Alignment.load("rig.json")
    corners = cv2.perspectiveTransform(np.array([[[0.0, 0.0], [299, 219]]]), alignment.matrix)
    assert corners[0] == pytest.approx(np.array([[50, 40], [349, 259]]), abs=3)
    for number, (_, thermal) in enumerate(load_training_scenes("in"), 1):
        expected = fuse_night(f"in/visible/{number}.png", f"in/infrared/{number}.png", align=alignment)
        assert np.array_equal(read_pixels(f"out/{number}.png"), expected.image)
        assert np.array_equal(thermal, expected.scene.second)
    assert run_fusion("score night in out --measures SCD")[0] == 0


def test_transform_is_not_saved_without_a_majority_alignment(run_fusion):
    for width in 96, 112:
        write_pairs("in/{role}/{name}.png", width, images=load_small_pair(NIGHT, width, 48))
    expected_message = (
        "rig.json: was not written: the most common alignment applies to 1 of 2 frames; expected more than half."
        " Save the alignment of one pair\n"
    )
    assert run_fusion("night in -o out --save-transform rig.json") == (2, expected_message)
    assert not Path("rig.json").exists()


def test_uniform_directory_decodes_only_a_sample(monkeypatch):
    write_pairs("in/{role}/{name}.png", 0, images=load_small_pair(NIGHT, 400, 300))
    scenes = [tuple(Path("in", role, f"{number}.png") for role in NIGHT.roles) for number in range(30)]
    for files in scenes[1:]:
        for source, copy in zip(scenes[0], files, strict=True):
            shutil.copy(source, copy)
    decoded_paths = []
    read_bytes = image.read_bytes
    monkeypatch.setattr(image, "read_bytes", lambda path: decoded_paths.append(path) or read_bytes(path))
    assert resolve_scene_inputs(NIGHT, scenes, {"align": None}) == [(files, {"align": None}) for files in scenes]
    assert len(decoded_paths) <= 5
