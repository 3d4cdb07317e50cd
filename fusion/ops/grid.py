"""A coarse grid of square cells over an image, with downsampling to it and upsampling from it.

Full-size arithmetic that has no kernel runs in strips of rows, so that its temporary arrays fit in the CPU cache.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache

import cv2
import numpy as np

from fusion.buffers import allocate_array
from fusion.caching import cached_property
from fusion.parallel import map_in_parallel, run_in_row_bands

MIN_CELL_SIZE = 8
MAX_CELLS_PER_SIDE = 160
_PIXELS_PER_STRIP = 135_000
ChannelWeights = tuple[tuple[float, ...], ...]
"""K x C: the weight of each of an image's C channels in each of K results."""


@lru_cache(16)
def build_cell_taps(weights: ChannelWeights, cell_size: int) -> np.ndarray:
    """Return K x N float32: `weights` / `cell_size`², repeated for each column of a cell, padded to whole vectors."""
    from fusion.ops._simd import LANE_COUNT

    taps = np.tile(np.array(weights, np.float32) / cell_size**2, cell_size)
    return np.pad(taps, ((0, 0), (0, -taps.shape[1] % LANE_COUNT)))


@lru_cache
def _get_identity_weights(channel_count: int) -> ChannelWeights:
    return tuple(map(tuple, np.eye(channel_count)))


@dataclass(frozen=True)
class Grid:
    """Square cells over an image of `height` x `width` pixels. The last row and column may exceed its border."""

    height: int
    width: int
    cell_size: int

    @staticmethod
    def from_image(image: np.ndarray) -> "Grid":
        """Return `from_size` for an H x W or H x W x C `image`."""
        return _get_grid(*image.shape[:2])

    @classmethod
    def from_size(cls, height: int, width: int) -> "Grid":
        """Return a grid with about 160 cells along the longer side, each of at least MIN_CELL_SIZE pixels.

        A downscaled preview then has the same grid shape, and a similar fused result, as its full-size image.
        """
        return cls(height, width, max(MIN_CELL_SIZE, round(max(height, width) / MAX_CELLS_PER_SIDE)))

    @cached_property
    def shape(self) -> tuple[int, int]:
        """The row count h and the column count w."""
        return -(-self.height // self.cell_size), -(-self.width // self.cell_size)

    def compute_cell_means(self, image: np.ndarray) -> np.ndarray:
        """Return the mean of each cell of an H x W or H x W x C `image`, as h x w or h x w x C of the same dtype."""
        if image.dtype != np.uint8:
            return self.compute_exact_means(image).astype(image.dtype, copy=False)
        import fusion.ops._kernels as kernels

        means = allocate_array(self.shape + image.shape[2:], np.uint8)
        # The kernel does not write to the image, but Numba types it like the padded strip, which is written.
        pixels = kernels.flatten_channels(np.require(image, requirements=("C", "W")))
        kernels.compute_cell_means(pixels, image[0, 0].size, self.cell_size, kernels.flatten_channels(means))
        return means

    def compute_exact_means(self, image: np.ndarray, weights: ChannelWeights | None = None) -> np.ndarray:
        """Return `compute_cell_means` as float32, without rounding, or with `weights` as h x w x K.

        A value that is not finite may spread to the other channels of its cell, and to the cell on its left.
        """
        import fusion.ops._grid_kernels as kernels

        channel_count = image[0, 0].size
        if image.shape[:2] != (self.height, self.width):  # The kernel does not check bounds.
            raise ValueError(f"image must have shape {self.height, self.width}, got {image.shape[:2]}")
        means = np.empty(self.shape + ((len(weights),) if weights else image.shape[2:]), np.float32)
        pixels = np.ascontiguousarray(image, np.uint8 if image.dtype == np.uint8 else np.float32)
        taps = build_cell_taps(weights or _get_identity_weights(channel_count), self.cell_size)
        arguments = pixels.reshape(self.height, -1), channel_count, self.cell_size, taps, means.reshape(len(means), -1)
        run_in_row_bands(kernels.compute_weighted_means, arguments, len(means), pixels.nbytes // 12)
        return means

    def get_strips(self) -> list[slice]:
        """Return disjoint row slices that cover the image. Each starts at a multiple of `cell_size`."""
        strip_height = max(4, _PIXELS_PER_STRIP // (self.width * self.cell_size)) * self.cell_size
        return [slice(top, min(top + strip_height, self.height)) for top in range(0, self.height, strip_height)]

    def run_on_strips(self, function: Callable[[slice], None]) -> None:
        """Call `function` with each slice of `get_strips`, in parallel."""
        map_in_parallel(function, self.get_strips())

    def upsample_cells(self, cells: np.ndarray) -> np.ndarray:
        """Return an h x w grid map interpolated bilinearly to H x W."""
        pixels = cv2.resize(cells, None, fx=self.cell_size, fy=self.cell_size, interpolation=cv2.INTER_LINEAR)
        return pixels[: self.height, : self.width]


_get_grid = lru_cache(16)(Grid.from_size)


def compute_sampled_means(image: np.ndarray, shape: tuple[int, int], side: int) -> np.ndarray:
    """Return `image` reduced to `shape`, (h, w), as float32: the mean of `side` x `side` samples of each cell."""
    import fusion.ops._grid_kernels as kernels

    pixels = np.ascontiguousarray(image, None if image.dtype in (np.uint8, np.uint16) else np.float32)
    means = np.empty(shape + image.shape[2:], np.float32)
    kernels.compute_sampled_means(pixels.reshape(len(image), -1), image[0, 0].size, side, means.reshape(shape[0], -1))
    return means


def compute_window_size(shape: Sequence[int], fraction: float) -> int:
    """Return an odd window size of about `fraction` of the shorter side of `shape`, and at least 3."""
    return max(3, round(min(shape) * fraction) | 1)


def compute_local_mean(cells: np.ndarray, fraction: float = 1 / 8) -> np.ndarray:
    """Return an h x w grid map after two box filters, each of about `fraction` of its shorter side."""
    window_size = compute_window_size(cells.shape[:2], fraction)
    return cv2.blur(cv2.blur(cells, (window_size, window_size)), (window_size, window_size))
