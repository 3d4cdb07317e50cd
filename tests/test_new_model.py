"""Adding a model requires only a `ModelSpec` in its task's `models`, and weights."""

import json
import shutil
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

import fusion
from fusion.hub import BUNDLED_DIRECTORY
from fusion.io.writing import write_image
from fusion.registry import MODELS, get_task
from tests.images import ROOT, load_small_pair, read_pixels

_MODEL_NAME = "custom"
_SSIM_DEFAULT = 4
_REGISTRATION_SCRIPT = """
import dataclasses
from fusion.tasks.night import spec

model = dataclasses.replace(spec.NIGHT.default_model, name="custom")
spec.NIGHT = dataclasses.replace(spec.NIGHT, models=(*spec.NIGHT.models, model))

from fusion.cli import main
from fusion.registry import MODELS

assert MODELS["night-custom"] is model
main(["night", "--help"])
"""


@pytest.fixture(params=MODELS.values(), ids=list(MODELS))
def base_model(request):
    """The bundled model whose network and scene classes the new model reuses."""
    return request.param


@pytest.fixture
def new_model(base_model, monkeypatch):
    """An additional model, registered for one test."""
    task = get_task(base_model)
    model = replace(base_model, name=_MODEL_NAME, title="Custom")
    monkeypatch.setitem(vars(task), "models", (*task.models, model))
    monkeypatch.setitem(MODELS, model.key, model)
    return model


@pytest.fixture
def weights_directory(base_model, new_model, tmp_path):
    """Weights for the new model only: a copy of the base model's, with another default for `ssim`."""
    model_directory = shutil.copytree(BUNDLED_DIRECTORY / base_model.key, tmp_path / "weights" / new_model.key)
    config_path = model_directory / "config.json"
    config = json.loads(config_path.read_text())
    config["loss_weights"]["ssim"]["default"] = _SSIM_DEFAULT
    config_path.write_text(json.dumps(config))
    return model_directory.parent


def test_new_model_fuses_through_python_and_cli(base_model, new_model, weights_directory, tmp_path, command):
    task = get_task(new_model)
    fuse_pair = getattr(fusion, f"fuse_{task.name}")
    paths = [tmp_path / f"{role}.png" for role in task.roles]
    for path, image in zip(paths, load_small_pair(task, 96, 64), strict=True):
        write_image(path, image)

    result = fuse_pair(*paths, model=_MODEL_NAME, weights=weights_directory)
    base_result = fuse_pair(*paths, model=base_model.name)
    assert result.settings == base_result.settings | {"ssim": _SSIM_DEFAULT}
    assert list(result.views) == list(base_result.views)
    assert np.corrcoef(result.image.ravel(), base_result.image.ravel())[0, 1] > 0.9

    output_path = tmp_path / "fused.png"
    status, output = command(
        task.command, *paths, "-o", output_path, "--model", _MODEL_NAME, "--weights", weights_directory
    )
    assert status == 0, output
    assert np.array_equal(read_pixels(output_path), result.image)


def test_unknown_model_error_lists_new_model(new_model):
    task = get_task(new_model)
    with pytest.raises(fusion.InputError, match=f"unknown model 'other'.*{_MODEL_NAME}"):
        task.prepare_scene(*load_small_pair(task), model="other")


def test_registry_and_cli_help_include_new_model():
    assert _MODEL_NAME in subprocess.check_output([sys.executable, "-c", _REGISTRATION_SCRIPT], cwd=ROOT, text=True)
