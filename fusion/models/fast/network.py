"""The stored network of a fast model: a small U-Net that predicts the blend coefficients of each grid cell."""

from collections.abc import Mapping, Sequence

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fusion.models.conditioning import LossWeightEncoder, Modulation
from fusion.models.fast.blend import blend_planes, compress_highlights
from fusion.models.fast.features import FastInputs
from fusion.models.fast.layers import (
    CODE_WIDTH,
    MAX_GAIN,
    PIVOT_LEVEL,
    LayerSpec,
    build_layer_specs,
    parse_color_limits,
)
from fusion.models.isolation import isolate_inference, pickle_by_value
from fusion.ops.torch_ops import convolve_binomial_3x3, halve_maps, quantize_image, upsample_cells
from fusion.ops.torch_sizes import get_cell_size
from fusion.parameters import Parameter


class _ModulatedConvolution(nn.Module):
    """A convolution, a modulation by the loss weights, and a ReLU."""

    def __init__(self, layer: LayerSpec) -> None:
        super().__init__()
        self.conv = nn.Conv2d(
            layer.in_channels,
            layer.out_channels,
            layer.kernel_size,
            padding="same",
            dilation=layer.dilation,
            padding_mode="replicate" if layer.kernel_size > 1 else "zeros",
        )
        self.modulation = Modulation(CODE_WIDTH, layer.out_channels)

    def forward(self, features: Tensor, embedding: Tensor) -> Tensor:
        return self.modulation(self.conv(features), embedding).relu_()


def _add_upsampled_maps(features: Tensor, half_resolution: Tensor) -> Tensor:
    return features + upsample_cells(half_resolution, 2, features.shape)


def _constrain_coefficients(logits: Tensor) -> Tensor:
    """Return the blend coefficients for the head's N x 6 x h x w output."""
    # Each source's total gain is non-negative, so no setting inverts its contrast.
    first_detail, first_tone, second_detail, second_tone = (MAX_GAIN * torch.sigmoid(logits[:, :4] - 1)).unbind(1)
    excess = torch.maximum(logits[:, 4], -second_tone).minimum(first_tone)
    offset = logits[:, 5] + PIVOT_LEVEL * (1 - first_tone - second_tone)
    channels = [first_detail, first_tone - first_detail, second_detail, second_tone - second_detail, excess, offset]
    # The blur prevents visible cell boundaries after interpolation.
    return convolve_binomial_3x3(F.pad(torch.stack(channels, dim=1), (1, 1, 1, 1), mode="replicate"))


@pickle_by_value
class FastNetwork(nn.Module):
    """Predicts blend coefficients from grid features and loss weights.

    Args:
        parameter_specs: the loss weights, with their trained ranges.
        hints: the number of auxiliary feature channels. The name is a key of `config.json`.
        widths: the channel counts at full, half and quarter grid resolution.
        color: the fields of `ColorLimits` that differ from their defaults.
    """

    def __init__(
        self,
        parameter_specs: Sequence[Parameter],
        hints: int,
        widths: Sequence[int] = (16, 32, 32),
        color: Mapping[str, float] | None = None,
    ) -> None:
        super().__init__()
        self.parameter_specs = tuple(parameter_specs)
        self.architecture = {"hints": hints, "widths": widths, "color": color}
        self.color_limits = parse_color_limits(color)
        layers = build_layer_specs(hints, widths)
        self.encoder = LossWeightEncoder(parameter_specs, CODE_WIDTH)
        self.fine_in = _ModulatedConvolution(layers["fine_in"])
        self.middle_in = _ModulatedConvolution(layers["middle_in"])
        self.coarse = nn.ModuleList(_ModulatedConvolution(layers[name]) for name in ("coarse.0", "coarse.1"))
        self.middle_out = _ModulatedConvolution(layers["middle_out"])
        self.fine_out = _ModulatedConvolution(layers["fine_out"])
        head = layers["head"]
        self.head = nn.Conv2d(head.in_channels, head.out_channels, head.kernel_size)
        self.head_modulation = Modulation(CODE_WIDTH, head.out_channels)

    def forward(self, features: Tensor, loss_weights: Tensor) -> Tensor:
        """Return N x 6 x h x w coefficients for N x C x h x w `features` and N x K `loss_weights`.

        The channels are a gain for each of the five planes, then the offset.
        """
        embedding = self.encoder(loss_weights)
        fine = self.fine_in(features.to(self.head.weight.dtype), embedding)
        middle = self.middle_in(halve_maps(fine), embedding)
        coarse = halve_maps(middle)
        for block in self.coarse:
            coarse = block(coarse, embedding)
        middle = self.middle_out(_add_upsampled_maps(middle, coarse), embedding)
        fine = self.fine_out(_add_upsampled_maps(fine, middle), embedding)
        return _constrain_coefficients(self.head_modulation(self.head(fine), embedding).float().contiguous())

    def predict_luma(self, planes: Tensor, features: Tensor, loss_weights: Tensor) -> Tensor:
        """Return the fused luma, N x 1 x H x W gray levels, of N x 5 x H x W `planes` in [0, 255].

        `features` and `loss_weights` are as in `forward`.
        """
        blended = blend_planes(planes / 255, self(features, loss_weights), get_cell_size(planes))
        return quantize_image(compress_highlights(blended) * 255)[:, None]

    @isolate_inference
    def fuse(self, inputs: FastInputs, loss_weights: Sequence[float]) -> np.ndarray:
        """Return the fused luma of one pair, H x W uint8, computed on the network's device."""
        device = self.head.weight.device
        features = torch.from_numpy(inputs.features)[None].to(device)
        planes = torch.from_numpy(np.stack(inputs.planes))[None].to(device).float()
        return self.predict_luma(planes, features, features.new_tensor([loss_weights]))[0, 0].byte().cpu().numpy()
