"""The training stage, schedule and sample images of both fast models."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from fusion.models.fast.blend import blend_planes, compress_highlights
from fusion.models.fast.features import FastInputs
from fusion.models.fast.network import FastNetwork
from fusion.objectives.objective import Losses
from fusion.objectives.regularizers import compute_clipping_loss, compute_halo_loss
from fusion.ops.grid import MIN_CELL_SIZE
from fusion.parameters import get_default_values
from train.data.crops import Batch
from train.engine.recipe import Stage
from train.engine.schedule import Schedule

FAST_SCHEDULE = Schedule(steps=15_000, batch_size=8, crop=192, learning_rate=4e-3)
_WINDOW_CELL_COUNT = 12
"""The side, in cells, of the random window of each batch on which training computes the losses. They cost 15 times as
much as the network, which needs the larger context."""


def _extract_random_window(coefficients: Tensor, batch: Batch, cell_count: int) -> tuple[Tensor, Batch]:
    """Return one square of at most `cell_count` cells per side from `coefficients` and the pixel maps of `batch`."""
    top, left = torch.randint(max(coefficients.shape[-1] - cell_count, 0) + 1, (2,)).tolist()
    rows, columns = (slice(start * MIN_CELL_SIZE, (start + cell_count) * MIN_CELL_SIZE) for start in (top, left))
    pixel_maps = {
        name: maps[..., rows, columns].contiguous()
        for name, maps in batch.items()
        if name != "features" and maps.ndim > 1
    }
    return coefficients[..., top : top + cell_count, left : left + cell_count], batch | pixel_maps


class BlendStage(Stage):
    """Trains a `FastNetwork` on a task's losses plus the halo and clipping regularizers.

    Args:
        network: The network to train.
        compute_task_losses: Maps N x H x W fused planes, their batch and the loss weights to the task's losses.
        halo_weight: The weight of `compute_halo_loss`.
        clipping_weight: The weight of `compute_clipping_loss`.
    """

    def __init__(
        self,
        network: FastNetwork,
        compute_task_losses: Callable[[Tensor, Batch, Tensor], Losses],
        halo_weight: float,
        clipping_weight: float,
    ) -> None:
        super().__init__()
        self.network = network
        self._compute_task_losses = compute_task_losses
        self._halo_weight = halo_weight
        self._clipping_weight = clipping_weight

    def forward(self, batch: Batch, loss_weights: Tensor) -> Batch:
        features = batch["features"].contiguous(memory_format=torch.channels_last)
        return {"coefficients": self.network(features, loss_weights)}

    def compute_losses(self, outputs: Batch, batch: Batch, loss_weights: Tensor) -> Losses:
        coefficients = outputs["coefficients"]
        if self.training:
            coefficients, batch = _extract_random_window(coefficients, batch, _WINDOW_CELL_COUNT)
        blended = blend_planes(batch["planes"], coefficients, MIN_CELL_SIZE)
        losses = self._compute_task_losses(compress_highlights(blended), batch, loss_weights)
        halo = compute_halo_loss(batch["planes"], coefficients, MIN_CELL_SIZE)
        clipping = compute_clipping_loss(blended)
        total = losses["total"] + self._halo_weight * halo + self._clipping_weight * clipping
        return losses | {"halo": halo, "clipping": clipping, "total": total}


def render_fast_sample(network: FastNetwork, inputs: FastInputs) -> list[np.ndarray]:
    """Return the two source planes and their fusion at the default loss weights, as H x W uint8."""
    return [inputs.first, inputs.second, network.fuse(inputs, get_default_values(network.parameter_specs))]
