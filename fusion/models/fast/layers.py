"""The constants and layer shapes that the PyTorch network and its Numba backend share."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from fusion.ops.color import MAX_OUTPUT_LEVEL, ColorLimits

PLANE_COUNT = 5
CODE_WIDTH = 48
"""The length of the embedding of the loss weights."""
MAX_GAIN = 3.0
"""The upper bound of a source's detail gain and tone gain."""
PIVOT_LEVEL = 0.4
"""The level in [0, 1] that the blend preserves at any tone gains, unless the network predicts an offset."""
KNEE = 0.86
"""The level in [0, 1] at which highlight compression starts."""
SHOULDER = 2 * (MAX_OUTPUT_LEVEL / 255 - KNEE)
"""The width of the compressed range. At KNEE + SHOULDER the curve reaches MAX_OUTPUT_LEVEL with zero slope."""

TONE_SCALE = 64
TONE_OFFSET = 1.5
"""The tone feature is gray level / TONE_SCALE - TONE_OFFSET."""
ENERGY_FLOOR = 2
ENERGY_OFFSET = 2.5
"""The noise and edge features are log(gray level + ENERGY_FLOOR) - ENERGY_OFFSET."""

_MAX_COLOR_LIMIT = 10**6
"""Below this, no product in color restoration overflows float32."""
_SOURCE_FEATURE_COUNT = 13
"""Six channels for each source, and one for the excess plane."""


class LayerSpec(NamedTuple):
    """The shape of one convolution."""

    in_channels: int
    out_channels: int
    kernel_size: int = 3
    dilation: int = 1

    @property
    def weight_shape(self) -> tuple[int, int, int, int]:
        """The shape of the stored weight tensor."""
        return self.out_channels, self.in_channels, self.kernel_size, self.kernel_size


def parse_color_limits(color: Mapping[str, float] | None) -> ColorLimits:
    """Return the limits for `architecture.color` of a weights config. Raise `ValueError` or `TypeError` if invalid."""
    limits = ColorLimits() if color is None else ColorLimits(**color)
    for name, value in limits._asdict().items():
        if isinstance(value, bool) or not isinstance(value, int | float) or not 0 <= value <= _MAX_COLOR_LIMIT:
            raise ValueError(f"color.{name} must be a number between 0 and {_MAX_COLOR_LIMIT}, got {value!r}")
    if limits.ambient_cutoff < 1:
        raise ValueError(f"color.ambient_cutoff must be at least 1, got {limits.ambient_cutoff!r}")
    return limits


def build_layer_specs(auxiliary_feature_count: int, widths: Sequence[int]) -> dict[str, LayerSpec]:
    """Return the convolutions in execution order, by their names in stored weights.

    Args:
        auxiliary_feature_count: the number of task-specific input channels.
        widths: the channel counts at full, half and quarter grid resolution.
    """
    fine, middle, coarse = widths
    return {
        "fine_in": LayerSpec(_SOURCE_FEATURE_COUNT + auxiliary_feature_count, fine, 1),
        "middle_in": LayerSpec(fine, middle),
        "coarse.0": LayerSpec(middle, coarse),
        "coarse.1": LayerSpec(coarse, middle, dilation=2),
        "middle_out": LayerSpec(middle, fine),
        "fine_out": LayerSpec(fine, fine),
        "head": LayerSpec(fine, PLANE_COUNT + 1, 1),
    }
