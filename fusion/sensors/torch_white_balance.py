"""Reference PyTorch implementation of the white balance of an S0 image, without host synchronization."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional

from fusion.ops import exposure, torch_ops
from fusion.sensors import illuminant
from fusion.sensors.input_options import UNIT_GAINS, Gains
from fusion.sensors.torch_normalization import compute_finite_percentiles, encode_linear_images, normalize_intensity
from fusion.sensors.white_balance import CLIP_FRACTION


def _compute_ramp(values: Tensor, limits: Sequence[float]) -> Tensor:
    """Return 0 below the first of two `limits`, 1 above the second, and a linear function between them."""
    return ((values - limits[0]) / (limits[1] - limits[0])).clamp(0, 1)


def _estimate_saturation_level(samples: Tensor, dtype: torch.dtype) -> Tensor:
    """Return `white_balance.estimate_saturation_level` of each image's `samples`, which had `dtype`."""
    upper_decile, white, peak = compute_finite_percentiles(samples, 90, exposure.WHITE_PERCENTILE, 99.99)
    level = peak
    for full_scale in sorted((255, *exposure.WHITE_LEVELS.values()), reverse=True):
        level = level.masked_fill(peak < full_scale + 1, full_scale)
    return level.masked_fill(upper_decile <= 1.5, 1).maximum(white) if dtype.is_floating_point else level


def estimate_gains(samples: Tensor, clip_level: Tensor) -> Tensor:
    """Return `illuminant.estimate_gains` of N x 3 x h x w linear S0 `samples`, as N x 3 x 1 x 1."""
    is_near_clipped = functional.max_pool2d((samples >= clip_level).any(1, keepdim=True).float(), 3, 1, 1) > 0
    is_usable = (samples > 0).all(1, keepdim=True) & ~is_near_clipped
    log_channels = samples.where(is_usable, 1).log()
    log_brightness = log_channels.amin(1, keepdim=True)
    [limit] = compute_finite_percentiles(log_brightness.where(is_usable, math.nan), illuminant.BRIGHTNESS_PERCENTILE)
    weights = (illuminant.BRIGHTNESS_EXPONENT * (log_brightness - limit).clamp(max=0)).exp() * is_usable
    weights = weights / weights.sum((2, 3), keepdim=True).clamp(min=1e-20)
    log_ratios = log_channels - log_channels[:, 1:2]
    cast = (weights * log_ratios).sum((2, 3), keepdim=True)
    warmth = (cast[:, :1] - cast[:, 2:]) / 2
    greenness = -(cast[:, :1] + cast[:, 2:]) / 2
    excess = greenness - warmth.clamp(max=illuminant.MAX_BALANCED_GREENNESS).maximum(-warmth)
    strength = _compute_ramp(excess, illuminant.CAST_LEVELS[:2]) - _compute_ramp(excess, illuminant.CAST_LEVELS[2:])
    grayness = (-log_ratios.square().sum(1, keepdim=True) / (2 * illuminant.GRAY_TOLERANCE**2)).exp()
    strength = strength * (1 - _compute_ramp((weights * grayness).sum((2, 3), keepdim=True), illuminant.GRAY_FRACTIONS))
    gains = (-strength * cast).exp().clamp(max=illuminant.MAX_AUTOMATIC_GAIN)
    return gains / gains.amin(1, keepdim=True)


def _scale_channels(images: Tensor, gains: Sequence[float]) -> Tensor:
    return torch.stack([images[:, index] * gain for index, gain in enumerate(gains)], 1)


def normalize_s0(images: Tensor, encoding: str | None, gains: Gains | None) -> Tensor:
    """Return `normalize_intensity` of N x C x H x W S0 `images` with `gains`, which are automatic if they are None."""
    if images.shape[1] == 1 or gains == UNIT_GAINS or (gains is None and encoding != "linear"):
        return normalize_intensity(images, encoding)
    if gains and encoding != "linear":
        encoded_gains = [gain ** (1 / exposure.GAMMA) for gain in gains]
        return _scale_channels(normalize_intensity(images, encoding), encoded_gains).clamp(max=1)
    values = images.float()
    samples = torch_ops.subsample_image(values)
    clip_level = CLIP_FRACTION * _estimate_saturation_level(samples, images.dtype)
    ones = torch.ones_like(samples[:, :, :1, :1])
    factors = _scale_channels(ones, gains) if gains else estimate_gains(samples, clip_level)
    [white] = compute_finite_percentiles(samples * factors, exposure.WHITE_PERCENTILE)
    is_unchanged = (factors == 1).all(1, keepdim=True)
    return encode_linear_images(values * factors, white.where(is_unchanged, white.minimum(clip_level)))
