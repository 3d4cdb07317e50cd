"""A view of each source's local contribution to a result. It is computed from the images alone, for any model."""

import cv2
import numpy as np

from fusion.ops.resize import limit_size, resize_image

FIRST_COLOR = (60, 150, 255)
SECOND_COLOR = (255, 140, 30)
_NEUTRAL_COLOR = (200, 200, 200)
_MAX_ANALYSIS_SIDE = 640


def _compute_contribution(fused: np.ndarray, source: np.ndarray, other: np.ndarray) -> np.ndarray:
    """Return a positive score, high where the gradients of `fused` and `source` agree or both exceed `other`."""
    gradient_product = sum(cv2.Sobel(fused, -1, *order) * cv2.Sobel(source, -1, *order) for order in ((1, 0), (0, 1)))
    excess_product = np.maximum(fused - other, 0) * np.maximum(source - other, 0)
    return cv2.GaussianBlur(np.sqrt(np.maximum(gradient_product, 0) / 4 + excess_product), (0, 0), 1.5) + 2


def compute_second_fraction(fused: np.ndarray, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the fraction, on 0..1, of the local gradients and brightness of `fused` that comes from `second`.

    The arguments are H x W uint8. The result is float32, downscaled to at most 640 pixels per side.
    """
    fused, first, second = (
        limit_size(plane, _MAX_ANALYSIS_SIDE).astype(np.float32) for plane in (fused, first, second)
    )
    first_score = _compute_contribution(fused, first, second)
    second_score = _compute_contribution(fused, second, first)
    return second_score / (first_score + second_score)


def render_contribution(fused: np.ndarray, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return `fused` as H x W x 3 uint8: blue where `first` dominates, orange where `second` does, and otherwise gray.

    The arguments are H x W uint8.
    """
    fraction = resize_image((compute_second_fraction(fused, first, second) * 255).astype(np.uint8), *fused.shape)
    color_stops = np.array([FIRST_COLOR, _NEUTRAL_COLOR, SECOND_COLOR])
    colormap = np.stack([np.interp(np.arange(256), (16, 128, 240), channel) for channel in color_stops.T], axis=1)
    shading = cv2.cvtColor(cv2.convertScaleAbs(fused, alpha=0.8, beta=51), cv2.COLOR_GRAY2RGB)
    return cv2.multiply(cv2.applyColorMap(fraction, colormap.astype(np.uint8)[:, None]), shading, scale=1 / 255)
