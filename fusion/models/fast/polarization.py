"""The complete fast polarization model in PyTorch: the reference for `fusion.tasks.polarization.preprocessing`."""

import torch
from torch import Tensor

from fusion.models.conditioning import check_loss_weights
from fusion.models.fast.module import (
    FastModule,
    FusedImages,
    check_denoise_strength,
    prepare_blend_source,
    quantize_sources,
)
from fusion.models.fast.polarization_statistics import (
    BACKGROUND_PERCENTILE,
    AuxiliaryFeatures,
    FrameStatistics,
)
from fusion.models.fast.torch_statistics import StatisticsResolver
from fusion.ops import torch_denoise, torch_ops


class FastPolarizationModule(FastModule):
    """Fuses S0 and DoLP images: DoLP denoising, features, network, blend and color."""

    def _denoise_dolp(self, dolp: Tensor, luma: Tensor, strength: float, statistics: StatisticsResolver) -> Tensor:
        return torch_denoise.denoise_dolp(
            dolp, luma, strength, lambda estimate: statistics.resolve_statistic("noise_profile", estimate)
        )

    def forward(
        self,
        first: Tensor,
        second: Tensor,
        loss_weights: Tensor,
        *,
        denoise: float = 1,
        statistics: FrameStatistics | None = None,
    ) -> Tensor:
        """Fuse a batch of registered pairs on their device, without host synchronization.

        Args:
            first: N x C x H x W display-encoded S0 images in [0, 1], gray or RGB. They are quantized to 8 bits.
            second: DoLP images of the same batch size and image size, gray or RGB.
            loss_weights: N x K positive values, in the order of `network.parameter_specs`.
            denoise: the DoLP denoiser's strength; 0 disables it. The network is trained on [0, 2].
            statistics: applied in place of each frame's own.

        Returns:
            float32 images in [0, 1], with the shape of `first`.

        Raises:
            InputError: for an invalid type, shape, device or option.
        """
        s0, dolp = quantize_sources(first, second)
        check_loss_weights(loss_weights, self.network.parameter_specs, s0)
        check_denoise_strength(denoise)
        resolver = StatisticsResolver.from_statistics(statistics, s0)
        return self.fuse_levels(s0, dolp, loss_weights, resolver, denoise).image / 255

    def fuse_levels(
        self, first: Tensor, second: Tensor, loss_weights: Tensor, statistics: StatisticsResolver, denoise: float = 1
    ) -> FusedImages:
        luma = torch_ops.rgb_to_gray(first)
        denoised = self._denoise_dolp(second, luma, denoise, statistics)
        background = statistics.resolve_statistic(
            "background", lambda: torch_ops.compute_percentiles(denoised, BACKGROUND_PERCENTILE)[0] / 255
        )
        auxiliary_features = AuxiliaryFeatures(denoise=torch.full_like(background, denoise), background=background)
        fused_luma = self._fuse_luma(
            prepare_blend_source(luma), prepare_blend_source(denoised), auxiliary_features, statistics, loss_weights
        )
        return FusedImages(torch_ops.restore_color(first, fused_luma, luma), fused_luma, luma, denoised)
