"""White balance of a color S0: apply channel gains, and choose the white point that goes with them."""

from collections.abc import Sequence

import numpy as np

from fusion.buffers import allocate_like
from fusion.ops.exposure import GAMMA, estimate_full_scale, rescale_to_uint8, subsample_image
from fusion.ops.masks import sample_valid_pixels
from fusion.sensors.illuminant import SAMPLE_SIDE, estimate_gains
from fusion.sensors.input_format import InputImage
from fusion.sensors.input_options import UNIT_GAINS
from fusion.sensors.normalization import SensorLevels, estimate_white_point, normalize_intensity
from fusion.sensors.stokes import Stokes, convert_to_intensity

CLIP_FRACTION = 0.9
"""The fraction of full scale from which a channel may be saturated. Subtracting a black level lowers the maximum."""


def tile_gains(gains: Sequence[float] | None, image: np.ndarray) -> np.ndarray:
    """Return the float32 gain of each value in a row of `image`. If `gains` is None, all are 1 and it may be gray."""
    return np.tile(np.array(gains or [1] * image[0, 0].size, np.float32), image.shape[1])


def apply_gains(image: np.ndarray, gains: Sequence[float] | None, output: np.ndarray | None = None) -> np.ndarray:
    """Return H x W x 3 `image` times `gains` in float32 `output` or a new array; or `image` if all gains are 1."""
    if gains is None or tuple(gains) == UNIT_GAINS:
        return image
    output = allocate_like(image, np.float32) if output is None else output
    with np.errstate(over="ignore"):  # A fill value may be the largest float32.
        np.multiply(image.reshape(len(image), -1), tile_gains(gains, image), output.reshape(len(image), -1))
    return output


def estimate_saturation_level(pixels: np.ndarray, valid_mask: np.ndarray | None) -> float:
    """Return the value at which the sensor of linear `pixels` saturates, from their bit depth."""
    sample = subsample_image(sample_valid_pixels(pixels, valid_mask), SAMPLE_SIDE)
    if sample.dtype.kind != "f":
        return estimate_full_scale(sample)
    intensity = convert_to_intensity(sample)
    return max(estimate_full_scale(intensity), estimate_white_point(intensity))  # Highlights may exceed 1.


def estimate_s0_levels(
    s0: np.ndarray,
    valid_mask: np.ndarray | None,
    full_scale: float,
    is_raw: bool,
    levels: SensorLevels,
    stokes_sample: Stokes | None = None,
) -> None:
    """Estimate `levels.white_point`, and `levels.white_balance` if it is None.

    Args:
        s0: H x W or H x W x 3, in linear light.
        valid_mask: H x W bool, the pixels to sample, or None for all.
        full_scale: the value of `s0` where the sensor is saturated.
        is_raw: whether `s0` is in the sensor's colors. Otherwise `white_balance` is not estimated.
        levels: updated in place.
        stokes_sample: evenly spaced Stokes values of the scene, which improve the estimate of `white_balance`.
    """
    sample = subsample_image(sample_valid_pixels(s0, valid_mask))
    clip_level = CLIP_FRACTION * full_scale
    if is_raw and levels.white_balance is None:
        levels.white_balance = estimate_gains(stokes_sample or subsample_image(sample, SAMPLE_SIDE), clip_level)
    balanced = apply_gains(sample, levels.white_balance)
    levels.white_point = estimate_white_point(balanced)
    if balanced is not sample:  # With white above `clip_level`, saturated pixels would be magenta.
        levels.white_point = min(levels.white_point, clip_level)


def normalize_s0(source: InputImage, levels: SensorLevels) -> np.ndarray:
    """Return `normalize_intensity` of an S0 image with `levels.white_balance`, which is estimated if it is linear."""
    image, input_format = source
    if not input_format.is_rgb:
        levels.white_balance = None
    elif input_format.encoding == "linear":
        if levels.white_point is None:
            full_scale = estimate_saturation_level(image.pixels, image.valid_mask)
            estimate_s0_levels(image.pixels, image.valid_mask, full_scale, True, levels)
        return rescale_to_uint8(apply_gains(image.pixels, levels.white_balance), 0, levels.white_point or 0, GAMMA)
    elif levels.white_balance:
        encoded_gains = [gain ** (1 / GAMMA) for gain in levels.white_balance]
        return rescale_to_uint8(apply_gains(normalize_intensity(source), encoded_gains), 0, 255)
    return normalize_intensity(source, levels)
