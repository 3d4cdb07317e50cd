"""The complete quality models in PyTorch: each task's fast module, with the learned denoiser before it."""

from torch import Tensor

from fusion.models.denoiser.quality import QualityNetwork
from fusion.models.fast.module import FusedImages, check_denoise_strength
from fusion.models.fast.network import FastNetwork
from fusion.models.fast.night import FastNightModule
from fusion.models.fast.polarization import FastPolarizationModule
from fusion.models.fast.torch_statistics import StatisticsResolver
from fusion.ops import torch_ops


class QualityNightModule(FastNightModule):
    """Fuses visible and thermal images, after denoising the visible image with the thermal image as the guide."""

    network: QualityNetwork

    @property
    def blend_network(self) -> FastNetwork:
        return self.network.blend

    def fuse_levels(
        self,
        first: Tensor,
        second: Tensor,
        loss_weights: Tensor,
        statistics: StatisticsResolver,
        brightness: float = 1,
        remove_cast: float = False,
        denoise: float = 1,
    ) -> FusedImages:
        """Fuse as `FastNightModule` does. `denoise` is the denoiser's strength, in [0, 2]."""
        check_denoise_strength(denoise)
        denoised = self.network.denoiser(first, second, denoise)
        return self._fuse_sources(first, second, denoised, loss_weights, statistics, brightness, remove_cast)


class QualityPolarizationModule(FastPolarizationModule):
    """Fuses S0 and DoLP images, after denoising DoLP with the luma of S0 as the guide. `noise_profile` is unused."""

    network: QualityNetwork

    @property
    def blend_network(self) -> FastNetwork:
        return self.network.blend

    def _denoise_dolp(self, dolp: Tensor, luma: Tensor, strength: float, statistics: StatisticsResolver) -> Tensor:
        return torch_ops.quantize_image(self.network.denoiser(dolp, luma, strength))
