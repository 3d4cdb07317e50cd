"""The heatmap view: thermal levels in a colormap, with the visible image's detail embossed."""

import cv2
import numpy as np

from fusion.ops.masks import fill_invalid_pixels

_DETAIL_REFERENCE_SIDE = 1280
"""In larger images, the embossed band is coarser, so that it is still visible when the whole image is shown."""
_MIN_RELIEF = 8
_MAX_RELIEF = 56
"""The most levels by which detail brightens or darkens a color: at a thermal edge, and away from any."""
_NEUTRAL = 128
_TABLE_SIZE = 2**16


def compute_levels(values: np.ndarray, knots: np.ndarray) -> np.ndarray:
    """Return the uint8 level of each of `values`, where ascending `knots` are the values of evenly spaced levels."""
    return np.interp(values, knots, np.linspace(0.5, 255.5, len(knots))).astype(np.uint8)


def convert_to_levels(values: np.ndarray, knots: np.ndarray) -> np.ndarray:
    """Return `compute_levels` of H x W float32 `values` by table lookup. NaN is extrapolated from its surroundings."""
    low, high = float(knots[0]), float(knots[-1])
    is_linear = len(knots) == 2
    scale = (255 if is_linear else _TABLE_SIZE - 1) / (high - low)
    bounded = cv2.min(values, high)
    levels = cv2.addWeighted(bounded, scale, bounded, 0, -low * scale, dtype=cv2.CV_8U if is_linear else cv2.CV_16U)
    if not is_linear:
        levels = cv2.LUT(levels, compute_levels(np.linspace(low, high, _TABLE_SIZE), knots))
    return fill_invalid_pixels(levels, np.isfinite(values))


def extract_relief(luma: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """Return the detail of `luma` as uint8 around 128, without noise and with strong edges compressed.

    It fades out at the edges of the thermal `levels`, around which it would draw a halo. Both are H x W uint8.
    """
    scale = max(1, round(max(luma.shape) / _DETAIL_REFERENCE_SIDE))
    fine = cv2.GaussianBlur(luma, (2 * scale + 1,) * 2, 0)
    detail = cv2.addWeighted(fine, 2, cv2.blur(fine, (6 * scale + 1,) * 2), -2, _NEUTRAL)
    relief = cv2.LUT(detail, _build_relief_table(detail))
    thermal_edges = cv2.morphologyEx(levels, cv2.MORPH_GRADIENT, np.ones((4 * scale + 1,) * 2, np.uint8))
    upper = (_NEUTRAL + _MAX_RELIEF - cv2.min(thermal_edges, _MAX_RELIEF - _MIN_RELIEF)).astype(np.uint8, copy=False)
    return cv2.max(cv2.min(relief, upper), cv2.bitwise_not(upper))


def _build_relief_table(detail: np.ndarray) -> np.ndarray:
    # Most pixels have no edge, so a mean that is dominated by small magnitudes estimates the noise.
    counts = cv2.calcHist([detail[::5]], [0], None, [256], (0, 256)).ravel()
    amplitudes = np.arange(256.0) - _NEUTRAL
    noise = np.expm1(np.average(np.log1p(abs(amplitudes)), weights=counts)) + 0.5
    cored = amplitudes**3 / (amplitudes**2 + (2 * noise) ** 2)
    return (_NEUTRAL + _MAX_RELIEF * np.tanh(cored / (20 + 4 * noise))).round().astype(np.uint8)


def apply_colormap(levels: np.ndarray, colors: np.ndarray) -> np.ndarray:
    """Return H x W x 3 uint8: the rows of 256 x 3 uint8 `colors` that H x W uint8 `levels` select."""
    return cv2.applyColorMap(levels, np.ascontiguousarray(colors[:, None]))


def emboss_image(image: np.ndarray, relief: np.ndarray) -> None:
    """Add the result of `extract_relief` to each channel of H x W x 3 uint8 `image`, in place, which keeps its hues."""
    cv2.addWeighted(image, 1, cv2.cvtColor(relief, cv2.COLOR_GRAY2RGB), 1, -_NEUTRAL, image)
