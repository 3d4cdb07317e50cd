"""Color metrics. Images are uint8, H x W x 3 RGB or H x W, of one height and width."""

import math

import cv2
import numpy as np

from fusion.metrics.checks import require_uint8_images
from fusion.metrics.windows import sum_maps
from fusion.ops.color import rgb_to_value


def _compute_hue_and_saturation(image: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return HSI hue and saturation in [0, 1] (CDFFusion's equation 10, with the standard hue). Both are 0 for gray."""
    red, green, blue = cv2.split(image) if image.ndim == 3 else [image] * 3
    hue = np.arctan2(math.sqrt(3) * (green - blue), 2 * red - green - blue) / math.tau
    channel_sum = red + green + blue
    saturation = (channel_sum - 3 * np.minimum(np.minimum(red, green), blue)) / channel_sum.clip(1)
    return hue + (hue < 0), saturation


def _compute_color_deviation_maps(fused: np.ndarray, visible: np.ndarray) -> list[np.ndarray]:
    fused_hue, fused_saturation = _compute_hue_and_saturation(fused)
    visible_hue, visible_saturation = _compute_hue_and_saturation(visible)
    hue_distance = 0.5 - np.abs(np.abs(fused_hue - visible_hue) - 0.5)
    weighted_hue_distance = hue_distance * (fused_saturation + visible_saturation) / 2
    return [cv2.magnitude(weighted_hue_distance, fused_saturation - visible_saturation)]


@require_uint8_images(allow_color=True)
def delta_e(fused: np.ndarray, visible: np.ndarray) -> float:
    """Return the mean color deviation (CDFFusion's equation 14), with the circular distance between hues.

    Args:
        fused: the fused image, uint8, H x W x 3 RGB or H x W.
        visible: the color reference, in either of those shapes.

    Returns:
        A value of at least 0, which means equal hue and saturation. Lower is better.
    """
    return float(sum_maps(_compute_color_deviation_maps, (fused, visible))[0]) / math.prod(fused.shape[:2])


@require_uint8_images(allow_color=True)
def blown(fused: np.ndarray, visible: np.ndarray) -> float:
    """Return the percentage of newly clipped pixels, in [0, 100].

    A pixel counts if its largest channel is at least 254 in `fused`, and below 240 in `visible`. Both are uint8,
    H x W x 3 RGB or H x W.
    """
    return 100 * float(np.mean((rgb_to_value(fused) >= 254) & (rgb_to_value(visible) < 240)))
