"""CDFFusion's networks (its sections 3.2 and 3.3), on N x C x H x W maps whose sides are multiples of STRIDE.

The paper's 256-channel feature map is linear in the encoder's four levels, and so are a gate and a decoder's first
convolution. `FeaturePyramid.project_features` folds the three into one matrix per level, so that map is never built.
"""

from collections.abc import Callable, Sequence
from itertools import pairwise
from operator import call
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fusion.models.conditioning import LossWeightEncoder, Modulation
from fusion.models.fast.layers import CODE_WIDTH
from fusion.models.isolation import pickle_by_value
from fusion.parameters import Parameter

STRIDE = 8
"""The downsampling factor of the encoder's coarsest level."""
_FEATURE_CHANNELS = 256
_NEGATIVE_SLOPE = 0.2

Levels = list[Tensor]
"""An encoder's feature maps, finest first, each half the size of the previous one."""


def _pad_by_replication(maps: Tensor) -> Tensor:
    """Pad by one pixel. Zero padding would cause border artifacts, and bias the gates on small crops."""
    with torch.autocast("cuda" if maps.is_cuda else "cpu", enabled=False):  # It would convert to float32 and back.
        return F.pad(maps, (1, 1, 1, 1), mode="replicate")


def _apply_leaky_relu(maps: Tensor) -> Tensor:
    """Apply the leaky ReLU in place, because writing to newly allocated memory costs as much as a small convolution."""
    return F.leaky_relu_(maps, _NEGATIVE_SLOPE)


class _PaddedConv(nn.Conv2d):
    """A 3 x 3 convolution with replication padding, and Kaiming initialization for the leaky ReLU."""

    def __init__(self, in_channels: int, out_channels: int, stride: int = 1) -> None:
        super().__init__(in_channels, out_channels, 3, stride)
        nn.init.kaiming_normal_(self.weight, _NEGATIVE_SLOPE)

    def forward(self, input: Tensor) -> Tensor:
        return super().forward(_pad_by_replication(input))


class SobelBlock(nn.Module):
    """A convolution, followed by a residual block with a 3 x 3 branch and a 1 x 1 branch on the Sobel magnitudes."""

    sobel: Tensor

    def __init__(self, in_channels: int, out_channels: int, stride: int) -> None:
        super().__init__()
        self.entry = _PaddedConv(in_channels, out_channels, stride)
        self.conv = nn.Conv2d(out_channels, out_channels, 3)
        self.edges = nn.Conv2d(out_channels, out_channels, 1, bias=False)
        sobel_x = torch.tensor([[-1.0, 0, 1], [-2, 0, 2], [-1, 0, 1]]) / 4
        self.register_buffer("sobel", torch.stack([sobel_x, sobel_x.T]), persistent=False)

    def forward(self, maps: Tensor) -> Tensor:
        """Return N x `out_channels` maps that are `stride` times smaller than `maps`."""
        maps = _apply_leaky_relu(self.entry(maps))
        padded = _pad_by_replication(maps)
        channel_count = maps.shape[1]
        dx, dy = (
            F.conv2d(padded, kernel.expand(channel_count, 1, 3, 3), groups=channel_count) for kernel in self.sobel
        )
        return _apply_leaky_relu(self.conv(padded).add_(maps).add_(self.edges(dx.abs_().add_(dy.abs_()))))


