"""Keep the detail of objects that are warmer than a stream's thermal range, without changing distant pixels.

Widening the range would change the whole frame. Instead, the tone curve gets a shoulder around each such object, which
maps the values from a knee to the local maximum onto the levels from that knee to white.
"""

from collections.abc import Sequence

import cv2
import numpy as np

_KNEE = 0.6
"""The fraction of the range below which no pixel changes."""
_TOLERANCE = 0.05
"""The fraction of the range by which a local maximum is clipped, so that noise causes no shoulder."""
_CELL_COUNT = 96
"""The approximate number of cells along the shorter side, whose means give the local maximum."""
_WINDOW_SIDE = 11
"""In cells. A local maximum applies fully to the object itself, and not at all from this distance."""
_MAX_PEAK_RATIO = 3
"""The largest ratio of an object's peak to a cell's own, so that a person who touches an exhaust stays bright."""
_AREA_LIMITS = (0.001, 0.002)
"""The fractions of the frame between which an object's shoulder fades in. The automatic range clips smaller spots."""
_INPUTS = np.linspace(0, 1, 256)
_SHOULDER = 3 * _INPUTS / (2 + _INPUTS)
"""The curve from the knee to the local maximum. It is concave, so that clothing stays bright beside a face."""


def _spread_object_peaks(peaks: np.ndarray) -> np.ndarray:
    """Return `peaks`, at least 1, with each connected area above 1 raised to its maximum, so that it has one curve."""
    is_clipped = peaks > 1
    labels = np.asarray(cv2.connectedComponents(is_clipped.view(np.uint8))[1], np.int32)
    maxima = np.ones(labels.max() + 1, np.float32)
    np.maximum.at(maxima, labels[is_clipped], peaks[is_clipped])
    strengths = np.interp(np.bincount(labels.ravel()) / labels.size, _AREA_LIMITS, (0, 1)).astype(np.float32)
    return np.maximum(np.minimum(maxima[labels], _MAX_PEAK_RATIO * peaks) ** strengths[labels], 1)


def _has_levels_above(plane: np.ndarray, level: float) -> bool:
    """Return whether more pixels of uint8 `plane` exceed `level` than a spot that stays clipped has."""
    return level < 255 and bool(np.count_nonzero(plane > int(level)) > _AREA_LIMITS[0] * plane.size)


def compress_highlights(
    plane: np.ndarray, values: np.ndarray, value_limits: Sequence[float], level_limits: Sequence[float]
) -> np.ndarray:
    """Return `plane` with a shoulder around the objects that it clips, or `plane` itself if there are none.

    Args:
        plane: H x W uint8, white-hot.
        values: H x W, what `plane` shows: float32 counts or temperatures, which may be NaN, or uint8 levels.
        value_limits: the values at levels 0 and 255 of `plane`; descending for black-hot.
        level_limits: the levels of `plane` that the model stretches to black and white.
    """
    black, white = level_limits[0], min(level_limits[1], 255)
    knee = black + _KNEE * (white - black)
    value_step = (value_limits[1] - value_limits[0]) / 255
    if not value_step or knee >= white:
        return plane
    if values.dtype == np.uint8 and not _has_levels_above(plane, white + _TOLERANCE * (white - black)):
        return plane  # Most 8-bit frames end here, before the costly floating-point passes.
    # The excess is 0 at the knee, and 1 at white.
    excess = (values - np.float32(value_limits[0] + knee * value_step)) / np.float32((white - knee) * value_step)
    cv2.patchNaNs(excess, 0)
    scale = 1 / max(1, min(plane.shape) // _CELL_COUNT)
    peaks = cv2.resize(excess, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA) - _TOLERANCE / (1 - _KNEE)
    if np.count_nonzero(peaks > 1) <= _AREA_LIMITS[0] * peaks.size:
        return plane
    window = np.ones((_WINDOW_SIDE, _WINDOW_SIDE), np.uint8)
    # Blurring the reciprocal fades the shoulder evenly, however hot the object is.
    gains = cv2.blur(1 / cv2.dilate(_spread_object_peaks(peaks), window), window.shape)
    indices = cv2.multiply(excess, cv2.resize(gains, plane.shape[::-1]), scale=255).clip(0, 255).astype(np.uint8)
    table = np.ceil(knee + (white - knee) * _SHOULDER).clip(0).astype(np.uint8)
    table[-1] = 255
    return cv2.min(plane, cv2.LUT(indices, table))
