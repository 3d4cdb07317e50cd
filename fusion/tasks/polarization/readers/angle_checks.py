"""Check that a set of images and polarizer angles determine the Stokes parameters."""

from collections.abc import Sequence

import cv2
import numpy as np

from fusion.errors import InputError
from fusion.io.angle_names import STANDARD_ANGLES
from fusion.io.image import format_size
from fusion.ops.color import rgb_to_gray
from fusion.ops.exposure import subsample_image
from fusion.sensors.capture import AngleCapture
from fusion.sensors.input_format import InputImage
from fusion.sensors.mosaic_format import format_angles
from fusion.sensors.normalization import linearize_pixels
from fusion.sensors.stokes import build_measurement_matrix, convert_to_intensity

_MAX_CONDITION_NUMBER = 50
"""About the factor by which the fit amplifies noise. Evenly spread angles have 1.4, and 0, 20, 40 have 17."""
_MAX_RELATIVE_RESIDUAL = 0.2
"""At the standard angles, this is a ratio of 1.5 between I0 + I90 and I45 + I135."""
_MAX_MEAN_DOLP = 1.5


def check_angles(angles: Sequence[float], scene_name: str) -> None:
    """Raise `InputError` unless `angles`, in degrees, determine S0, S1 and S2."""
    prefix = f"{scene_name}: the polarizer angles {format_angles(angles)}"
    if len({round(angle % 180, 6) % 180 for angle in angles}) < 3:
        raise InputError(f"{prefix} do not determine DoLP; expected at least 3 distinct angles modulo 180°")
    if np.linalg.cond(build_measurement_matrix(angles)) > _MAX_CONDITION_NUMBER:
        raise InputError(f"{prefix} are ill-conditioned for DoLP; expected degrees, such as 0,60,120")


def _describe_shape(pixels: np.ndarray) -> str:
    return f"{format_size(pixels)} {'gray' if pixels.ndim == 2 else 'color'}"


def check_same_format(inputs: Sequence[InputImage]) -> None:
    """Raise `InputError` unless all angle images have one shape, and are all linear or all display-encoded."""
    first, first_format = inputs[0]
    for image, input_format in inputs[1:]:
        if image.pixels.shape != first.pixels.shape:
            raise InputError(
                f"{image.name} is {_describe_shape(image.pixels)} and {first.name} is {_describe_shape(first.pixels)}:"
                " the angle images must have the same size and channel count"
            )
        if (input_format.encoding == "linear") != (first_format.encoding == "linear"):
            raise InputError(
                f"{first.name} and {image.name}: only one of them has a color profile, so their encoding is"
                " ambiguous; use --encoding linear or --encoding display"
            )


def find_crossed_index(frames: Sequence[np.ndarray]) -> int:
    """Return the index of the one of four `frames` that is orthogonal to the first: 2, unless another fits better.

    The intensities behind two crossed polarizers sum to S0, so I0 + I90 = I45 + I135.
    """
    lumas = (rgb_to_gray(convert_to_intensity(frame) if frame.dtype.kind == "f" else frame) for frame in frames)
    planes = np.stack([cv2.resize(luma, (64, 64), interpolation=cv2.INTER_AREA) for luma in lumas]) * 1.0
    residuals = {index: np.abs(2 * (planes[0] + planes[index]) - planes.sum(0)).mean() for index in (1, 2, 3)}
    best_index = min(residuals, key=residuals.__getitem__)
    return best_index if 4 * residuals[best_index] + 0.03 * planes.mean() < residuals[2] else 2


def check_exposures(capture: AngleCapture, scene_name: str) -> None:
    """Raise `InputError` if the frames' mean intensities contradict Malus's law, or their bit depths differ."""
    means = np.array(
        [
            convert_to_intensity(linearize_pixels(subsample_image(frame, 50), input_format)).mean(dtype=float)
            for frame, input_format in zip(capture.frames, capture.formats, strict=True)
        ]
    )
    matrix = build_measurement_matrix(capture.angles)
    s0, s1, s2 = stokes = np.linalg.lstsq(matrix, means)[0]
    residual = np.sqrt(np.mean((matrix @ stokes - means) ** 2))
    is_impossible = residual > _MAX_RELATIVE_RESIDUAL * means.mean() or np.hypot(s1, s2) > _MAX_MEAN_DOLP * s0
    if is_impossible and means.min() >= 0:
        raise InputError(
            f"{scene_name}: the mean intensities {', '.join(f'{mean:.4g}' for mean in means)} violate Malus's law"
            f" for the polarizer angles {format_angles(capture.angles)}."
            " Check --angles; all images must have the same exposure and bit depth"
        )
    if {"uint8", "uint16"} <= {frame.dtype.name for frame in capture.frames} and means.max() > 255:
        raise InputError(f"{scene_name}: mixes 8-bit and 16-bit images; expected one bit depth")


def fits_standard_angles_better(inputs: Sequence[InputImage], angles: Sequence[float]) -> bool:
    """Return whether four `inputs` fit Malus's law at STANDARD_ANGLES with under 1/4 the error of `angles`."""
    planes = (
        convert_to_intensity(linearize_pixels(subsample_image(image.pixels), input_format))
        for image, input_format in inputs
    )
    intensities = np.stack([cv2.resize(plane, (16, 16), interpolation=cv2.INTER_AREA).ravel() for plane in planes])
    standard_error, named_error = (
        np.linalg.lstsq(build_measurement_matrix(each), intensities.astype(float))[1].sum()
        for each in (STANDARD_ANGLES, tuple(angles))
    )
    return bool(4 * standard_error < named_error)
