"""Loss-conditional training (Dosovitskiy and Djolonga, ICLR 2020): one network serves a range of loss weights."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from fusion.errors import InputError
from fusion.parameters import Parameter


def check_loss_weights(loss_weights: Tensor, parameter_specs: Sequence[Parameter], first: Tensor) -> None:
    """Raise InputError unless `loss_weights` is an N x K tensor on the device of `first`, a batch of N images."""
    expected_shape = (len(first), len(parameter_specs))
    if not isinstance(loss_weights, Tensor):
        raise InputError(f"loss_weights must be a torch.Tensor, got {type(loss_weights).__name__}")
    if loss_weights.shape != expected_shape:
        raise InputError(f"loss_weights must have shape {expected_shape}, got {tuple(loss_weights.shape)}")
    if loss_weights.device != first.device:
        raise InputError(f"loss_weights must be on the device of first, {first.device}, got {loss_weights.device}")


def modulate_features(maps: Tensor, scale: Tensor, shift: Tensor) -> Tensor:
    """Return N x C x H x W `maps` multiplied by the N x C `scale`, plus the N x C `shift`."""
    # Both are repeated along a row of pixels, because a CPU does not vectorize over only one pixel's channels.
    rows = torch.stack([scale, shift]).to(maps.dtype)[:, :, None, None].repeat(1, 1, 1, maps.shape[3], 1)
    scale, shift = rows.permute(0, 1, 4, 2, 3).unbind()
    return (maps * scale).add_(shift)


class LossWeightEncoder(nn.Module):
    """An MLP that embeds loss weights, after mapping each one's range to [-2, 2] on a log scale.

    A loss weight that was fixed at 0 for training has no range, and is mapped to 0.

    Args:
        parameter_specs: the K loss weights, with their trained ranges.
        embedding_size: the number of output features.
    """

    low: Tensor
    high: Tensor

    def __init__(self, parameter_specs: Sequence[Parameter], embedding_size: int) -> None:
        super().__init__()
        for bound in ("low", "high"):
            values = torch.tensor([getattr(spec, bound) for spec in parameter_specs], dtype=torch.float32)
            self.register_buffer(bound, values.log(), persistent=False)
        self.layers = nn.Sequential(
            nn.Linear(len(parameter_specs), embedding_size),
            nn.SiLU(),
            nn.Linear(embedding_size, embedding_size),
            nn.SiLU(),
        )

    def forward(self, loss_weights: Tensor) -> Tensor:
        """Return the N x `embedding_size` embedding of N x K `loss_weights`."""
        normalized = 2 * (2 * (loss_weights.log() - self.low) / (self.high - self.low) - 1)
        return self.layers(torch.where(self.high > self.low, normalized, 0).to(self.low.dtype))


class Modulation(nn.Module):
    """Feature-wise linear modulation (FiLM) of `channel_count` channels, initialized to the identity."""

    def __init__(self, embedding_size: int, channel_count: int) -> None:
        super().__init__()
        self.linear = nn.Linear(embedding_size, 2 * channel_count)
        nn.init.zeros_(self.linear.weight)
        nn.init.zeros_(self.linear.bias)

    def forward(self, features: Tensor, embedding: Tensor) -> Tensor:
        """Return N x C x H x W `features`, scaled and shifted per channel by a linear function of `embedding`."""
        scale, shift = self.linear(embedding).chunk(2, dim=1)
        return modulate_features(features, 1 + scale, shift)
