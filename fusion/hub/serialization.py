"""The on-disk format of model weights. Importing this module does not load PyTorch.

A weights directory has one subdirectory per model, named by its key, such as `night-fast/`. Each contains:

- `model.safetensors`: the tensors, with a SHA-256 checksum in the metadata, since the format itself has none;
- `config.json`: the format version, the architecture, each loss weight's trained range, and the training record.
"""

import hashlib
import json
import os
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import safetensors.numpy

from fusion.io.writing import write_bytes
from fusion.parameters import ModelSpec, Parameter

_ARCHITECTURE_KEY_VERSIONS = {"color": 2, "normalizes_sources": 3}
"""The format version that adds each optional key. Weights are saved in the lowest version that holds them."""
FORMAT_VERSION = max(_ARCHITECTURE_KEY_VERSIONS.values())
CONFIG_FILE = "config.json"
TENSORS_FILE = "model.safetensors"

Arrays = dict[str, np.ndarray]
Network: TypeAlias = Any
"""A model's network, with `parameter_specs` (its loss weights) and `architecture` (its other constructor arguments)."""


def to_arrays(tensors: Mapping[str, Any]) -> Arrays:
    """Return C-contiguous NumPy copies of PyTorch `tensors`, which may be on any device."""
    return {name: tensor.numpy(force=True).copy() for name, tensor in tensors.items()}


def compute_checksum(tensors: Arrays) -> str:
    """Return the hexadecimal SHA-256 of the bytes of `tensors`, concatenated in the order of their names."""
    return hashlib.sha256(b"".join(tensors[name].tobytes() for name in sorted(tensors))).hexdigest()


def are_finite(tensors: Arrays) -> bool:
    """Return whether `tensors` contain neither NaN nor infinity."""
    return all(np.isfinite(tensor).all() for tensor in tensors.values())


def write_tensors(path: Path, tensors: Arrays, **metadata: object) -> None:
    """Write `tensors` and their checksum to `path` atomically. Each `metadata` value is stored as JSON."""
    header = {name: json.dumps(value) for name, value in metadata.items()} | {"sha256": compute_checksum(tensors)}
    write_bytes(path, safetensors.numpy.save(tensors, header), durable=True)


def read_tensors(path: Path) -> tuple[Arrays, dict[str, str]]:
    """Return the tensors and the unparsed metadata of the safetensors file `path`.

    Raise `ValueError` if the stored checksum does not match. Files that other tools write have none, and are accepted.
    """
    with safetensors.safe_open(path, "np") as file:
        names = file.keys()
        tensors = {name: file.get_tensor(name) for name in names}
        metadata = file.metadata() or {}
    if "sha256" in metadata and metadata["sha256"] != compute_checksum(tensors):
        raise ValueError(f"the tensors in {Path(path).name} do not match the stored SHA-256 checksum")
    return tensors, metadata


def get_model_files(keys: Iterable[str]) -> list[str]:
    """Return the paths of the files of the models `keys`, relative to a weights directory."""
    return [f"{key}/{file_name}" for key in keys for file_name in (CONFIG_FILE, TENSORS_FILE)]


def has_model(directory: Path, key: str) -> bool:
    """Return whether `directory` has any file of the model `key`. With one file missing, the model is corrupt."""
    return any(os.path.lexists(directory / path) for path in get_model_files([key]))


def parse_loss_weights(model: ModelSpec, config: Mapping[str, Any]) -> list[Parameter]:
    """Return the loss weights of `model`, with the defaults and trained ranges that `config` stores.

    Raise `ValueError` for an invalid range, and `KeyError` for a missing entry.
    """
    loss_weights = []
    for parameter in model.loss_weights:
        stored_range = config["loss_weights"][parameter.name]
        low, default, high = (float(stored_range[field]) for field in ("low", "default", "high"))
        is_valid = 0 < low <= default <= high < np.inf and low < high
        is_disabled = model.allows_disabled_terms and low == default == high == 0
        if not is_valid and not is_disabled:
            raise ValueError(
                f"loss weight {parameter.name} must have a finite range with 0 < low <= default <= high and low < high,"
                f" got low={low:g}, default={default:g}, high={high:g}"
            )
        loss_weights.append(replace(parameter, default=default, low=low, high=high))
    return loss_weights


def save_network(network: Network, directory: Path, key: str, training: Mapping[str, Any]) -> None:
    """Write a network's tensors and config, each atomically.

    Args:
        network: The PyTorch network, on any device.
        directory: The weights directory. It is created if necessary.
        key: The model's `ModelSpec.key`, which names its subdirectory.
        training: The JSON-serializable training record, from which the model card is rendered.
    """
    architecture = {
        name: value for name, value in network.architecture.items() if value or name not in _ARCHITECTURE_KEY_VERSIONS
    }
    config = {
        "format_version": max(_ARCHITECTURE_KEY_VERSIONS.get(name, 1) for name in architecture),
        "architecture": architecture,
        "loss_weights": {
            parameter.name: {"default": parameter.default, "low": parameter.low, "high": parameter.high}
            for parameter in network.parameter_specs
        },
        "training": training,
    }
    write_tensors(directory / key / TENSORS_FILE, to_arrays(network.state_dict()))
    write_bytes(directory / key / CONFIG_FILE, (json.dumps(config, indent=2) + "\n").encode(), durable=True)
