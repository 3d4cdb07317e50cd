"""Enlarge a coarse thermal plane along the edges of the visible image."""

import cv2
import numpy as np

from fusion.io.limits import MIN_SIDE
from fusion.ops.resize import resize_image
from fusion.registration.alignment import Alignment
from fusion.registration.sampling import compute_magnification

_MIN_GUIDED_MAGNIFICATION = 2.5
"""Below this, cubic interpolation is as sharp as the visible image."""
_MIN_COARSE_SIDE = 320
_OPTICAL_BLUR = 0.9
_WINDOW_SIGMA = 1.6
"""In thermal pixels: the standard deviation of a thermal camera's blur, and of the regression window."""
_NOISE_VARIANCE = 0.5
"""In squared levels. Weaker edges transfer no detail."""
_MAX_SLOPE = 4


def _blur(plane: np.ndarray, sigma: float) -> np.ndarray:
    return cv2.GaussianBlur(plane, (2 * round(2 * sigma) + 1,) * 2, sigma)


def _regress_edges(thermal: np.ndarray, guide: np.ndarray, sigma: float) -> np.ndarray:
    """Return the local slope of `thermal` over `guide`, attenuated where their gradients are not proportional."""
    (thermal_x, thermal_y), (guide_x, guide_y) = (
        [cv2.Sobel(plane, cv2.CV_32F, *order, scale=sigma / 8) for order in ((1, 0), (0, 1))]
        for plane in (thermal, guide)
    )
    covariance = _blur(thermal_x * guide_x + thermal_y * guide_y, sigma)
    guide_variance = _blur(guide_x**2 + guide_y**2, sigma) + _NOISE_VARIANCE
    thermal_variance = _blur(thermal_x**2 + thermal_y**2, sigma) + _NOISE_VARIANCE
    slope = covariance / guide_variance
    return (slope * (slope * covariance / thermal_variance)).clip(-_MAX_SLOPE, _MAX_SLOPE)


def _sharpen_along_edges(coarse: np.ndarray, guide: np.ndarray, pixel_side: float) -> np.ndarray:
    """Return `coarse` at the size of `guide`. `pixel_side` is the side of a thermal pixel in pixels of `coarse`."""
    size = guide.shape[::-1]
    guide = cv2.blur(guide, (max(3, len(guide) // len(coarse) // 2 | 1),) * 2)  # Against noise and aliasing.
    reduced_guide = cv2.resize(guide, coarse.shape[::-1])
    blurred_guide = _blur(reduced_guide.astype(np.float32), _OPTICAL_BLUR * pixel_side)
    slope = _regress_edges(coarse, blurred_guide, _WINDOW_SIGMA * pixel_side)
    # The detail that the thermal camera cannot resolve, slope * (guide - blurred_guide), is added at full size.
    sharpened = cv2.resize(coarse - slope * blurred_guide, size, interpolation=cv2.INTER_CUBIC)
    cv2.accumulateProduct(cv2.resize(slope, size, interpolation=cv2.INTER_CUBIC), guide.astype(np.float32), sharpened)
    window = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * round(1.5 * pixel_side) + 1,) * 2)
    lower, upper = (cv2.resize(operation(coarse, window), size) for operation in (cv2.erode, cv2.dilate))
    return cv2.min(cv2.max(cv2.add(sharpened, 0, dtype=cv2.CV_8U), lower), upper)


def upsample_thermal_plane(plane: np.ndarray, alignment: Alignment, guide: np.ndarray | None) -> np.ndarray:
    """Return a thermal plane on the result's grid, with the sharpness of the edges that both images have.

    No pixel leaves the range of the thermal pixels around it, so a visible texture cannot appear as a hot spot.

    Args:
        plane: uint8, at the thermal file's size.
        alignment: the map from `plane` to the result.
        guide: H x W uint8, the visible luma, or None for plain interpolation.
    """
    magnification = compute_magnification(alignment)
    size = alignment.visible_size
    reduction = max(1.0, min(magnification, max(size) / _MIN_COARSE_SIDE))
    width, height = (max(round(side / reduction), MIN_SIDE) for side in size)
    coarse = _warp_plane(plane, alignment, (width, height))
    if guide is not None and magnification >= _MIN_GUIDED_MAGNIFICATION:
        return _sharpen_along_edges(coarse, guide, magnification / reduction)
    return cv2.resize(coarse, size, interpolation=cv2.INTER_CUBIC)


def _warp_plane(plane: np.ndarray, alignment: Alignment, size: tuple[int, int]) -> np.ndarray:
    """Return `plane` on the visible grid of `alignment`, resized to `size`."""
    if alignment.only_resizes and size[0] > plane.shape[1]:
        return cv2.resize(plane, size, interpolation=cv2.INTER_CUBIC)
    warped = Alignment.from_transform(alignment.transform, size, alignment.infrared_size).warp(plane)
    return resize_image(warped, *size[::-1])
