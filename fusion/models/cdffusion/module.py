"""The complete CDFFusion model in PyTorch: the reference for the tiled inference in `decomposition` and `color`."""

from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from fusion.models.cdffusion.color import MIN_LUMA, RGB_TO_YCBCR, YCBCR_TO_RGB
from fusion.models.cdffusion.network import STRIDE, CDFFusion
from fusion.models.cdffusion.normalization import compute_black_level
from fusion.models.conditioning import check_loss_weights
from fusion.models.fast.module import FusedImages, check_brightness, quantize_sources
from fusion.models.fast.night_statistics import HAZE_PERCENTILE
from fusion.models.fast.torch_statistics import StatisticsResolver
from fusion.ops import torch_ops


class FrameStatistics(NamedTuple):
    """The values through which a pixel's result depends on the whole frame. See `fast.statistics`."""

    cast: Any = None
    """As for the fast night model."""
    black_level: Any = None
    """With `thermal_range`, the fields of `SourceLevels`."""
    thermal_range: Any = None
    pooled_features: Any = None
    """256 values: the global average of the visible features, from which RID-Net computes its gates."""


def _pad_to_stride(plane: Tensor) -> Tensor:
    """Return `plane` padded at the bottom and right to a multiple of STRIDE, like OpenCV's BORDER_REFLECT."""
    for axis in (2, 3):
        size = plane.shape[axis]
        padding = -size % STRIDE
        plane = torch.cat([plane, plane.narrow(axis, size - padding, padding).flip(axis)], axis)
    return plane


def _transform_channels(image: Tensor, matrix: list[list[float]]) -> Tensor:
    """Return each pixel of `image` multiplied by `matrix`, in float32 even under autocast."""
    first, second, third = image.split(1, dim=1)
    return torch.cat([row[0] * first + row[1] * second + row[2] * third for row in matrix], 1)


def _map_color(visible: Tensor, reflectance: Tensor, fused_luma: Tensor) -> Tensor:
    """Return `color.map_color` (equation 11) of N x C x H x W gray levels."""
    if visible.shape[1] == 1:
        return fused_luma
    luma, chroma = _transform_channels(visible, RGB_TO_YCBCR.tolist()).split([1, 2], dim=1)
    # A black pixel has no chroma. A scale of 0 keeps its gradient from being multiplied by 1 / MIN_LUMA.
    scale = torch.where(luma > 0, reflectance / luma.clamp(min=MIN_LUMA), 0)
    return torch_ops.quantize_image(
        _transform_channels(torch.cat([fused_luma, chroma * scale], 1), YCBCR_TO_RGB.tolist())
    )


def _normalize_sources(luma: Tensor, thermal: Tensor, statistics: StatisticsResolver) -> tuple[Tensor, Tensor]:
    """Return `normalization.normalize_sources` of N x 1 x H x W gray levels."""
    black_level = statistics.resolve_statistic(
        "black_level", lambda: compute_black_level(torch_ops.compute_percentiles(luma, HAZE_PERCENTILE)[0])
    )
    thermal_range = statistics.resolve_statistic("thermal_range", lambda: torch_ops.estimate_thermal_range(thermal))
    return (
        torch_ops.rescale_to_uint8(luma, black_level, torch.full_like(black_level, 255)),
        torch_ops.rescale_to_uint8(thermal, *thermal_range.split(1, dim=1)),
    )


class CDFFusionModule(nn.Module):
    """CDFFusion from a visible and a thermal image to the color result, around the stored `network`.

    It is differentiable with respect to the sources, the loss weights and the network's parameters. It does not tile,
    so its memory grows with the pixel count.
    """

    def __init__(self, network: CDFFusion) -> None:
        super().__init__()
        self.network = network

    def forward(
        self,
        first: Tensor,
        second: Tensor,
        loss_weights: Tensor,
        *,
        brightness: float = 1,
        remove_cast: float = False,
        statistics: Any = None,
    ) -> Tensor:
        """Fuse a batch of registered pairs on their device.

        Args:
            first: N x C x H x W visible images in [0, 1], gray or RGB. They are quantized to 8 bits.
            second: white-hot thermal images of the same batch size and image size, gray or RGB.
            loss_weights: N x K values, in the order of `network.parameter_specs`.
            brightness: its square is the gain applied to the result.
            remove_cast: whether to remove the visible image's color cast before the color mapping.
            statistics: a `FrameStatistics`, applied in place of each frame's own.

        Returns:
            float32 images in [0, 1], with the shape of `first`.

        Raises:
            InputError: for an invalid type, shape, device or option.
        """
        visible, thermal = quantize_sources(first, second)
        check_loss_weights(loss_weights, self.network.parameter_specs, visible)
        check_brightness(brightness)
        resolver = StatisticsResolver.from_statistics(statistics, visible)
        return self.fuse_levels(visible, thermal, loss_weights, resolver, brightness, remove_cast).image / 255

    def fuse_levels(
        self,
        first: Tensor,
        second: Tensor,
        loss_weights: Tensor,
        statistics: StatisticsResolver,
        brightness: float,
        remove_cast: float,
    ) -> FusedImages:
        """Fuse the results of `quantize_sources`, without any check. The result's `first` is the reflectance."""
        luma = torch_ops.rgb_to_gray(first)
        if self.network.normalizes_sources:
            luma, second = _normalize_sources(luma, second, statistics)
        reflectance, fused_luma = self._run_network(luma, second, loss_weights.float(), statistics)
        if remove_cast:
            cast = statistics.resolve_statistic("cast", lambda: torch_ops.estimate_cast(first))
            first = torch_ops.remove_cast(first, cast)
        image = torch_ops.apply_gain(_map_color(first, reflectance, fused_luma), first.new_full((), brightness**2))
        return FusedImages(image, fused_luma, reflectance, second)

    def _run_network(
        self, luma: Tensor, thermal: Tensor, loss_weights: Tensor, statistics: StatisticsResolver
    ) -> tuple[Tensor, Tensor]:
        """Return the reflectance and the fused luma. All four images are N x 1 x H x W gray levels."""
        network = self.network
        height, width = luma.shape[2:]
        luma, thermal = (
            (_pad_to_stride(plane) / 255).to(network.fusion.entry.weight.dtype) for plane in (luma, thermal)
        )
        levels, pooled = network.visible(luma)
        applied = statistics.resolve_statistic("pooled_features", lambda: pooled[..., None, None])
        pooled = applied.flatten(1).to(pooled.dtype)
        infrared_levels = network.infrared.encoder(thermal)
        reflectance = network.visible.decode("reflectance", levels, pooled)[..., :height, :width]
        fused_luma = network(network.project_joint_features(levels, pooled, infrared_levels), loss_weights)[
            ..., :height, :width
        ]
        return torch_ops.quantize_image(reflectance * 255), torch_ops.quantize_image(fused_luma * 255)
