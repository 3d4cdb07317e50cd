"""Reference PyTorch implementation of `fusion.ops.denoise`, with the tensor conventions of `torch_ops`."""

from collections.abc import Callable
from operator import call
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from fusion.ops import denoise
from fusion.ops.torch_ops import (
    blur_binomial_5x5,
    compute_differences,
    compute_histogram,
    convolve_binomial_3x3,
    find_ranked_level,
    pad_reflect,
    quantize_image,
    upsample_cells,
)


class _Band(NamedTuple):
    """One level of a Laplacian pyramid."""

    detail: Tensor
    amplitude: Tensor
    """The local mean of `abs(detail)`, at half resolution."""


def _downsample_pyramid(image: Tensor) -> Tensor:
    """Return `cv2.pyrDown` of a float image."""
    return blur_binomial_5x5(image)[..., ::2, ::2]


def _downsample_quantized(image: Tensor) -> Tensor:
    """Return `cv2.pyrDown` of an 8-bit image."""
    return quantize_image(_downsample_pyramid(image), half_up=True)


def _upsample_pyramid(image: Tensor, shape: torch.Size, reflect_start: bool = False) -> Tensor:
    """Return `image` enlarged by two with the kernel of `cv2.pyrUp`, and cropped to the sides in `shape`.

    The border is replicated. With `reflect_start`, the top and left borders are reflected instead, as in OpenCV.
    """
    for axis in (2, 3):
        size = image.shape[axis]
        preceding = torch.cat([image.narrow(axis, int(reflect_start), 1), image.narrow(axis, 0, size - 1)], axis)
        following = torch.cat([image.narrow(axis, 1, size - 1), image.narrow(axis, size - 1, 1)], axis)
        even = (preceding + 6 * image + following) / 8
        odd = (image + following) / 2
        image = torch.stack([even, odd], axis + 1).flatten(axis, axis + 1).narrow(axis, 0, shape[axis])
    return image


def _compute_bilinear_terms(image: Tensor, axis: int, size: int, shift: int) -> tuple[Tensor, Tensor]:
    """Return both terms of a linear reduction of `axis` to `size`, with 11-bit weights, shifted right by `shift`."""
    input_size = image.shape[axis]
    positions = (torch.arange(size, device=image.device).float() + 0.5) * (input_size / size) - 0.5
    indices = positions.long()
    upper_weights = ((positions - indices) * 2048).round().long().reshape(-1, *[1] * (3 - axis))
    lower = image.index_select(axis, indices) * (2048 - upper_weights)
    upper = image.index_select(axis, indices + (indices + 1 < input_size).long()) * upper_weights
    return lower // 2**shift, upper // 2**shift


