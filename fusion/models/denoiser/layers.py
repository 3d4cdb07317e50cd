"""The constants and layer shapes that the PyTorch denoiser and its CPU backend share."""

from collections.abc import Sequence

from fusion.models.fast.layers import LayerSpec

BAND_COUNT = 5
SIZE_MULTIPLE = 2**BAND_COUNT
"""Inputs are padded to a multiple of this many pixels."""
LOGIT_STRIDES = (2, 2, 4, 8, 16)
"""The side in pixels of one logit of each band, finest first."""
YCBCR_TO_RGB = ((1, 0, 1.402), (1, -0.344136, -0.714136), (1, 1.772, 0))
LOGIT_SHIFT = 2.0
"""Added to every logit for each unit of strength above 1."""
LEVEL_SCALE = 32
"""The divisor of the lowpass level in the network's input."""


def build_layer_specs(channel_count: int, widths: Sequence[int]) -> dict[str, LayerSpec]:
    """Return the convolutions by their names in stored weights. The arguments are those of `Denoiser`."""
    if channel_count not in (1, 3):
        raise ValueError(f"channel_count must be 1 or 3, got {channel_count!r}")
    fine, middle, coarse = widths
    plane_count = channel_count + 1
    return {
        "fine_stem": LayerSpec(10 * plane_count, fine, 1),
        "fine_in": LayerSpec(fine, fine),
        "middle_stem": LayerSpec(fine + plane_count, middle, 1),
        "middle_in": LayerSpec(middle, middle),
        "coarse_stem": LayerSpec(middle + plane_count, coarse, 1),
        "coarse_in": LayerSpec(coarse, coarse),
        "coarse_out": LayerSpec(coarse, middle),
        "middle_out": LayerSpec(middle, fine),
        "fine_out": LayerSpec(fine, fine),
        "fine_head": LayerSpec(fine, 9 * channel_count, 1),
        "middle_head": LayerSpec(fine, channel_count, 1),
        "coarse_head": LayerSpec(middle, channel_count, 1),
    }


def split_strength(strength: float) -> tuple[float, float]:
    """Return the multiplier of every fraction and the shift of every logit, for a `strength` of 0 or more."""
    return min(strength, 1), LOGIT_SHIFT * max(strength - 1, 0)
