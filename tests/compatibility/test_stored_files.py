"""Files that version 0.4.1 stored still load completely. `test_golden_outputs` checks their output images."""

import shutil
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file

import fusion
from fusion.losses.polarization import compute_multiscale_ssim_loss
from tests.compatibility import cases

pytestmark = pytest.mark.slow

MAX_RELATIVE_ERROR = 0.02
"""The distance from the expected weights, as a fraction of their distance from the checkpoint. SSE4 gives 0.003."""
MAX_RELATIVE_ERROR_WITH_NEW_LOSSES = {"night-fast": 0.6, "polarization-fast": 0.16}
"""These models' losses differ from 0.4.1's, so only the restored weights and moments are the same."""


@pytest.fixture
def training_directory(tmp_path, monkeypatch):
    cases.copy_training_inputs(tmp_path)
    monkeypatch.chdir(tmp_path)
    return tmp_path


def _compute_distance(first, second):
    return np.sqrt(sum(np.square(first[key] - second[key], dtype=float).sum() for key in first))


def test_alignment_json_round_trips(tmp_path):
    fusion.Alignment.load(cases.ALIGNMENT_FILE).save(tmp_path / "alignment.json")
    assert cases.read_json(tmp_path / "alignment.json") == cases.read_json(cases.ALIGNMENT_FILE)


@pytest.mark.parametrize("model_name", cases.MODEL_NAMES)
def test_bundled_model_keeps_state_dict_and_config_keys(model_name):
    expected = cases.read_json(cases.FIXTURES / "bundled-models.json")[model_name]
    actual = cases.describe_model(Path(fusion.__file__).parent / "weights" / model_name)
    assert actual["state_dict"] == expected["state_dict"]
    assert actual["config"].pop("architecture").items() >= expected["config"].pop("architecture").items()
    assert actual["config"].pop("format_version") >= expected["config"].pop("format_version")
    assert actual["config"].items() >= expected["config"].items()
    assert set(actual["training_keys"]) >= set(expected["training_keys"])


@pytest.mark.parametrize("model_name", cases.MODEL_NAMES)
def test_resume_reaches_recorded_weights(model_name, training_directory, monkeypatch):
    monkeypatch.setattr("fusion.losses.night._SOBEL_GAIN", 1)  # CDFFusion's gradient term as in 0.4.1.
    # SGPF-GAN's training as in 0.4.1: no denoised examples, and SSIM's luminance factor at every `ssim` weight.
    monkeypatch.setattr("train.data.sgpf_gan._DENOISE_PROBABILITY", 0)
    monkeypatch.setattr(
        "train.losses.sgpf_gan.compute_structure_loss", partial(compute_multiscale_ssim_loss, c1=2e-4, c2=8e-4)
    )
    stored_directory = cases.FIXTURES / "checkpoints" / model_name
    checkpoint_directory = training_directory / "run" / "checkpoints" / model_name
    checkpoint_directory.mkdir(parents=True)
    checkpoint = load_file(shutil.copy(stored_directory / "state.safetensors", checkpoint_directory))
    initial = {key.removeprefix("network."): value for key, value in checkpoint.items() if key.startswith("network.")}
    if model_name.endswith("fast"):
        expected = load_file(cases.WEIGHTS_DIRECTORY / model_name / "model.safetensors")
    else:
        expected = initial | load_file(stored_directory / "final.safetensors")

    new_checkpoints = cases.train_model(model_name, f"{cases.STORED_RUN_FLAGS[model_name]} --resume")

    assert len(new_checkpoints) == 1, "a run that restarts from step 0 writes more checkpoints"
    actual = load_file(training_directory / "run" / model_name / "model.safetensors")
    assert actual.keys() == expected.keys()
    relative_error = _compute_distance(actual, expected) / _compute_distance(initial, expected)
    assert relative_error < MAX_RELATIVE_ERROR_WITH_NEW_LOSSES.get(model_name, MAX_RELATIVE_ERROR)


@pytest.mark.parametrize("model_name", cases.MODEL_NAMES)
def test_new_checkpoint_keeps_parameter_order_and_state_keys(model_name, training_directory):
    """This also covers what is too large to store: CDFFusion's first stage and SGPF-GAN's discriminators."""
    expected_layouts = cases.read_json(cases.FIXTURES / "checkpoint-layouts.json")[model_name]
    actual_layouts = map(cases.describe_checkpoint, cases.train_model(model_name, "--steps 2"))
    for actual, expected in zip(actual_layouts, expected_layouts, strict=True):
        assert actual["parameters"] == expected["parameters"]
        assert set(actual["state_keys"]) >= set(expected["state_keys"])
    for pattern in (f"samples/{model_name}*.png", f"logs/{model_name}/events*", f"{model_name}/config.json"):
        assert list((training_directory / "run").glob(pattern))