def _resize_quantized(image: Tensor, shape: torch.Size) -> Tensor:
    """Return `cv2.resize` of an 8-bit image to the smaller sides in `shape`, in OpenCV's fixed-point arithmetic.

    Floating-point interpolation differs by one gray level in a tenth of the pixels, which changes the noise profile.
    """
    left, right = _compute_bilinear_terms(image.long(), 3, shape[3], shift=0)
    top, bottom = _compute_bilinear_terms((left + right) // 16, 2, shape[2], shift=16)
    return ((top + bottom + 2) // 4).float()


def _compute_band(fine: Tensor, coarse: Tensor) -> _Band:
    """Return the band between two consecutive levels of a Gaussian pyramid."""
    detail = fine - quantize_image(_upsample_pyramid(coarse, fine.shape, reflect_start=True), half_up=True)
    return _Band(detail, convolve_binomial_3x3(pad_reflect(_downsample_pyramid(detail.abs()), 1)))


def _compute_noise_samples(amplitude: Tensor, s0: Tensor) -> tuple[Tensor, Tensor]:
    """Return the 5 x 5 median of the finest band's quantized `amplitude`, and `s0`, both at 1/8 resolution."""
    reduced = quantize_image(_downsample_pyramid(_downsample_pyramid(amplitude.detach())) * denoise.AMPLITUDE_STEPS)
    windows = F.pad(reduced, (2, 2, 2, 2), mode="replicate")[..., None]
    for axis in (2, 3):
        windows = torch.cat([windows.narrow(axis, start, reduced.shape[axis]) for start in range(5)], 4)
    local_noise = windows.topk(13).values[..., 12]
    reduced_s0 = _downsample_quantized(_downsample_quantized(s0.detach()))
    return local_noise, _resize_quantized(reduced_s0, local_noise.shape)


def _select_lowest_samples(levels: Tensor, histogram: Tensor, counts: Tensor) -> Tensor:
    """Return N x G x M masks of the first N x G x 1 `counts` of N x 1 x M `levels` in a stable sort.

    `histogram` is that of `levels`, N x 1 x 256. It replaces the sort, whose length TensorRT limits.
    """
    boundary = find_ranked_level(histogram, counts)
    is_lower = (levels < boundary).float()
    is_tied = (levels == boundary).float()
    return is_lower + is_tied * (is_lower.sum(2, keepdim=True) + is_tied.cumsum(2) <= counts).float()


def _fit_noise_profile(local_noise: Tensor, intensity: Tensor) -> Tensor:
    """Return the noise profile, interpolated between the lower terciles of equal groups of similar `intensity`."""
    group_count = denoise.INTENSITY_GROUP_COUNT
    intensity = intensity.flatten(1)
    histogram = compute_histogram(intensity, torch.ones_like(intensity))[:, None]
    sample_count = histogram.sum(2, keepdim=True)
    levels = torch.arange(256, dtype=torch.float32, device=intensity.device)[:, None]
    # The first groups are larger by one. With fewer samples than groups, the last sample's group is repeated.
    group_indices = levels[:group_count].minimum(sample_count - 1)
    min_size = (sample_count / group_count).floor()
    remainder = sample_count - min_size * group_count
    starts, stops = (index * min_size + index.minimum(remainder) for index in (group_indices, group_indices + 1))
    before, through = (_select_lowest_samples(intensity[:, None], histogram, counts) for counts in (starts, stops))
    noise_levels = local_noise.flatten(2).expand_as(before)
    noise_histograms = compute_histogram(noise_levels.flatten(0, 1), (through - before).flatten(0, 1))
    knots = find_ranked_level(histogram, ((starts + stops) / 2).floor()).transpose(1, 2)
    values = find_ranked_level(noise_histograms.reshape(-1, group_count, 256), (stops - starts) / 3).transpose(1, 2)
    # Knots are integers and may coincide. The profile then steps at that level, as with `np.interp`.
    interval_fractions = (1 + (levels - knots[..., 1:]) / compute_differences(knots).clamp(min=1)).clamp(0, 1)
    profile = values[..., 0] + (interval_fractions * compute_differences(values)).sum(2)
    return denoise.NOISE_MARGIN * profile[..., None, None]


def denoise_dolp(
    dolp: Tensor, s0: Tensor, strength: float = 1, resolve_profile: Callable[[Callable[[], Tensor]], Tensor] = call
) -> Tensor:
    """Return `dolp` after Wiener shrinkage of the two finest bands of its Laplacian pyramid.

    Args:
        dolp: N x 1 x H x W gray levels.
        s0: N x 1 x H x W, the luma of S0.
        strength: 0 or more; 0 returns `dolp` unchanged.
        resolve_profile: returns the upper bound of the noise for each gray level of `s0`, N x 256 x 1 x 1, given the
            function that estimates it from these frames.
    """
    if strength == 0:
        return dolp
    half = _downsample_quantized(dolp)
    finest_band = _compute_band(dolp, half)
    second_band = _compute_band(half, _downsample_quantized(half))

    local_noise, intensity = _compute_noise_samples(finest_band.amplitude, s0)
    noise_profile = resolve_profile(lambda: _fit_noise_profile(local_noise, intensity))
    max_noise = noise_profile.flatten(1).gather(1, intensity.flatten(1).long()).reshape(intensity.shape)
    noise = F.avg_pool2d(pad_reflect(local_noise.minimum(max_noise), 1), 3, 1) / denoise.AMPLITUDE_STEPS

    speckle = torch.zeros_like(second_band.amplitude)
    for band, (threshold, fraction) in zip((second_band, finest_band), denoise.BAND_PARAMETERS, strict=True):
        band_noise = F.interpolate(noise * (threshold * max(1, strength)), band.amplitude.shape[2:], mode="bilinear")
        max_shrinkage = 1 - (1 - fraction) ** strength**2
        shrinkage = max_shrinkage * (band_noise / (band.amplitude + 0.1)).clamp(max=1) ** 4
        shape = band.detail.shape
        speckle = _upsample_pyramid(speckle, shape) + band.detail * upsample_cells(shrinkage, 2, shape)
    return quantize_image(dolp - speckle)
