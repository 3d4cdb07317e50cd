"""Build networks from stored weights, and cache them until their files change."""

import contextlib
import json
import os
from collections.abc import Iterator
from functools import lru_cache, partial
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

from safetensors import SafetensorError

from fusion.errors import InputError
from fusion.hub.origins import WeightsOrigin, WeightsSource, resolve_weights
from fusion.hub.serialization import (
    CONFIG_FILE,
    FORMAT_VERSION,
    TENSORS_FILE,
    Arrays,
    Network,
    are_finite,
    get_model_files,
    has_model,
    parse_loss_weights,
    read_tensors,
)
from fusion.parameters import ModelSpec, Parameter
from fusion.runtime import is_out_of_memory

if TYPE_CHECKING:
    import torch

_MAX_CAUSE_LENGTH = 300


@contextlib.contextmanager
def wrap_weights_errors(origin: WeightsOrigin, key: str) -> Iterator[None]:
    """Convert errors from corrupt files of the model `key` to `InputError`. Out-of-memory errors propagate."""
    try:
        yield
    except InputError:
        raise
    except (OSError, ValueError, LookupError, TypeError, RuntimeError, SafetensorError) as error:
        if is_out_of_memory(error):
            raise
        cause = " ".join(str(error).split())[:_MAX_CAUSE_LENGTH]
        advice = f". To download them again, delete {origin.directory.parents[1]}" if origin.repo else ""
        raise InputError(f"{origin}: corrupt {key} weights ({type(error).__name__}: {cause}){advice}") from None


def read_config(origin: WeightsOrigin, key: str) -> dict[str, Any]:
    """Return the parsed config of the model `key`. Raise `InputError` if it is corrupt or has a newer format."""
    with wrap_weights_errors(origin, key):
        config = json.loads((origin.directory / key / CONFIG_FILE).read_bytes())
        if (version := config["format_version"]) > FORMAT_VERSION:
            raise InputError(
                f"{origin}: {key} has format version {version}, which requires a newer Lumifuse;"
                f" expected at most {FORMAT_VERSION}"
            )
        return config


def load_torch_network(model: ModelSpec, weights: WeightsSource = None, device: str | None = None) -> Network:
    """Return the PyTorch network of `model`. Callers get the same cached instance, and must not modify it.

    Args:
        model: The model to load.
        weights: A directory or a Hub repository, as for `resolve_weights`.
        device: A PyTorch device name. The default is the CPU.

    Raises:
        InputError: If the weights are missing or corrupt, or `device` is unavailable.
    """
    from fusion.models.devices import resolve_device

    return read_network(model, *_locate_model(model, weights), resolve_device(device or "cpu"))


def load_inference_network(model: ModelSpec, weights: WeightsSource = None, device: str | None = None) -> Network:
    """Return the network that fuses with `model` on `device`. The arguments are those of `load_torch_network`.

    On the CPU, a model that has a `cpu_network_path` uses that class, which does not load PyTorch.
    """
    if model.cpu_network_path and device in (None, "cpu"):
        return _read_cpu_network(model, *_locate_model(model, weights))
    return load_torch_network(model, weights, device)


def _locate_model(model: ModelSpec, weights: WeightsSource) -> tuple[WeightsOrigin, object]:
    """Return the origin of `weights`, and a cache key that changes when the files of `model` do."""
    origin = resolve_weights(weights)
    with contextlib.suppress(OSError):
        statuses = (os.stat(os.path.join(origin.directory, path)) for path in get_model_files([model.key]))
        return origin, tuple((status.st_ino, status.st_mtime_ns) for status in statuses)
    if not has_model(origin.directory, model.key):
        raise InputError(f"{origin}: contains no {model.key} model ({model.key}/{CONFIG_FILE} is missing)")
    return origin, None


def _read_model(model: ModelSpec, origin: WeightsOrigin) -> tuple[list[Parameter], dict[str, Any], Arrays]:
    """Return the loss weights of `model` with their trained ranges, its architecture and its tensors."""
    config = read_config(origin, model.key)
    loss_weights = parse_loss_weights(model, config)
    tensors, _ = read_tensors(origin.directory / model.key / TENSORS_FILE)
    if not are_finite(tensors):
        raise ValueError(f"{TENSORS_FILE} contains values that are not finite")
    return loss_weights, config["architecture"], tensors


@lru_cache(maxsize=8)
def _read_cpu_network(model: ModelSpec, origin: WeightsOrigin, file_version: object) -> Network:
    """Return the network of `model` that runs without PyTorch. `file_version` is only part of the cache key."""
    network_class = resolve_name(model.cpu_network_path or model.network_path)
    with wrap_weights_errors(origin, model.key):
        loss_weights, architecture, tensors = _read_model(model, origin)
        return network_class(loss_weights, tensors, **architecture)


@lru_cache(maxsize=8)
def read_network(model: ModelSpec, origin: WeightsOrigin, file_version: object, device: "torch.device") -> Network:
    """Return the PyTorch network of `model` on `device`. `file_version` is only part of the cache key."""
    from fusion.models.isolation import load_network

    network_class = resolve_name(model.network_path)
    with wrap_weights_errors(origin, model.key):
        loss_weights, architecture, tensors = _read_model(model, origin)
        return load_network(partial(network_class, loss_weights, **architecture), tensors, device)
