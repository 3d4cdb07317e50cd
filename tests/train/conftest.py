import pytest
import safetensors.torch
import torch

from tests.train.helpers import SCRIPT_MODELS, get_script_flags, write_data_set


@pytest.fixture(autouse=True)
def force_cpu(monkeypatch):
    monkeypatch.setenv("ACCELERATE_USE_CPU", "1")


@pytest.fixture
def vgg_path(tmp_path):
    """Return the path of a network with VGG-19's layer indices, 8 channels and random filters."""
    generator = torch.Generator().manual_seed(0)
    tensors = {}
    for index in (0, 2, 5, 7, 10, 12, 14, 16, 19, 21):
        weight = torch.randn(8, 8 if index else 3, 3, 3, generator=generator) / 5
        tensors |= {f"features.{index}.weight": weight, f"features.{index}.bias": torch.zeros(8)}
    safetensors.torch.save_file(tensors, tmp_path / "vgg.safetensors")
    return str(tmp_path / "vgg.safetensors")


@pytest.fixture
def script_inputs(script, tmp_path, vgg_path):
    """Return the data directory, the script-specific flags and the model key for `script`."""
    task, model_key = SCRIPT_MODELS[script]
    return write_data_set(task, tmp_path / "data"), get_script_flags(script, vgg_path), model_key
