"""The input of a fast model on a CPU: five planes to blend, and features on a coarse grid."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import cv2
import numpy as np

from fusion.buffers import allocate_array
from fusion.caching import cached_property
from fusion.models.fast.layers import ENERGY_FLOOR, ENERGY_OFFSET, TONE_OFFSET, TONE_SCALE
from fusion.ops import _kernels as kernels
from fusion.ops.exposure import LEVELS
from fusion.ops.grid import Grid, compute_local_mean
from fusion.parallel import run_in_row_bands

Feature = np.ndarray | float
"""An h x w grid map or a scalar, of about unit magnitude."""
_EXCESS_TABLE = LEVELS / TONE_SCALE
_TONE_TABLE = _EXCESS_TABLE - TONE_OFFSET
_ENERGY_TABLE = np.log(LEVELS + ENERGY_FLOOR) - ENERGY_OFFSET
"""The excess feature, the tone feature, and the noise or edge feature, for each mean gray level."""
_PLANE_FEATURE_COUNT = 6


def stack_channels(channels: Sequence[Feature], shape: tuple[int, ...]) -> np.ndarray:
    """Return `channels` as C x h x w float32, where `shape` is (h, w). A scalar becomes a constant map."""
    features = allocate_array((len(channels), *shape), np.float32)
    for index, channel in enumerate(channels):
        features[index] = channel
    return features


class PlaneFeatures(NamedTuple):
    """An H x W uint8 plane, and the part of `FastInputs` that depends on nothing else."""

    plane: np.ndarray
    blurred: np.ndarray
    maps: np.ndarray
    """4 x h x w float32: the tone, its local mean, the noise and the edges."""

    @classmethod
    def from_plane(cls, plane: np.ndarray) -> Self:
        """Return the features of `plane`."""
        grid = Grid.from_image(plane)
        blurred = allocate_array(plane.shape, np.uint8)
        cell_means = np.empty((3, *grid.shape), np.uint8)
        arguments = plane, grid.cell_size, blurred, cell_means[:2]
        run_in_row_bands(kernels.blur_with_means, arguments, grid.shape[0], plane.size // 3)
        kernels.compute_edge_means(blurred, cell_means[2])
        maps = np.empty((4, *grid.shape), np.float32)
        cv2.LUT(cell_means[0], _TONE_TABLE, maps[0])
        maps[1] = compute_local_mean(maps[0])
        cv2.LUT(cell_means[1:].reshape(2, -1), _ENERGY_TABLE, maps[2:].reshape(2, -1))
        return cls(plane, blurred, maps)


@dataclass(frozen=True)
class FastInputs:
    """Two registered H x W uint8 planes, and the data that a fast model derives from them."""

    first: np.ndarray
    blurred_first: np.ndarray
    second: np.ndarray
    blurred_second: np.ndarray
    auxiliary_features: Sequence[Feature]
    """The task-specific features, which are the last `channels`."""
    tone_moments: tuple[float, ...]
    """The mean and standard deviation of the tone feature of `first`, then of `second`."""
    channels: Sequence[Feature]
    """The network's input channels, in the order of the stored weights."""

    @classmethod
    def from_planes(
        cls,
        first: np.ndarray | PlaneFeatures,
        second: np.ndarray | PlaneFeatures,
        auxiliary_features: Sequence[Feature] = (),
        valid_mask: np.ndarray | None = None,
        tone_moments: Sequence[float] | None = None,
    ) -> Self:
        """Compute the blurred planes and the grid features.

        Args:
            first: H x W uint8, or its features.
            second: the same for the second source.
            auxiliary_features: the task-specific input channels.
            valid_mask: H x W bool; the pixels from which `tone_moments` is estimated, or None for all.
            tone_moments: 4 values, or None to estimate them from the planes.
        """
        sources = [
            each if isinstance(each, PlaneFeatures) else PlaneFeatures.from_plane(each) for each in (first, second)
        ]
        grid = Grid.from_image(sources[0].plane)
        if tone_moments is None:
            valid_cells = None if valid_mask is None else grid.compute_cell_means(valid_mask * np.uint8(255))
            tone_moments = [
                each.item() for source in sources for each in cv2.meanStdDev(source.maps[0], mask=valid_cells)
            ]
        excess_means = np.empty(grid.shape, np.uint8)
        kernels.compute_excess_means(sources[0].blurred, sources[1].blurred, grid.cell_size, excess_means)
        channels = [
            cv2.LUT(excess_means, _EXCESS_TABLE),
            *sources[0].maps,
            *tone_moments[:2],
            *sources[1].maps,
            *tone_moments[2:],
            *auxiliary_features,
        ]
        return cls(*sources[0][:2], *sources[1][:2], auxiliary_features, tuple(tone_moments), channels)

    @cached_property
    def features(self) -> np.ndarray:
        """`channels` as C x h x w float32."""
        return stack_channels(self.channels, self.grid.shape)

    @property
    def grid(self) -> Grid:
        """The grid on which `features` is defined."""
        return Grid.from_image(self.first)

    @property
    def second_local_tone(self) -> np.ndarray:
        """The local mean of the tone feature of `second`, h x w."""
        return np.asarray(self.channels[2 + _PLANE_FEATURE_COUNT])

    @property
    def planes(self) -> tuple[np.ndarray, ...]:
        """The five H x W uint8 planes to blend: each source followed by its blurred copy, then the excess plane."""
        excess = cv2.subtract(self.blurred_second, self.blurred_first)
        return self.first, self.blurred_first, self.second, self.blurred_second, excess
