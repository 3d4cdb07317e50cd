"""Each script reduces its loss on a data set of two pairs."""

import importlib
import json
from dataclasses import replace
from functools import partial
from itertools import chain

import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from fusion import InputError, hub
from fusion.losses.decomposition import DECOMPOSITION_WEIGHTS
from fusion.registry import MODELS, NIGHT, POLARIZATION
from fusion.ui import build_app
from tests.images import for_each_task, load_small_pair
from tests.train.helpers import (
    get_script_flags,
    read_training_record,
    run_script,
    write_data_set,
)
from train import cdffusion, sgpf_gan
from train.data.crops import CropDataset
from train.data.discovery import find_scenes
from train.data.loader import load_batches
from train.data.scenes import SceneReader
from train.engine.loop import compute_validation_losses
from train.losses.fast import FAST_SCHEDULE

pytestmark = pytest.mark.slow


def _compute_initial_and_trained_losses(recipe, data_directory, output_directory, stage_index=0, trained_modules=()):
    """Return one stage's losses with initial and trained weights. `trained_modules` are trained in both."""
    crop = read_training_record(output_directory, recipe.model.key)["crop"]
    trained_network = hub.load_torch_network(recipe.model, output_directory)
    build_example = partial(recipe.build_example, **recipe.get_example_options(trained_network))
    sets = list(find_scenes(data_directory, recipe.task.roles)[0].values())
    dataset = CropDataset(sets, SceneReader(recipe.load_scene, output_directory), build_example, crop, (9,))
    batches = list(load_batches(dataset, 32, range(1), 1))
    torch.manual_seed(3)
    initial_network = recipe.create_network()
    for attribute in trained_modules:
        setattr(initial_network, attribute, getattr(trained_network, attribute))
    defaults = torch.tensor([[float(spec.default) for spec in initial_network.parameter_specs]])
    schedule = replace(FAST_SCHEDULE, crop=crop)
    stages = [recipe.create_stages(network, schedule)[stage_index] for network in (initial_network, trained_network)]
    return [compute_validation_losses(stage.eval(), batches, defaults) for stage in stages]


def _read_logged_values(output_directory, model_key, tag):
    return [event.value for event in EventAccumulator(str(output_directory / "logs" / model_key)).Reload().Scalars(tag)]


@for_each_task
def test_fast_training_reduces_loss_and_saves_usable_weights(task, tmp_path):
    data_directory = write_data_set(task, tmp_path / "data")
    output_directory = tmp_path / "run"
    model_key = task.default_model.key
    run_script(task.name, data_directory, output_directory, steps=101)  # The default save interval is 100.

    logs = EventAccumulator(str(output_directory / "logs" / model_key)).Reload()
    assert len(logs.Scalars("train/total")) == 101
    assert len(logs.Scalars("validation/ssim")) == len(logs.Images("samples/0")) == 2
    assert len(list((output_directory / "samples").glob("*.png"))) == 2

    assert read_training_record(output_directory, model_key)["seed"] == 3
    assert str(tmp_path) not in json.dumps(read_training_record(output_directory, model_key))
    assert task.prepare_scene(*load_small_pair(task), weights=output_directory).fuse().image.std() > 20
    before, after = _compute_initial_and_trained_losses(
        importlib.import_module(f"train.{task.name}").build_recipe(), data_directory, output_directory
    )
    assert after["total"] < 0.95 * before["total"]  # Most of the night loss is irreducible: its terms conflict.


def test_each_cdffusion_stage_reduces_its_loss(tmp_path, vgg_path):
    data_directory = write_data_set(NIGHT, tmp_path / "data")
    output_directory = tmp_path / "run"
    run_script("cdffusion", data_directory, output_directory, *get_script_flags("cdffusion", vgg_path), steps=25)
    recipe = cdffusion.build_recipe(NIGHT.get_model("paper").loss_weights, DECOMPOSITION_WEIGHTS, vgg_path)
    before, after = _compute_initial_and_trained_losses(recipe, data_directory, output_directory)
    assert all(after[term] < 0.8 * before[term] for term in [*DECOMPOSITION_WEIGHTS, "total"])
    before, after = _compute_initial_and_trained_losses(
        recipe, data_directory, output_directory, stage_index=1, trained_modules=("visible", "infrared")
    )
    assert after["total"] < 0.9 * before["total"]
    assert NIGHT.prepare_scene(*load_small_pair(NIGHT), model="paper", weights=output_directory).fuse().image.std() > 20


def test_sgpf_gan_reduces_generator_and_discriminator_losses(tmp_path):
    data_directory = write_data_set(POLARIZATION, tmp_path / "data")
    output_directory = tmp_path / "run"
    run_script("sgpf_gan", data_directory, output_directory, "--short", "--crop", 32, steps=60)
    recipe = sgpf_gan.build_recipe(POLARIZATION.get_model("paper").loss_weights, sgpf_gan.FIXED_WEIGHTS)
    before, after = _compute_initial_and_trained_losses(recipe, data_directory, output_directory)
    assert all(after[term] < 0.8 * before[term] for term in ("ssim", "intensity"))
    for term in ("discriminator_s0", "discriminator_dolp"):
        assert (
            _read_logged_values(output_directory, "polarization-paper", f"validation/{term}")[-1] < 0.8 * before[term]
        )


@pytest.mark.parametrize(
    ("task", "script", "ablation_flags", "disabled_terms", "architecture"),
    [
        (NIGHT, "cdffusion", ["--plain-encoder"], ["auxiliary", "perceptual"], {"plain_encoder": True}),
        (
            POLARIZATION,
            "sgpf_gan",
            ["--no-ha-conv", "--measures", "entropy,quality"],
            ["ssim", "adversarial_dolp"],
            {"ha_conv": False, "measures": ["entropy", "quality"]},
        ),
    ],
    ids=["cdffusion", "sgpf_gan"],
)
def test_ablations_train_with_paper_learning_rates_and_fuse(
    tmp_path, task, script, ablation_flags, disabled_terms, architecture
):
    write_data_set(task, tmp_path)
    run_script(
        script,
        tmp_path,
        tmp_path,
        *ablation_flags,
        *chain(*(("--set", f"{name}=0") for name in disabled_terms)),
        steps=3,
    )
    config = json.loads((tmp_path / task.get_model("paper").key / hub.CONFIG_FILE).read_text())
    assert config["architecture"].items() >= architecture.items()
    assert config["training"]["learning_rate"] is None
    assert not any(disabled_terms[1] in term for term in config["training"]["validation"])

    scene = task.prepare_scene(*load_small_pair(task), model="paper", weights=tmp_path)
    assert scene.fuse().settings[disabled_terms[0]] == 0
    assert scene.fuse().image.std() > 0
    with pytest.raises(InputError, match="between 0 and 0"):
        scene.fuse({disabled_terms[0]: 1})
    slider_count = sum(not spec.is_switch for model in MODELS.values() for spec in model.parameter_specs)
    components = str(build_app(weights=tmp_path).config["components"])
    assert components.count('<input type="range" aria-label') == slider_count - 1
