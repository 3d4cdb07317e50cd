"""The state needed to resume a run, in one safetensors file that is replaced atomically.

It contains no random state and no data position: each step derives both from its index.
"""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import torch
from safetensors import SafetensorError
from torch import Tensor, nn
from torch.optim import Optimizer

from fusion.errors import InputError
from fusion.hub.serialization import Arrays, read_tensors, to_arrays, write_tensors

FORMAT_VERSION = 1


def iterate_trainable_parameters(optimizers: Sequence[Optimizer]) -> Iterator[tuple[str, Optimizer, Tensor]]:
    """Yield the checkpoint key, the optimizer and the tensor of every parameter in `optimizers`."""
    for optimizer_index, optimizer in enumerate(optimizers):
        for parameter_index, parameter in enumerate(optimizer.param_groups[0]["params"]):
            yield f"learner.{optimizer_index}.{parameter_index}", optimizer, parameter


def collect_tensors(network: nn.Module, optimizers: Sequence[Optimizer]) -> Arrays:
    """Return `Checkpoint.tensors`: the state of `network`, and each trainable parameter with its optimizer state.

    A discriminator is not part of `network`, so it is stored only through its optimizer.
    """
    tensors = {f"network.{name}": tensor for name, tensor in network.state_dict().items()}
    for key, optimizer, parameter in iterate_trainable_parameters(optimizers):
        tensors[key] = parameter
        tensors |= {f"{key}:{state_name}": value for state_name, value in optimizer.state[parameter].items()}
    return to_arrays(tensors)


@dataclass(frozen=True)
class Checkpoint:
    """A saved training state. The file stores these field names."""

    stage: int
    """The index of the current stage."""
    step: int
    """The number of completed steps in that stage."""
    settings: dict[str, Any]
    """The values that must not change on resume."""
    record: dict[str, Any]
    """The config's `training` section at this step."""
    scaler: dict[str, Any]
    """The state of the fp16 gradient scaler, which is empty in other precisions."""
    tensors: Arrays

    def restore_network(self, network: nn.Module) -> None:
        """Load the stored parameters and buffers into `network`."""
        network.load_state_dict(
            {name: torch.from_numpy(self.tensors[f"network.{name}"]) for name in network.state_dict()}
        )

    @torch.no_grad()
    def restore_optimizers(self, optimizers: Sequence[Optimizer]) -> None:
        """Load the stored state of `optimizers`, and the values of their parameters."""
        for parameter_key, optimizer, parameter in iterate_trainable_parameters(optimizers):
            parameter.copy_(torch.from_numpy(self.tensors[parameter_key]))
            for key, array in self.tensors.items():
                prefix, _, state_name = key.partition(":")
                if prefix != parameter_key or not state_name:
                    continue
                value = torch.from_numpy(array)
                if state_name == "step":
                    value = value.to(parameter.device if optimizer.defaults.get("fused") else "cpu")
                else:
                    # A fused optimizer assumes that its state has the parameter's memory layout.
                    value = torch.empty_like(parameter).copy_(value)
                optimizer.state[parameter][state_name] = value

    def save(self, path: Path) -> None:
        """Write the checkpoint to `path` atomically."""
        state = {name: value for name, value in vars(self).items() if name != "tensors"}
        write_tensors(path, self.tensors, format_version=FORMAT_VERSION, state=state)

    @classmethod
    def load(cls, path: Path) -> Self:
        """Return the checkpoint at `path`. Raise `InputError` if it is corrupt or has a newer format version."""
        try:
            tensors, metadata = read_tensors(path)
            version = int(metadata["format_version"])
            if version <= FORMAT_VERSION:
                return cls(**json.loads(metadata["state"]), tensors=tensors)
        except (OSError, ValueError, KeyError, TypeError, SafetensorError) as error:
            raise InputError(f"{path}: corrupt checkpoint ({type(error).__name__}: {error})") from None
        raise InputError(f"{path}: format version {version} needs a newer Lumifuse; expected at most {FORMAT_VERSION}")
