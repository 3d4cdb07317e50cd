"""The bundled weights respond to every loss weight, on the rendered examples and on real pairs."""

import itertools

import numpy as np
import pytest

from fusion.io.discovery import find_modality_directories, find_scenes
from fusion.registry import MODELS, POLARIZATION, get_task
from tests.images import compute_difference, convert_to_gray, list_example_files, load_small_pair, read_pixels

pytestmark = pytest.mark.slow

_MIN_MEAN_CHANGE = 3
"""In gray levels, between a loss weight's minimum and maximum."""
_REAL_PAIR_STRIDES = {
    "night-fast": 4,
    "night-quality": 4,
    "night-paper": 22,
    "polarization-fast": 4,
    "polarization-quality": 4,
    "polarization-paper": 6,
}


def _read_central_crop(path):
    """Return the central half of the rows and columns of the image at `path`. Downscaling would remove its noise."""
    pixels = read_pixels(path)
    height, width = pixels.shape[:2]
    return pixels[height // 4 : height * 3 // 4, width // 4 : width * 3 // 4]


def _assert_loss_weights_are_effective(model, pairs):
    """Assert that raising each loss weight from its minimum to its maximum changes the image and lowers its term.

    A real-time model must do both on every pair. Any other must do so on average, over central crops.
    """
    assert pairs, f"no pairs for {model.key}"
    if not model.is_real_time:
        pairs = [map(_read_central_crop, pair) for pair in pairs]
    scenes = [get_task(model).prepare_scene(*pair, model=model.name, align="resize") for pair in pairs]
    aggregate_changes, aggregate_ratios = (min, max) if model.is_real_time else (np.mean, np.mean)
    for parameter in model.loss_weights:
        changes = []
        ratios = []
        for scene in scenes:
            low, high = (scene.fuse({parameter.name: value}) for value in (parameter.low, parameter.high))
            ratios.append(high.losses[parameter.name] / low.losses[parameter.name])
            changes.append(compute_difference(convert_to_gray(low.image), convert_to_gray(high.image)).mean())
        assert aggregate_changes(changes) >= _MIN_MEAN_CHANGE, parameter.name
        assert aggregate_ratios(ratios) < 1, parameter.name


@pytest.mark.parametrize("key", MODELS)
def test_loss_weights_change_image_and_lower_their_terms_on_rendered_pairs(key):
    model = MODELS[key]
    pairs = list_example_files(get_task(model))
    _assert_loss_weights_are_effective(model, pairs if model.is_real_time else pairs[:1])


def test_sgpf_gan_ssim_weight_lowers_its_term_on_clean_dolp_without_darkening():
    ratios = []
    for index in range(2):
        scene = POLARIZATION.prepare_scene(*load_small_pair(POLARIZATION, 400, 300, index), model="paper")
        low, default, high = (scene.fuse({"ssim": weight}) for weight in (1 / 16, 1, 16))
        ratios.append(high.losses["ssim"] / low.losses["ssim"])
        assert high.image.mean() > 0.85 * default.image.mean()
    assert np.mean(ratios) < 1


@pytest.mark.parametrize("key", MODELS)
def test_loss_weights_change_image_and_lower_their_terms_on_real_pairs(data, key):
    task = get_task(MODELS[key])
    pairs = [
        scene.files
        for directories in find_modality_directories(data / task.command / "test", task.roles)
        for scene in find_scenes(directories, task.roles).scenes[:: _REAL_PAIR_STRIDES[key]]
    ]
    _assert_loss_weights_are_effective(MODELS[key], pairs)


@pytest.mark.parametrize("model", MODELS.values(), ids=list(MODELS))
def test_extreme_settings_keep_contrast_and_source_content(model):
    task = get_task(model)
    first, second = load_small_pair(task, 200, 150)
    scene = task.prepare_scene(first, second, model=model.name)
    sources = np.stack([convert_to_gray(first).ravel(), convert_to_gray(second).ravel(), np.ones(second.size)], axis=1)
    pseudoinverse = np.linalg.pinv(sources)
    limits = {parameter.name: (parameter.low, parameter.high) for parameter in model.parameter_specs}
    for values in itertools.product(*limits.values()):
        settings = dict(zip(limits, values, strict=True))
        fused = convert_to_gray(scene.fuse(**task.split_settings(settings)).image).ravel()
        assert fused.std() > 15, settings
        assert ((fused < 1) | (fused > 252)).mean() < 0.05, settings
        linear_fit = sources @ (pseudoinverse @ fused)
        assert np.corrcoef(fused, linear_fit)[0, 1] > 0.75, settings
