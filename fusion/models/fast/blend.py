"""The full-resolution blend in PyTorch: fused = compress_highlights(sum of gain x plane + offset).

The coefficients vary slowly, so every edge in the result is an edge of a source.
"""

from torch import Tensor

from fusion.models.fast.layers import KNEE, SHOULDER
from fusion.ops.torch_ops import upsample_cells


def compress_highlights(luma: Tensor) -> Tensor:
    """Return `luma` unchanged below KNEE, and above it on a parabola whose maximum is MAX_OUTPUT_LEVEL / 255."""
    excess = (luma - KNEE).clamp(0, SHOULDER)
    return luma.clamp(max=KNEE + SHOULDER) - excess * excess / (2 * SHOULDER)


def blend_planes(planes: Tensor, coefficients: Tensor, cell_size: int) -> Tensor:
    """Return the N x H x W blend, before highlight compression.

    Args:
        planes: N x 5 x H x W in [0, 1], in the order of `FastInputs.planes`.
        coefficients: N x 6 x h x w; a gain for each plane, then the offset.
        cell_size: the side of a grid cell in pixels.
    """
    *gains, total = upsample_cells(coefficients.contiguous(), cell_size, planes.shape).unbind(1)
    for gain, plane in zip(gains, planes.unbind(1), strict=True):
        total = total.addcmul(gain, plane)
    return total
