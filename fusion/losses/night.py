"""The five terms of CDFFusion's fusion loss (its equation 13)."""

import torch
from torch import Tensor

from fusion.losses.filters import compute_plane_means, compute_sobel, compute_weighted_ssim

_SOBEL_GAIN = 8
"""The response of the Sobel operator to a ramp of slope 1."""


def _compute_gradient_magnitude(planes: Tensor) -> Tensor:
    dx, dy = compute_sobel(planes)
    return dx.abs() + dy.abs()


def compute_night_terms(fused: Tensor, enhanced: Tensor, thermal: Tensor) -> dict[str, Tensor]:
    """Return the unweighted loss terms, N values each, by the name of their loss weights. Sobel is not normalized.

    Args:
        fused: the fused luma, N x H x W in [0, 1], as are the other planes.
        enhanced: the enhanced visible luma. In the paper this is the reflectance.
        thermal: the normalized thermal image.
    """
    terms = {
        "visible": compute_plane_means((fused - enhanced).abs()),
        "infrared": compute_plane_means((fused - thermal).abs()),
        "auxiliary": compute_plane_means((fused - torch.maximum(enhanced, thermal)).abs()),
    }
    fused_gradient, *source_gradients = map(_compute_gradient_magnitude, (fused, enhanced, thermal))
    return terms | {
        "gradient": compute_plane_means((fused_gradient - torch.maximum(*source_gradients)).abs()),
        "ssim": 1 - compute_weighted_ssim(fused, enhanced, thermal),
    }


def compute_cdffusion_terms(fused: Tensor, reflectance: Tensor, thermal: Tensor) -> dict[str, Tensor]:
    """Return `compute_night_terms` with `gradient` in levels per pixel. The larger term would oversharpen CDFFusion."""
    terms = compute_night_terms(fused, reflectance, thermal)
    return terms | {"gradient": terms["gradient"] / _SOBEL_GAIN}