class FeaturePyramid(nn.Module):
    """The encoder E (equation 1). Its features are the sum of all levels, projected to 256 channels and upsampled.

    Args:
        widths: the channel count of each level.
        is_plain: whether one convolution replaces the pyramid, as in the paper's ablation.
    """

    def __init__(self, widths: Sequence[int], is_plain: bool) -> None:
        super().__init__()
        if is_plain:
            widths = widths[:1]
            self.blocks = nn.ModuleList([nn.Sequential(_PaddedConv(1, widths[0]), nn.LeakyReLU(_NEGATIVE_SLOPE))])
        else:
            strided_blocks = (SobelBlock(*channel_counts, stride=2) for channel_counts in pairwise(widths))
            self.blocks = nn.ModuleList([SobelBlock(1, widths[0], stride=1), *strided_blocks])
        self.laterals = nn.ModuleList(nn.Linear(width, _FEATURE_CHANNELS) for width in widths)

    def forward(self, plane: Tensor, run_block: Callable[[nn.Module, Tensor], Tensor] = call) -> Levels:
        """Return the levels of an N x 1 x H x W `plane` in [0, 1]. `run_block(block, maps)` applies each block."""
        levels = [4 * plane - 1]
        for block in self.blocks:
            levels.append(run_block(block, levels[-1]))
        return levels[1:]

    def pool_features(self, level_means: Sequence[Tensor]) -> Tensor:
        """Return the N x 256 global average of the features, from the N x C global average of each level.

        This is exact, because bilinear upsampling by 2 preserves a map's mean.
        """
        return torch.stack([lateral(mean) for lateral, mean in zip(self.laterals, level_means, strict=True)]).sum(0)

    def project_features(self, levels: Levels, matrix: Tensor) -> Tensor:
        """Return the features of `levels` multiplied by an N x C x 256 `matrix`: N x C x H x W."""
        laterals: Any = self.laterals
        # Upsampling preserves a constant, so all biases are added at the coarsest level.
        total = (matrix @ sum(lateral.bias for lateral in laterals))[..., None, None]
        for lateral, level in reversed(list(zip(laterals, levels, strict=True))):
            if level is not levels[-1]:
                total = F.interpolate(total, scale_factor=2, mode="bilinear")
            total_pixels, level_pixels = (maps.permute(0, 2, 3, 1).flatten(1, 2) for maps in (total, level))
            total_pixels = torch.baddbmm(total_pixels, level_pixels, (matrix @ lateral.weight).mT)
            total = total_pixels.unflatten(1, level.shape[2:]).permute(0, 3, 1, 2)
        return total


class ECA(nn.Module):
    """Efficient channel attention (equation 3)."""

    def __init__(self) -> None:
        super().__init__()
        self.conv = nn.Conv1d(1, 1, 5, padding=2, bias=False)

    def forward(self, pooled: Tensor) -> Tensor:
        """Return N x 256 gates in [0, 1], from the N x 256 global average of the features."""
        return torch.sigmoid(self.conv(pooled[:, None]))[:, 0]


class Decoder(nn.Module):
    """Four convolutions (equation 4), with a leaky ReLU after the first three and a sigmoid after the last.

    The first is 1 x 1, and the caller applies its `entry.weight` through `FeaturePyramid.project_features`.

    Args:
        in_channels: the channel count of the features.
        widths: the channel count of each hidden layer.
        is_conditioned: whether an embedding of the loss weights modulates the hidden layers.
    """

    def __init__(self, in_channels: int, widths: Sequence[int], is_conditioned: bool = False) -> None:
        super().__init__()
        self.entry = nn.Linear(in_channels, widths[0])
        self.convs = nn.ModuleList(_PaddedConv(*channel_counts) for channel_counts in pairwise([*widths, 1]))
        self.modulations = nn.ModuleList(Modulation(CODE_WIDTH, width) for width in widths if is_conditioned)

    def forward(self, projected: Tensor, embedding: Tensor | None = None) -> Tensor:
        """Return an N x 1 x H x W float32 plane in [0, 1], from the features multiplied by `entry.weight`."""
        maps = projected + self.entry.bias.to(projected.dtype)[:, None, None]
        for index, conv in enumerate(self.convs):
            maps = conv(_apply_leaky_relu(maps if embedding is None else self.modulations[index](maps, embedding)))
        return torch.sigmoid(maps.float())


