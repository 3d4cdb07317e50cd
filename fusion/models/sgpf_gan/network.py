"""SGPF-GAN's dual-stream generator (its section 3.3), on N x C x H x W maps."""

from collections.abc import Callable, Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fusion.models.conditioning import LossWeightEncoder, Modulation, modulate_features
from fusion.models.fast.layers import CODE_WIDTH
from fusion.models.isolation import pickle_by_value
from fusion.models.sgpf_gan.piqd import REGION_METRICS
from fusion.parameters import Parameter

LAYER_CHANNELS = 16
"""The output channel count of each dense layer."""
STREAM_RADIUS = 8
"""An upper bound of a stream's receptive field radius in pixels, excluding the instance norm."""
_LAYER_SHAPES = ((2, 5), (LAYER_CHANNELS, 3), (2 * LAYER_CHANNELS, 3), (3 * LAYER_CHANNELS, 3))
"""The input channel count and the kernel size of each dense layer."""
_NEGATIVE_SLOPE = 0.2
_NORM_EPSILON = 1e-3
"""Added to the variance in the instance norm, so that the noise of a nearly constant input is not amplified."""

Moments = Tensor
"""Each channel's mean square and mean over a whole image, 2 x N x C."""


class DenseConv(nn.Conv2d):
    """A zero-padded convolution of concatenated maps. It sums one convolution per map, which avoids the copy."""

    def __init__(self, in_channels: int, out_channels: int, kernel_size: int, bias: bool = True) -> None:
        super().__init__(in_channels, out_channels, kernel_size, padding=kernel_size // 2, bias=bias)

    def forward(self, inputs: Sequence[Tensor]) -> Tensor:  # type: ignore[override]
        """Return the convolution of `torch.cat(inputs, dim=1)`. All `inputs` must have the same shape."""
        first_kernel, *other_kernels = self.weight.chunk(len(inputs), dim=1)
        total = F.conv2d(inputs[0], first_kernel, self.bias, padding=self.padding)
        for maps, kernel in zip(inputs[1:], other_kernels, strict=True):
            total += F.conv2d(maps, kernel, padding=self.padding)
        return total


def apply_instance_norm(maps: Tensor, moments: Moments | None) -> Tensor:
    """Return `maps` with each channel standardized by `moments` (for a tile), or by its own moments if that is None."""
    if moments is None:
        pixels = maps.permute(0, 2, 3, 1)  # In memory order, so that the gradient is channels-last too.
        mean_square, mean = (values.mean(1).float().mean(1) for values in (pixels * pixels, pixels))
    else:
        mean_square, mean = moments
    scale = ((mean_square - mean * mean).clamp(min=0) + _NORM_EPSILON).rsqrt()
    return modulate_features(maps, scale, -mean * scale)


class StandardConv(nn.Module):
    """A dense layer of convolution, batch norm, modulation and leaky ReLU."""

    def __init__(self, in_channels: int, kernel_size: int) -> None:
        super().__init__()
        self.conv = DenseConv(in_channels, LAYER_CHANNELS, kernel_size, bias=False)
        self.norm = nn.BatchNorm2d(LAYER_CHANNELS, momentum=0.01)
        self.modulation = Modulation(CODE_WIDTH, LAYER_CHANNELS)

    def forward(self, inputs: Sequence[Tensor], embedding: Tensor, moments: Sequence[Moments | None]) -> Tensor:
        """Return N x 16 x H x W maps. The signature is that of `HAConv.forward`, but `moments` is unused."""
        return F.leaky_relu_(self.modulation(self.norm(self.conv(inputs)), embedding), _NEGATIVE_SLOPE)


class HAConv(nn.Module):
    """Highlight-aware convolution (Guo et al. 2021): a gated, instance-normalized branch plus an inception block."""

    def __init__(self, in_channels: int, kernel_size: int) -> None:
        super().__init__()
        self.gate = DenseConv(in_channels, LAYER_CHANNELS, kernel_size)
        self.conv = DenseConv(in_channels, LAYER_CHANNELS, kernel_size)
        self.inception = DenseConv(in_channels, LAYER_CHANNELS, 3)
        self.stacked = nn.Conv2d(LAYER_CHANNELS // 2, LAYER_CHANNELS // 2, 3, padding=1)
        self.modulation = Modulation(CODE_WIDTH, LAYER_CHANNELS)

    def forward(self, inputs: Sequence[Tensor], embedding: Tensor, moments: Sequence[Moments | None]) -> Tensor:
        """Return N x 16 x H x W maps, from `inputs`, the loss weights' `embedding` and each input's `moments`."""
        normalized = list(map(apply_instance_norm, inputs, moments))
        gated = self.gate(inputs).sigmoid_() * F.leaky_relu_(self.conv(normalized), _NEGATIVE_SLOPE)
        shallow_branch, deep_branch = F.leaky_relu_(self.inception(inputs), _NEGATIVE_SLOPE).chunk(2, dim=1)
        inception = F.leaky_relu_(torch.cat([shallow_branch, self.stacked(deep_branch)], dim=1), _NEGATIVE_SLOPE)
        return self.modulation(gated.add_(inception), embedding)


class Stream(nn.Module):
    """Four densely connected layers, a 1 x 1 convolution and tanh. Channels: 2:16, 16:16, 32:16, 48:16, 64:1."""

    def __init__(self, layer_class: type[StandardConv | HAConv]) -> None:
        super().__init__()
        self.layers = nn.ModuleList(layer_class(*shape) for shape in _LAYER_SHAPES)
        self.head = DenseConv(len(_LAYER_SHAPES) * LAYER_CHANNELS, 1, 1)

    def apply_head(self, layer_outputs: Sequence[Tensor]) -> Tensor:
        """Return the stream's N x 1 x H x W float32 output in [-1, 1], from the outputs of all four layers."""
        return torch.tanh(self.head(layer_outputs).float())

    def forward(self, sources: Tensor, embedding: Tensor) -> Tensor:
        """Return N x 1 x H x W in [-1, 1], from N x 2 x H x W `sources` in [-1, 1] and a loss-weight `embedding`."""
        layer_outputs: list[Tensor] = []
        for layer in self.layers:
            layer_outputs.append(layer(layer_outputs or [sources], embedding, [None] * len(_LAYER_SHAPES)))
        return self.apply_head(layer_outputs)


def _mask_sources(sources: Tensor, mask: Tensor) -> Tensor:
    """Return `sources` rescaled from [0, 1] to [-1, 1] where `mask` is positive, and 0 elsewhere."""
    return (2 * sources).sub_(1).mul_(mask > 0).contiguous(memory_format=torch.channels_last)


@pickle_by_value
class Generator(nn.Module):
    """The stored network. Its DoLP stream fuses the foreground, and its S0 stream the background.

    Args:
        parameter_specs: the K loss weights, with their trained ranges.
        ha_conv: whether the DoLP stream uses `HAConv`. False is one of the paper's ablations.
        measures: the names in REGION_METRICS that PIQD uses for this network.
    """

    def __init__(
        self, parameter_specs: Sequence[Parameter], ha_conv: bool = True, measures: Sequence[str] = REGION_METRICS
    ) -> None:
        super().__init__()
        self.parameter_specs = tuple(parameter_specs)
        self.measures = tuple(measures)
        self.architecture = {"ha_conv": ha_conv, "measures": self.measures}
        self.conditioning = LossWeightEncoder(parameter_specs, CODE_WIDTH)
        self.foreground = Stream(HAConv if ha_conv else StandardConv)
        self.background = Stream(StandardConv)

    def forward(
        self,
        sources: Tensor,
        foreground: Tensor,
        loss_weights: Tensor,
        run_stream: Callable[[Stream, Tensor, Tensor], Tensor] = Stream.__call__,
    ) -> Tensor:
        """Return the fused luma, N x 1 x H x W in [0, 1].

        Each stream's output is weighted by its mask, which reaches 0 where its input is cut off, so there is no seam.

        Args:
            sources: S0's luma and DoLP, N x 2 x H x W in [0, 1].
            foreground: the feathered foreground mask, N x 1 x H x W in [0, 1].
            loss_weights: N x K.
            run_stream: computes `stream(masked_sources, embedding)` from those three arguments.
        """
        embedding = self.conditioning(loss_weights)
        foreground_output, background_output = (
            mask * run_stream(stream, _mask_sources(sources, mask), embedding)
            for stream, mask in ((self.foreground, foreground), (self.background, 1 - foreground))
        )
        return (foreground_output + background_output + 1) / 2
