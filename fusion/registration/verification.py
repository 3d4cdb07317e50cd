"""Check on thumbnails, in under a millisecond, whether two images of equal size are already registered."""

import math
from typing import NamedTuple

import cv2
import numpy as np

from fusion.ops.color import rgb_to_gray
from fusion.ops.resize import resize_image
from fusion.registration.geometry import get_size
from fusion.registration.orientation import (
    THERMAL_LEVELS,
    VISIBLE_LEVELS,
    compute_orientation_field,
    correlate_spectra,
)

MAX_OFFSET = 0.0225
"""The largest estimated offset of a pair that counts as registered, as a fraction of the diagonal: 2%, and a margin for
the estimate's error."""


class _VerificationStage(NamedTuple):
    side: int
    """The square root of the thumbnails' area, in pixels."""
    oversampling: int
    """A thumbnail pixel is the mean of this many image pixels along each axis, which reduces noise."""
    scale_margin: float
    """By how many standard deviations the correlation must drop at each of `_SCALES`."""


_STAGES = _VerificationStage(50, 2, 2.2), _VerificationStage(120, 4, 2.8)
"""The second stage runs only if the first does not confirm the pair."""
_SCALES = 0.93, 1 / 0.93
_MIN_SIGNIFICANCE = 4.5
"""The minimum height of the correlation peak, in standard deviations."""
_MIN_AUTOCORRELATION = 0.25
"""The minimum correlation of adjacent thumbnail pixels. It is 0 for white noise, and over 0.8 for most scenes."""


def is_registered(visible: np.ndarray, thermal: np.ndarray, max_offset: float = MAX_OFFSET) -> bool:
    """Return whether two uint8 images of one size correlate best at one scale and a shift of at most `max_offset`.

    False does not prove an offset: it is also the result for images without common edges.
    """
    return any(_has_peak_at_origin(visible, thermal, stage, max_offset) for stage in _STAGES)


def has_structure(image: np.ndarray) -> bool:
    """Return whether a uint8 image has spatial structure to register: it is neither constant nor white noise."""
    thumbnail = _sample_thumbnail(image, VISIBLE_LEVELS, _STAGES[-1])
    thumbnail -= thumbnail.mean(dtype=float)
    return bool(np.vdot(thumbnail[1:], thumbnail[:-1]) > _MIN_AUTOCORRELATION * np.vdot(thumbnail, thumbnail))


def _has_peak_at_origin(visible: np.ndarray, thermal: np.ndarray, stage: _VerificationStage, max_offset: float) -> bool:
    visible_field = compute_orientation_field(_sample_thumbnail(visible, VISIBLE_LEVELS, stage))
    thermal_field = compute_orientation_field(_sample_thumbnail(thermal, THERMAL_LEVELS, stage))
    width, height = size = get_size(thermal_field)
    correlation = correlate_spectra(cv2.dft(visible_field), cv2.dft(thermal_field))
    row, column = divmod(int(correlation.argmax()), width)
    shift = (column + width // 2) % width - width // 2, (row + height // 2) % height - height // 2
    # The true peak may be half a pixel further out along each axis than the sampled one.
    if math.hypot(*shift) > max(0, max_offset * math.hypot(width, height) - 0.5**0.5):
        return False
    peak = correlation[row, column]
    deviation = cv2.meanStdDev(correlation)[1].item()
    if peak <= _MIN_SIGNIFICANCE * deviation:
        return False
    # At a wrong scale, edges that point at the center, as in a street, still give a peak. It is not a peak over scale.
    for factor in _SCALES:
        matrix = cv2.getRotationMatrix2D(((width - 1) / 2, (height - 1) / 2), 0, factor)
        matrix[:, 2] += shift
        if peak - np.vdot(visible_field, cv2.warpAffine(thermal_field, matrix, size)) < stage.scale_margin * deviation:
            return False
    return True


def _sample_thumbnail(image: np.ndarray, levels: np.ndarray, stage: _VerificationStage) -> np.ndarray:
    """Return the luma of `image` at the stage's size, mapped through the lookup table `levels`."""
    scale = stage.side / (image.shape[0] * image.shape[1]) ** 0.5
    width, height = (cv2.getOptimalDFTSize(max(8, round(side * scale) - 2)) for side in get_size(image))
    if scale * stage.oversampling < 1:  # Sampling keeps the cost independent of the image's size.
        sample_size = width * stage.oversampling, height * stage.oversampling
        image = cv2.resize(image, sample_size, interpolation=cv2.INTER_NEAREST)
    return cv2.LUT(resize_image(rgb_to_gray(image), height, width), levels)
