"""The stored network of a quality model: a denoiser, and a blend network that is trained behind it."""

from collections.abc import Sequence
from typing import Any

from torch import nn

from fusion.models.denoiser.network import Denoiser
from fusion.models.fast.network import FastNetwork
from fusion.models.isolation import pickle_by_value
from fusion.parameters import Parameter


@pickle_by_value
class QualityNetwork(nn.Module):
    """Holds `denoiser` and `blend`.

    Args:
        parameter_specs: the loss weights, with their trained ranges.
        channel_count: the number of channels of the denoised source.
        denoiser_widths: the `widths` of the `Denoiser`.
        blend_architecture: the other arguments of the `FastNetwork`.
    """

    def __init__(
        self,
        parameter_specs: Sequence[Parameter],
        channel_count: int,
        denoiser_widths: Sequence[int] = (32, 40, 48),
        **blend_architecture: Any,
    ) -> None:
        super().__init__()
        self.parameter_specs = tuple(parameter_specs)
        self.denoiser = Denoiser(channel_count, denoiser_widths)
        self.blend = FastNetwork(parameter_specs, **blend_architecture)
        self.architecture = {"channel_count": channel_count, "denoiser_widths": denoiser_widths}
        self.architecture |= self.blend.architecture
