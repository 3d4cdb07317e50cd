"""Masks of the regions that the guard and artifact metrics measure: shadows, salient pixels and flat regions."""

import math

import cv2
import numpy as np

from fusion.metrics.windows import blur_plane, center_plane, compute_sobel_derivatives
from fusion.ops.exposure import compute_histogram


def _select_order_statistic(values: np.ndarray, rank: int) -> float:
    """Return the element at index `rank` of the sorted `values`. Only its histogram bin is sorted."""
    minimum = float(values.min())
    value_range = float(values.max()) - minimum + 1
    bin_indices = cv2.convertScaleAbs(values, None, 255 / value_range, -255 * minimum / value_range)
    cumulative_counts = compute_histogram(bin_indices).cumsum()
    bin_index = np.searchsorted(cumulative_counts, rank, "right")
    return np.sort(values[bin_indices == bin_index])[rank - cumulative_counts[bin_index]]


def compute_quantile_mask(values: np.ndarray, quantile: float) -> np.ndarray:
    """Return a bool mask of the H x W float32 `values` that are at or below their `quantile`, which is in [0, 1]."""
    return values <= _select_order_statistic(values, math.floor(quantile * (values.size - 1)))


def compute_salient_mask(source: np.ndarray, window_size: int, quantile: float) -> np.ndarray:
    """Return a bool mask of the pixels of the H x W uint8 `source` that most exceed their local mean.

    Args:
        source: the infrared or DoLP image.
        window_size: the odd side of the local mean's window, in pixels.
        quantile: the quantile of the difference, in [0, 1], at which the mask starts.
    """
    saliency = blur_plane(source, 2) - cv2.boxFilter(source, cv2.CV_32F, (window_size, window_size))
    return saliency >= _select_order_statistic(saliency, math.ceil(quantile * (source.size - 1)))


def compute_warm_mask(infrared: np.ndarray) -> np.ndarray:
    """Return a bool mask of the 2% of the H x W uint8 `infrared` that most exceeds its local mean."""
    return compute_salient_mask(infrared, min(infrared.shape) // 4 | 1, 0.98)


def compute_flat_mask(*sources: np.ndarray) -> np.ndarray:
    """Return a bool mask of the third of the pixels where the sum of the H x W uint8 `sources` is flattest."""
    smoothed = blur_plane(np.sum([center_plane(source) for source in sources], axis=0), 3)
    magnitude = cv2.magnitude(*compute_sobel_derivatives(np.pad(smoothed, 1, "reflect")))
    return compute_quantile_mask(blur_plane(magnitude, 6), 1 / 3)
