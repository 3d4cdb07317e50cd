"""Scoring finds and reads pairs as fusion does."""

import json
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest

from fusion import InputError, fuse_night, metrics
from fusion.cli import main
from fusion.evaluation.results import score_result
from fusion.io.writing import write_image
from fusion.ops.color import rgb_to_gray
from fusion.registry import NIGHT, POLARIZATION
from tests.batch.files import write_pairs, write_temperatures
from tests.images import apply_malus_law, build_mosaic, for_each_task, generate_noise, load_small_pair

METRIC_NAMES = ["SCD", "MSE", "Qabf"]


@pytest.fixture
def score_pairs(run_fusion, capsys):
    """Return a function that runs `fusion score`, asserts exit status 0, and returns the scores by scene name."""

    def run_score(arguments):
        with pytest.raises(SystemExit) as exit_info:
            main(["score", *arguments.split(), "--json", "--measures", ",".join(METRIC_NAMES)])
        output, messages = capsys.readouterr()
        assert exit_info.value.code == 0, messages
        return json.loads(output)["pairs"]

    return run_score


def _compute_metrics(fused, first, second, tolerance=1e-9):
    """Return the expected scores, from the individual metric functions, which do no decoding or alignment."""
    planes = [np.ascontiguousarray(rgb_to_gray(image)) for image in (fused, first, second)]
    scores = {"SCD": metrics.scd(*planes), "MSE": metrics.mse(*planes), "Qabf": metrics.qabf(*planes)}
    return pytest.approx(scores, rel=tolerance)


def _apply_colormap(image):
    return cv2.applyColorMap(rgb_to_gray(image), cv2.COLORMAP_JET)[..., ::-1].copy()


def _write_night_scenes():
    visible, thermal = load_small_pair(NIGHT, 400, 300)
    write_pairs("in/day/{name}_{role}.png", "cropped", images=(visible, thermal[40:260, 50:350]))
    write_pairs("in/{role}/{name}.png", "jet", "more/jet", images=(visible, _apply_colormap(thermal)))
    write_image(Path("in/table.png"), visible)
    write_temperatures("in/table.csv", thermal)
    return 4


def _write_polarization_scenes():
    images = [image.astype(np.uint8) for image in apply_malus_law(load_small_pair(POLARIZATION)[0], 0.3, 1)]
    for angle, image in zip((0, 45, 90, 135), images, strict=True):
        write_image(Path(f"in/lab/cup/{angle}.png"), image)
    write_image(Path("in/raw.png"), build_mosaic(images, "mono"))
    return 2


@pytest.mark.slow
@pytest.mark.parametrize(
    ("command_name", "write_scenes", "flags"),
    [
        ("night", _write_night_scenes, ""),
        ("night", _write_night_scenes, "--black-hot --thermal-range 20 200 --encoding linear --align resize"),
        ("polar", _write_polarization_scenes, "--encoding display"),
    ],
)
def test_input_scores_equal_saved_pair_scores(run_fusion, score_pairs, command_name, write_scenes, flags):
    scene_count = write_scenes()
    assert run_fusion(f"{command_name} in -o in/out --save-pair saved {flags}")[0] == 0
    saved_scores = score_pairs(f"{command_name} saved in/out --align resize")
    expected = {name: pytest.approx(scores, rel=1e-9) for name, scores in saved_scores.items()}
    assert len(expected) == scene_count
    assert score_pairs(f"{command_name} in in/out {flags}") == expected


@pytest.mark.parametrize(("task", "flag"), [(NIGHT, "--infrared"), (POLARIZATION, "--dolp")])
def test_second_modality_among_results_suggests_its_flag(run_fusion, command, task, flag):
    first, second = load_small_pair(task)
    for directory, image in ("left", first), ("my right", second), ("out", first):
        for name in "123":
            write_image(Path(directory, f"{name}.png"), image)
    status, output = command("score", task.command, "left", "my right", "out")
    assert (status, len(output.splitlines())) == (2, 2)
    assert output.endswith(f"fusion score {task.command} left out {flag} 'my right'\n")
    assert run_fusion(f"score {task.command} left out")[1].endswith(f"left out {flag} DIR\n")


def test_nonstandard_directory_names_are_accepted(run_fusion, score_pairs):
    visible, thermal = load_small_pair(NIGHT)
    for path, image in ("a/vi", visible), ("a/ir", thermal), ("left", visible), ("right", thermal), ("out", visible):
        write_image(Path(path, "1.png"), image)
    write_image(Path("a/figure.png"), visible)
    expected = {"1": _compute_metrics(visible, visible, thermal)}
    assert score_pairs("night a out") == expected
    assert score_pairs("night left out --infrared right") == expected
    assert score_pairs("night a a/vi") == expected
    assert run_fusion("score polar a out --black-hot") == (2, "--black-hot applies only to fusion score night\n")


