"""CDFFusion's color mapping on uint8 arrays. The fast model's variant is `fusion.ops.color.ColorRestorer`."""

import cv2
import numpy as np

from fusion.ops import color
from fusion.ops.grid import Grid

RGB_TO_YCBCR = np.array(color.RGB_TO_YCBCR)
"""Equation 9, with Cb and Cr centered on 0."""
YCBCR_TO_RGB = np.linalg.inv(RGB_TO_YCBCR)
MIN_LUMA = 1e-3
"""The lower bound of the divisor Y in equation 11, in gray levels."""


def map_color(visible: np.ndarray, reflectance: np.ndarray, fused: np.ndarray) -> np.ndarray:
    """Return the fused luma with the visible image's Cb and Cr scaled by reflectance / Y (equation 11).

    Hue and saturation are preserved wherever `fused` equals `reflectance` and no channel is clipped. A pixel with
    Y = 0 has no chroma, and stays gray.

    Args:
        visible: H x W x 3 RGB or H x W gray, uint8.
        reflectance, fused: H x W uint8.

    Returns:
        A new uint8 image with the shape of `visible`.
    """
    if visible.ndim == 2:
        return fused.copy()
    result = np.empty_like(visible)

    def map_strip(rows: slice) -> None:
        luma, cb, cr = cv2.split(cv2.transform(visible[rows].astype(np.float32), RGB_TO_YCBCR))
        scale = reflectance[rows] / np.maximum(luma, MIN_LUMA)
        rgb = cv2.transform(cv2.merge([fused[rows].astype(np.float32), cb * scale, cr * scale]), YCBCR_TO_RGB)
        result[rows] = rgb.round().clip(0, 255)

    Grid.from_image(visible).run_on_strips(map_strip)
    return result
