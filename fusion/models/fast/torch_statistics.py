"""The choice between given and estimated frame statistics in the PyTorch modules."""

from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor

from fusion.errors import InputError
from fusion.models.fast.statistics import STATISTIC_LENGTHS


def _broadcast_statistic(name: str, value: Any, images: Tensor) -> Tensor:
    """Return `value` as an N x K x 1 x 1 float32 tensor on the device of `images`."""
    length = STATISTIC_LENGTHS[name]
    tensor = torch.as_tensor(value, dtype=torch.float32).to(images.device, non_blocking=not images.is_cpu)
    if tensor.numel() not in (length, len(images) * length):
        raise InputError(f"statistics.{name} must have {length} values per frame, got shape {tuple(tensor.shape)}")
    return tensor.reshape(-1, length, 1, 1).expand(len(images), -1, -1, -1)


class StatisticsResolver:
    """Provides each statistic of one batch where the module needs it. Later estimates depend on earlier statistics.

    Args:
        given: N x K x 1 x 1 tensors by name, which replace the batch's own statistics.
        given_weight: N x 1 x 1 x 1 in [0, 1], the weight of each given statistic against the batch's own; or None
            for 1, without any estimate.

    Attributes:
        applied: the statistics that the module has used, by name.
    """

    def __init__(self, given: Mapping[str, Tensor] | None = None, given_weight: Tensor | None = None) -> None:
        self._given = given or {}
        self._given_weight = given_weight
        self.applied: dict[str, Tensor] = {}

    @classmethod
    def from_statistics(cls, statistics: Any, images: Tensor) -> "StatisticsResolver":
        """Return a resolver for `images` that applies the given fields of a `FrameStatistics`, or none for None."""
        fields = () if statistics is None else zip(statistics._fields, statistics, strict=True)
        return cls({name: _broadcast_statistic(name, value, images) for name, value in fields if value is not None})

    def resolve_statistic(self, name: str, estimate: Callable[[], Tensor]) -> Tensor:
        """Return the statistic `name`, N x K x 1 x 1. `estimate` returns the batch's own."""
        if name not in self._given:
            value = estimate()
        elif self._given_weight is None:
            value = self._given[name]
        else:
            value = self._given_weight * self._given[name] + (1 - self._given_weight) * estimate()
        self.applied[name] = value
        return value