@for_each_task
def test_false_color_scores_as_its_gray_values(task):
    first, second = load_small_pair(task)
    second = second // 2
    fused = np.maximum(rgb_to_gray(first), rgb_to_gray(second))
    scores = getattr(metrics, f"score_{task.name}")(fused, first, _apply_colormap(second), measures=METRIC_NAMES)
    assert scores == _compute_metrics(fused, first, second, tolerance=0.02)


@pytest.mark.slow
@pytest.mark.parametrize("scale", [0.8, 1.25], ids=["narrower thermal view", "wider thermal view"])
def test_unregistered_pair_is_scored_on_the_grid_of_each_result(scale):
    visible, thermal = load_small_pair(NIGHT, 400, 300)
    matrix = cv2.getRotationMatrix2D((200, 150), 0, 1 / scale)
    thermal = cv2.warpAffine(thermal, matrix, (400, 300), borderMode=cv2.BORDER_REPLICATE)
    unaligned_result = np.maximum(rgb_to_gray(visible), rgb_to_gray(thermal))
    scores = metrics.score_night(unaligned_result, visible, thermal, measures=METRIC_NAMES)
    assert scores == _compute_metrics(unaligned_result, visible, thermal)
    result = fuse_night(visible, thermal)
    assert not result.scene.alignment.only_resizes
    assert (result.image.shape == visible.shape) == (scale > 1)
    scores = metrics.score_night(result.image, visible, thermal, measures=METRIC_NAMES)
    assert scores == _compute_metrics(result.image, result.scene.first, result.scene.second)


@pytest.mark.slow
def test_full_size_result_is_cropped_to_a_given_alignment():
    visible, thermal = load_small_pair(NIGHT, 400, 300)
    scene = fuse_night(visible, thermal[40:260, 50:350]).scene
    scores = metrics.score_night(
        visible, visible, thermal[40:260, 50:350], align=scene.alignment, measures=METRIC_NAMES
    )
    assert scores == _compute_metrics(scene.first, scene.first, scene.second)


@for_each_task
@pytest.mark.parametrize("transparent_index", [0, 1], ids=["result", "first source"])
def test_transparent_pixels_are_excluded_from_scores(task, transparent_index):
    first, second = load_small_pair(task)
    images = [first // 2, first, second]
    opaque = np.s_[20:100, 30:150]
    expected = _compute_metrics(*(image[opaque] for image in images))
    rgba = np.dstack([generate_noise(0, *first.shape), np.zeros(first.shape[:2], np.uint8)])
    rgba[opaque] = cv2.cvtColor(images[transparent_index][opaque], cv2.COLOR_RGB2RGBA)
    images[transparent_index] = rgba
    assert getattr(metrics, f"score_{task.name}")(*images, measures=METRIC_NAMES, align="resize") == expected


def test_score_result_excludes_transparent_pixels():
    visible, thermal = load_small_pair(NIGHT)
    rgba = cv2.cvtColor(visible, cv2.COLOR_RGB2RGBA)
    rgba[:, :60] = 0
    result = fuse_night(rgba, thermal, align="resize")
    planes = (rgb_to_gray(image)[:, 60:].copy() for image in (result.image, visible, thermal))
    assert score_result(result)["SCD"] == pytest.approx(metrics.scd(*planes))


def test_scattered_transparency_is_an_error():
    visible, thermal = load_small_pair(NIGHT)
    rgba = cv2.cvtColor(visible, cv2.COLOR_RGB2RGBA)
    rgba[::20, :, 3] = 0
    with pytest.raises(InputError, match="partly transparent: the largest opaque rectangle, 161x19"):
        metrics.score_night(rgba, visible, thermal)


@pytest.mark.slow
def test_scoring_8_bit_pairs_imports_neither_pytorch_nor_numba(run_fusion):
    for task in NIGHT, POLARIZATION:
        write_pairs(f"{task.command}/{{role}}/{{name}}.png", "1", "2", task=task)
    script = """
import contextlib, sys
from fusion.cli import main
for task, fused in ("night", "night/visible"), ("polar", "polar/s0"):
    with contextlib.suppress(SystemExit):
        main(["score", task, task, fused])
assert "torch" not in sys.modules
assert "numba" not in sys.modules
"""
    process = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert process.stdout.count("mean of 2") == 6
