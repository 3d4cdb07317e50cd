"""The layout of polarizers and color filters in a raw frame."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

Layout = tuple[float, ...]
"""The polarizer angles of a 2x2 cell in degrees, in row-major order: a permutation of 0, 45, 90 and 135."""

SONY_LAYOUT: Layout = 90, 45, 135, 0
"""The layout of the IMX250MZR, the IMX250MYR and related sensors."""

_BAYER_PHASES = {"RGGB": (0, 0), "GRBG": (0, 2), "GBRG": (2, 0), "BGGR": (2, 2)}
_ALTERNATIONS = np.array([[1, -1, 1, -1], [1, 1, -1, -1], [1, -1, -1, 1]])
"""The signs within a cell of the patterns that alternate along x, along y and along the diagonal."""


@dataclass(frozen=True)
class MosaicGeometry:
    """The arrangement of a frame's 2x2 cells. Each cell has four polarizers and one color filter."""

    layout: Layout = SONY_LAYOUT
    bayer_pattern: str | None = None
    """The colors of the top-left 2x2 cells, including cropped cells; None for a mono sensor."""
    cell_offset: tuple[int, int] = (0, 0)
    """The number of rows and columns cropped from the top-left cell: 0 or 1."""

    @property
    def color_phase(self) -> tuple[int, int]:
        """The row and column of the top-left pixel within the 4x4 pixels of RGGB cells."""
        row, column = _BAYER_PHASES[self.bayer_pattern or "RGGB"]
        return row + self.cell_offset[0], column + self.cell_offset[1]


@lru_cache
def compute_stokes_matrix(geometry: MosaicGeometry) -> tuple[np.ndarray, int]:
    """Return the linear map from the modulations of `geometry` to S1 / S0 and S2 / S0.

    Returns:
        A 2 x 2 float32 matrix to apply to the alternations along x and y; and the index of the one that the
        diagonal alternation replaces in this layout, or 2 if it replaces neither.
    """
    doubled_angles = 2 * np.radians(np.roll(np.reshape(geometry.layout, (2, 2)), geometry.cell_offset, axis=(0, 1)))
    responses = np.stack([np.cos(doubled_angles), np.sin(doubled_angles)]).reshape(2, 4)
    matrix = np.round(responses @ _ALTERNATIONS.T / 2)
    absent_index = int(np.abs(matrix).sum(axis=0).argmin())
    matrix[:, absent_index] = matrix[:, 2]
    return np.ascontiguousarray(matrix[:, :2], np.float32), absent_index
