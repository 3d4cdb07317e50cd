"""Differentiable filters and SSIM on N x H x W planes. No filter pads, so each result is smaller than its input."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from fusion.losses import _kernels

# The standard SSIM constants (Wang et al. 2004), for values in [0, 1].
SSIM_WINDOW_SIZE = 11
SSIM_SIGMA = 1.5
SSIM_C1 = 0.01**2
SSIM_C2 = 0.03**2


def _create_gaussian_taps(size: int, sigma: float, reference: Tensor) -> Tensor:
    """Return a normalized 1-D Gaussian kernel with the dtype and device of `reference`."""
    offsets = torch.arange(size, dtype=torch.float32, device=reference.device) - size // 2
    taps = torch.exp(-(offsets**2) / (2 * sigma**2))
    return (taps / taps.sum()).to(reference.dtype)


def apply_gaussian_blur(planes: Tensor, size: int, sigma: float) -> Tensor:
    """Return N x H x W `planes` blurred by a `size` x `size` Gaussian: N x (H - size + 1) x (W - size + 1)."""
    taps = _create_gaussian_taps(size, sigma, planes)[:, None]
    for _ in range(2):  # Each pass filters the columns and transposes the result.
        # Each column is a channel: on a CPU, a depthwise convolution is many times faster than a one-channel one.
        width = planes.shape[2]
        planes = F.conv2d(planes[:, :, None].permute(0, 3, 1, 2), taps.expand(width, 1, size, 1), groups=width)
        planes = planes[..., 0].contiguous()
    return planes


def compute_sobel(planes: Tensor) -> tuple[Tensor, Tensor]:
    """Return the Sobel derivatives of N x H x W `planes` along x and y, each N x (H - 2) x (W - 2).

    They are not normalized: a ramp of slope 1 gives 8.
    """
    dx = planes[..., 2:] - planes[..., :-2]
    dy = planes[..., 2:, :] - planes[..., :-2, :]
    return dx[..., 2:, :] + 2 * dx[..., 1:-1, :] + dx[..., :-2, :], dy[..., 2:] + 2 * dy[..., 1:-1] + dy[..., :-2]


def downsample_by_two(planes: Tensor) -> Tensor:
    """Return the mean of each 2 x 2 block of N x H x W `planes`: N x (H // 2) x (W // 2)."""
    return F.avg_pool2d(planes, 2)


def crop_center(planes: Tensor, reference: Tensor) -> Tensor:
    """Return the center of `planes`, with the height and width of `reference`, such as a filter's result."""
    height, width = reference.shape[-2:]
    top = (planes.shape[-2] - height) // 2
    left = (planes.shape[-1] - width) // 2
    return planes[..., top : top + height, left : left + width]


def compute_plane_means(planes: Tensor) -> Tensor:
    """Return the N means of N x H x W `planes`."""
    return planes.mean((-2, -1))


def _compute_local_moments(planes: Tensor, window_size: int) -> tuple[Tensor, Tensor]:
    """Return the mean and the variance in each Gaussian window."""
    mean = apply_gaussian_blur(planes, window_size, SSIM_SIGMA)
    return mean, (apply_gaussian_blur(planes * planes, window_size, SSIM_SIGMA) - mean * mean).clamp(min=0)


def compute_ssim_maps(
    fused: Tensor, *sources: Tensor, window_size: int = SSIM_WINDOW_SIZE, c1: float = SSIM_C1, c2: float = SSIM_C2
) -> list[tuple[Tensor, Tensor]]:
    """Return, for each source, its SSIM map against `fused` and its local variance.

    Args:
        fused, sources: N x H x W in [0, 1].
        window_size: the side of the Gaussian window. The maps are smaller than the planes by `window_size` - 1.
        c1, c2: the stabilizing constants of the luminance and the contrast-structure factors.
    """
    fused_mean, fused_variance = _compute_local_moments(fused, window_size)
    maps = []
    for source in sources:
        mean, variance = _compute_local_moments(source, window_size)
        mean_product = fused_mean * mean
        covariance = apply_gaussian_blur(fused * source, window_size, SSIM_SIGMA) - mean_product
        numerator = (2 * mean_product + c1) * (2 * covariance + c2)
        denominator = (fused_mean * fused_mean + (mean * mean + c1)) * (fused_variance + (variance + c2))
        maps.append((numerator / denominator, variance))
    return maps


def compute_weighted_ssim(
    fused: Tensor,
    first: Tensor,
    second: Tensor,
    window_size: int = SSIM_WINDOW_SIZE,
    min_variance: float = 1,
    c1: float = SSIM_C1,
    c2: float = SSIM_C2,
) -> Tensor:
    """Return the N mean SSIM values of `fused` against two sources, each weighted by its local variance.

    Args:
        fused, first, second: N x H x W in [0, 1].
        min_variance: the lower bound of the weights. At 1, the sources have equal weights.
        window_size, c1, c2: as in `compute_ssim_maps`.
    """
    if fused.is_cpu and not fused.requires_grad and fused.dtype == torch.float32:
        # The kernel is ten times faster and uses one core, which leaves the others for a concurrent fusion.
        taps = _create_gaussian_taps(window_size, SSIM_SIGMA, fused).numpy()
        constants = np.array([c1, c2, min_variance], np.float32)
        samples = torch.stack([fused, first, second], 1).numpy()
        return fused.new_tensor([_kernels.compute_weighted_ssim(planes, taps, constants) for planes in samples])
    (first_ssim, first_variance), (second_ssim, second_variance) = compute_ssim_maps(
        fused, first, second, window_size=window_size, c1=c1, c2=c2
    )
    first_weight = first_variance.clamp(min=min_variance)
    second_weight = second_variance.clamp(min=min_variance)
    return compute_plane_means(torch.lerp(second_ssim, first_ssim, first_weight / (first_weight + second_weight)))
