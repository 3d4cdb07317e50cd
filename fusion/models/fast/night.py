"""The complete fast night model in PyTorch: the reference for `fusion.tasks.night.preprocessing` and `scenes`."""

import math

import torch
from torch import Tensor

from fusion.models.conditioning import check_loss_weights
from fusion.models.fast.module import FastModule, FusedImages, check_brightness, prepare_blend_source, quantize_sources
from fusion.models.fast.night_statistics import (
    GLARE_GAIN,
    GLARE_RADIUS,
    HAZE_PERCENTILE,
    SATURATED_LEVEL,
    AuxiliaryFeatures,
    FrameStatistics,
    compute_warm_threshold,
)
from fusion.models.fast.torch_statistics import StatisticsResolver
from fusion.ops import torch_ops
from fusion.ops.color import Warmth


def _compute_glare(enhanced: Tensor) -> Tensor:
    is_saturated = torch_ops.compute_cell_means(enhanced) >= SATURATED_LEVEL
    return torch.tanh(GLARE_GAIN * torch_ops.compute_local_mean(is_saturated.float(), GLARE_RADIUS))


class FastNightModule(FastModule):
    """Fuses visible and thermal images: gain, thermal stretch, features, network, blend, cast removal and color."""

    def forward(
        self,
        first: Tensor,
        second: Tensor,
        loss_weights: Tensor,
        *,
        brightness: float = 1,
        remove_cast: float = False,
        statistics: FrameStatistics | None = None,
        **options: float,
    ) -> Tensor:
        """Fuse a batch of registered pairs on their device, without host synchronization.

        Args:
            first: N x C x H x W visible images in [0, 1], gray or RGB. They are quantized to 8 bits.
            second: white-hot thermal images of the same batch size and image size, gray or RGB.
            loss_weights: N x K positive values, in the order of `network.parameter_specs`.
            brightness: its square multiplies the gain. The network is trained on [0.5, 2].
            remove_cast: whether to remove the visible image's color cast.
            statistics: applied in place of each frame's own. `thermal_range=(0, 255)` disables the thermal stretch.
            options: the additional options of a subclass's `fuse_levels`.

        Returns:
            float32 images in [0, 1], with the shape of `first`.

        Raises:
            InputError: for an invalid type, shape, device or option.
        """
        visible, thermal = quantize_sources(first, second)
        check_loss_weights(loss_weights, self.network.parameter_specs, visible)
        check_brightness(brightness)
        resolver = StatisticsResolver.from_statistics(statistics, visible)
        return (
            self.fuse_levels(visible, thermal, loss_weights, resolver, brightness, remove_cast, **options).image / 255
        )

    def fuse_levels(
        self,
        first: Tensor,
        second: Tensor,
        loss_weights: Tensor,
        statistics: StatisticsResolver,
        brightness: float = 1,
        remove_cast: float = False,
    ) -> FusedImages:
        return self._fuse_sources(first, second, None, loss_weights, statistics, brightness, remove_cast)

    def _fuse_sources(
        self,
        visible: Tensor,
        thermal: Tensor,
        denoised: Tensor | None,
        loss_weights: Tensor,
        statistics: StatisticsResolver,
        brightness: float,
        remove_cast: float,
    ) -> FusedImages:
        """Fuse quantized sources. Unrounded `denoised`, if given, replaces `visible` except in the gain's estimate."""
        is_8_bit = denoised is None
        colors = visible if denoised is None else denoised
        gain = statistics.resolve_statistic("gain", lambda: torch_ops.estimate_gain(visible))
        enhanced = torch_ops.enhance_luma(colors, gain * brightness**2, is_8_bit)
        thermal_range = statistics.resolve_statistic("thermal_range", lambda: torch_ops.estimate_thermal_range(thermal))
        black, white = thermal_range.split(1, dim=1)
        haze = statistics.resolve_statistic(
            "haze", lambda: torch_ops.compute_percentiles(enhanced, HAZE_PERCENTILE)[0] / 255
        )
        auxiliary_features = AuxiliaryFeatures(
            log_gain=gain.log(),
            log_thermal_gain=(255 / (white - black)).log(),
            log_brightness=torch.full_like(gain, math.log(brightness)),
            haze=haze,
            glare=_compute_glare(enhanced),
        )
        stretched = prepare_blend_source(torch_ops.rescale_to_uint8(thermal, black, white))
        luma = self._fuse_luma(prepare_blend_source(enhanced), stretched, auxiliary_features, statistics, loss_weights)

        thermal_moments = statistics.applied["tone_moments"][:, 2:].split(1, dim=1)
        warmth = Warmth(stretched.blurred, compute_warm_threshold(stretched.local_tone, *thermal_moments))
        if remove_cast:
            cast = statistics.resolve_statistic("cast", lambda: torch_ops.estimate_cast(colors, is_8_bit))
            colors = torch_ops.remove_cast(colors, cast, is_8_bit)
        image = torch_ops.restore_color(colors, luma, enhanced, self.blend_network.color_limits, is_8_bit, warmth)
        return FusedImages(image, luma, enhanced, stretched.plane)
