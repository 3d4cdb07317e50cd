"""Saving and loading weights in local directories."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch

import fusion
from fusion import hub
from fusion.models.fast.network import FastNetwork
from fusion.registry import MODELS, NIGHT, POLARIZATION
from tests.images import load_small_pair


@pytest.fixture
def model_directory(tmp_path):
    """Return a copy of the bundled night-fast model in the weights directory `tmp_path`."""
    return shutil.copytree(hub.BUNDLED_DIRECTORY / "night-fast", tmp_path / "night-fast")


def _edit_config(model_directory, modify_config):
    path = model_directory / hub.CONFIG_FILE
    config = json.loads(path.read_text())
    modify_config(config)
    path.write_text(json.dumps(config))


def _truncate_file(path):
    path.write_bytes(path.read_bytes()[:100])


@pytest.mark.parametrize(
    ("key", "script", "min_steps"),
    [
        ("night-fast", "night", 1300),
        ("night-quality", "night --model quality", 900),
        ("night-paper", "cdffusion", 220),
        ("polarization-fast", "polarization", 1300),
        ("polarization-quality", "polarization --model quality", 800),
        ("polarization-paper", "sgpf_gan", 900),
    ],
)
def test_bundled_weights_have_training_record(key, script, min_steps):
    training = json.loads((hub.BUNDLED_DIRECTORY / key / hub.CONFIG_FILE).read_text())["training"]
    assert training["command"].startswith(f"accelerate launch -m train.{script} --")
    assert training["steps_done"] / training.get("stages", 1) == training["steps"] >= min_steps
    assert sum(training["data"].values()) > 70
    assert isinstance(training["seed"], int)
    assert hub.load_torch_network(MODELS[key]).parameter_specs == MODELS[key].loss_weights


@pytest.mark.slow
def test_saved_weights_round_trip_and_reload_when_overwritten(tmp_path, monkeypatch):
    pair = load_small_pair(NIGHT)
    network = hub.load_torch_network(NIGHT.default_model)
    expected = fusion.fuse_night(*pair).image
    monkeypatch.setenv("FUSION_WEIGHTS", str(tmp_path))
    hub.save_network(network, tmp_path, "night-fast", {})
    assert np.array_equal(fusion.fuse_night(*pair).image, expected)
    hub.save_network(FastNetwork(network.parameter_specs, **network.architecture), tmp_path, "night-fast", {})
    assert not np.array_equal(fusion.fuse_night(*pair).image, expected)


def test_stored_loss_weight_range_is_enforced(model_directory, tmp_path):
    _edit_config(model_directory, lambda config: config["loss_weights"]["infrared"].update(high=4))
    with pytest.raises(fusion.InputError, match=r"between 0\.125 and 4"):
        fusion.fuse_night(*load_small_pair(NIGHT), weights=tmp_path, loss_weights={"infrared": 8})


def test_invalid_loss_weight_range_is_rejected(model_directory, tmp_path):
    _edit_config(model_directory, lambda config: config["loss_weights"]["infrared"].update(high=1))
    with pytest.raises(fusion.InputError, match=r"corrupt.*infrared.*got low=0\.125, default=2, high=1"):
        hub.load_torch_network(NIGHT.default_model, weights=tmp_path)


@pytest.mark.parametrize("load_network", [hub.load_torch_network, hub.load_inference_network])
@pytest.mark.parametrize("key", ["night-fast", "night-quality"])
@pytest.mark.parametrize(
    "fields",
    [
        *({"color": {"colored_margin": value}} for value in (-1, float("nan"), 1e300, "16", None, True, [1])),
        *({"color": value} for value in ({"ambient_cutoff": 0}, {"unknown": 1}, [], 0)),
        {"channel_count": 1},
        {"denoiser_widths": [8, 8, 8]},
    ],
    ids=str,
)
def test_invalid_architecture_is_rejected(tmp_path, load_network, key, fields):
    model_directory = shutil.copytree(hub.BUNDLED_DIRECTORY / key, tmp_path / key)
    _edit_config(model_directory, lambda config: config["architecture"].update(fields))
    with pytest.raises(fusion.InputError, match=f"corrupt {key} weights"):
        load_network(MODELS[key], weights=tmp_path)


def test_newer_format_version_is_rejected(model_directory, tmp_path):
    _edit_config(model_directory, lambda config: config.update(format_version=hub.FORMAT_VERSION + 1))
    with pytest.raises(fusion.InputError, match="requires a newer Lumifuse"):
        hub.load_torch_network(NIGHT.default_model, weights=tmp_path)


def test_missing_tensor_is_rejected(model_directory, tmp_path):
    path = model_directory / hub.TENSORS_FILE
    tensors = safetensors.torch.load(path.read_bytes())
    del tensors["head.bias"]
    safetensors.torch.save_file(tensors, path)
    with pytest.raises(fusion.InputError, match="corrupt"):
        hub.load_torch_network(NIGHT.default_model, weights=tmp_path)


@pytest.mark.parametrize("file_name", [hub.CONFIG_FILE, hub.TENSORS_FILE])
@pytest.mark.parametrize("damage_file", [_truncate_file, Path.unlink])
def test_truncated_or_missing_file_is_rejected(model_directory, tmp_path, file_name, damage_file):
    damage_file(model_directory / file_name)
    with pytest.raises(fusion.InputError, match="corrupt"):
        hub.load_torch_network(NIGHT.default_model, weights=tmp_path)


def test_checksum_detects_single_bit_flip(model_directory, tmp_path):
    path = model_directory / hub.TENSORS_FILE
    content = bytearray(path.read_bytes())
    content[-400] ^= 1
    path.write_bytes(content)
    with pytest.raises(fusion.InputError, match=r"corrupt.*checksum"):
        hub.load_torch_network(NIGHT.default_model, weights=tmp_path)


def test_weights_without_checksum_load_only_if_finite(model_directory, tmp_path):
    path = model_directory / hub.TENSORS_FILE
    tensors = safetensors.torch.load(path.read_bytes())
    pair = load_small_pair(NIGHT)
    safetensors.torch.save_file(tensors, path)
    assert np.array_equal(fusion.fuse_night(*pair, weights=tmp_path).image, fusion.fuse_night(*pair).image)
    safetensors.torch.save_file(tensors | {"head.bias": tensors["head.bias"] / 0}, path)
    with pytest.raises(fusion.InputError, match="not finite"):
        hub.load_torch_network(NIGHT.default_model, weights=tmp_path)


def test_explicit_weights_do_not_fall_back_to_bundled(model_directory, tmp_path):
    with pytest.raises(fusion.InputError, match="no polarization-fast model"):
        hub.load_torch_network(POLARIZATION.default_model, weights=tmp_path)
    with pytest.raises(fusion.InputError, match="no such weights directory"):
        hub.load_torch_network(NIGHT.default_model, weights=model_directory / "missing")
