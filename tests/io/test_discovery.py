from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fusion.io.directory_tree import MAX_DEPTH
from fusion.io.discovery import SceneFileIndex, assign_unique_names, find_scenes
from fusion.io.file_names import normalize_name
from fusion.io.pairing import SceneFiles
from fusion.registry import NIGHT, POLARIZATION


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def create_files(names):
    for path in map(Path, names.split()):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()


def discover_scenes(task, directories):
    """Return the files by scene name, the errors, and the skipped paths."""
    discovery = find_scenes([Path(name) for name in directories.split()], task.roles)
    scenes = {name: " ".join(map(Path.as_posix, files)) for name, files in assign_unique_names(discovery.scenes)}
    return scenes, discovery.errors, sorted(map(Path.as_posix, discovery.skipped))


@pytest.mark.parametrize("directories", ["a", "a/rgb a/ir"])
def test_subdirectories_of_modalities_are_mirrored(directories):
    expected = {
        "top": "a/rgb/top.png a/ir/top.png",
        "ice/1": "a/rgb/ice/1.png a/ir/ice/1.png",
        "ice/v1.5/1": "a/rgb/ice/v1.5/1.png a/ir/ice/v1.5/1.tif",
        "Snow/1": "a/rgb/Snow/1.png a/ir/snow_ir/1.png",
    }
    create_files(" ".join(expected.values()))
    assert discover_scenes(NIGHT, directories) == (expected, [], [])


@pytest.mark.parametrize(
    ("task", "expected"),
    [
        (
            NIGHT,
            {
                "2026/01/mast/a": "in/2026/01/mast/a_vis.png in/2026/01/mast/a_ir.png",
                "2026/02/1": "in/2026/02/vi/1.png in/2026/02/ir/1.png",
                "2026/02/more/b": "in/2026/02/more/b_vis.png in/2026/02/more/b_ir.png",
                "2026/gate": "in/2026/gate/vis.png in/2026/gate/ir.png",
                "2026/FLIR1": "in/2026/FLIR1.jpg",
            },
        ),
        (
            POLARIZATION,
            {
                "lab/cup": "in/lab/cup/I0.png in/lab/cup/I60.png in/lab/cup/I120.png",
                "lab/frames/1": "in/lab/frames/1.png",
                "lab/frames/2": "in/lab/frames/2.png",
                "set/a": "in/set/0/a.png in/set/22.5/a.png in/set/90/a.png",
                "set/day/a": "in/set/0/day/a.png in/set/22.5/day/a.png in/set/90/day/a.png",
                **{f"tilt/{n}": f"in/tilt/{n}/s0.png in/tilt/{n}/dolp.png" for n in (0, 30, 60)},
            },
        ),
    ],
    ids=["night", "polarization"],
)
def test_mixed_layouts_are_discovered_at_any_depth(task, expected):
    create_files(" ".join(expected.values()))
    assert discover_scenes(task, "in") == (expected, [], [])


def test_directories_without_scenes_are_reported():
    create_files("a/vi/1.png a/ir/1.png a/vi/snow/x/1.png a/ir/notes/1.txt a/labels/1.png a/annotations/1.xml")
    scenes, errors, skipped = discover_scenes(NIGHT, "a")
    assert (list(scenes), errors, skipped) == (
        ["1"],
        ["a/vi/snow: no directory of the same name in a/ir"],
        ["a/labels"],
    )


def test_infrared_directory_may_be_inside_the_visible_one():
    create_files("a/1.jpg a/thermal/1.png")
    assert discover_scenes(NIGHT, "a a/thermal") == ({"1": "a/1.jpg a/thermal/1.png"}, [], [])


def test_symbolic_links_are_followed_once():
    create_files("in/day/vi/1.png in/day/ir/1.png other/a_vis.png other/a_ir.png outside_vis.png")
    links = {
        "in/day/vi/loop": "in/day/vi",
        "in/day/ir/loop": "in/day/ir",
        "in/latest": "in/day",
        "in/linked": "other",
        "in/up": ".",
        "other/back": "in",
    }
    for link, target in links.items():
        Path(link).symlink_to(Path(target).resolve())
    scenes, errors, skipped = discover_scenes(NIGHT, "in")
    assert (list(scenes), errors) == (["day/1", "linked/a"], [])
    assert skipped == ["in/day/ir/loop", "in/day/vi/loop", "in/latest", "in/linked/back", "in/up"]


def test_exceeding_max_depth_reports_error():
    create_files("in/" + "d/" * (MAX_DEPTH + 1) + "a.jpg")
    [error] = discover_scenes(NIGHT, "in")[1]
    assert f"limit of {MAX_DEPTH} directories" in error


@given(st.lists(st.sampled_from(["a", "A", "a-2", "A-3", "é", "e\u0301", "d/a", "D/A"]), max_size=8))
def test_assigned_scene_names_are_unique(names):
    scenes = assign_unique_names([SceneFiles(name, (Path("x"),)) for name in names])
    assert len({normalize_name(scene.name) for scene in scenes}) == len(names)


def test_file_index_maps_each_file_to_at_most_one_scene():
    create_files(" ".join(f"{role}/{name}.png" for role in ("vi", "ir") for name in ("1", "a/1", "b/1", "b/2", "b/3")))
    create_files("out/1.png out/a/1.jpg out/2.png out/b/3.png out/3.png")
    scenes = find_scenes([Path("vi"), Path("ir")], NIGHT.roles).scenes
    index = SceneFileIndex(Path("out"), scenes)
    assert {scene.name: index.find_file(scene) for scene in scenes} == {
        "1": Path("out/1.png"),
        "a/1": Path("out/a/1.jpg"),
        "b/1": None,
        "b/2": Path("out/2.png"),
        "b/3": Path("out/b/3.png"),
    }