class VisibleNet(nn.Module):
    """RID-Net's visible branch, which decomposes luma into the components "reflectance" and "illumination"."""

    def __init__(self, encoder: FeaturePyramid, decoder_widths: Sequence[int]) -> None:
        super().__init__()
        self.encoder = encoder
        self.gates = nn.ModuleDict({component: ECA() for component in ("reflectance", "illumination")})
        self.decoders = nn.ModuleDict(
            {component: Decoder(_FEATURE_CHANNELS, decoder_widths) for component in self.gates}
        )

    def project_features(self, component: str, levels: Levels, pooled: Tensor, matrix: Tensor) -> Tensor:
        """Return the gated features of `component`, multiplied by a C x 256 `matrix`: N x C x H x W."""
        return self.encoder.project_features(levels, matrix * self.gates[component](pooled)[:, None])

    def decode(self, component: str, levels: Levels, pooled: Tensor) -> Tensor:
        """Return `component` as N x 1 x H x W in [0, 1], from the results of `forward`."""
        decoder: Any = self.decoders[component]
        return decoder(self.project_features(component, levels, pooled, decoder.entry.weight))

    def forward(self, luma: Tensor) -> tuple[Levels, Tensor]:
        """Return the levels of N x 1 x H x W `luma` in [0, 1], and the N x 256 global average of its features."""
        levels = self.encoder(luma)
        return levels, self.encoder.pool_features([level.mean((2, 3)) for level in levels])


class InfraredNet(nn.Module):
    """RID-Net's infrared branch, an autoencoder."""

    def __init__(self, encoder: FeaturePyramid, decoder_widths: Sequence[int]) -> None:
        super().__init__()
        self.encoder = encoder
        self.decoder = Decoder(_FEATURE_CHANNELS, decoder_widths)

    def project_features(self, levels: Levels, matrix: Tensor) -> Tensor:
        """Return the features of `levels` multiplied by a C x 256 `matrix`: N x C x H x W."""
        return self.encoder.project_features(levels, matrix.expand(len(levels[0]), -1, -1))

    def forward(self, thermal: Tensor) -> Tensor:
        """Return the reconstruction of `thermal`, N x 1 x H x W in [0, 1]."""
        return self.decoder(self.project_features(self.encoder(thermal), self.decoder.entry.weight))


@pickle_by_value
class CDFFusion(nn.Module):
    """The stored network: RID-Net, and the fusion network, which alone depends on the loss weights.

    Args:
        parameter_specs: the K loss weights, with their trained ranges.
        encoder_widths: the channel count of each encoder level.
        decoder_widths: the channel count of each hidden layer of the decoders and the fusion network.
        plain_encoder: whether one convolution replaces each encoder, as in the paper's ablation.
        normalizes_sources: whether the network expects sources after `normalization.normalize_sources`.
    """

    def __init__(
        self,
        parameter_specs: Sequence[Parameter],
        encoder_widths: Sequence[int] = (16, 32, 48, 64),
        decoder_widths: Sequence[int] = (32, 32, 16),
        plain_encoder: bool = False,
        normalizes_sources: bool | None = None,
    ) -> None:
        super().__init__()
        self.normalizes_sources = bool(normalizes_sources)
        self.parameter_specs = tuple(parameter_specs)
        self.architecture = {
            "encoder_widths": encoder_widths,
            "decoder_widths": decoder_widths,
            "plain_encoder": plain_encoder,
            "normalizes_sources": normalizes_sources,
        }
        self.visible = VisibleNet(FeaturePyramid(encoder_widths, plain_encoder), decoder_widths)
        self.infrared = InfraredNet(FeaturePyramid(encoder_widths, plain_encoder), decoder_widths)
        self.fusion = Decoder(2 * _FEATURE_CHANNELS, decoder_widths, is_conditioned=True)
        self.conditioning = LossWeightEncoder(parameter_specs, CODE_WIDTH)

    def project_joint_features(self, visible_levels: Levels, pooled: Tensor, infrared_levels: Levels) -> Tensor:
        """Return the concatenated reflectance and infrared features, multiplied by `fusion.entry.weight`.

        `visible_levels` and `pooled` are the results of `VisibleNet.forward`.
        """
        visible_matrix, infrared_matrix = self.fusion.entry.weight.chunk(2, dim=1)
        projected = self.visible.project_features("reflectance", visible_levels, pooled, visible_matrix)
        return projected.add_(self.infrared.project_features(infrared_levels, infrared_matrix))

    def forward(self, joined: Tensor, loss_weights: Tensor) -> Tensor:
        """Return the fused luma, N x 1 x H x W in [0, 1], from the `joined` features and N x K `loss_weights`."""
        return self.fusion(joined, self.conditioning(loss_weights))
