"""The models' losses as PyTorch modules on N x C x H x W images."""

from collections.abc import Mapping
from pkgutil import resolve_name
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from fusion import hub
from fusion.errors import InputError
from fusion.models.fast.module import check_sources, quantize_sources
from fusion.objectives.objective import Losses, Objective, TargetBatch, Targets
from fusion.ops.color import RGB_TO_YCBCR
from fusion.parameters import TaskSpec, resolve_settings
from fusion.registry import NIGHT, POLARIZATION
from fusion.tasks.polarization.module import stretch_dolp

_MIN_SIDE = 32
"""The structure term needs a window of 6 pixels at a quarter of the resolution."""


class _FusionLoss(nn.Module):
    """The loss that one model of a task is trained on. It has no parameters."""

    _task: ClassVar[TaskSpec]

    def __init__(
        self,
        loss_weights: Mapping[str, float] | None = None,
        *,
        model: str = "fast",
        weights: hub.WeightsSource = None,
        **options: float,
    ) -> None:
        super().__init__()
        self._model_spec = self._task.get_model(model)
        self._weights = weights
        self.loss_weights = resolve_settings(self._model_spec.loss_weights, loss_weights)
        self.options = resolve_settings(self._model_spec.options, options)

    @property
    def _objective(self) -> Objective:
        return resolve_name(self._model_spec.objective_path)

    def _normalize_second(self, second: Tensor) -> Tensor:
        """Return the second source as the task's module passes it to the model."""
        return second

    def _compute_pair_targets(self, first: np.ndarray, second: np.ndarray, network: hub.Network) -> Targets:
        return self._objective.compute_targets(first, second, self.options, network)

    def compute_targets(self, first: Tensor, second: Tensor) -> dict[str, Tensor]:
        """Return the constants that the loss derives from N x C x H x W sources, on their device.

        They are computed on the CPU, which synchronizes a GPU. A data set can call this instead of the training step.
        """
        check_sources(first, second, self._task.roles)
        if min(first.shape[2:]) < _MIN_SIDE:
            size = tuple(first.shape[2:])
            raise InputError(f"{self._task.roles[0]} must have a height and width of at least {_MIN_SIDE}, got {size}")
        network = hub.load_inference_network(self._model_spec, self._weights)
        first_images, second_images = (
            levels.byte().permute(0, 2, 3, 1).squeeze(3).contiguous().cpu().numpy()
            for levels in quantize_sources(first.detach(), self._normalize_second(second.detach()))
        )
        samples = [
            self._compute_pair_targets(first_image, second_image, network)
            for first_image, second_image in zip(first_images, second_images, strict=True)
        ]
        return {
            name: torch.from_numpy(np.stack([sample[name] for sample in samples])).to(first.device, torch.float32)
            for name in samples[0]
        }

    def compute_terms(self, fused: Tensor, targets: TargetBatch) -> Losses:
        """Return each unweighted term and the weighted `total` by name, as N float32 values each.

        Args:
            fused: N x C x H x W in [0, 1], gray or RGB. Only its luma is compared.
            targets: the result of `compute_targets`.
        """
        check_sources(targets["planes"][:, :1], fused, ("the sources", "fused"))
        # In half precision, a local variance can be negative.
        with torch.autocast(fused.device.type, enabled=False):
            channels = fused.float().expand(-1, 3, -1, -1).unbind(1)
            luma = torch.stack([weight * each for weight, each in zip(RGB_TO_YCBCR[0], channels, strict=True)]).sum(0)
            loss_weights = luma.new_tensor(list(self.loss_weights.values())).expand(len(luma), -1)
            return self._objective.compute_losses(luma, targets, loss_weights)

    def _compute_mean(self, fused: Tensor, first: Tensor, second: Tensor) -> Tensor:
        return self.compute_terms(fused, self.compute_targets(first, second))["total"].mean()


class NightLoss(_FusionLoss):
    """The loss of a night model.

    Args:
        loss_weights: values by name. Omitted ones have their defaults.
        model: "fast" or "quality" for our objective, or "paper" for CDFFusion's equation 13.
        weights: the source of the network that provides a target: the denoiser of "quality", or RID-Net of "paper".
        options: the model's options that the fused image is computed with, such as `brightness`.
        stretch_thermal: as in the module's call.

    Raises:
        InputError: for an unknown name, or a value outside its range.
    """

    _task = NIGHT

    def __init__(
        self, loss_weights: Mapping[str, float] | None = None, *, stretch_thermal: bool = True, **arguments: Any
    ) -> None:
        super().__init__(loss_weights, **arguments)
        self.stretch_thermal = stretch_thermal

    def _compute_pair_targets(self, first: np.ndarray, second: np.ndarray, network: hub.Network) -> Targets:
        return self._objective.compute_targets(first, second, self.options, network, self.stretch_thermal)

    def forward(self, fused: Tensor, visible: Tensor, infrared: Tensor) -> Tensor:
        """Return the mean loss of N x C x H x W images in [0, 1], as a scalar. The sources are constants."""
        return self._compute_mean(fused, visible, infrared)


class PolarizationLoss(_FusionLoss):
    """The loss of a polarization model. The arguments are those of `NightLoss`; "paper" is SGPF-GAN's content loss."""

    _task = POLARIZATION

    def _normalize_second(self, second: Tensor) -> Tensor:
        return stretch_dolp(second)

    def forward(self, fused: Tensor, s0: Tensor, dolp: Tensor) -> Tensor:
        """Return the mean loss of N x C x H x W images in [0, 1], as a scalar. The sources are constants."""
        return self._compute_mean(fused, s0, dolp)
