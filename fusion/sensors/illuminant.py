"""Estimate the raw color of white in a linear image, and the gains that remove it.

Colors are given by two coordinates: warmth, log(R / B) / 2, and greenness, log(G / √(R B)). The light's color
temperature changes mostly the warmth. A sensor is most sensitive to green, so white has a positive greenness in a raw
frame, and none in a balanced image. Only that cast is corrected, which leaves balanced input unchanged.

There are two estimates of white. The palest surfaces have it only if they are white. Polarized light has it if it is
the light's reflection from a dielectric, but not that of the sky or of a colored object. Each error adds color, so
where they disagree, the estimate that is nearer to a sensor's response to daylight is the more probable.
"""

import cv2
import numpy as np

from fusion.sensors.input_options import UNIT_GAINS, Gains
from fusion.sensors.stokes import Stokes

SAMPLE_SIDE = 100
"""The estimates need about the square of this many pixels."""
BRIGHTNESS_EXPONENT = 8
BRIGHTNESS_PERCENTILE = 99
"""All pixels above this percentile have the same weight, so that a small lamp does not determine the estimate."""
MAX_AUTOMATIC_GAIN = 4
MAX_BALANCED_GREENNESS = 0.3
"""A color is a cast if its greenness exceeds the magnitude of its warmth, as when green is its largest channel. For a
warm color it need only exceed this, since red equals green in a raw frame under incandescent light."""
CAST_LEVELS = (0.04, 0.08, 1.2, 1.6)
"""The values of that excess at which the correction starts, is complete, starts to fade, and is 0 again."""
GRAY_TOLERANCE = 0.05
"""The standard deviation of log(R / G) and log(B / G) of a gray surface in a balanced image."""
GRAY_FRACTIONS = (0.05, 0.15)
"""The weighted fractions of gray pixels between which the correction fades out, since the image is balanced."""

_LOG_RGB_TO_COLOR = np.array([[0.5, 0, -0.5], [-0.5, 1, -0.5]])
_COLOR_TO_LOG_GAINS = np.array([[-1, 1], [0, 0], [1, 1]])
_SPECULAR_DOLPS = (0.1, 0.3)
"""The DoLPs of a pixel's most polarized channel between which it starts to count. Diffuse reflection has less."""
_FULL_WEIGHT_LEVEL = 0.05
"""As a fraction of the mean S0. A weaker reflection has a lower weight, since it is noisy."""
_MIN_AOLP_COHERENCE = 0.9
"""The least length of the sum of the channels' (S1, S2), as a fraction of the sum of their lengths."""
_COLOR_BANDWIDTHS = (0.4, 0.2, 0.12, 0.12)
"""The standard deviations of the kernel in the iterations of the search for the most frequent color."""
_AREA_FRACTIONS = (0.002, 0.01)
_AGREEMENT_FRACTIONS = (0.1, 0.3)
"""The weight near that color, as a fraction of the image and of all polarized pixels, for a confidence of 0 and 1."""
_DAYLIGHT_COLOR = np.array([0, 0.35])
_DAYLIGHT_SCALES = np.array([1, 0.5])
"""Greenness varies between sensors, so it has less weight in the distance from `_DAYLIGHT_COLOR`."""
_DISTANCE_ADVANTAGES = (-0.05, 0.1)
"""By how much nearer to daylight the polarized estimate must be to start, and to complete, replacing the other."""


def _compute_whiteness(log_channels: np.ndarray) -> np.ndarray:
    """Return a weight on 0..1 for each of 3 x N colors. Only white surfaces and highlights have no weak channel."""
    log_brightness = log_channels.min(axis=0)
    log_brightness -= np.percentile(log_brightness, BRIGHTNESS_PERCENTILE)
    return np.exp(BRIGHTNESS_EXPONENT * np.minimum(log_brightness, 0))


