"""Color views of the angle of linear polarization (AoLP). Hue has a period of 180°, and is red at 0°."""

import cv2
import numpy as np

from fusion.ops.display_geometry import DisplayGeometry
from fusion.ops.exposure import rescale_to_uint8

_MAX_TINT_SATURATION = 0.85
"""The saturation of a fully polarized pixel in the tinted view."""
_MIN_SIDE_FOR_LEGEND = 200


def _compute_hue(vectors: np.ndarray) -> np.ndarray:
    """Return the AoLP of H x W x 2 `vectors` of S1 and S2, in any unit, as H x W uint8 with 256 steps per 180°."""
    s1, s2 = cv2.split(vectors.astype(np.float32))
    doubled_angle = cv2.phase(s1, s2)
    return (doubled_angle * (128 / np.pi) + 0.5).astype(np.int16).astype(np.uint8)


def _convert_hsv_to_rgb(hue: np.ndarray, saturation: np.ndarray, value: np.ndarray) -> np.ndarray:
    return cv2.cvtColor(cv2.merge([hue, saturation, value]), cv2.COLOR_HSV2RGB_FULL)


def draw_legend(image: np.ndarray, geometry: DisplayGeometry) -> np.ndarray:
    """Draw a semicircular hue legend in the top-right corner of `image`, in place, and return `image`.

    `geometry` has been applied to `image`. Each displayed direction gets the hue and the label of its stored angle.
    """
    if min(image.shape[:2]) < _MIN_SIDE_FOR_LEGEND:
        return image
    radius = max(30, min(image.shape[:2]) // 13)
    font_size = radius * 0.3
    corner = image[: round(radius + 2.4 * font_size), -round(2 * radius + 5.6 * font_size) :]
    corner //= 4
    center = np.array([corner.shape[1] / 2, radius + 1.7 * font_size])
    ys, xs = np.indices(corner.shape[:2])
    offsets = (xs - center[0]) + 1j * (center[1] - ys)
    full_scale = np.full(corner.shape[:2], 255, np.uint8)
    doubled_angles = 2 * np.radians(geometry.convert_to_stored_angle(np.angle(offsets, deg=True)))
    hue = _compute_hue(np.dstack([np.cos(doubled_angles), np.sin(doubled_angles)]))
    border_distance = np.minimum(np.minimum(radius - abs(offsets), abs(offsets) - 0.4 * radius), offsets.imag)
    alpha = border_distance.clip(0, 1)[..., None]
    corner[:] = corner * (1 - alpha) + _convert_hsv_to_rgb(hue, full_scale, full_scale) * alpha
    font = cv2.FontFace("sans")
    directions = np.arange(0, 181, 45)
    for degrees, stored_degrees in zip(directions, geometry.convert_to_stored_angle(directions), strict=True):
        label = f"{stored_degrees if stored_degrees == 180 else stored_degrees % 180}°"
        angle = np.radians(degrees)
        _, _, label_width, _ = cv2.getTextSize((0, 0), label, (0, 0), font, round(font_size), 600)
        x = image.shape[1] - center[0] + np.cos(angle) * (radius + 1.4 * font_size)
        y = center[1] - np.sin(angle) * (radius + 0.5 * font_size)
        cv2.putText(image, label, (round(x - label_width / 2), round(y)), (255, 255, 255), font, round(font_size), 600)
    return image


def render_aolp(vectors: np.ndarray, dolp: np.ndarray) -> np.ndarray:
    """Return an H x W x 3 uint8 image with AoLP as hue and DoLP as value, since AoLP is noise where DoLP is low.

    Args:
        vectors: H x W x 2, S1 and S2 in any unit.
        dolp: H x W uint8.
    """
    value = rescale_to_uint8(dolp, 0, 255, gamma=1.5)
    return _convert_hsv_to_rgb(_compute_hue(vectors), np.full_like(dolp, 255), value)


def render_tinted_luma(luma: np.ndarray, vectors: np.ndarray, dolp: np.ndarray) -> np.ndarray:
    """Return an H x W x 3 uint8 image with AoLP as hue, DoLP as saturation and `luma` as value.

    Args:
        luma: H x W uint8, the fused luma.
        vectors: H x W x 2, S1 and S2 in any unit.
        dolp: H x W uint8.
    """
    hue = _compute_hue(cv2.GaussianBlur(vectors, (5, 5), 0))
    saturation = cv2.convertScaleAbs(cv2.medianBlur(dolp, 5), alpha=_MAX_TINT_SATURATION)
    return _convert_hsv_to_rgb(hue, saturation, luma)
