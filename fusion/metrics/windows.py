"""Sums and statistics over sliding windows. Sums run over horizontal strips, which fit in the CPU cache."""

from collections.abc import Callable, Sequence

import cv2
import numpy as np

from fusion.parallel import map_in_parallel

_PIXELS_PER_STRIP = 150_000


def sum_maps(
    compute_maps: Callable[..., Sequence[np.ndarray]], images: Sequence[np.ndarray], window_size: int = 1
) -> np.ndarray:
    """Return the sum of each map of `compute_maps(*images)`, evaluated in parallel strips.

    Args:
        compute_maps: takes one float32 strip per image. Returns maps with one value per complete window.
        images: H x W or H x W x C arrays of one height and width.
        window_size: the side of the window in pixels. Consecutive strips overlap by `window_size - 1` rows.

    Returns:
        A float64 vector with one element per map.
    """
    height, width = images[0].shape[:2]
    row_step = max(_PIXELS_PER_STRIP // width, 4 * window_size)

    def sum_strip(start_row: int) -> list[float]:
        rows = slice(start_row, start_row + row_step + window_size - 1)
        strips: list[np.ndarray] = [image[rows].astype(np.float32, copy=False) for image in images]
        return [cv2.sumElems(values)[0] for values in compute_maps(*strips)]

    return np.sum(map_in_parallel(sum_strip, range(0, height - window_size + 1, row_step)), axis=0)


def compute_window_means(plane: np.ndarray, kernel: np.ndarray) -> np.ndarray:
    """Filter the H x W `plane` with the 1-D `kernel` of odd length K on both axes. Return (H-K+1) x (W-K+1) means."""
    radius = len(kernel) // 2
    return cv2.sepFilter2D(plane, -1, kernel, kernel)[radius:-radius, radius:-radius]


def blur_plane(plane: np.ndarray, sigma: float) -> np.ndarray:
    """Return the H x W `plane` as float32, after a Gaussian blur with `sigma` in pixels and a reflected border."""
    return cv2.GaussianBlur(plane.astype(np.float32, copy=False), (0, 0), sigma)


def center_plane(plane: np.ndarray) -> np.ndarray:
    """Return `plane` minus its rounded mean as float32, which reduces cancellation in local variances."""
    return plane - np.float32(round(cv2.mean(plane)[0]))


def make_covariance_function(
    planes: Sequence[np.ndarray], compute_means: Callable[[np.ndarray], np.ndarray]
) -> Callable[[int, int], np.ndarray]:
    """Return a function from two indices into `planes` to their float32 local covariance map.

    Args:
        planes: H x W float32 arrays.
        compute_means: returns the local means of a plane, and so defines the window.
    """
    means = list(map(compute_means, planes))

    def compute_covariance(i: int, j: int) -> np.ndarray:
        return cv2.subtract(compute_means(planes[i] * planes[j]), cv2.multiply(means[i], means[j]), dtype=cv2.CV_32F)

    return compute_covariance


def compute_sobel_derivatives(plane: np.ndarray) -> list[np.ndarray]:
    """Return the unnormalized 3x3 Sobel derivatives of the H x W float `plane` along x and y, each (H-2) x (W-2)."""
    return [cv2.Sobel(plane, -1, *order)[1:-1, 1:-1] for order in ((1, 0), (0, 1))]


def divide_or_zero(numerator: float, denominator: float) -> float:
    """Return `numerator / denominator`, or 0 if `denominator` is not positive, as for a constant image."""
    return float(numerator / denominator) if denominator > 0 else 0.0
