"""The edge overlay, which shows the alignment error between a visible image and a thermal image."""

import cv2
import numpy as np

from fusion.ops.color import rgb_to_gray
from fusion.ops.exposure import compute_percentiles, rescale_to_uint8
from fusion.ops.resize import limit_size, resize_image

_MAX_ANALYSIS_SIDE = 900
_EDGE_COLOR = (255, 150, 30)


def render_edge_overlay(visible: np.ndarray, thermal: np.ndarray) -> np.ndarray:
    """Return H x W x 3 uint8: the strongest edges of `thermal` in orange, over `visible` normalized to mid-gray.

    Args:
        visible: H x W x 3 or H x W uint8.
        thermal: H x W uint8.
    """
    blurred = cv2.GaussianBlur(limit_size(thermal, _MAX_ANALYSIS_SIDE, 8).astype(np.float32), (0, 0), 1.6)
    dx = cv2.Sobel(blurred, cv2.CV_32F, 1, 0, scale=8)
    dy = cv2.Sobel(blurred, cv2.CV_32F, 0, 1, scale=8)
    threshold = max(compute_percentiles(cv2.magnitude(dx, dy), 92)[0], 32)
    edges = cv2.Canny(dx.astype(np.int16), dy.astype(np.int16), threshold / 2, threshold, L2gradient=True)
    gray = rgb_to_gray(visible)
    gamma = np.clip(np.log((compute_percentiles(gray, 50)[0] + 1) / 256) / np.log(0.42), 0.4, 3)
    background = cv2.convertScaleAbs(rescale_to_uint8(gray, 0, 255, gamma), alpha=0.75)
    alpha = resize_image(cv2.convertScaleAbs(cv2.GaussianBlur(edges, (3, 3), 0), alpha=2.2), *gray.shape)
    masked_background = cv2.multiply(background, 255 - alpha, scale=1 / 255)
    return cv2.merge([cv2.addWeighted(masked_background, 1, alpha, level / 255, 0) for level in _EDGE_COLOR])
