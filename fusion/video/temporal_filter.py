"""A recursive filter that steadies the static areas of fused frames, and passes motion unchanged.

It has two bands. The mean luma of each grid cell, in which flicker is most visible, keeps a fraction of its difference
from the previous output: its retention. So does each pixel, which removes noise. Retention falls to 0 where a pixel
changes, where a cell or one beside it changes, and everywhere when the camera moves. All three tests compare with the
filter's state and not with the previous frame, so a slow change is detected as it accumulates.
"""

import cv2
import numpy as np

from fusion.ops._kernels import flatten_channels
from fusion.ops.color import RGB_TO_YCBCR
from fusion.ops.grid import Grid, build_cell_taps
from fusion.parallel import run_in_row_bands
from fusion.video import _motion_kernels as motion_kernels
from fusion.video._filter_kernels import FRACTION_BITS, filter_rows
from fusion.video.smoothing import compute_update_weight

_STATE_UNIT = np.float32(2**-FRACTION_BITS)


class TemporalFilter:
    """Filters the frames of one shot.

    Args:
        image: the first fused frame, H x W or H x W x 3 uint8.
        guide: its visible image or S0, of the same size. It shows camera motion without a thermal camera's gain steps.
        time_constant: in seconds.
    """

    def __init__(self, image: np.ndarray, guide: np.ndarray, time_constant: float) -> None:
        self._time_constant = time_constant
        self._shape = image.shape
        self._grid = Grid.from_image(image)
        self._weights = RGB_TO_YCBCR[:1] if image.ndim == 3 else ((1.0,),)
        self._state = flatten_channels(image) * np.int16(2**FRACTION_BITS)
        self._cell_states = self._compute_luma_means(image, guide)

    def _compute_luma_means(self, *images: np.ndarray) -> np.ndarray:
        for image in images:
            if image.shape != self._shape:  # The kernels do not check bounds.
                raise ValueError(f"image and guide must have shape {self._shape}, got {image.shape}")
        return np.array([self._grid.compute_exact_means(image, self._weights)[..., 0] for image in images])

    def _estimate_camera_shift(self, cells: np.ndarray) -> float:
        """Return the shift from the state in pixels: that of the guide, or of the image if the guide has no edges."""
        shift: float = motion_kernels.estimate_shift(cells[1], self._cell_states[1])
        if shift < 0:
            shift = motion_kernels.estimate_shift(cells[0], self._cell_states[0])
        return shift * self._grid.cell_size

    def filter_image(self, image: np.ndarray, guide: np.ndarray, elapsed_seconds: float) -> np.ndarray:
        """Filter contiguous `image` in place and return it. It follows the previous frame by `elapsed_seconds`."""
        cells = self._compute_luma_means(image, guide)
        shift = self._estimate_camera_shift(cells)
        retentions = np.empty_like(cells[0])
        motion_kernels.compute_retentions(cells[0], self._cell_states[0], retentions)
        decay = 1 - compute_update_weight(elapsed_seconds, self._time_constant)
        motion_kernels.update_cell_states(
            cells, self._cell_states, retentions, cv2.blur(retentions, (3, 3)), decay, shift
        )
        pixels = flatten_channels(image)
        pixel_limit = motion_kernels.compute_pixel_limit(pixels, self._state, _STATE_UNIT)
        cell_size = self._grid.cell_size
        layout = image[0, 0].size, cell_size, build_cell_taps(self._weights, cell_size)
        arguments = pixels, self._state, retentions, self._cell_states[0], *layout, pixel_limit
        run_in_row_bands(filter_rows, arguments, len(retentions), image.size // 12)
        return image
