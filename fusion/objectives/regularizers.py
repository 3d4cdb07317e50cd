"""Loss terms that suppress artifacts at any loss weights. Images are N x H x W in [0, 1], and losses have shape N."""

import torch
import torch.nn.functional as F
from torch import Tensor

from fusion.losses.filters import (
    SSIM_C2,
    apply_gaussian_blur,
    compute_plane_means,
    compute_sobel,
    crop_center,
    downsample_by_two,
)
from fusion.models.fast.layers import KNEE, PLANE_COUNT, SHOULDER


def _compute_gradients(images: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Return the Sobel derivatives along x and y, and their magnitude."""
    dx, dy = compute_sobel(images)
    return dx, dy, (dx * dx + dy * dy + 1e-5).sqrt()


def _compute_laplacian(images: Tensor) -> Tensor:
    center = images[:, 1:-1, 1:-1]
    return 4 * center - images[:, 2:, 1:-1] - images[:, :-2, 1:-1] - images[:, 1:-1, 2:] - images[:, 1:-1, :-2]


def _compute_signal_weight(pixel_weight: Tensor, magnitude: Tensor, noise_level: float) -> Tensor:
    """Return `pixel_weight` times a ramp from 0 at a `magnitude` of `noise_level` to 1 at twice that."""
    return crop_center(pixel_weight, magnitude) * (magnitude / noise_level - 1).clamp(0, 1)


def compute_clipping_loss(blended: Tensor) -> Tensor:
    """Return the mean excess of `blended`, before highlight compression, above mid-shoulder or below 0.02."""
    return compute_plane_means((blended - (KNEE + SHOULDER / 2)).relu() + (0.02 - blended).relu())


def compute_halo_loss(planes: Tensor, coefficients: Tensor, cell_size: int) -> Tensor:
    """Return the squared shading that differences between adjacent cells' coefficients introduce.

    Args:
        planes: The N x P x H x W source planes.
        coefficients: The N x (P + 1) x h x w blend coefficients and offset.
        cell_size: The side of a grid cell, in pixels.
    """
    cell_means = F.pad(F.avg_pool2d(planes, cell_size), (0, 0, 0, 0, 0, 1), value=1)
    total = torch.zeros_like(cell_means[:, 0, 0, 0])
    for axis in (2, 3):
        differences = coefficients.diff(dim=axis)
        length = cell_means.shape[axis] - 1
        for start in (0, 1):
            total = total + compute_plane_means((differences * cell_means.narrow(axis, start, length)).sum(1).square())
    return total + 0.02 * sum(
        compute_plane_means(coefficients[:, :PLANE_COUNT].diff(dim=axis).square().sum(1)) for axis in (2, 3)
    )


def compute_edge_loss(fused: Tensor, source: Tensor, gain: Tensor, pixel_weight: Tensor, noise_level: float) -> Tensor:
    """Return the mean deficit of the gradient of `fused`, projected on that of `source`, below `gain` times it.

    `pixel_weight` scales each pixel's deficit. Source gradients below `noise_level` are ignored.
    """
    fused_dx, fused_dy = compute_sobel(fused)
    source_dx, source_dy, magnitude = _compute_gradients(source)
    target = magnitude * crop_center(gain, magnitude)
    deficit = (target - (fused_dx * source_dx + fused_dy * source_dy) / magnitude).relu()
    return compute_plane_means(deficit * _compute_signal_weight(pixel_weight, magnitude, noise_level))


def compute_texture_loss(
    fused: Tensor, source: Tensor, gain: float, pixel_weight: Tensor, noise_level: float
) -> Tensor:
    """Return the equivalent of `compute_edge_loss` for the Laplacian, which responds to pixel-scale texture."""
    source_laplacian = _compute_laplacian(source)
    magnitude = source_laplacian.abs()
    deficit = (gain * magnitude - _compute_laplacian(fused) * source_laplacian.sign()).relu()
    return compute_plane_means(deficit * _compute_signal_weight(pixel_weight, magnitude, noise_level))


def compute_edge_fidelity_losses(fused: Tensor, *sources: Tensor, steepness: float = 10) -> tuple[Tensor, Tensor]:
    """Return differentiable forms of 1 - Qabf (lost edges) and of Nabf (edges stronger than in all `sources`).

    `steepness` is the slope of the first one's sigmoid of the edge strength ratio; Qabf's own is 15. The second one is
    normalized over the batch, because the metric weights a crop by the strength of its edges.
    """
    fused_dx, fused_dy, fused_magnitude = _compute_gradients(fused)
    source_gradients = [_compute_gradients(source) for source in sources]
    magnitudes = torch.stack([magnitude for *_, magnitude in source_gradients])
    max_magnitude = magnitudes.amax(0)
    artifact_mask = torch.sigmoid(12 * (fused_magnitude / max_magnitude - 1))
    lost_edges = added_edges = torch.zeros_like(fused_magnitude)
    for dx, dy, magnitude in source_gradients:
        ratio = torch.minimum(magnitude, fused_magnitude) / torch.maximum(magnitude, fused_magnitude)
        squared_cosine = ((fused_dx * dx + fused_dy * dy) / (fused_magnitude * magnitude)).square()
        preservation = torch.sigmoid(steepness * (ratio - 0.5))
        tolerance = torch.sigmoid(14 * (ratio - 0.45))
        lost_edges = lost_edges + magnitude * (1 - preservation * squared_cosine * squared_cosine)
        added_edges = added_edges + magnitude * magnitude.sqrt() * artifact_mask * (1 - tolerance * squared_cosine)
    total_magnitude = magnitudes.sum(0)
    qabf_loss = compute_plane_means(lost_edges) / (compute_plane_means(total_magnitude) + 0.05)
    nabf_loss = compute_plane_means(added_edges) / ((total_magnitude * max_magnitude.sqrt()).mean() + 0.02)
    return qabf_loss, nabf_loss


def _compute_window_covariance(first: Tensor, second: Tensor) -> Tensor:
    """Return the covariance in windows of 6 x 6 pixels, at a stride of 3."""
    product, first_mean, second_mean = (F.avg_pool2d(each, 6, 3) for each in (first * second, first, second))
    return product - first_mean * second_mean


def compute_structure_loss(fused: Tensor, first: Tensor, second: Tensor) -> Tensor:
    """Return 1 - the structural similarity of `fused` to the locally stronger source, at full and at half size.

    It approximates MEF-SSIM (Ma et al. 2015), and penalizes added contrast as well as lost contrast.
    """
    total = torch.zeros_like(fused[:, 0, 0])
    for _ in range(2):
        first_variance = _compute_window_covariance(first, first).clamp(min=1e-7)
        second_variance = _compute_window_covariance(second, second).clamp(min=1e-7)
        first_weight = first_variance / (first_variance + second_variance)
        second_weight = 1 - first_weight
        mixed_variance = first_weight**2 * first_variance + second_weight**2 * second_variance
        mixed_variance += 2 * first_weight * second_weight * _compute_window_covariance(first, second)
        target_variance = torch.maximum(first_variance, second_variance)
        covariance = first_weight * _compute_window_covariance(first, fused)
        covariance = covariance + second_weight * _compute_window_covariance(second, fused)
        covariance = covariance * (target_variance / mixed_variance.clamp(min=target_variance / 16)).sqrt()
        variance_sum = target_variance + _compute_window_covariance(fused, fused)
        total = total + 1 - compute_plane_means((2 * covariance + SSIM_C2) / (variance_sum + SSIM_C2))
        fused, first, second = map(downsample_by_two, (fused, first, second))
    return total / 2


def compute_grain_loss(fused: Tensor, pixel_weight: Tensor) -> Tensor:
    """Return the Laplacian magnitude under `pixel_weight`. It saturates, to penalize noise more than texture."""
    magnitude = _compute_laplacian(fused).abs()
    return compute_plane_means(magnitude / (1 + 10 * magnitude) * crop_center(pixel_weight, magnitude))


def extract_blotches(downsampled: Tensor) -> Tensor:
    """Return the band of N x H x W half-resolution planes that holds blotches of 2 to 8 full-resolution pixels."""
    lowpass = apply_gaussian_blur(downsampled, 7, 1.5)
    return crop_center(downsampled, lowpass) - lowpass


def compute_compressed_mean(amplitude: Tensor, knee: float, mask: Tensor) -> Tensor:
    """Return the means of half-resolution `amplitude` under the full-resolution `mask`.

    It is logarithmic above `knee`, so that strong real detail costs little more than faint noise.
    """
    return knee * compute_plane_means(torch.log1p(amplitude / knee) * crop_center(downsample_by_two(mask), amplitude))
