"""Quantiles of the small arrays from which a stream detects changes in every frame."""

import numpy as np

from fusion.video._quantile_kernels import select_quantile


def compute_quantiles(values: np.ndarray, *fractions: float) -> list[float]:
    """Return the nearest-rank quantiles, as float32, of the `values` that are not NaN, or zeros if there are none."""
    flattened = np.asarray(values, np.float32).ravel()
    return [select_quantile(flattened, float(fraction)) for fraction in fractions]


def compute_median(values: np.ndarray) -> float:
    """Return the nearest-rank median of the `values` that are not NaN, or 0."""
    return compute_quantiles(values, 0.5)[0]
