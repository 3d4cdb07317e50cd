"""Reference PyTorch implementation of the exposure, grid and color operations.

Images are N x C x H x W float32 tensors of gray levels in [0, 255], and per-frame statistics are N x K x 1 x 1. Each
function matches the CPU function of the same name in `fusion.ops`, including its rounding to 8 bits. None of them
synchronizes with the host. `is_8_bit=False` matches the CPU function on a float32 image, which it does not round.

All of them can be traced for ONNX with a dynamic size. See `torch_sizes`.
"""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from fusion.ops import color, exposure
from fusion.ops.torch_sizes import Size, divide_size, get_cell_size, get_sample_step, get_window_size, halve_size


def quantize_image(image: Tensor, half_up: bool = False) -> Tensor:
    """Return `image` rounded to integers in [0, 255], with a straight-through gradient.

    Ties round to even or, with `half_up`, upward as in OpenCV's fixed-point arithmetic.
    """
    values = image.detach()
    rounded = (values + 0.5).floor_() if half_up else values.round()
    return (rounded + (image - values) if image.requires_grad else rounded).clamp_(0, 255)


def compute_differences(values: Tensor) -> Tensor:
    """Return `values.diff()`, for which ONNX has no operator."""
    return values[..., 1:] - values[..., :-1]


def _reflect_indices(positions: Tensor, size: Size) -> Tensor:
    """Return the index in an axis of `size` that OpenCV's BORDER_REFLECT_101 gives each of `positions`."""
    period = (torch.zeros_like(positions) + 2 * (size - 1)).clamp(min=1)
    return size - 1 - (positions.abs() % period - (size - 1)).abs()


def pad_reflect(image: Tensor, radius: int) -> Tensor:
    """Return `image` padded by `radius` pixels like OpenCV's BORDER_REFLECT_101. `radius` may exceed its sides."""
    offsets = torch.arange(radius, device=image.device)
    for axis in (2, 3):
        size = image.shape[axis]
        before = image.index_select(axis, _reflect_indices(offsets - radius, size))
        after = image.index_select(axis, _reflect_indices(offsets + size, size))
        image = torch.cat([before, image, after], axis)
    return image


def convolve_binomial_3x3(padded: Tensor) -> Tensor:
    """Return the 3 x 3 binomial blur of an image that is already padded by one pixel."""
    rows = (padded[..., 2:] + padded[..., :-2]).add(padded[..., 1:-1], alpha=2)
    return (rows[..., 2:, :] + rows[..., :-2, :]).add(rows[..., 1:-1, :], alpha=2) / 16


def blur_binomial_5x5(image: Tensor) -> Tensor:
    """Return the unrounded 5 x 5 binomial blur of `image`, with a reflected border."""
    image = pad_reflect(image, 2)
    for axis in (2, 3):
        taps = [image.narrow(axis, start, image.shape[axis] - 4) for start in range(5)]
        image = (taps[0] + taps[4]).add_(taps[1] + taps[3], alpha=4).add_(taps[2], alpha=6)
    return image / 256


def halve_maps(maps: Tensor) -> Tensor:
    """Return the mean of each 2 x 2 block, including the partial blocks of odd sides."""
    return F.avg_pool2d(maps, 2, ceil_mode=True, count_include_pad=False)


def _downsample_by_two(image: Tensor) -> Tensor:
    """Return the rounded mean of each 2 x 2 block. Odd sides are rounded half to even, as by `cv2.resize`."""
    height, width = image.shape[2:]
    return quantize_image(halve_maps(image), half_up=True)[..., : halve_size(height), : halve_size(width)]


def _resize_by_area(image: Tensor, shape: tuple[Size, Size]) -> Tensor:
    """Return `image` reduced to `shape`, with each input pixel weighted by its overlap with the output pixel."""
    for output_size in shape[::-1]:
        input_size = image.shape[3]
        boundaries = torch.arange(output_size + 1, device=image.device).float() * input_size / output_size
        starts = torch.arange(input_size, device=image.device).float()
        overlaps = compute_differences((boundaries - starts[:, None]).clamp(0, 1))
        with torch.autocast("cuda" if image.is_cuda else "cpu", enabled=False):
            image = (image @ (overlaps * output_size / input_size)).transpose(2, 3)
    return quantize_image(image)


