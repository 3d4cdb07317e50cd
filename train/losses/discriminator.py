"""SGPF-GAN's discriminator (section 3.3 of its paper). Only training needs it."""

import math
from itertools import pairwise

import torch
from torch import Tensor, nn

_CHANNEL_COUNTS = (32, 64, 128, 256)


class Discriminator(nn.Module):
    """Four 3 x 3 convolutions of stride 2 and a linear layer, for square images of `input_size` pixels per side."""

    def __init__(self, input_size: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(nn.Conv2d(1, _CHANNEL_COUNTS[0], 3, 2, 1), nn.LeakyReLU(0.2))
        for in_channels, out_channels in pairwise(_CHANNEL_COUNTS):
            self.layers.append(nn.Conv2d(in_channels, out_channels, 3, 2, 1, bias=False))
            self.layers.extend([nn.BatchNorm2d(out_channels, track_running_stats=False), nn.LeakyReLU(0.2)])
        output_size = math.ceil(input_size / 2 ** len(_CHANNEL_COUNTS))
        self.layers.extend([nn.Flatten(), nn.Linear(_CHANNEL_COUNTS[-1] * output_size**2, 1)])

    def forward(self, images: Tensor) -> Tensor:
        """Return N scores for N x 1 x `input_size` x `input_size` `images` in [0, 1]."""
        return self.layers((2 * images - 1).to(memory_format=torch.channels_last))[:, 0]
