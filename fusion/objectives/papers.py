"""The losses of CDFFusion's fusion network (its equation 13) and of SGPF-GAN's content (its section 3.4)."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from fusion.errors import InputError
from fusion.losses.night import compute_cdffusion_terms
from fusion.losses.polarization import compute_paper_terms
from fusion.models.cdffusion.decomposition import Decomposition
from fusion.models.cdffusion.normalization import get_fixed_levels, normalize_sources
from fusion.models.sgpf_gan.guidance import Guidance
from fusion.objectives.objective import Losses, Objective, TargetBatch, Targets, stack_planes
from fusion.ops.color import rgb_to_gray
from fusion.ops.denoise import denoise_dolp
from fusion.tasks.night.spec import BRIGHTNESS, LOSS_WEIGHTS


def compute_cdffusion_losses(fused: Tensor, targets: TargetBatch, loss_weights: Tensor) -> Losses:
    """Return equation 13's terms and `total`. The target `planes` are the reflectance and the thermal image."""
    terms = compute_cdffusion_terms(fused, *targets["planes"].unbind(1))
    weighted_terms = loss_weights * torch.stack([terms[parameter.name] for parameter in LOSS_WEIGHTS], 1)
    return terms | {"total": weighted_terms.sum(1)}


def compute_content_losses(fused: Tensor, targets: TargetBatch, loss_weights: Tensor) -> Losses:
    """Return SGPF-GAN's content terms and `total`. The target `planes` are S0, DoLP and PIQD's weight map."""
    s0, dolp, weight_map = targets["planes"].unbind(1)
    ssim_weight, intensity_weight, dolp_weight = loss_weights.unbind(1)
    terms = compute_paper_terms(fused, s0, dolp, weight_map, dolp_weight)
    return terms | {"total": ssim_weight * terms["ssim"] + intensity_weight * terms["intensity"]}


def _compute_cdffusion_targets(
    visible: np.ndarray, thermal: np.ndarray, options: Mapping[str, float], network: Any, stretch_thermal: bool
) -> Targets:
    if options["brightness"] != BRIGHTNESS.default:
        raise InputError(
            f"brightness must be {BRIGHTNESS.default:g} for CDFFusion's loss, which compares the image before that"
            f" gain, got {options['brightness']:g}"
        )
    fixed_levels = get_fixed_levels(network.normalizes_sources, stretch_thermal)
    luma, thermal = normalize_sources(visible, thermal, fixed_levels)
    return stack_planes(Decomposition(network, luma, thermal).reflectance, thermal)


def _compute_content_targets(s0: np.ndarray, dolp: np.ndarray, options: Mapping[str, float], network: Any) -> Targets:
    luma = rgb_to_gray(s0)
    denoised = denoise_dolp(dolp, luma, options["denoise"])
    return stack_planes(
        luma, denoised, Guidance.from_planes(luma, denoised, None, network.measures).render_weight_map()
    )


CDFFUSION = Objective(_compute_cdffusion_targets, compute_cdffusion_losses)
SGPF_GAN = Objective(_compute_content_targets, compute_content_losses)
