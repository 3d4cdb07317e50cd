"""Behavior that both tasks' public functions have in common."""

import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from PIL import Image

import fusion
from fusion.registry import NIGHT, POLARIZATION
from tests.images import (
    compute_difference,
    convert_to_gray,
    for_each_model,
    for_each_task,
    generate_noise,
    list_example_files,
    load_small_pair,
    requires_cuda,
)


def _fuse_pair(task, *pair, **arguments):
    return getattr(fusion, f"fuse_{task.name}")(*pair, **arguments)


@pytest.mark.slow
@for_each_task
@for_each_model
@given(height=st.integers(16, 90), width=st.integers(16, 90), is_color=st.booleans(), seed=st.integers(0, 99))
@example(height=16, width=16, is_color=True, seed=0)
@example(height=17, width=3001, is_color=True, seed=0)
@example(height=3001, width=16, is_color=False, seed=0)
def test_output_size_equals_input_size(task, model, height, width, is_color, seed):
    first = generate_noise(seed, *((height, width, 3) if is_color else (height, width)))
    result = _fuse_pair(task, first, generate_noise(seed + 1, height, width), model=model)
    assert result.image.shape == first.shape
    assert np.corrcoef(convert_to_gray(result.image).ravel(), convert_to_gray(first).ravel())[0, 1] > 0.1
    assert all(view.shape[:2] == (height, width) and view.dtype == np.uint8 for view in result.views.values())
    assert all(0 <= term < 10 for term in result.losses.values())


@for_each_task
@pytest.mark.parametrize("first", [0, 90, 255])
@pytest.mark.parametrize("second", [0, 255])
@pytest.mark.filterwarnings("error")
def test_constant_inputs_give_constant_gray_output(task, first, second):
    result = _fuse_pair(task, np.full((70, 90, 3), first, np.uint8), np.full((70, 90), second, np.uint8))
    assert np.ptp(result.image) <= 1
    assert np.isfinite(list(result.losses.values())).all()


@for_each_task
@pytest.mark.parametrize("first", [0, 90, 255])
@pytest.mark.parametrize("second", [0, 255])
@pytest.mark.filterwarnings("error")
def test_paper_models_have_no_border_artifacts_on_constant_inputs(task, first, second):
    result = _fuse_pair(task, np.full((70, 90, 3), first, np.uint8), np.full((70, 90), second, np.uint8), model="paper")
    assert all(np.ptp(convert_to_gray(view)) <= 2 for view in result.views.values())
    assert np.isfinite(list(result.losses.values())).all()


@for_each_task
def test_paths_pil_images_and_arrays_give_equal_output(task, tmp_path):
    pair = load_small_pair(task)
    images = [Image.fromarray(pixels) for pixels in pair]
    paths = [tmp_path / "première image.PNG", tmp_path / "二.tif"]
    for image, path in zip(images, paths, strict=True):
        image.save(path)
    expected = _fuse_pair(task, *pair).image
    rgba_images = [image.convert("RGBA") for image in images]
    for sources in (images, rgba_images, paths, map(str, paths), [np.asfortranarray(pixels) for pixels in pair]):
        assert np.array_equal(_fuse_pair(task, *sources).image, expected)


@pytest.mark.slow
@for_each_task
@for_each_model
def test_concurrent_scene_fusions_match_independent_calls(task, model):
    pair = load_small_pair(task)
    scene = task.prepare_scene(*pair, model=model)
    parameters = task.get_model(model).parameter_specs
    cases = [{parameter.name: value} for parameter in parameters for value in (parameter.low, parameter.high)]
    with ThreadPoolExecutor(3) as executor:
        results = list(executor.map(lambda settings: scene.fuse(**task.split_settings(settings)), cases))
    for settings, result in zip(cases, results, strict=True):
        expected = _fuse_pair(task, *pair, model=model, **task.split_settings(settings))
        assert compute_difference(result.image, expected.image).max() <= 1
        assert result.settings.items() >= settings.items()


@for_each_task
@for_each_model
@pytest.mark.parametrize("is_color", [True, False])
def test_result_arrays_do_not_alias_inputs_or_scene(task, model, is_color):
    first, second = load_small_pair(task)
    first = first if is_color else first[..., 0].copy()
    expected = _fuse_pair(task, first, second, model=model)
    views = {name: view.copy() for name, view in expected.views.items()}
    scene = task.prepare_scene(first, second, model=model)
    first[:] = 0
    second[:] = 0
    result = scene.fuse()
    for name, view in result.views.items():
        assert np.array_equal(view, views[name])
        view[:] = 0
    assert result.losses == expected.losses
    assert np.array_equal(scene.fuse().image, views["fused"])


