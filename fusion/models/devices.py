"""Validation of PyTorch device names."""

import torch

from fusion.errors import InputError


def resolve_device(device: str) -> torch.device:
    """Return the CPU or available CUDA device that `device` names, or raise InputError."""
    if not isinstance(device, str | torch.device) and device not in range(torch.cuda.device_count()):
        raise InputError(f"device must be cpu, cuda or cuda:N, got a value of type {type(device).__name__}")
    try:
        resolved = torch.device(device)
    except RuntimeError:
        resolved = None
    if resolved is None or resolved.type not in ("cpu", "cuda"):
        raise InputError(f"unknown device {device!r}; use cpu, cuda or cuda:N")
    if resolved.type == "cuda" and (resolved.index or 0) >= torch.cuda.device_count():
        raise InputError(f"device {device!r} is not available: PyTorch finds {torch.cuda.device_count()} CUDA GPUs")
    return resolved
