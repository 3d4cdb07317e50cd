"""Measure the periodic patterns of a polarization sensor in a raw frame.

Polarizers alternate from pixel to pixel, and color filters from one 2x2 cell to the next. So both appear as peaks in
the spectrum, at multiples of 1/4 cycle per pixel. Only those frequencies and their neighbors are computed.
"""

from dataclasses import dataclass
from functools import lru_cache

import cv2
import numpy as np

from fusion.sensors.stokes import convert_to_intensity

Frequency = tuple[int, int]
"""Vertical and horizontal, in quarters of a cycle per pixel."""

ALONG_X: Frequency = (0, 2)
ALONG_Y: Frequency = (2, 0)
DIAGONAL: Frequency = (2, 2)


@dataclass(frozen=True, eq=False)
class MosaicSpectrum:
    """Fourier coefficients of evenly spaced, Hann-windowed tiles, each normalized by its brightness."""

    tile_size: int
    origins: np.ndarray
    """N x 2: the top row and left column of each tile."""
    coefficients: np.ndarray
    """N x F x F, complex, at the F signed frequencies of `_list_frequencies`."""
    mean_power: np.ndarray
    """F x F: the squared magnitude of `coefficients`, averaged over the tiles."""

    def _get_power(self, row_frequency: int, column_frequency: int) -> float:
        frequencies = _list_frequencies(self.tile_size)
        row_index = frequencies.index(row_frequency % self.tile_size)
        column_index = frequencies.index(column_frequency % self.tile_size)
        return float(self.mean_power[row_index, column_index])

    def get_amplitude(self, frequency: Frequency) -> float:
        """Return the RMS amplitude at `frequency`, as a fraction of the mean brightness."""
        power = self._get_power(*(quarters * self.tile_size // 4 for quarters in frequency))
        return (power / max(self._get_power(0, 0), 1e-30)) ** 0.5

    def get_prominence(self, frequency: Frequency) -> float:
        """Return the power at `frequency` over that of its neighbors.

        The neighbors include the odd eighths of a cycle per pixel, where JPEG's blocks cause equal peaks.
        """
        y, x = (quarters * self.tile_size // 4 for quarters in frequency)
        steps = _list_neighbor_steps(self.tile_size)
        horizontal = sum(self._get_power(y, x + step) for step in steps) / len(steps)
        vertical = sum(self._get_power(y + step, x) for step in steps) / len(steps)
        return self._get_power(y, x) / (max(horizontal, vertical) + 1e-6 * self.tile_size**2)

    def compute_phase_means(self) -> np.ndarray:
        """Return N x 4 x 4: each tile's mean at every row and column of the frame modulo 4, in arbitrary units."""
        frequencies = _list_frequencies(self.tile_size)
        indices = [frequencies.index(quarters * self.tile_size // 4) for quarters in range(4)]
        means = np.fft.ifft2(self.coefficients[:, indices][:, :, indices]).real
        rows, columns = (np.arange(4) - self.origins.T[..., None]) % 4
        return means[np.arange(len(means))[:, None, None], rows[:, :, None], columns[:, None, :]]


def _list_neighbor_steps(tile_size: int) -> list[int]:
    return [sign * step for sign in (-1, 1) for step in (tile_size // 16 + 1, tile_size // 8)]


@lru_cache(8)
def _list_frequencies(tile_size: int) -> list[int]:
    """Return the peaks' frequencies and their neighbors, in cycles per tile, in increasing order from 0."""
    steps = [0, *_list_neighbor_steps(tile_size)]
    return sorted({(quarters * tile_size // 4 + step) % tile_size for quarters in range(4) for step in steps})


@lru_cache(8)
def _build_bases(tile_size: int) -> tuple[np.ndarray, np.ndarray]:
    """Return real, windowed Fourier basis vectors, and the matrix that combines them into each complex one."""
    frequencies = np.array(_list_frequencies(tile_size))
    unsigned, indices = np.unique(np.minimum(frequencies, tile_size - frequencies), return_inverse=True)
    phases = 2 * np.pi / tile_size * np.outer(unsigned, np.arange(tile_size))
    real_basis = np.vstack([np.cos(phases), np.sin(phases)]) * np.hanning(tile_size + 1)[:-1]
    selection = np.eye(len(unsigned))[indices]
    signs = np.where(frequencies > tile_size // 2, 1j, -1j)
    return real_basis.astype(np.float32), np.hstack([selection, signs[:, None] * selection]).astype(np.complex64)


def compute_mosaic_spectrum(frame: np.ndarray, max_tile_size: int = 192, tiles_per_axis: int = 5) -> MosaicSpectrum:
    """Compute the spectrum of a sample of a frame.

    Args:
        frame: H x W, at least 16 x 16, of any dtype.
        max_tile_size: the side of a tile in pixels, a multiple of 8. Smaller frames get smaller tiles.
        tiles_per_axis: the number of tiles along each axis.

    Returns:
        The spectrum, in which every tile has about the same weight, independent of its brightness.
    """
    from fusion.sensors._stokes_kernels import project_columns

    tile_size = min(max_tile_size, *(length // 8 * 8 for length in frame.shape))
    tops, lefts = (
        sorted({index * (length - tile_size) // (tiles_per_axis - 1) for index in range(tiles_per_axis)})
        for length in frame.shape
    )
    origins = [(top, left) for top in tops for left in lefts]
    real_basis, combination = _build_bases(tile_size)
    projections = np.empty((len(origins), len(real_basis), tile_size), np.float32)
    brightness = np.empty(len(origins))
    for index, (top, left) in enumerate(origins):
        tile = np.ascontiguousarray(
            convert_to_intensity(frame[top : top + tile_size, left : left + tile_size]), np.float32
        )
        brightness[index] = cv2.norm(tile, cv2.NORM_L1) / tile.size
        project_columns(tile, real_basis, projections[index])
    projections /= (brightness + 0.05 * brightness.mean() + 1e-30)[:, None, None]
    coefficients = combination @ (projections @ real_basis.T) @ combination.T
    return MosaicSpectrum(tile_size, np.array(origins), coefficients, np.mean(np.abs(coefficients) ** 2, axis=0))
