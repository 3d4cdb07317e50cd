"""The polarization models on a batch of tensors, without device transfers."""

from typing import Never

import torch
from torch import Tensor

from fusion import hub
from fusion.errors import InputError, reject_unknown_keywords
from fusion.sensors.input_options import WhiteBalance, parse_white_balance
from fusion.sensors.torch_normalization import normalize_intensity
from fusion.sensors.torch_white_balance import normalize_s0
from fusion.tasks.module import LossWeights
from fusion.tasks.polarization.module import PolarizationModule
from fusion.tasks.polarization.spec import POLARIZATION
from fusion.tasks.tensor_batches import check_batches, load_batch_module, run_batch


def fuse_polarization_batch(
    s0: Tensor,
    dolp: Tensor,
    *,
    loss_weights: LossWeights = None,
    denoise: float | None = None,
    model: str = "fast",
    weights: hub.WeightsSource = None,
    encoding: str | None = None,
    white_balance: WhiteBalance = "auto",
    **unknown_keywords: Never,
) -> Tensor:
    """Fuse a batch of S0 and DoLP pairs on their device. `fuse_polarization` describes the parameters not listed here.

    Args:
        s0: N x H x W x 3 RGB or N x H x W gray images. Any dtype but uint8 requires `encoding`.
        dolp: N x H x W; uint8, or floats in [0, 1].
        loss_weights: as for a module from `load_module`.

    Returns:
        uint8 images with the shape of `s0`.

    Raises:
        InputError: for an invalid tensor or setting, or an unknown keyword.
    """
    reject_unknown_keywords(fuse_polarization_batch, unknown_keywords)
    check_batches(s0, dolp, POLARIZATION.roles, encoding)
    if dolp.dtype != torch.uint8 and not dolp.is_floating_point():
        raise InputError(f"dolp must have dtype torch.uint8, or floats in [0, 1], got {dolp.dtype}")
    gains = parse_white_balance(white_balance)
    module = load_batch_module(PolarizationModule, model, weights, s0.device)

    def fuse_images(first: Tensor, second: Tensor) -> Tensor:
        return module(
            normalize_s0(first, encoding, gains), normalize_intensity(second, None), loss_weights, denoise=denoise
        )

    return run_batch(fuse_images, s0, dolp)