@pytest.mark.parametrize(
    ("task", "model", "views"),
    [
        (NIGHT, "fast", "visible infrared alignment heatmap enhanced hotspots"),
        (NIGHT, "paper", "visible infrared alignment heatmap enhanced reflectance illumination hotspots"),
        (POLARIZATION, "fast", "s0 dolp dolp_map"),
        (POLARIZATION, "paper", "s0 dolp dolp_map regions weight_map mask"),
    ],
)
def test_result_lists_model_views_in_order(task, model, views):
    assert list(_fuse_pair(task, *load_small_pair(task), model=model).views) == [
        "fused",
        *views.split(),
        "contribution",
    ]


@pytest.mark.slow
@for_each_task
def test_preview_matches_downscaled_full_result(task):
    scene = task.prepare_scene(*load_small_pair(task, 2600, 1950))
    preview = scene.preview().fuse().image
    assert preview.shape == (960, 1280, 3)
    expected = cv2.resize(scene.fuse().image, (1280, 960), interpolation=cv2.INTER_AREA)
    assert compute_difference(preview, expected).mean() < 4


def test_dolp_is_resized_only_if_aspect_ratio_matches_or_on_request():
    task = POLARIZATION
    first, second = load_small_pair(task, 160, 120)
    assert not _fuse_pair(task, first, second).notes
    halved = _fuse_pair(task, first, second[::2, ::2])
    assert halved.image.shape == first.shape
    assert "resized, not aligned" in halved.notes[0]
    with pytest.raises(fusion.InputError, match=r"160x120 .* 100x120"):
        _fuse_pair(task, first, second[:, :100])
    assert _fuse_pair(task, first, second[:, :100], align="resize").image.shape == first.shape


@for_each_task
@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"loss_weights": {"ssim": 1e4}}, "ssim must be between"),
        ({"loss_weights": {"ssim": 0}}, "ssim must be between"),
        ({"loss_weights": {"ssim": float("nan")}}, "ssim must be between"),
        ({"loss_weights": {"ssim": "much"}}, "must be a number"),
        ({"loss_weights": {"sim": 1}}, "unknown setting 'sim'.*ssim"),
        ({"model": "best"}, "unknown model 'best'; choose from fast, quality, paper"),
        ({"device": "abacus"}, "unknown device"),
        ({"device": "cuda:99"}, "not available"),
        ({"align": "magic"}, "unknown alignment"),
        ({"tint": True}, "unknown keyword 'tint'; expected one of loss_weights"),
        ({"loss_weights": {"ssim": 10**400}}, "ssim must be"),
    ],
)
def test_invalid_arguments_raise_input_error(task, arguments, message):
    with pytest.raises(fusion.InputError, match=message):
        _fuse_pair(task, *load_small_pair(task), **arguments)


@for_each_task
@for_each_model
def test_result_can_be_pickled(task, model):
    result = _fuse_pair(task, *load_small_pair(task), model=model, loss_weights={"ssim": 4})
    restored = pickle.loads(pickle.dumps(result))
    assert restored.settings == result.settings
    assert restored.losses == pytest.approx(result.losses)
    assert all(np.array_equal(restored.views[name], view) for name, view in result.views.items())


@for_each_task
def test_control_characters_in_file_names_are_escaped(task, tmp_path):
    with pytest.raises(fusion.InputError, match=r"a\\x1b\[2J\\nb\.png: cannot be read") as error:
        _fuse_pair(task, tmp_path / "a\x1b[2J\nb.png", tmp_path / "c.png")
    assert str(pickle.loads(pickle.dumps(error.value))) == str(error.value)


@for_each_task
@for_each_model
@requires_cuda
def test_cuda_output_matches_cpu(task, model):
    pair = list_example_files(task)[0]
    results = (_fuse_pair(task, *pair, model=model, device=device) for device in ("cuda", "cpu"))
    assert compute_difference(*(convert_to_gray(result.image) for result in results)).max() <= 2


@pytest.mark.slow
def test_cli_metrics_and_own_models_import_only_required_libraries():
    script = """
import sys, numpy, fusion, fusion.cli
assert not {"torch", "cv2"} & sys.modules.keys()
import fusion.evaluation.directories
fusion.metrics.score_night(*numpy.zeros((3, 48, 48), "uint8"))
assert "numba" not in sys.modules
for model in ("fast", "quality"):
    fusion.fuse_night(*numpy.zeros((2, 16, 16), "uint8"), model=model)
    fusion.fuse_polarization(*numpy.zeros((2, 16, 16), "uint8"), model=model)
assert not {"gradio", "torch", "huggingface_hub"} & sys.modules.keys()
"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