def _estimate_reflection_color(s0: np.ndarray, s1: np.ndarray, s2: np.ndarray) -> tuple[np.ndarray, float]:
    """Return the most frequent color of the polarized light in 3 x N Stokes values, and a confidence on 0..1."""
    polarized = np.hypot(s1, s2)
    weights = np.interp((polarized / s0).max(axis=0), _SPECULAR_DOLPS, (0, 1))
    weights *= np.minimum(polarized.min(axis=0) / (_FULL_WEIGHT_LEVEL * s0.mean(dtype=float)), 1)
    weights *= np.hypot(s1.sum(axis=0), s2.sum(axis=0)) > _MIN_AOLP_COHERENCE * polarized.sum(axis=0)
    is_counted = weights > 0
    if not is_counted.any():
        return _DAYLIGHT_COLOR, 0
    colors = _LOG_RGB_TO_COLOR @ np.log(polarized[:, is_counted])
    near_weights = weights = weights[is_counted]
    for bandwidth in _COLOR_BANDWIDTHS:
        color = np.average(colors, axis=1, weights=near_weights + 1e-30)
        near_weights = weights * np.exp(-((colors.T - color) ** 2).sum(axis=1) / (2 * bandwidth**2))
    confidence = np.interp(near_weights.sum() / len(is_counted), _AREA_FRACTIONS, (0, 1))
    return color, float(confidence * np.interp(near_weights.sum() / weights.sum(), _AGREEMENT_FRACTIONS, (0, 1)))


def _combine_colors(surface_color: np.ndarray, reflection_color: np.ndarray, confidence: float) -> np.ndarray:
    """Return `surface_color`, moved to `reflection_color` as far as that is confident and nearer to daylight."""
    surface_distance, reflection_distance = (
        np.linalg.norm((color - _DAYLIGHT_COLOR) * _DAYLIGHT_SCALES) for color in (surface_color, reflection_color)
    )
    fraction = confidence * np.interp(surface_distance - reflection_distance, _DISTANCE_ADVANTAGES, (0, 1))
    return surface_color + fraction * (reflection_color - surface_color)


def estimate_gains(sample: np.ndarray | Stokes, clip_level: float) -> Gains:
    """Return the gains that make white gray if it has a sensor's green cast, and otherwise UNIT_GAINS.

    Args:
        sample: evenly spaced pixels of a linear RGB image, h x w x 3: S0 alone, or the Stokes values.
        clip_level: the S0 from which a channel may be saturated. Such pixels and their neighbors are ignored.
    """
    images = (sample.s0, sample.s1, sample.s2) if isinstance(sample, Stokes) else (sample,)
    planes = np.ascontiguousarray(np.moveaxis(np.array(images, np.float32), 3, 1))
    # Demosaicing mixes the gray of saturated pixels into their neighbors.
    is_near_clipped = cv2.dilate((planes[0] >= clip_level).max(axis=0).view(np.uint8), np.ones((3, 3), np.uint8))
    is_usable = (planes[0] > 0).all(axis=0) & (is_near_clipped == 0)
    if not is_usable.any():
        return UNIT_GAINS
    pixels = planes.reshape(len(planes), 3, -1).compress(is_usable.ravel(), axis=2)
    log_channels = np.log(pixels[0])
    weights = _compute_whiteness(log_channels)
    color = _LOG_RGB_TO_COLOR @ np.average(log_channels, axis=1, weights=weights)
    if isinstance(sample, Stokes):
        color = _combine_colors(color, *_estimate_reflection_color(*pixels))
    warmth, greenness = color
    strength = np.interp(greenness - max(-warmth, min(warmth, MAX_BALANCED_GREENNESS)), CAST_LEVELS, (0, 1, 1, 0))
    grayness = np.exp(-((log_channels - log_channels[1]) ** 2).sum(axis=0) / (2 * GRAY_TOLERANCE**2))
    strength *= np.interp(np.average(grayness, weights=weights), GRAY_FRACTIONS, (1, 0))
    gains = np.minimum(np.exp(strength * (_COLOR_TO_LOG_GAINS @ color)), MAX_AUTOMATIC_GAIN)
    red, green, blue = (gains / gains.min()).tolist()
    return red, green, blue
