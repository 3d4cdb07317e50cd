"""Reference PyTorch implementation of input normalization, on N x C x H x W tensors, without host synchronization."""

import math

import torch
from torch import Tensor

from fusion.ops import exposure, torch_ops
from fusion.sensors import normalization


def compute_finite_percentiles(samples: Tensor, *percentiles: float) -> list[Tensor]:
    """Return an N x 1 x 1 x 1 tensor for each of `percentiles` of each image's finite `samples`; 0 if it has none."""
    values = samples.flatten(1)
    is_finite = values.isfinite()
    ordered = values.where(is_finite, math.inf).sort().values.nan_to_num(posinf=0)
    last_rank = (is_finite.sum(1, keepdim=True) - 1).clamp(min=0)
    ranks = [(percentile / 100 * last_rank).round().long() for percentile in percentiles]
    return [ordered.gather(1, rank)[..., None, None] for rank in ranks]


def estimate_dolp_range(levels: Tensor, is_8_bit: bool) -> Tensor:
    """Return `normalization.estimate_dolp_range` of gray `levels`, which are whole if `is_8_bit`, as N x 1 x 1 x 1."""
    if is_8_bit:
        [peak] = torch_ops.compute_percentiles(levels, normalization.DOLP_PERCENTILE)
    else:
        [peak] = compute_finite_percentiles(torch_ops.subsample_image(levels), normalization.DOLP_PERCENTILE)
    is_stretched = peak >= normalization.STRETCHED_DOLP_FRACTION * 255
    return peak.clamp(min=255 / normalization.MAX_DOLP_GAIN).masked_fill(is_stretched, 255)


def _estimate_value_range(values: Tensor) -> list[Tensor]:
    """Return `exposure.estimate_value_range` of each image."""
    if values.shape[2] > 4 * exposure.TELEMETRY_ROW_COUNT:
        values = values[:, :, exposure.TELEMETRY_ROW_COUNT : -exposure.TELEMETRY_ROW_COUNT]
    samples = torch_ops.subsample_image(values)
    minimum, maximum = compute_finite_percentiles(samples, 0, 100)
    interior = samples.where((samples > minimum) & (samples < maximum), math.nan)
    low, high = compute_finite_percentiles(interior, *exposure.THERMAL_PERCENTILES)
    for extreme, distance in ((minimum, low - minimum), (maximum, maximum - high)):
        samples = samples.masked_fill((samples == extreme) & (distance > high - low) & (high > low), math.nan)
    return compute_finite_percentiles(samples, *exposure.THERMAL_PERCENTILES)


def normalize_thermal_images(images: Tensor, black_hot: bool, thermal_range: tuple[float, float] | None) -> Tensor:
    """Return gray levels, counts or temperatures as white-hot float32, with the range to display on [0, 1].

    The range is `thermal_range`, or else all 8 bits of a uint8 image, or else each image's automatic range.
    """
    values = -images.float() if black_hot else images.float()
    if thermal_range is None and images.dtype != torch.uint8:
        black, white = _estimate_value_range(values)
        return (values - black) / (white - black).where(white > black, 1)
    low, high = thermal_range or (0, 255)
    return (values + high if black_hot else values - low) / (high - low)


def encode_linear_images(values: Tensor, white: Tensor) -> Tensor:
    """Return linear `values` with gamma, on [0, 1]. `white`, N x 1 x 1 x 1, is the value that becomes 1."""
    return (values / white.where(white != 0, 1)).clamp(0, 1) ** (1 / exposure.GAMMA)


def normalize_intensity(images: Tensor, encoding: str | None) -> Tensor:
    """Return visible or S0 images as display-encoded float32, with white at 1.

    `encoding` is one of `exposure.ENCODINGS`. If it names no bit depth, display-encoded images are uint8 or in [0, 1].
    """
    values = images.float()
    if encoding == "linear":
        [white] = compute_finite_percentiles(torch_ops.subsample_image(values), exposure.WHITE_PERCENTILE)
        return encode_linear_images(values, white)
    return values / (255 if images.dtype == torch.uint8 else exposure.WHITE_LEVELS.get(encoding or "", 1))
