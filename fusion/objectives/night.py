"""The loss of the night blend networks: CDFFusion's terms, and additional terms with fixed weights."""

import torch
from torch import Tensor

from fusion.losses.filters import compute_plane_means, downsample_by_two
from fusion.losses.night import compute_night_terms
from fusion.objectives import regularizers
from fusion.objectives.night_targets import compute_fast_targets, compute_quality_targets
from fusion.objectives.objective import Losses, Objective, TargetBatch
from fusion.parameters import get_default_values
from fusion.tasks.night.spec import LOSS_WEIGHTS

_FIXED_WEIGHTS = {
    "tone": 260,
    "warmth": 90,
    "body": 80,
    "body_detail": 180,
    "body_white": 900,
    "outline": 130,
    "shadows": 198,
    "texture": 60,
    "heat": 24,
    "qabf": 10,
    "nabf": 65,
    "structure": 15,
    "grain": 20,
    "mottle": 2650,
}
"""The weights of the additional terms. Their names are stored in configs and logs."""
_WHITE_LEVEL = 0.82
"""The level above which a warm body is penalized."""


def _compute_target_luminance(targets: TargetBatch, thermal_gain: Tensor) -> Tensor:
    """Return the visible target plus the thermal offset, compressed into the headroom so that it never clips."""
    offset = targets["thermal_offset"] * thermal_gain[:, None, None]
    offset = torch.minimum(offset, targets["headroom"] * torch.tanh(offset.relu() / targets["headroom"]))
    return torch.maximum(targets["visible_target"] + offset, 0.02 + 0.4 * targets["visible_target"])


def _compute_body_terms(
    fused: Tensor, residual: Tensor, targets: TargetBatch, thermal_scale: Tensor, detail_scale: Tensor
) -> Losses:
    """Return the terms for warm bodies: their level, their visible detail, and their thermal outlines."""
    warm_mask = targets["warm_mask"]
    downsampled = downsample_by_two(fused)
    detail_loss = regularizers.compute_edge_loss(
        downsampled,
        downsample_by_two(targets["visible"]),
        gain=torch.full_like(downsampled, 1.3),
        pixel_weight=downsample_by_two(warm_mask).square(),
        noise_level=0.02,
    )
    outline_loss = regularizers.compute_edge_loss(
        fused,
        targets["planes"][:, 2],
        gain=targets["outline_gain"],
        pixel_weight=targets["outline_mask"],
        noise_level=0.06,
    )
    return {
        "warmth": compute_plane_means((-residual).relu() * warm_mask),
        "body": compute_plane_means(downsample_by_two(residual).abs() * downsample_by_two(targets["outline_mask"])),
        "body_detail": detail_scale * detail_loss,
        "body_white": compute_plane_means((fused - _WHITE_LEVEL).relu() * targets["white_weight"]),
        "outline": thermal_scale * detail_scale * outline_loss,
    }


def _compute_edge_terms(fused: Tensor, targets: TargetBatch, thermal_scale: Tensor, edge_scale: Tensor) -> Losses:
    """Return the terms for both sources' edges and texture, and for noise."""
    downsampled, visible, infrared = map(downsample_by_two, (fused, targets["visible"], targets["infrared"]))
    qabf_loss, nabf_loss = regularizers.compute_edge_fidelity_losses(
        fused, targets["visible"], targets["infrared"], steepness=15
    )
    visible_edge_loss = regularizers.compute_edge_loss(
        downsampled,
        visible,
        gain=downsample_by_two(targets["visible_edge_gain"]),
        pixel_weight=downsample_by_two(targets["visible_edge_weight"]),
        noise_level=0.007,
    )
    thermal_edge_loss = regularizers.compute_edge_loss(
        downsampled,
        downsample_by_two(targets["planes"][:, 3]),
        gain=torch.ones_like(downsampled),
        pixel_weight=downsample_by_two(targets["thermal_edge_weight"]),
        noise_level=0.03,
    )
    texture_loss = regularizers.compute_texture_loss(
        fused, targets["visible"], gain=1.6, pixel_weight=targets["texture_weight"], noise_level=0.04
    )
    return {
        "shadows": edge_scale * visible_edge_loss,
        "texture": edge_scale.clamp(max=1) * texture_loss,
        "heat": thermal_scale * edge_scale * thermal_edge_loss,
        "qabf": targets["fidelity_scale"] * edge_scale.clamp(max=1) * qabf_loss,
        "nabf": nabf_loss,
        "structure": targets["fidelity_scale"] ** 2
        * regularizers.compute_structure_loss(downsampled, visible, infrared),
        "mottle": regularizers.compute_compressed_mean(
            regularizers.extract_blotches(downsampled).abs(), 1 / 255, targets["flat_mask"]
        ),
        "grain": regularizers.compute_grain_loss(fused, targets["dark_mask"] * (1 - targets["outline_mask"])),
    }


def compute_losses(fused: Tensor, targets: TargetBatch, loss_weights: Tensor) -> Losses:
    """Return each term and the weighted `total`, of shape N.

    Args:
        fused: The N x H x W fused luminance in [0, 1].
        targets: The targets, whole or cropped.
        loss_weights: N x 5, in the order of `LOSS_WEIGHTS`.
    """
    enhanced, _, thermal, *_ = targets["planes"].unbind(1)
    paper_terms = compute_night_terms(fused, enhanced, thermal)
    default_weights = loss_weights.new_tensor(get_default_values(LOSS_WEIGHTS))
    ratios = loss_weights / default_weights
    visible_ratio, infrared_ratio, auxiliary_ratio, gradient_ratio, ssim_ratio = ratios.unbind(1)

    # Each additional term scales with the related loss weight, which would otherwise have little effect below default.
    thermal_gain = ((infrared_ratio / visible_ratio) ** 0.4).clamp(0.15, 1.6)
    thermal_scale = thermal_gain.clamp(max=1)
    edge_scale = torch.minimum(gradient_ratio, gradient_ratio**0.1)
    residual = fused - _compute_target_luminance(targets, thermal_gain)
    additional_terms = {
        "tone": compute_plane_means(downsample_by_two(downsample_by_two(residual)).square()) * targets["tone_scale"],
        **_compute_body_terms(fused, residual, targets, thermal_scale, edge_scale.clamp(max=1)),
        **_compute_edge_terms(fused, targets, thermal_scale, edge_scale),
    }
    # The additional terms are attenuated when a loss weight exceeds its default.
    excess = sum((ratio - 1).relu() for ratio in (visible_ratio, infrared_ratio, auxiliary_ratio / 2))
    excess = excess + ((gradient_ratio - 1).relu() + (ssim_ratio - 1).relu()) / 4
    total = (loss_weights * torch.stack([paper_terms[parameter.name] for parameter in LOSS_WEIGHTS], 1)).sum(1)
    additional_total = sum(weight * additional_terms[name] for name, weight in _FIXED_WEIGHTS.items())
    total = total + additional_total / (1 + 0.25 * excess)
    # Normalization keeps large loss weights from dominating the batch, and the halo and clipping regularizers.
    return paper_terms | additional_terms | {"total": total * 2 / (1 + loss_weights.sum(1) / default_weights.sum())}


FAST = Objective(compute_fast_targets, compute_losses)
QUALITY = Objective(compute_quality_targets, compute_losses)
