"""Convert PyTorch tensors to image arrays, without importing PyTorch."""

import sys
from typing import TYPE_CHECKING

import numpy as np

from fusion.errors import InputError

if TYPE_CHECKING:
    from torch import Tensor
    from typing_extensions import TypeIs

_CHANNEL_COUNTS = (1, 3)
_MAX_OVERSHOOT = 0.25
"""A network's output may exceed [0, 1] by this much, and is clipped. More indicates another range, such as [-1, 1]."""


def is_tensor(value: object) -> "TypeIs[Tensor]":
    """Return whether `value` is a `torch.Tensor`. None can exist before PyTorch is imported."""
    return "torch" in sys.modules and isinstance(value, sys.modules["torch"].Tensor)


def convert_tensor_to_image(tensor: "Tensor", name: str) -> np.ndarray:
    """Return one image as an H x W or H x W x 3 array.

    Args:
        tensor: H x W, C x H x W or H x W x C with 1 or 3 channels, or a batch of one of those, on any device. Floats
            are in [0, 1], and are rounded to uint8. Integers keep their dtype.
        name: the name of `tensor` in errors.
    """
    image = tensor.detach().cpu()
    if image.ndim == 4 and len(image) == 1:
        image = image[0]
    if image.ndim == 3 and len(image) in _CHANNEL_COUNTS:
        image = image.movedim(0, -1)
    if image.ndim != 2 and not (image.ndim == 3 and image.shape[2] in _CHANNEL_COUNTS):
        raise InputError(
            f"{name} must be one image, of shape H x W, C x H x W or 1 x C x H x W with 1 or 3 channels,"
            f" got {tuple(tensor.shape)}"
        )
    if image.is_floating_point():
        if not ((image - 0.5).abs() <= 0.5 + _MAX_OVERSHOOT).all():
            raise InputError(f"{name} must have values in [0, 1], got {image.min():g} to {image.max():g}")
        image = (image.float().clamp(0, 1) * 255).round().byte()
    return np.ascontiguousarray((image.squeeze(2) if image.ndim == 3 else image).numpy())
