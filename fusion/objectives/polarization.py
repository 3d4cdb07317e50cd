"""The loss of the polarization blend networks: SGPF-GAN's content terms, and additional terms with fixed weights."""

from collections.abc import Mapping
from functools import partial

import torch
from torch import Tensor

from fusion.losses.filters import compute_plane_means, downsample_by_two
from fusion.losses.polarization import compute_fast_terms
from fusion.objectives import regularizers
from fusion.objectives.objective import Losses, Objective, TargetBatch
from fusion.objectives.polarization_targets import compute_fast_targets, compute_quality_targets
from fusion.parameters import get_default_values
from fusion.tasks.polarization.spec import LOSS_WEIGHTS

_SHARED_WEIGHTS = {"shine": 1.5, "detail": 0.9, "nabf": 1}
_FAST_WEIGHTS = _SHARED_WEIGHTS | {"tone": 100, "scene": 8, "qabf": 9, "speckle": 400, "structure": 6}
_QUALITY_WEIGHTS = _SHARED_WEIGHTS | {"tone": 260, "scene": 13, "qabf": 11, "mottle": 1300, "structure": 26}
"""The weights of each model's additional terms. Their names are stored in configs and logs."""


def _scale_gradient(planes: Tensor, factor: Tensor) -> Tensor:
    """Return the values of `planes`, with each pixel's gradient multiplied by `factor`."""
    return torch.lerp(planes.detach(), planes, factor)


def _compute_losses(
    fused: Tensor, targets: TargetBatch, loss_weights: Tensor, fixed_weights: Mapping[str, float], attenuation: float
) -> Losses:
    """Return each term and the weighted `total`, of shape N.

    Args:
        fused: The N x H x W fused luminance in [0, 1].
        targets: The targets, whole or cropped.
        loss_weights: N x 3, in the order of `LOSS_WEIGHTS`.
        fixed_weights: The weights of the additional terms, by name.
        attenuation: Those terms are divided by 1 + this times the relative excess of `ssim` and `intensity` over their
            defaults. Higher `fixed_weights` require a higher value, or the sliders have little effect.
    """
    s0, smoothed_s0, dolp, smoothed_dolp, _ = targets["planes"].unbind(1)
    ssim_weight, intensity_weight, dolp_weight = loss_weights.unbind(1)
    paper_terms = compute_fast_terms(fused, s0, dolp, dolp_weight)
    default_weights = loss_weights.new_tensor(get_default_values(LOSS_WEIGHTS))
    ssim_ratio, intensity_ratio, dolp_ratio = (loss_weights / default_weights).unbind(1)

    # Each additional term scales with the related loss weight, which would otherwise have little effect below default.
    target = s0 + targets["dolp_offset"] * (dolp_ratio**0.5).clamp(max=1.8)[:, None, None]
    downsampled = downsample_by_two(fused)
    residual = fused - torch.maximum(target, 0.6 * s0).clamp(max=0.96)
    ones = torch.ones_like(downsampled)
    texture_scale = ssim_ratio.clamp(max=1) * dolp_ratio.clamp(max=1) ** 0.5
    signal_mask = 1 - targets["speckle_mask"]
    s0_edge_loss = regularizers.compute_edge_loss(
        downsampled, downsample_by_two(smoothed_s0), gain=ones, pixel_weight=ones, noise_level=0.02
    )
    dolp_edge_loss = regularizers.compute_edge_loss(
        downsampled,
        downsample_by_two(smoothed_dolp),
        gain=0.8 * ones,
        pixel_weight=downsample_by_two((1 - s0 / 2) * signal_mask),
        noise_level=0.04,
    )
    qabf_loss, nabf_loss = regularizers.compute_edge_fidelity_losses(_scale_gradient(fused, signal_mask), s0, dolp)
    # At the edges of S0, the structure term would amplify the false edges of DoLP, which outline lettering.
    structure_mask = downsample_by_two(signal_mask * targets["flat_mask"] ** 2)
    structure_loss = regularizers.compute_structure_loss(
        _scale_gradient(downsampled, structure_mask), *map(downsample_by_two, (s0, targets["measured_dolp"]))
    )
    blotches, s0_blotches = (
        regularizers.extract_blotches(downsampled),
        regularizers.extract_blotches(downsample_by_two(s0)),
    )
    additional_terms = {
        "tone": compute_plane_means(downsample_by_two(downsample_by_two(residual)).square()),
        "shine": compute_plane_means((-residual).relu() * targets["polarized_mask"]),
        "scene": s0_edge_loss,
        "detail": texture_scale * dolp_edge_loss,
        "qabf": texture_scale * qabf_loss,
        "nabf": nabf_loss,
        "speckle": regularizers.compute_compressed_mean(
            (blotches - s0_blotches).abs(), 8 / 255, targets["speckle_mask"]
        ),
        "mottle": regularizers.compute_compressed_mean(
            (blotches.abs() - s0_blotches.abs()).relu(), 1 / 255, targets["flat_mask"]
        ),
        "structure": texture_scale * structure_loss,
    }
    excess = (ssim_ratio - 1).relu() + (intensity_ratio - 1).relu()
    total = ssim_weight * paper_terms["ssim"] + intensity_weight * paper_terms["intensity"]
    additional_total = sum(weight * additional_terms[name] for name, weight in fixed_weights.items())
    total = total + additional_total / (1 + attenuation * excess)
    # Normalization keeps large loss weights from dominating the batch, and the halo and clipping regularizers.
    normalizer = 3.1 + 0.4 * ssim_ratio + 0.1 * intensity_ratio * (1 + dolp_ratio)
    return paper_terms | additional_terms | {"total": total * 8 / normalizer}


FAST = Objective(compute_fast_targets, partial(_compute_losses, fixed_weights=_FAST_WEIGHTS, attenuation=0.12))
QUALITY = Objective(compute_quality_targets, partial(_compute_losses, fixed_weights=_QUALITY_WEIGHTS, attenuation=0.4))
