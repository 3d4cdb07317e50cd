"""The sizes that operations derive from an N x C x H x W tensor's height and width.

`torch.jit.trace` represents each side as a tensor, and would record a Python `max` or `round` of it as a constant.
During tracing, each function therefore uses tensor operations, so that an exported graph is valid at every size.
"""

from typing import Any

import torch
from torch import Tensor

from fusion.ops import exposure, grid

Size = Any
"""An int or, during tracing, an int64 tensor with no dimensions."""


def _get_sides(image: Tensor) -> tuple[Size, Size]:
    return image.shape[2], image.shape[3]


def specialize_shape(images: Tensor) -> None:
    """Make `torch.compile` build a graph for each shape of `images`. With symbolic sides, tracing takes minutes."""
    if torch.compiler.is_dynamo_compiling():
        torch._dynamo.mark_static(images)


def get_cell_size(image: Tensor) -> Size:
    """Return the `Grid.cell_size` of `image`."""
    height, width = _get_sides(image)
    if torch.jit.is_tracing():
        return (height.maximum(width) / grid.MAX_CELLS_PER_SIDE).round().clamp(min=grid.MIN_CELL_SIZE).long()
    return grid.Grid.from_size(height, width).cell_size


def get_window_size(cells: Tensor, fraction: float) -> Size:
    """Return `grid.compute_window_size` for the shape of `cells`."""
    height, width = _get_sides(cells)
    if torch.jit.is_tracing():
        return (height.minimum(width).float() * fraction).round().clamp(min=3).long() // 2 * 2 + 1
    return grid.compute_window_size((height, width), fraction)


def get_sample_step(image: Tensor) -> Size:
    """Return `exposure.compute_sample_step` for the size of `image`."""
    height, width = _get_sides(image)
    if torch.jit.is_tracing():
        return ((height * width).float().sqrt() / exposure.SAMPLE_SIDE).long() // 2 * 2 + 1
    return exposure.compute_sample_step(height, width)


def halve_size(size: Size) -> Size:
    """Return `size` / 2, rounded half to even."""
    return (size + size // 2 % 2) // 2


def divide_size(size: Size, divisor: Size) -> Size:
    """Return `size` / `divisor`, rounded up. No operand is negative, because ONNX's integer division truncates."""
    return (size + divisor - 1) // divisor
