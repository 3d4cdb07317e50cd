"""The two terms of SGPF-GAN's content loss (its section 3.4). All planes are N x H x W in [0, 1]."""

import torch
from torch import Tensor

from fusion.losses.filters import compute_plane_means, compute_weighted_ssim

_SSIM_WINDOW_SIZES = (3, 5, 7, 9, 11)
_MIN_VARIANCE = 1e-4
_PAPER_C1 = 2e-4
_PAPER_C2 = 8e-4


def compute_multiscale_ssim_loss(fused: Tensor, s0: Tensor, dolp: Tensor, **ssim_constants: float) -> Tensor:
    """Return N values of 1 - SSIM, averaged over five window sizes, with each source weighted by its local variance.

    `ssim_constants` are `c1` and `c2` of `compute_weighted_ssim`.
    """
    ssim_values = [
        compute_weighted_ssim(fused, s0, dolp, window_size, _MIN_VARIANCE, **ssim_constants)
        for window_size in _SSIM_WINDOW_SIZES
    ]
    return 1 - torch.stack(ssim_values).mean(0)


def _compute_content_terms(
    fused: Tensor, s0: Tensor, dolp: Tensor, weight_map: Tensor, dolp_weight: Tensor | float, **ssim_constants: float
) -> dict[str, Tensor]:
    dolp_error = compute_plane_means(weight_map * (fused - dolp).square())
    return {
        "ssim": compute_multiscale_ssim_loss(fused, s0, dolp, **ssim_constants),
        "intensity": compute_plane_means((1 - weight_map) * (fused - s0).square()) + dolp_weight * dolp_error,
        "dolp": dolp_error,
    }


def compute_fast_terms(fused: Tensor, s0: Tensor, dolp: Tensor, dolp_weight: Tensor | float) -> dict[str, Tensor]:
    """Return the fast model's loss terms, N values each, by the name of their loss weights.

    The weight map M is DoLP's fraction of the two sources' energy at each pixel. The "dolp" term is the part of the
    "intensity" term that `dolp_weight` (a number, or N values) multiplies.
    """
    return _compute_content_terms(fused, s0, dolp, dolp * dolp / (dolp * dolp + s0 * s0 + 1e-3), dolp_weight)


def compute_paper_terms(
    fused: Tensor, s0: Tensor, dolp: Tensor, weight_map: Tensor, dolp_weight: Tensor | float
) -> dict[str, Tensor]:
    """Return the terms of `compute_fast_terms` as SGPF-GAN defines them, with PIQD's `weight_map` as M.

    SSIM has the paper's constants, and the squared errors are scaled to [-1, 1], the generator's range.
    """
    terms = _compute_content_terms(fused, s0, dolp, weight_map, dolp_weight, c1=_PAPER_C1, c2=_PAPER_C2)
    return terms | {"intensity": 4 * terms["intensity"], "dolp": 4 * terms["dolp"]}


def compute_structure_loss(fused: Tensor, s0: Tensor, dolp: Tensor) -> Tensor:
    """Return the "ssim" term of `compute_paper_terms` without SSIM's luminance factor, which a large `c1` makes 1."""
    return compute_multiscale_ssim_loss(fused, s0, dolp, c1=1e6, c2=_PAPER_C2)