def _average_traced_cells(image: Tensor, cell_size: Size, is_8_bit: bool) -> Tensor:
    """Return the means of whole cells whose size is traced. ONNX's pooling operators take only constant sizes.

    The number of halvings is dynamic too, so their mean rounding error, 1/8 each, replaces them.
    """
    batch_size, channel_count, height, width = image.shape
    rows = image.reshape(-1, cell_size, width).mean(1)
    means = rows.reshape(-1, cell_size).mean(1).reshape(batch_size, channel_count, height // cell_size, -1)
    if not is_8_bit:
        return means
    halving_count = (cell_size % (2 ** torch.arange(1, 4, device=image.device)) == 0).float().sum()
    return quantize_image(means + halving_count / 8)


def compute_cell_means(image: Tensor, is_8_bit: bool = True) -> Tensor:
    """Return the mean of each grid cell, N x C x h x w. Partial cells are filled by mirroring the image."""
    cell_size = get_cell_size(image)
    for axis in (2, 3):
        size = image.shape[axis]
        padding = divide_size(size, cell_size) * cell_size - size
        if torch.jit.is_tracing() or padding:
            indices = (size - 1 - torch.arange(padding, device=image.device)).clamp(min=0)
            image = torch.cat([image, image.index_select(axis, indices)], axis)
    if torch.jit.is_tracing():
        return _average_traced_cells(image, cell_size, is_8_bit)
    if not is_8_bit:
        return F.avg_pool2d(image, cell_size)
    while cell_size % 2 == 0:
        image = quantize_image(F.avg_pool2d(image, 2), half_up=True)
        cell_size //= 2
    return quantize_image(F.avg_pool2d(image, cell_size))


def compute_edge_means(blurred: Tensor) -> Tensor:
    """Return each cell's mean 3 x 3 morphological gradient of `blurred` at half resolution, N x C x h x w."""
    cell_size = get_cell_size(blurred)
    grid_shape = divide_size(blurred.shape[2], cell_size), divide_size(blurred.shape[3], cell_size)
    half = _downsample_by_two(blurred)
    return _resize_by_area(F.max_pool2d(half, 3, 1, 1) + F.max_pool2d(-half, 3, 1, 1), grid_shape)


def compute_local_mean(cells: Tensor, fraction: float = 1 / 8) -> Tensor:
    """Return `cells` box-filtered twice, with a window of about `fraction` of the shorter side."""
    window_size = get_window_size(cells, fraction)
    offsets = torch.arange(window_size, device=cells.device) - window_size // 2
    for _ in range(2):
        size = cells.shape[2]
        windows = _reflect_indices(torch.arange(size, device=cells.device)[:, None] + offsets, size)
        cells = cells[:, :, windows].mean(3)[:, :, windows].mean(3).transpose(2, 3)
    return cells


def upsample_cells(cells: Tensor, cell_size: Size, shape: tuple[int, ...]) -> Tensor:
    """Return `cells` upsampled bilinearly by a factor of `cell_size`, and cropped to `shape[-2:]`."""
    size = cells.shape[2] * cell_size, cells.shape[3] * cell_size
    return F.interpolate(cells, size, mode="bilinear")[..., : shape[-2], : shape[-1]]


def is_gray(image: Tensor) -> bool:
    """Return whether N x C x H x W `image` has one channel, as a constant that tracing does not warn about."""
    return len(image.unbind(1)) == 1


def _compute_luma(rgb: Tensor) -> Tensor:
    """Return the unrounded BT.601 luma, N x 1 x H x W."""
    red, green, blue = rgb.split(1, dim=1)
    red_weight, green_weight, blue_weight = color.RGB_TO_YCBCR[0]
    return (red * red_weight).add_(green, alpha=green_weight).add_(blue, alpha=blue_weight)


def rgb_to_gray(image: Tensor) -> Tensor:
    """Return the rounded BT.601 luma, N x 1 x H x W. A gray image is returned unchanged."""
    return image if is_gray(image) else quantize_image(_compute_luma(image))


def subsample_image(image: Tensor) -> Tensor:
    """Return the evenly spaced pixels from which statistics are estimated, detached from the autograd graph."""
    step = get_sample_step(image)
    for axis in (2, 3):
        indices = torch.arange(divide_size(image.shape[axis], step), device=image.device) * step
        image = image.detach().index_select(axis, indices)
    return image


def compute_histogram(levels: Tensor, counts: Tensor) -> Tensor:
    """Return the sum of `counts` for each of the 256 whole gray `levels`. Both are B x M, and the result is B x 256."""
    return counts.new_zeros(counts.shape[0], 256).scatter_add(1, levels.long(), counts)


def _compute_sample_histogram(image: Tensor) -> Tensor:
    """Return the N x 256 histogram of the HSV value over `subsample_image(image)`."""
    values = subsample_image(image).amax(1).flatten(1)
    return compute_histogram(values, torch.ones_like(values))


def find_ranked_level(histogram: Tensor, rank: Tensor) -> Tensor:
    """Return the gray level at index `rank`, ... x 1, of the sorted values whose `histogram` is ... x 256."""
    return (histogram.cumsum(histogram.ndim - 1) <= rank).float().sum(-1, keepdim=True)


def compute_percentiles(image: Tensor, *percentiles: float) -> list[Tensor]:
    """Return an N x 1 x 1 x 1 tensor for each of `percentiles`, in [0, 100], of a plane of whole gray levels."""
    histogram = _compute_sample_histogram(image)[:, None, None]
    last_rank = histogram.sum(3, keepdim=True) - 1
    return [find_ranked_level(histogram, (percentile / 100 * last_rank).round()) for percentile in percentiles]


def estimate_gain(visible: Tensor) -> Tensor:
    """Return the gain in [1, MAX_VISIBLE_GAIN] that brings each image's mean value to TARGET_MEAN, N x 1 x 1 x 1."""
    histogram = _compute_sample_histogram(visible)
    # The tables are computed on the device, because a copy from the host would synchronize.
    levels = torch.arange(256, dtype=torch.float32, device=visible.device)
    gain_count = len(exposure.GAINS)
    gains = (levels[:gain_count] * (math.log(exposure.MAX_VISIBLE_GAIN) / (gain_count - 1))).exp()
    factors = exposure.compute_gain_factor(levels, exposure.compute_curve_steepness(gains[:, None]))
    means = (histogram[:, None] * (factors * levels / 255)).sum(2) / histogram.sum(1, keepdim=True)
    # The means increase with the gain, so this sum interpolates the gain at TARGET_MEAN linearly.
    intervals = compute_differences(means).clamp(min=1e-9)
    interval_fractions = ((exposure.TARGET_MEAN - means[:, :-1]) / intervals).clamp(0, 1)
    gain = 1 + (interval_fractions * compute_differences(gains)).sum(1)
    darkness = ((exposure.DAYLIGHT_MEAN - means[:, 0]) / exposure.TRANSITION_WIDTH).clamp(0, 1)
    return (gain**darkness)[:, None, None, None]


def _compute_gain_factors(image: Tensor, gain: Tensor) -> Tensor:
    """Return each pixel's multiplier, N x 1 x H x W. It depends on the largest channel, to stay within the gamut."""
    return exposure.compute_gain_factor(image.amax(1, keepdim=True), exposure.compute_curve_steepness(gain))


def apply_gain(image: Tensor, gain: Tensor) -> Tensor:
    """Return all channels of `image` after the tone curve whose slope at black is `gain`."""
    return quantize_image(image * _compute_gain_factors(image, gain))


def enhance_luma(visible: Tensor, gain: Tensor, is_8_bit: bool = True) -> Tensor:
    """Return the luma of `visible` after the tone curve whose slope at black is `gain`, N x 1 x H x W."""
    luma = rgb_to_gray(visible) if is_8_bit or is_gray(visible) else _compute_luma(visible)
    return quantize_image(luma * _compute_gain_factors(visible, gain))


def estimate_thermal_range(thermal: Tensor) -> Tensor:
    """Return the gray levels that become black and white, N x 2 x 1 x 1, at least 255 / MAX_THERMAL_GAIN apart."""
    low, high = compute_percentiles(thermal, *exposure.THERMAL_PERCENTILES)
    return torch.cat([low, high.maximum(low + 255 / exposure.MAX_THERMAL_GAIN)], 1)


def rescale_to_uint8(image: Tensor, black: Tensor, white: Tensor) -> Tensor:
    """Return `image` with [`black`, `white`] mapped to the integers in [0, 255]. The dtype stays float32."""
    # At the maximum thermal gain every odd level is a tie. The CPU function has the same order of operations.
    return quantize_image((image - black) * (white - black).reciprocal() * 255)


def _compute_masked_median(values: Tensor, mask: Tensor) -> Tensor:
    """Return the median of N x C x M `values` where the N x 1 x M `mask` is true, N x C x 1."""
    ordered = values.masked_fill(~mask, math.inf).sort().values
    count = mask.sum(2, keepdim=True).expand(-1, values.shape[1], -1)
    return (ordered.gather(2, (count - 1) // 2) + ordered.gather(2, count // 2)) / 2


def estimate_cast(image: Tensor, is_8_bit: bool = True) -> Tensor:
    """Return the median chroma per unit of luma in the brighter half of the cells, N x 3 x 1 x 1. It is 0 for gray."""
    if is_gray(image):
        return image.new_zeros(image.shape[0], 3, 1, 1)
    cells = compute_cell_means(image.detach(), is_8_bit).flatten(2)
    luma = _compute_luma(cells) + 1
    is_bright = luma >= _compute_masked_median(luma, torch.ones_like(luma, dtype=torch.bool))
    cast = _compute_masked_median((cells + 1) / luma, is_bright)[..., None]
    return cast - _compute_luma(cast)


def remove_cast(image: Tensor, cast: Tensor, is_8_bit: bool = True) -> Tensor:
    """Return `image` without each pixel's chroma component along `cast`. A gray image is returned unchanged."""
    if is_gray(image):
        return image
    luma = _compute_luma(image)
    projection = ((image - luma) * cast).sum(1, keepdim=True) / (cast.square().sum(1, keepdim=True) + 1e-4)
    corrected = image - projection.relu().minimum(color.MAX_CAST_FACTOR * luma) * cast
    return quantize_image(corrected) if is_8_bit else corrected.clamp(0, 255)


def compute_ambient_light(local_color: Tensor, limits: color.ColorLimits) -> Tensor:
    """Return the RGB offset, in gray levels, to add to a pixel before its hue and saturation are computed.

    The hue of a near-black pixel is noise, which a gain would amplify. The offset has the local mean color, dominates
    such a pixel, and is negligible for a bright one. It is gray where the whole neighborhood is near black.

    Args:
        local_color: N x 3 x h x w local mean colors on 0..255. The result has its shape.
        limits: the level and the cutoff of the offset.
    """
    value = local_color.amax(1, keepdim=True) + 0.01
    strength = limits.ambient_level * (1 - value / limits.ambient_cutoff).clip(0, 1) ** 2 + 0.01
    confidence = value * value / (value * value + color.NEUTRAL_AMBIENT_LEVEL**2)
    return strength * (1 - confidence + confidence / value * local_color)


def restore_color(
    image: Tensor,
    fused_luma: Tensor,
    source_luma: Tensor,
    limits: color.ColorLimits = color.DEFAULT_COLOR_LIMITS,
    is_8_bit: bool = True,
    warmth: color.Warmth | None = None,
) -> Tensor:
    """Return `fused_luma` with the hue and saturation of `image`, as `ColorRestorer.restore_color` does.

    Args:
        image: N x C x H x W, gray or RGB.
        fused_luma: N x 1 x H x W.
        source_luma: N x 1 x H x W, the luma of `image` as it was blended. Luma far above it is added as gray.
        limits: the limits on the result's chroma.
        is_8_bit: whether `image` is quantized.
        warmth: N x 1 x H x W and N x 1 x h x w tensors, or None if no pixel is warm.

    Returns:
        N x C x H x W gray levels.
    """
    if is_gray(image):
        return fused_luma
    local_color = blur_binomial_5x5(compute_cell_means(image, is_8_bit))
    ambient_light = compute_ambient_light(local_color, limits)
    rgb = image + upsample_cells(ambient_light, get_cell_size(image), image.shape)
    luma = _compute_luma(rgb)
    colored_luma = fused_luma.minimum(quantize_image(limits.max_colored_gain * source_luma + limits.colored_margin))
    value = rgb.amax(1, keepdim=True)
    max_gamut_gain = (color.MAX_OUTPUT_LEVEL - fused_luma).relu() / (value - luma + 1e-3)
    green_excess = value - rgb[:, ::2].amax(1, keepdim=True)
    chroma = (value - rgb.amin(1, keepdim=True)) * limits.chroma_compression + green_excess * limits.green_compression
    added_chroma = (colored_luma - luma).relu() * chroma
    numerator, denominator = colored_luma + added_chroma, luma + added_chroma
    if warmth is not None:
        threshold = upsample_cells(warmth.threshold, get_cell_size(image), image.shape)
        warm_weight = (warmth.thermal - threshold).relu() * green_excess * limits.warm_green_compression
        numerator = numerator.addcmul(warm_weight, _compute_luma(image).minimum(colored_luma))
        denominator = denominator.addcmul(warm_weight, luma)
    gain = (numerator / denominator).minimum(max_gamut_gain)
    return quantize_image((fused_luma - gain * luma).addcmul(gain, rgb))
