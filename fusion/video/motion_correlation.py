"""Correlate the motion of two views at each time lag, over candidate scales and translations between the views."""

from typing import NamedTuple

import numpy as np

from fusion.registration.geometry import Transform

_SCALES = 2 ** np.linspace(-1.25, 1.25, 11)
"""The size of a cell of the second view, in cells of the first."""
_TRANSLATIONS = np.linspace(-0.3, 0.3, 21)
"""Between the centers of the views, as fractions of the larger field of view."""
_MATCH_SIGMA = 0.5
"""In cells. It makes the correlation independent of the subcell part of a translation."""
_MIN_OVERLAP_ENERGY = 0.25
"""An overlap is normalized by at least this fraction of a video's energy, since small overlaps correlate by chance."""
_MIN_VELOCITY_DEVIATION = 0.5
"""In detail pixels per second. A camera velocity that varies less is constant."""


class _AxisWeights(NamedTuple):
    """How well a cell of the first view coincides with one of the second, as scales x translations x cells x cells."""

    rows: np.ndarray
    columns: np.ndarray


def _build_axis_weights(first_size: int, second_size: int, scales: np.ndarray, translations: np.ndarray) -> np.ndarray:
    """Return a field of `_AxisWeights`, for S `scales` and S x K `translations` in cells of the first view."""
    scales = scales[:, None, None, None]
    first_positions = (np.arange(first_size) - (first_size - 1) / 2)[:, None]
    second_positions = (np.arange(second_size) - (second_size - 1) / 2) * scales + translations[..., None, None]
    distances = (first_positions - second_positions) / np.maximum(scales, 1)
    weights = np.exp(-0.5 * np.square(distances / _MATCH_SIGMA))
    # Denormal products would slow the matrix multiplications.
    return np.where(weights > 1e-3, weights, 0).astype(np.float32)


def _build_weights(first: np.ndarray, second: np.ndarray, transform: Transform | None) -> _AxisWeights:
    """Return the weights of all candidates, or only of the scale and translation of `transform`."""
    weights = []
    for axis, first_size, second_size in zip((1, 0), first.shape[2:], second.shape[2:], strict=True):
        if transform is None:
            scales = _SCALES
            translations = np.outer(np.maximum(first_size, second_size * scales), _TRANSLATIONS)
        else:
            start, center, end = transform.map_points(0.5 + np.outer((-0.25, 0, 0.25), np.eye(2)[axis]))[:, axis]
            scales = np.array([2 * (end - start) * first_size / second_size])
            translations = np.array([[(center - 0.5) * first_size]])
        weights.append(_build_axis_weights(first_size, second_size, scales, translations))
    return _AxisWeights(*weights)


def _compute_overlap_energy(energy: np.ndarray, is_shared: np.ndarray, weights: _AxisWeights, axis: int) -> np.ndarray:
    """Return, for each candidate, the sum of a view's T x H x W `energy` within the other view, at times `is_shared`.

    `axis` is the axis of `weights` that indexes the other view's cells.
    """
    rows, columns = (each.sum(axis) for each in weights)
    peak_weights = rows.max(axis=(1, 2), keepdims=True) * columns.max(axis=(1, 2), keepdims=True)
    overlap_energy = rows @ energy[is_shared].sum(axis=0) @ columns.transpose(0, 2, 1)
    return np.maximum(overlap_energy, _MIN_OVERLAP_ENERGY * energy.sum() * peak_weights + 1e-6)


def correlate_motion(first: np.ndarray, second: np.ndarray, transform: Transform | None = None) -> np.ndarray:
    """Return the normalized cross-correlation of two results of `equalize_motion`, term by term.

    Args:
        first: T x C x H x W.
        second: (T + L - 1) x C x H' x W'. At lag index `i`, `second[i + t]` is compared with `first[t]`.
        transform: maps the second view to the first. If None, each lag takes the scale and translation that maximize
            its correlation. Thus an object at constant velocity correlates equally at all lags.

    Returns:
        L x T: the term of each sample of `first`. Each row sums to the correlation coefficient at its lag.
    """
    sample_count, _, height, width = first.shape
    _, _, second_height, second_width = second.shape
    weights = _build_weights(first, second, transform)
    row_matrix, column_matrix = (each.reshape(*each.shape[:2], -1) for each in weights)
    first_energy, second_energy = (np.square(motion).sum(axis=1) for motion in (first, second))
    has_first, has_second = (energy.any(axis=(1, 2)) for energy in (first_energy, second_energy))
    terms = []
    for lag_index in range(len(second) - sample_count + 1):
        window = slice(lag_index, lag_index + sample_count)
        products = first.reshape(-1, height * width).T @ second[window].reshape(-1, second_height * second_width)
        products = products.reshape(height, width, second_height, second_width).transpose(0, 2, 1, 3)
        covariances = row_matrix @ products.reshape(height * second_height, -1) @ column_matrix.transpose(0, 2, 1)
        is_shared = has_first & has_second[window]
        is_second_shared = np.pad(is_shared, (lag_index, len(second) - window.stop))
        norms = np.sqrt(
            _compute_overlap_energy(first_energy, is_shared, weights, 3)
            * _compute_overlap_energy(second_energy, is_second_shared, weights, 2)
        )
        scale, row, column = np.unravel_index((covariances / norms).argmax(), norms.shape)
        warped = weights.rows[scale, row] @ second[window] @ weights.columns[scale, column].T
        terms.append(np.einsum("tchw,tchw->t", first, warped) / norms[scale, row, column])
    return np.array(terms)


def correlate_velocities(first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the Pearson correlation of two results of `resample_camera_velocity`, and its sample count, at each lag.

    The lengths and lags are as in `correlate_motion`. The correlation is 0 where a velocity is constant.
    """
    correlations = np.zeros(len(second) - len(first) + 1)
    sample_counts = np.zeros(len(correlations), int)
    for lag_index in range(len(correlations)):
        pair = np.stack([first, second[lag_index : lag_index + len(first)]])
        pair = pair[:, np.isfinite(pair).all(axis=(0, 2))]
        sample_counts[lag_index] = count = pair.shape[1]
        pair -= pair.sum(axis=1, keepdims=True) / max(count, 1)
        norms = np.linalg.norm(pair, axis=(1, 2))
        if norms.min() > _MIN_VELOCITY_DEVIATION * count**0.5:
            correlations[lag_index] = np.vdot(*pair) / norms.prod()
    return correlations, sample_counts
