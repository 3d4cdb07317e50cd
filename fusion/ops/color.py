"""Luma extraction, color restoration and color cast removal, for RGB or gray images."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import cv2
import numpy as np

from fusion.buffers import allocate_array, allocate_like, copy_array
from fusion.caching import cached_property
from fusion.ops.grid import Grid
from fusion.ops.masks import resize_mask, sample_valid_pixels
from fusion.parallel import run_in_row_bands

RGB_TO_YCBCR = ((0.299, 0.587, 0.114), (-0.168736, -0.331264, 0.5), (0.5, -0.418688, -0.081312))
"""BT.601, with Cb and Cr centered on 0."""
LUMA_WEIGHTS = np.array(RGB_TO_YCBCR[0])
"""The BT.601 weights of R, G and B."""
MAX_OUTPUT_LEVEL = 253
"""The maximum level of any channel of a fused image, so that results do not clip."""
MAX_CAST_FACTOR = 1.25
"""The maximum multiple of the estimated cast that is removed from one pixel. The cast varies across a scene."""
NEUTRAL_AMBIENT_LEVEL = 1.5
"""The local value below which the ambient light is mostly gray."""


class ColorLimits(NamedTuple):
    """The limits on chroma in `ColorRestorer.restore_color`. A weights config stores those that it overrides."""

    max_colored_gain: float = 1.4
    colored_margin: float = 16
    """Luma above `max_colored_gain` x the source's luma + this is from the other source, and is added as gray."""
    chroma_compression: float = 0
    """The reciprocal of the most chroma, in gray levels, that brightening may add to a pixel. 0 is no limit."""
    green_compression: float = 0
    """The same for green in excess of red and blue, which mercury and fluorescent lamps cause."""
    ambient_level: float = 16
    """The ambient light at black, in gray levels."""
    ambient_cutoff: float = 72
    """The local value at which the ambient light falls to zero."""
    warm_green_compression: float = 0
    """The weight, per level of `Warmth` and of excess green, of a pixel's original chroma against its amplified one.

    Warm objects are seldom green. Without the lamps' cast they differ from their background in color as well as luma.
    """


class Warmth(NamedTuple):
    """The excess of a thermal image over a threshold, as arrays or tensors."""

    thermal: Any
    """Gray levels, with the size of the luma."""
    threshold: Any
    """Gray levels, as a grid map."""


DEFAULT_COLOR_LIMITS = ColorLimits()


def rgb_to_gray(image: np.ndarray) -> np.ndarray:
    """Return the H x W BT.601 luma of an H x W x 3 `image`, in its dtype. An H x W image is returned unchanged."""
    if image.ndim == 2:
        return image
    return cv2.cvtColor(image, cv2.COLOR_RGB2GRAY, allocate_array(image.shape[:2], image.dtype.type))


def rgb_to_value(image: np.ndarray) -> np.ndarray:
    """Return the H x W HSV value, max(R, G, B), of an H x W x 3 `image`. An H x W image is returned unchanged."""
    if image.ndim == 2:
        return image
    red, green, blue = cv2.split(image)
    return cv2.max(cv2.max(red, green), blue)


