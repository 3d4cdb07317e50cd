"""The base class of the public PyTorch modules: settings by name, and saving in the weights format."""

import copy
import os
from collections.abc import Mapping
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from fusion import hub
from fusion.errors import InputError
from fusion.models.fast.torch_statistics import StatisticsResolver
from fusion.parameters import ModelSpec, TaskSpec, resolve_settings

LossWeights = Mapping[str, float | Tensor] | Tensor | None
"""Numbers, or tensors of 1 or N values, by name; or an N x K tensor in the order of `parameter_specs`."""


def _broadcast_loss_weight(name: str, value: float | Tensor, images: Tensor) -> Tensor:
    """Return one float32 value for each of `images`, on their device."""
    if not isinstance(value, Tensor):
        return torch.ones(len(images), dtype=torch.float32, device=images.device) * value
    if value.shape not in ((), (1,), (len(images),)):
        raise InputError(f"{name} must be a tensor of 1 or {len(images)} values, got shape {tuple(value.shape)}")
    return value.to(images.device, torch.float32, non_blocking=not images.is_cpu).expand(len(images))


class FusionModule(nn.Module):
    """One model, from a task's two sources to the color result. Each task's subclass defines `forward`.

    Args:
        model_spec: the model.
        network: its stored network.
        training_record: the record that `save_weights` stores, with the data and terms of the loaded weights.
    """

    task: ClassVar[TaskSpec]

    def __init__(
        self, model_spec: ModelSpec, network: hub.Network, training_record: Mapping[str, Any] | None = None
    ) -> None:
        super().__init__()
        self.model_spec = model_spec
        self.training_record = dict(training_record or {})
        self.pipeline = resolve_name(model_spec.module_path)(network)

    @property
    def network(self) -> hub.Network:
        """The part that has the parameters. Its `parameter_specs` are the loss weights, with their trained ranges."""
        return self.pipeline.network

    def save_weights(self, directory: str | os.PathLike[str]) -> None:
        """Write the model as float32 to its subdirectory of `directory`, which `weights=` and `--weights` then accept.

        Raises:
            InputError: if a parameter is not finite, or `directory` is not writable.
        """
        network = copy.deepcopy(self.network).float()
        for name, tensor in network.state_dict().items():
            if not tensor.isfinite().all():
                raise InputError(f"{directory}: not written, because {name} contains NaN or infinity")
        hub.save_network(network, Path(directory).expanduser(), self.model_spec.key, self.training_record)

    def normalize_8_bit_second(self, levels: Tensor, statistics: StatisticsResolver) -> Tensor:
        """Return the whole gray `levels` of the second source, N x 1 x H x W, as `pipeline` takes them."""
        return levels

    def resolve_options(self, options: Mapping[str, Any]) -> dict[str, float]:
        """Return a validated value for each option of the model. An omitted one, or `denoise=None`, has its default."""
        given = {name: value for name, value in options.items() if name != "denoise" or value is not None}
        return resolve_settings(self.model_spec.options, given)

    def _build_loss_weights(self, loss_weights: LossWeights, images: Tensor) -> Tensor:
        """Return N x K values for `images`. A tensor's range is not checked, because that would synchronize."""
        if isinstance(loss_weights, Tensor):
            return loss_weights
        tensors = {}
        numbers: Any = loss_weights
        if isinstance(loss_weights, Mapping):
            defaults = {spec.name: spec.default for spec in self.network.parameter_specs}
            tensors = {name: value for name, value in loss_weights.items() if isinstance(value, Tensor)}
            numbers = {**loss_weights, **{name: defaults.get(name) for name in tensors}}
        values = {**resolve_settings(self.network.parameter_specs, numbers), **tensors}
        return torch.stack([_broadcast_loss_weight(name, value, images) for name, value in values.items()], 1)

    def _run_pipeline(
        self, first: Tensor, second: Tensor, loss_weights: LossWeights, options: Mapping[str, Any], **keywords: Any
    ) -> Tensor:
        """Return the result in the dtype of `first`. `keywords` are passed to `pipeline` without validation."""
        weight_rows = self._build_loss_weights(loss_weights, first)
        return self.pipeline(first, second, weight_rows, **self.resolve_options(options), **keywords).to(first.dtype)
