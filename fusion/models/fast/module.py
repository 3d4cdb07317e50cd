"""The part of the reference PyTorch modules that both tasks share: input checks, features and blending."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from fusion.errors import InputError
from fusion.io.limits import MIN_SIDE
from fusion.models.fast import layers
from fusion.models.fast.network import FastNetwork
from fusion.models.fast.torch_statistics import StatisticsResolver
from fusion.ops import torch_ops
from fusion.ops.torch_sizes import specialize_shape


class FusedImages(NamedTuple):
    """A module's result, and the N x 1 x H x W planes that its loss compares. All are whole gray levels."""

    image: Tensor
    luma: Tensor
    first: Tensor
    second: Tensor


class BlendSource(NamedTuple):
    """One preprocessed N x 1 x H x W plane, its blurred copy, and that copy's N x 1 x h x w tone features."""

    plane: Tensor
    blurred: Tensor
    tone: Tensor
    local_tone: Tensor


def _check_source(name: str, source: Tensor) -> None:
    if not isinstance(source, Tensor):
        raise InputError(f"{name} must be a torch.Tensor, got {type(source).__name__}")
    specialize_shape(source)
    if not source.is_floating_point():
        raise InputError(f"{name} must have a floating-point dtype, got {source.dtype}")
    if source.ndim != 4:
        raise InputError(f"{name} must have shape N x C x H x W, got {tuple(source.shape)}")
    if len(source) == 0:
        raise InputError(f"{name} must contain at least 1 image, got shape {tuple(source.shape)}")
    if source.shape[1] not in (1, 3):
        raise InputError(f"{name} must have 1 or 3 channels, got {source.shape[1]}")
    if min(source.shape[2:]) < MIN_SIDE:
        raise InputError(f"{name} must have a height and width of at least {MIN_SIDE}, got {tuple(source.shape[2:])}")


def check_denoise_strength(denoise: float) -> None:
    """Raise `InputError` unless `denoise` is a valid strength."""
    if not 0 <= denoise < math.inf:
        raise InputError(f"denoise must be non-negative and finite, got {denoise}")


def check_brightness(brightness: float) -> None:
    """Raise `InputError` unless `brightness` is a valid factor."""
    if not 0 < brightness < math.inf:
        raise InputError(f"brightness must be positive and finite, got {brightness}")


def check_sources(first: Tensor, second: Tensor, names: tuple[str, str] = ("first", "second")) -> None:
    """Raise `InputError`, with `names`, unless both are float N x C x H x W batches of one size on one device."""
    first_name, second_name = names
    _check_source(first_name, first)
    _check_source(second_name, second)
    if len(second) != len(first):
        raise InputError(f"{second_name} must have the batch size of {first_name}, {len(first)}, got {len(second)}")
    if second.shape[2:] != first.shape[2:]:
        raise InputError(
            f"{second_name} must have the size of {first_name}, {tuple(first.shape[2:])}, got {tuple(second.shape[2:])}"
        )
    if second.device != first.device:
        raise InputError(f"{second_name} must be on the device of {first_name}, {first.device}, got {second.device}")


def quantize_sources(first: Tensor, second: Tensor) -> tuple[Tensor, Tensor]:
    """Check two N x C x H x W sources in [0, 1], and return them as float32 gray levels, `second` as its luma.

    Values outside [0, 1] are clipped and NaN becomes 0, because a check of values would synchronize with the host.
    """
    check_sources(first, second)
    first, second = (
        torch_ops.quantize_image((source.float() * 255).nan_to_num_().clamp_(0, 255)) for source in (first, second)
    )
    return first, torch_ops.rgb_to_gray(second)


def prepare_blend_source(plane: Tensor) -> BlendSource:
    """Return an N x 1 x H x W `plane` of gray levels with its blurred copy and its tone."""
    blurred = torch_ops.quantize_image(torch_ops.blur_binomial_5x5(plane), half_up=True)
    tone = torch_ops.compute_cell_means(blurred) / layers.TONE_SCALE - layers.TONE_OFFSET
    return BlendSource(plane, blurred, tone, torch_ops.compute_local_mean(tone))


def _estimate_tone_moments(first: BlendSource, second: BlendSource) -> Tensor:
    """Return the mean and standard deviation of each source's tone, N x 4 x 1 x 1."""
    deviation, mean = torch.std_mean(torch.cat([first.tone, second.tone], 1), (2, 3), correction=0, keepdim=True)
    return torch.stack([mean, deviation], 2).flatten(1, 2)


def _compute_source_features(source: BlendSource, moments: Tensor) -> list[Tensor]:
    """Return the tone, local mean tone, noise, edge and tone-moment features."""
    plane, blurred, tone, local_tone = source
    noise = torch_ops.compute_cell_means(((plane - blurred).abs() * 8).clamp(max=255))
    edges = torch_ops.compute_edge_means(blurred)
    energies = [(levels + layers.ENERGY_FLOOR).log() - layers.ENERGY_OFFSET for levels in (noise, edges)]
    return [tone, local_tone, *energies, *moments.split(1, dim=1)]


class FastModule(nn.Module):
    """A complete fast model around `network`. Each task's subclass adds its preprocessing."""

    def __init__(self, network: Any) -> None:
        super().__init__()
        self.network = network

    @property
    def blend_network(self) -> FastNetwork:
        """The part of `network` that predicts the blend."""
        return self.network

    def fuse_levels(
        self, first: Tensor, second: Tensor, loss_weights: Tensor, statistics: StatisticsResolver
    ) -> FusedImages:
        """Fuse the results of `quantize_sources`, without any check. Subclasses take the options of `forward` too."""
        raise NotImplementedError

    def _fuse_luma(
        self,
        first: BlendSource,
        second: BlendSource,
        auxiliary_features: Sequence[Tensor],
        statistics: StatisticsResolver,
        loss_weights: Tensor,
    ) -> Tensor:
        """Return the fused luma, N x 1 x H x W gray levels."""
        moments = statistics.resolve_statistic("tone_moments", lambda: _estimate_tone_moments(first, second))
        excess = (second.blurred - first.blurred).relu_()
        channels = [
            torch_ops.compute_cell_means(excess) / layers.TONE_SCALE,
            *_compute_source_features(first, moments[:, :2]),
            *_compute_source_features(second, moments[:, 2:]),
            *auxiliary_features,
        ]
        features = torch.cat([channel.expand_as(first.tone) for channel in channels], 1)
        planes = torch.cat([first.plane, first.blurred, second.plane, second.blurred, excess], 1)
        return self.blend_network.predict_luma(planes, features, loss_weights.float())
