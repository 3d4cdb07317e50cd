"""The polarization denoiser's synthetic noise, and the stage that trains on it."""

import numpy as np
import pytest
import torch

from fusion.models.denoiser.network import Denoiser
from fusion.registry import POLARIZATION
from tests.images import load_small_pair
from train.data.loader import convert_batch_to_float
from train.data.polarization_degradation import add_rician_noise, build_example, compute_rician_mean
from train.losses.denoiser import DenoiserStage


@pytest.mark.parametrize("level", [0, 5, 10, 20, 100])
def test_rician_mean_matches_sampled_noise(level):
    clean, deviation = np.full((2, 256, 256), np.float32([[[level]], [[10]]]))
    samples = [add_rician_noise(clean, deviation, np.random.default_rng(seed)).mean() for seed in range(8)]
    assert np.mean(samples) == pytest.approx(compute_rician_mean(clean, deviation).mean(), rel=0.01)


def test_examples_include_clean_inputs_and_have_more_noise_in_dark_regions():
    s0 = np.repeat(np.uint8([40, 220]), 48)[None].repeat(96, 0)
    dolp = np.full_like(s0, 80)
    errors = []
    for seed in range(40):
        example = build_example((s0, dolp), np.random.default_rng(seed))
        degraded, guide = example.planes
        error = np.abs(degraded - example.loss_maps["clean"][..., 0])
        errors.append([error[guide < guide.mean()].mean(), error[guide > guide.mean()].mean()])
    dark_errors, bright_errors = np.transpose(errors)
    assert 0 < (dark_errors <= 0.5).sum() < 15
    assert dark_errors.mean() > 2 * bright_errors.mean()


def test_saturated_denoiser_still_has_gradient():
    example = build_example(load_small_pair(POLARIZATION), np.random.default_rng(0))
    crop = example.extract_crop(0, 0, 8)
    batch = convert_batch_to_float({name: torch.from_numpy(array)[None] for name, array in crop.items()})
    stage = DenoiserStage(Denoiser(1))
    torch.nn.init.constant_(stage.denoiser.fine_head.bias, -200)
    stage.compute_losses(stage(batch, torch.ones(1, 3)), batch, torch.ones(1, 3))["total"].sum().backward()
    assert (stage.denoiser.fine_head.bias.grad < -1e-3).all()
