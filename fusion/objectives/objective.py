"""The two functions that make up a model's loss."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
from torch import Tensor

from fusion.models.denoiser.inference import predict_noise_logits
from fusion.models.denoiser.pyramid import remove_noise

Targets = dict[str, np.ndarray]
"""The arrays that a loss derives from one pair, by name. Levels are in [0, 1]."""
TargetBatch = Mapping[str, Tensor]
"""N `Targets` as float32, stacked along a new first dimension."""
Losses = dict[str, Tensor]
"""Loss terms by name, each of shape N."""


class Objective(NamedTuple):
    """The value that `ModelSpec.objective_path` names."""

    compute_targets: Callable[..., Targets]
    """Takes a uint8 pair as `Scene` holds it, the model's options, its inference network and, for night,
    `stretch_thermal`."""
    compute_losses: Callable[[Tensor, TargetBatch, Tensor], Losses]
    """Takes the N x H x W fused luma, its targets and N x K loss weights. The result includes the weighted `total`."""


def stack_planes(*planes: np.ndarray) -> Targets:
    """Return the target `planes`, P x H x W, for H x W uint8 planes."""
    return {"planes": np.stack(planes) / np.float32(255)}


def denoise_source(network: Any, image: np.ndarray, guide: np.ndarray, strength: float) -> np.ndarray:
    """Return uint8 `image` after the denoiser of a quality model's inference `network`, as float32 gray levels."""
    return remove_noise(image, predict_noise_logits(network.denoiser, image, guide), strength)