@dataclass(frozen=True)
class ColorRestorer:
    """Applies the hue and saturation of `image`, H x W x 3 or H x W, to any luma plane of the same size."""

    image: np.ndarray
    """uint8, or float32 gray levels."""
    limits: ColorLimits = DEFAULT_COLOR_LIMITS

    @cached_property
    def _grid(self) -> Grid:
        return Grid.from_image(self.image)

    @cached_property
    def _ambient_light(self) -> np.ndarray:
        """`torch_ops.compute_ambient_light` on the grid, as 3 x h x w float32."""
        from fusion.ops import _kernels as kernels

        ambient_light = allocate_array((3, *self._grid.shape), np.float32)
        levels = np.array([self.limits.ambient_level, self.limits.ambient_cutoff, NEUTRAL_AMBIENT_LEVEL], np.float32)
        cell_means = kernels.flatten_channels(self._grid.compute_cell_means(self.image))
        kernels.compute_ambient_light(cell_means, levels, allocate_like(ambient_light), ambient_light)
        return ambient_light

    def precompute_ambient_light(self) -> object:
        """Compute and cache the part of `restore_color` that does not depend on its arguments."""
        return self.image.ndim == 2 or self._ambient_light

    def restore_color(self, luma: np.ndarray, source_luma: np.ndarray, warmth: Warmth | None = None) -> np.ndarray:
        """Return a new uint8 image with the shape, hue and saturation of `image`, and with the given `luma`.

        R, G and B are scaled by one gain, which preserves hue and saturation (CDFFusion's equation 11). Where a channel
        would exceed MAX_OUTPUT_LEVEL, or `luma` is far above `source_luma`, the remainder is added as gray. The hue is
        unchanged, and a warm object in a dark region does not take the color of the illumination.

        Args:
            luma: H x W uint8, the target luma.
            source_luma: H x W uint8, the luma of `image` after enhancement.
            warmth: an H x W uint8 plane and an h x w float32 grid map, or None if no pixel is warm.
        """
        if self.image.ndim == 2:
            return copy_array(luma)
        from fusion.ops import _kernels as kernels

        restored = allocate_like(self.image, np.uint8)
        thermal, threshold = warmth or Warmth(luma, np.full(self._grid.shape, 255, np.float32))
        if threshold.shape != self._grid.shape:  # The kernel does not check bounds.
            raise ValueError(f"warmth.threshold must have shape {self._grid.shape}, got {threshold.shape}")
        planes = (kernels.flatten_channels(self.image), luma, source_luma, thermal)
        grid_maps = (*self._ambient_light, np.ascontiguousarray(threshold, np.float32))
        limits = np.array([MAX_OUTPUT_LEVEL, *self.limits], np.float32)
        arguments = (planes, grid_maps, self._grid.cell_size, limits, kernels.flatten_channels(restored))
        run_in_row_bands(kernels.restore_color, arguments, len(luma), 2 * luma.size)
        return restored


def estimate_cast(image: np.ndarray, valid_mask: np.ndarray | None = None) -> np.ndarray:
    """Return the color cast of an image: the median chroma per unit of luma in the brighter half of its grid cells.

    Args:
        image: H x W x 3 or H x W; uint8, or float32 gray levels.
        valid_mask: H x W bool, the pixels to sample, or None for all.

    Returns:
        Three float64 offsets of R, G and B, whose luma is 0. They are zeros for a gray image.
    """
    if image.ndim == 2:
        return np.zeros(3)
    grid = Grid.from_image(image)
    cells = sample_valid_pixels(grid.compute_cell_means(image), resize_mask(valid_mask, *grid.shape))
    cells = cells.reshape(-1, 3).astype(np.float32)
    luma = cells @ LUMA_WEIGHTS + 1
    is_bright = luma >= np.median(luma)
    median_color = np.median((cells[is_bright] + 1) / luma[is_bright, None], axis=0)
    return median_color - median_color @ LUMA_WEIGHTS


def remove_cast(image: np.ndarray, cast: np.ndarray) -> np.ndarray:
    """Return `image` without the color cast `cast`, and with the same luma.

    Each pixel loses only the projection of its own chroma onto `cast`, so white lamps do not turn blue. Per-channel
    gains would fail under a sodium lamp, where the blue channel contains only noise.

    Args:
        image: H x W x 3; uint8, or float32 gray levels, which are not rounded. An H x W image is returned unchanged.
        cast: three offsets, as `estimate_cast` returns them.
    """
    if image.ndim == 2:
        return image
    cast = np.asarray(cast)
    projection = (cast - cast.sum() * LUMA_WEIGHTS) / (cast @ cast + 1e-4)
    corrected = allocate_like(image)

    def correct_strip(rows: slice) -> None:
        pixels = image[rows].astype(np.float32)
        amount = np.minimum((pixels @ projection).clip(0), MAX_CAST_FACTOR * (pixels @ LUMA_WEIGHTS))
        levels = (pixels - amount[..., None] * cast).clip(0, 255)
        corrected[rows] = levels.round() if image.dtype == np.uint8 else levels

    Grid.from_image(image).run_on_strips(correct_strip)
    return corrected
