"""A training step of each stage on the meta device, which finds what would stall or fail on a GPU."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.utils.data import default_collate

from fusion.ops.color import rgb_to_gray
from fusion.ops.grid import MIN_CELL_SIZE
from tests.images import load_small_pair
from tests.models.device_checks import record_host_transfers
from train import cdffusion, denoiser, night, polarization, sgpf_gan
from train.data.loader import convert_batch_to_float
from train.engine.loss_weights import sample_loss_weights
from train.losses.fast import FAST_SCHEDULE

_CROP_SIZE = 64
_RECIPE_FACTORIES = {
    "night": lambda vgg_path: night.build_recipe(),
    "polarization": lambda vgg_path: polarization.build_recipe(),
    "denoiser": lambda vgg_path: denoiser.build_recipe(),
    "cdffusion": lambda vgg_path: cdffusion.build_recipe(
        cdffusion.PAPER.loss_weights, cdffusion.DECOMPOSITION_WEIGHTS, vgg_path
    ),
    "sgpf_gan": lambda vgg_path: sgpf_gan.build_recipe(sgpf_gan.PAPER.loss_weights, sgpf_gan.FIXED_WEIGHTS),
}


@pytest.mark.slow
@pytest.mark.parametrize("script", _RECIPE_FACTORIES)
def test_forward_and_backward_pass_use_no_host_tensor(script, vgg_path):
    recipe = _RECIPE_FACTORIES[script](vgg_path)
    network = recipe.create_network()
    first, second = load_small_pair(recipe.task)
    images = rgb_to_gray(first) if script == "sgpf_gan" else first, second
    example = recipe.build_example(images, np.random.default_rng(0), **recipe.get_example_options(network))
    samples = default_collate([example.extract_crop(0, 0, _CROP_SIZE // MIN_CELL_SIZE)] * 2)
    batch = convert_batch_to_float(samples, "meta")
    loss_weights = sample_loss_weights(network.parameter_specs, 2).to("meta")
    for stage in recipe.create_stages(network, replace(FAST_SCHEDULE, crop=_CROP_SIZE)):
        stage.to("meta").train()
        with record_host_transfers() as transfers:
            stage.compute_losses(stage(batch, loss_weights), batch, loss_weights)["total"].mean().backward()
        # A loss may upload short lists of constants, such as the default loss weights.
        assert transfers in ([], ["new_tensor"], ["new_tensor"] * 2)
        assert any(isinstance(parameter.grad, torch.Tensor) for parameter in stage.parameters())
