"""The Numba kernels with which `TemporalFilter` tells motion from noise. Cell maps are h x w float32."""

import numpy as np
from numpy import float32, ndarray

from fusion.ops.jit import HALF, ONE, ZERO, compile_helper, compile_kernel
from fusion.video._quantile_kernels import select_quantile

_PIXEL_LIMIT = 16
"""The difference of a pixel's channel, in gray levels, at which its retention is 0. At most half of it is retained."""
_CELL_LIMITS = (2, 5)
"""The differences of a cell's mean, in gray levels, between which its retention falls to 0."""
_PIXEL_NOISE = 3.0
_CELL_NOISE = 0.5
"""The median differences, in gray levels, above which the limits of pixels and of cells grow in proportion."""
_MAX_NOISE_SCALE = 2
_PIXEL_SHIFT_LIMITS = (0.25, 0.5)
"""The estimated shifts of the whole frame, in pixels, between which the retention of all pixels falls to 0."""
_CELL_SHIFT_LIMITS = (0.6, 1.0)
"""The same for the cells' means, whose lag does not blur detail. A mast's vibration stays below them."""
_MIN_EDGE_SLOPE = 0.5
"""In gray levels per cell."""
_EDGE_QUANTILE = 0.9
_SHIFT_QUANTILE = 0.35
"""Of the shifts of single edges. In a pan, it is about 0.7 times the true shift."""
_MAX_SAMPLE_COUNT = 2000


@compile_helper
def _compute_falloff(value: float, low: float, high: float) -> float32:
    """Return 1 where `value` is below `low`, 0 above `high`, and a linear ramp between."""
    return min(max((float32(high) - float32(value)) / float32(high - low), ZERO), ONE)


@compile_helper
def _get_sample_step(values: ndarray) -> int:
    return values.size // _MAX_SAMPLE_COUNT | 1


@compile_helper
def _sample_differences(values: ndarray, state: ndarray, state_unit: float32) -> ndarray:
    """Return evenly spaced elements of 2-D `values` - `state_unit` x `state`, as 1-D float32."""
    step = _get_sample_step(values)
    flat_values = values.reshape(values.size)
    flat_state = state.reshape(state.size)
    sample = np.empty(-(-values.size // step), float32)
    for index in range(len(sample)):
        sample[index] = float32(flat_values[index * step]) - state_unit * float32(flat_state[index * step])
    return sample


@compile_kernel
def _compute_deviation(sample: ndarray, center: float32) -> float32:
    """Overwrite `sample` with its distances from `center`, and return their median."""
    for index in range(len(sample)):
        sample[index] = abs(sample[index] - center)
    return select_quantile(sample, 0.5)


@compile_helper
def _compute_noise_scale(differences: ndarray, base_noise: float) -> float:
    return min(max(_compute_deviation(differences, ZERO) / base_noise, 1), _MAX_NOISE_SCALE)


@compile_kernel
def compute_pixel_limit(image: ndarray, state: ndarray, state_unit: float32) -> int:
    """Return the difference of `image` from `state_unit` x `state`, in gray levels, above which a pixel changed."""
    return round(_PIXEL_LIMIT * _compute_noise_scale(_sample_differences(image, state, state_unit), _PIXEL_NOISE))


@compile_kernel
def estimate_shift(cells: ndarray, state: ndarray) -> float:
    """Return the shift, in cells, of the edges in `state` that explains `cells`, or -1 if there are no edges.

    It is a low quantile along each axis, so moving objects do not count. A pan, a zoom and travel all raise it.
    """
    height, width = state.shape
    step = _get_sample_step(state)
    changes = _sample_differences(cells, state, ONE)
    noise = _compute_deviation(changes, select_quantile(changes, 0.5))
    slopes = np.empty(len(changes), float32)
    shift = -np.inf
    for dy in range(2):
        dx = 1 - dy
        y = x = 0
        for index in range(len(slopes)):
            is_interior = dx <= x < width - dx and dy <= y < height - dy
            slopes[index] = abs(state[y + dy, x + dx] - state[y - dy, x - dx]) * HALF if is_interior else ZERO
            x += step
            while x >= width:
                x -= width
                y += 1
        min_slope = select_quantile(slopes, _EDGE_QUANTILE)
        if min_slope >= _MIN_EDGE_SLOPE:
            for index in range(len(slopes)):
                edge_shift = (changes[index] - noise) / slopes[index]
                slopes[index] = edge_shift if slopes[index] >= min_slope else float32(np.nan)
            shift = max(shift, select_quantile(slopes, _SHIFT_QUANTILE), 0)
    return max(shift, -1)


@compile_kernel
def compute_retentions(cells: ndarray, state: ndarray, retentions: ndarray) -> None:
    """Write 1 to `retentions` where `cells` differ from `state` by noise, and 0 where they changed."""
    noise_scale = _compute_noise_scale(_sample_differences(cells, state, ONE), _CELL_NOISE)
    low, high = _CELL_LIMITS[0] * noise_scale, _CELL_LIMITS[1] * noise_scale
    for y in range(len(cells)):
        for x in range(cells.shape[1]):
            retentions[y, x] = _compute_falloff(abs(cells[y, x] - state[y, x]), low, high)


@compile_kernel
def update_cell_states(
    cells: ndarray, states: ndarray, retentions: ndarray, local_retentions: ndarray, decay: float, shift: float
) -> None:
    """Move K x h x w `states` toward `cells`, and overwrite `retentions` with those of each cell's pixels.

    Args:
        retentions: a result of `compute_retentions`.
        local_retentions: their local mean, which limits them, so that the neighbors of a change retain less.
        decay: the largest retention.
        shift: the camera's motion, in pixels.
    """
    cell_factor = float32(decay) * _compute_falloff(shift, _CELL_SHIFT_LIMITS[0], _CELL_SHIFT_LIMITS[1])
    pixel_factor = float32(decay) * _compute_falloff(shift, _PIXEL_SHIFT_LIMITS[0], _PIXEL_SHIFT_LIMITS[1])
    for y in range(len(retentions)):
        for k in range(len(cells)):
            for x in range(retentions.shape[1]):
                retention = cell_factor * min(retentions[y, x], local_retentions[y, x])
                states[k, y, x] = cells[k, y, x] - retention * (cells[k, y, x] - states[k, y, x])
        for x in range(retentions.shape[1]):
            retentions[y, x] = pixel_factor * min(retentions[y, x], local_retentions[y, x])
