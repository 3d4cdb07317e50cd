"""A quality model's denoiser on one pair of arrays, in tiles that bound its memory."""

from itertools import product
from typing import Protocol

import numpy as np

from fusion.errors import InputError
from fusion.models.denoiser.layers import LOGIT_STRIDES, SIZE_MULTIPLE
from fusion.models.denoiser.pyramid import pad_image

TILE_SIZE = 1536
"""The largest side of a tile without its margin. It is a multiple of SIZE_MULTIPLE, so all pyramids are aligned."""
TILE_MARGIN = 3 * SIZE_MULTIPLE
"""The distance in pixels beyond a tile on which its logits depend."""


class TileDenoiser(Protocol):
    """The part of `Denoiser` and of its CPU backend that inference uses."""

    channel_count: int

    def predict_tile_logits(self, image: np.ndarray, guide: np.ndarray) -> list[np.ndarray]:
        """Return `predict_noise_logits` of contiguous arrays whose sides are multiples of SIZE_MULTIPLE."""


def _crop_maps(maps: np.ndarray, top: int, left: int, side: int, stride: int) -> np.ndarray:
    """Return the view of `maps` that covers a square, given in pixels, at `stride` pixels per element."""
    return maps[:, top // stride : (top + side) // stride, left // stride : (left + side) // stride]


def predict_noise_logits(
    denoiser: TileDenoiser, image: np.ndarray, guide: np.ndarray, tile_size: int = TILE_SIZE
) -> list[np.ndarray]:
    """Return the logits of the fraction to remove from each band of `image`. They do not depend on `tile_size`.

    Args:
        denoiser: the network.
        image: H x W x 3 RGB or H x W gray, uint8.
        guide: H x W uint8.
        tile_size: a multiple of SIZE_MULTIPLE.

    Returns:
        One C x h x w float32 array for each of LOGIT_STRIDES, over the padded image.
    """
    height, width, channel_count = np.atleast_3d(image := pad_image(image)).shape
    guide = pad_image(guide)
    if channel_count > denoiser.channel_count:
        raise InputError(f"the denoiser takes 1 channel, got {channel_count}: the weights are for another task")
    if height * width <= (tile_size + 2 * TILE_MARGIN) ** 2:
        return denoiser.predict_tile_logits(image, guide)
    logits = [np.empty((channel_count, height // stride, width // stride), np.float32) for stride in LOGIT_STRIDES]
    for top, left in product(range(0, height, tile_size), range(0, width, tile_size)):
        rows, columns = (slice(max(start - TILE_MARGIN, 0), start + tile_size + TILE_MARGIN) for start in (top, left))
        tile_logits = denoiser.predict_tile_logits(image[rows, columns].copy(), guide[rows, columns].copy())
        for maps, tile_maps, stride in zip(logits, tile_logits, LOGIT_STRIDES, strict=True):
            inner_maps = _crop_maps(tile_maps, top - rows.start, left - columns.start, tile_size, stride)
            _crop_maps(maps, top, left, tile_size, stride)[:] = inner_maps
    return logits
