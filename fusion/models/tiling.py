"""Overlapping tiles, which bound the size of a network's buffers at any image size."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise, product

import numpy as np
import torch
from torch import Tensor

GPU_TILE_SIZE = 384
CPU_TILE_SIZE = 192
"""In pixels. It is small enough that a tile's feature maps stay in the CPU cache."""

Rectangle = tuple[slice, slice]
"""Rows and columns."""


@dataclass(frozen=True)
class Tile:
    """An `inner` rectangle of an image, and the `outer` rectangle that contains its receptive field."""

    inner: Rectangle
    outer: Rectangle

    def extract_outer_region(self, maps: Tensor) -> Tensor:
        """Return the outer rectangle of full-size N x C x H x W `maps`, as channels-last float32."""
        return maps[..., *self.outer].float().contiguous(memory_format=torch.channels_last)

    def crop_inner_region(self, outer_maps: Tensor) -> Tensor:
        """Return the inner rectangle of `outer_maps`, which cover the outer rectangle."""
        rows, columns = (
            slice(inner.start - outer.start, inner.stop - outer.start)
            for inner, outer in zip(self.inner, self.outer, strict=True)
        )
        return outer_maps[..., rows, columns]

    def downscale(self, stride: int) -> "Tile":
        """Return this tile in the coordinates of maps that are `stride` times smaller."""

        def downscale_rectangle(rectangle: Rectangle) -> Rectangle:
            rows, columns = (slice(span.start // stride, span.stop // stride) for span in rectangle)
            return rows, columns

        return Tile(downscale_rectangle(self.inner), downscale_rectangle(self.outer))


def split_into_tiles(
    maps: Tensor, margin: int, tile_size: int | None = None, region: Rectangle = np.s_[:, :]
) -> Iterator[Tile]:
    """Yield, in row-major order, tiles whose inner rectangles partition `region` of ... x H x W `maps`.

    Args:
        maps: determines the image size and the device.
        margin: the radius of the network's receptive field, in pixels. Outer rectangles are clipped to the image.
        tile_size: the largest side of an inner rectangle. The default depends on the device.
        region: the rectangle to cover; by default, the whole image.
    """
    tile_size = tile_size or (CPU_TILE_SIZE if maps.is_cpu else GPU_TILE_SIZE)

    def split_axis(span: slice, length: int) -> Iterator[tuple[slice, slice]]:
        first, last, _ = span.indices(length)
        for start, stop in pairwise([*range(first, last, tile_size), last]):
            yield slice(start, stop), slice(max(start - margin, 0), min(stop + margin, length))

    for (inner_rows, outer_rows), (inner_columns, outer_columns) in product(*map(split_axis, region, maps.shape[-2:])):
        yield Tile((inner_rows, inner_columns), (outer_rows, outer_columns))


def allocate_maps(reference: Tensor, channel_count: int, dtype: type = np.float32, stride: int = 1) -> Tensor:
    """Return uninitialized channels-last maps, 1 x `channel_count` x (H // `stride`) x (W // `stride`).

    H, W and the device are those of `reference`, and `dtype` is a NumPy type.
    """
    height, width = reference.shape[-2:]
    # NumPy requests huge pages. With PyTorch's allocator, page faults can take longer than a layer's arithmetic.
    maps = torch.from_numpy(np.empty((1, height // stride, width // stride, channel_count), dtype))
    return (maps if reference.is_cpu else torch.empty_like(maps, device=reference.device)).permute(0, 3, 1, 2)


def plane_to_maps(plane: np.ndarray, device: torch.device) -> Tensor:
    """Convert an H x W uint8 `plane` to a 1 x 1 x H x W float32 tensor in [0, 1] on `device`."""
    return torch.from_numpy(plane).to(device)[None, None].float() / 255


def maps_to_plane(maps: Tensor) -> np.ndarray:
    """Convert 1 x 1 x H x W `maps` in [0, 1] to an H x W uint8 array."""
    return (maps[0, 0] * 255).round_().clamp_(0, 255).byte().cpu().numpy()
