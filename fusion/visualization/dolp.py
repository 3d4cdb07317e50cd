"""Views of the degree of linear polarization (DoLP) on an automatic or a fixed scale."""

from dataclasses import dataclass, replace
from typing import Self

import cv2
import numpy as np

from fusion.ops.exposure import rescale_to_uint8
from fusion.ops.resize import resize_image
from fusion.visualization.legends import draw_color_bar


@dataclass(frozen=True, eq=False)
class DolpValues:
    """DoLP before it is stretched and clipped for fusion."""

    values: np.ndarray
    """Two-dimensional, at any size and in any unit."""
    full_scale: float
    """The value of fully polarized light."""
    automatic_range: float
    """The DoLP, on 0..1, that is white in the stretched image."""
    is_measured: bool
    """Whether the values come from angles or a mosaic. Those of a DoLP file may have been stretched before."""

    def reduce_size(self, height: int, width: int) -> Self:
        """Return these values at `height` x `width`, or unchanged if they are not larger."""
        if self.values.size <= height * width:
            return self
        values = np.nan_to_num(self.values).clip(0, self.full_scale) if self.values.dtype.kind == "f" else self.values
        return replace(self, values=resize_image(values, height, width))

    def render_gray(self, dolp_range: float, height: int, width: int) -> np.ndarray:
        """Return a `height` x `width` uint8 image that is linear from 0 to a DoLP of `dolp_range`."""
        return resize_image(rescale_to_uint8(self.values, 0, dolp_range * self.full_scale), height, width)

    def render_map(self, gray: np.ndarray, dolp_range: float | None, valid_mask: np.ndarray | None) -> np.ndarray:
        """Return H x W uint8 `gray` in RGB with a color bar. Its white is `dolp_range`, or the automatic range."""
        colors = cv2.applyColorMap(np.arange(256, dtype=np.uint8)[:, None], cv2.COLORMAP_VIRIDIS)[..., ::-1].copy()
        image = cv2.applyColorMap(gray, colors)
        title = "DoLP" if self.is_measured else "Stored DoLP"
        draw_color_bar(image, colors[:, 0], (0, dolp_range or self.automatic_range), title, 2, valid_mask)
        return image
