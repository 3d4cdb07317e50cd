"""Loss weights in training: the defaults that `--set` overrides, and the random values for each crop."""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor

from fusion.errors import InputError
from fusion.parameters import Parameter, define_loss_weight, parse_assignments, resolve_settings

_MAX_LOSS_WEIGHT = 1e6


def resolve_loss_weights(
    parameter_specs: Sequence[Parameter], fixed_weights: Mapping[str, float], assignments: Sequence[str] | None
) -> tuple[list[Parameter], dict[str, float]]:
    """Apply `--set` flags to a model's loss weights.

    Args:
        parameter_specs: The loss weights that the network takes as an input.
        fixed_weights: The defaults of the loss weights that are constant during training.
        assignments: NAME=VALUE strings, with values in [0, 1e6].

    Returns:
        `parameter_specs` with each range centered on its new default, and the updated `fixed_weights`.
    """
    defaults = {spec.name: spec.default for spec in parameter_specs} | dict(fixed_weights)
    limits = [Parameter(name, "", "", default, 0, _MAX_LOSS_WEIGHT) for name, default in defaults.items()]
    values = resolve_settings(limits, parse_assignments(assignments))
    if not any(values[spec.name] for spec in parameter_specs):
        raise InputError(f"--set: at least one of {', '.join(spec.name for spec in parameter_specs)} must be above 0")
    centered_specs = [
        define_loss_weight(spec.name, spec.label, spec.help, values[spec.name], spec.symbol) for spec in parameter_specs
    ]
    return centered_specs, {name: values[name] for name in fixed_weights}


def sample_loss_weights(parameter_specs: Sequence[Parameter], row_count: int) -> Tensor:
    """Return `row_count` x K loss weights, drawn from PyTorch's global generator.

    A row has all defaults (30%), one random value (35%) or all random values (35%). Random values are log-uniform
    in the parameter's range, except that one in six is at a bound.
    """
    ranges = [(spec.low, spec.default, spec.high) for spec in parameter_specs]
    low, default, high = torch.tensor(ranges, dtype=torch.float32).T
    column_count = len(parameter_specs)
    position = (torch.rand(row_count, column_count) * 1.2 - 0.1).clamp(0, 1)
    mode = torch.rand(row_count, 1)
    is_selected = torch.randint(column_count, (row_count, 1)) == torch.arange(column_count)
    is_random = ((mode > 0.65) | ((mode > 0.3) & is_selected)) & (high > low)
    return torch.where(is_random, low * (high / low) ** position, default)
