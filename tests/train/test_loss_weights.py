import torch

from fusion.tasks.night.spec import LOSS_WEIGHTS
from train.engine.loss_weights import sample_loss_weights


def test_sampled_weights_cover_each_range_and_favor_defaults():
    torch.manual_seed(0)
    loss_weights = sample_loss_weights(LOSS_WEIGHTS, 2000)
    low, default, high = torch.tensor([(spec.low, spec.default, spec.high) for spec in LOSS_WEIGHTS]).T
    assert torch.allclose(loss_weights.amin(0), low)
    assert torch.allclose(loss_weights.amax(0), high)
    assert 0.25 < (loss_weights == default).all(1).float().mean() < 0.35
