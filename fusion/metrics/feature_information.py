"""Feature mutual information (FMI), with edges as the feature."""

import cv2
import numpy as np

from fusion.metrics.checks import require_uint8_images
from fusion.metrics.windows import compute_sobel_derivatives

_WINDOW_SIZE = 3
_BIN_COUNT = _WINDOW_SIZE**2
_PATTERN_COUNT = 2**_BIN_COUNT
_EDGE_THRESHOLD = 4
"""The squared gradient magnitude of an edge exceeds this multiple of its mean over the image."""


def _detect_edges(plane: np.ndarray) -> np.ndarray:
    """Return the H x W bool map of the Sobel edges of `plane`, thinned along each gradient's dominant axis."""
    dx, dy = map(np.abs, compute_sobel_derivatives(np.pad(plane, 1, "edge").astype(np.float32)))
    energy = dx * dx + dy * dy
    padded = np.pad(energy, 1)
    is_horizontal_peak = (dx >= dy) & (padded[1:-1, :-2] <= energy) & (energy > padded[1:-1, 2:])
    is_vertical_peak = (dy >= dx) & (padded[:-2, 1:-1] <= energy) & (energy > padded[2:, 1:-1])
    return (energy > _EDGE_THRESHOLD * energy.mean(dtype=float)) & (is_horizontal_peak | is_vertical_peak)


def _encode_windows(edges: np.ndarray) -> np.ndarray:
    """Return each complete window of the bool map `edges` as a bit pattern, in column-major order."""
    bit_values = 2 ** np.arange(_BIN_COUNT, dtype=np.float32).reshape(_WINDOW_SIZE, _WINDOW_SIZE).T
    return cv2.filter2D(edges.view(np.uint8), cv2.CV_16S, bit_values)[1:-1, 1:-1].astype(np.int32)


def _decode_distributions(patterns: np.ndarray) -> np.ndarray:
    """Return N bit `patterns` as N x 9 probability distributions. A pattern without edges gives the uniform one."""
    bits = np.where(patterns, patterns, _PATTERN_COUNT - 1)[:, None] >> np.arange(_BIN_COUNT) & 1
    return bits / bits.sum(1, keepdims=True)


def _compute_entropies(distributions: np.ndarray) -> np.ndarray:
    """Return the entropy of each of N `distributions`. A negative probability enters the logarithm by its magnitude."""
    values = distributions.reshape(len(distributions), -1)
    return -(values * np.log2(np.abs(values).clip(1e-300))).sum(1)


def _divide_elements(numerators: np.ndarray, denominators: np.ndarray) -> np.ndarray:
    """Return the quotients, and 0 where a denominator is 0 apart from rounding error."""
    return np.divide(numerators, denominators, out=np.zeros_like(numerators), where=np.abs(denominators) > 1e-12)


def _estimate_joint_distributions(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return N x 9 x 9 joint distributions with the N x 9 marginals `first` and `second`.

    Each mixes independence with a Fréchet bound, so that its correlation equals that of the two marginals' values.
    """
    marginals = np.stack([first, second])
    centered = marginals - 1 / _BIN_COUNT
    correlation = _divide_elements(centered.prod(0).sum(1), np.linalg.norm(centered, axis=2).prod(0))
    bins = np.arange(_BIN_COUNT)
    deviation_product = np.sqrt((marginals @ bins**2 - (marginals @ bins) ** 2).prod(0))
    first_cdf, second_cdf = np.pad(marginals, ((0, 0), (0, 0), (1, 0))).cumsum(2)
    first_cdf = first_cdf[:, :, None]
    second_cdf = second_cdf[:, None, :]
    independent_cdf = first_cdf * second_cdf
    bound_cdf = np.where(
        correlation[:, None, None] >= 0, np.minimum(first_cdf, second_cdf), (first_cdf + second_cdf - 1).clip(0)
    )
    dependence = bound_cdf - independent_cdf
    # By Hoeffding's identity, the sum of `dependence` is the covariance at the bound.
    bound_weight = _divide_elements(correlation * deviation_product, dependence.sum((1, 2)))
    return np.diff(np.diff(independent_cdf + bound_weight[:, None, None] * dependence, axis=1), axis=2)


def _compute_mean_information(fused_patterns: np.ndarray, source_patterns: np.ndarray) -> float:
    """Return the mean normalized mutual information of two maps of patterns. Each distinct pair is evaluated once."""
    counts = np.bincount((fused_patterns * _PATTERN_COUNT + source_patterns).ravel())
    pair_codes = np.flatnonzero(counts)
    pattern_pairs = np.divmod(pair_codes, _PATTERN_COUNT)
    fused, source = map(_decode_distributions, pattern_pairs)
    entropy_sum = _compute_entropies(fused) + _compute_entropies(source)
    information = entropy_sum - _compute_entropies(_estimate_joint_distributions(fused, source))
    normalized = np.where(np.equal(*pattern_pairs), 1, _divide_elements(2 * information, entropy_sum))
    return float(np.average(normalized, weights=counts[pair_codes]))


@require_uint8_images()
def fmi(fused: np.ndarray, first: np.ndarray, second: np.ndarray) -> float:
    """Return the feature mutual information of edge maps, over 3x3 windows (Haghighat and Razian 2014).

    The MATLAB reference code reports this variant as FMI_pixel.

    Args:
        fused: the fused image, H x W uint8.
        first: the first source, H x W uint8.
        second: the second source, H x W uint8.

    Returns:
        The mean over both sources, which is 1 for equal edge maps. Higher is better.
    """
    fused_patterns, *source_patterns = (_encode_windows(_detect_edges(plane)) for plane in (fused, first, second))
    return sum(_compute_mean_information(fused_patterns, patterns) for patterns in source_patterns) / 2
