"""Input format inference. The order of precedence is options, metadata, then pixel values."""

import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from fusion.io.byte_order import is_byte_swapped
from fusion.io.color_profiles import convert_to_srgb
from fusion.io.decoded import DJI_FORMAT, DecodedImage
from fusion.io.flir import apply_object_parameters
from fusion.io.image import ImageSource, read_image
from fusion.ops.exposure import (
    WHITE_LEVELS,
    compute_percentiles,
    convert_to_uint8,
    estimate_full_scale,
    recover_8_bit_image,
    subsample_image,
)
from fusion.ops.masks import sample_valid_pixels
from fusion.sensors.colormaps import LUMINANCE, infer_colormap, is_color
from fusion.sensors.input_options import InputOptions
from fusion.sensors.mosaic_format import MosaicFormat, infer_mosaic_format

GRAY_LEVELS = "gray levels"
ISOTHERM_CHROMA = 60
"""In a gray thermal image, the minimum difference between R and B, in levels, of an isotherm pixel."""
_DTYPE_NAMES = {"uint8": "8-bit", "uint16": "16-bit", "float32": "floating-point"}
_DTYPE_MAXIMA = {"uint8": 255, "uint16": 65535, "float32": 1}


@dataclass(frozen=True)
class InputFormat:
    """The format of one input. Normalization depends only on this and the pixels."""

    role: str
    """"visible", "infrared", "s0", "dolp", "angle" or "mosaic"."""
    file_format: str
    dtype: str
    is_rgb: bool
    encoding: str | None = None
    """"display" (gamma-encoded), "srgb" (the same, by a tag) or "linear". None for thermal and DoLP values."""
    white_level: float | None = None
    """The value of white, or of full polarization. None if the image is linear, or thermal values."""
    color_profile: str | None = None
    colormap: str | None = None
    is_unknown_color: bool = False
    """Whether a thermal or DoLP image is in color, but matches no colormap."""
    has_isotherm: bool = False
    black_hot: bool = False
    is_byte_swapped: bool = False
    is_widened: bool = False
    """Whether a thermal image has 8 bits, and was only converted to 16 bits or to floats."""
    unit: str | None = None
    mosaic: MosaicFormat | None = None
    has_mask: bool = False

    def describe(self) -> str:
        """Return one line for the user, such as "16-bit RGB PNG, 12 bits used, display-encoded"."""
        parts = [f"{_DTYPE_NAMES[self.dtype]} {'RGB' if self.is_rgb else 'gray'} {self.file_format}"]
        if self.file_format == "CSV" or "radiometric" in self.file_format:
            parts = [self.file_format]
        if self.is_widened:
            parts.append("8 bits used")
        elif self.white_level not in (None, _DTYPE_MAXIMA[self.dtype]):
            parts.append(f"full scale {self.white_level:g}")
        if self.colormap:
            parts.append(
                "false color, read by luminance" if self.colormap == LUMINANCE else f"{self.colormap} colormap"
            )
        elif self.role == "infrared" and not self.is_unknown_color:
            parts.append(self.unit or "counts or temperatures")
            parts += ["white-hot"] * (self.unit == GRAY_LEVELS and not self.black_hot)
        conditional_parts = {
            self.color_profile or "": self.color_profile is not None,
            "display-encoded": self.encoding == "display" and self.color_profile is None,
            "linear": self.encoding == "linear",
            "black-hot": self.black_hot,
            "isotherm": self.has_isotherm,
            "bytes swapped": self.is_byte_swapped,
            self.mosaic.describe() if self.mosaic else "": self.mosaic is not None,
            "with transparent or nodata pixels": self.has_mask,
        }
        return ", ".join(parts + [text for text, applies in conditional_parts.items() if applies])


@dataclass(frozen=True)
class FormattedPath:
    """An `os.PathLike` with the shared input format of its directory."""

    path: Path
    shared_format: InputFormat

    def __fspath__(self) -> str:
        return os.fspath(self.path)

    def __str__(self) -> str:
        return str(self.path)


class InputImage(NamedTuple):
    """A decoded image, in sRGB if it was tagged with another color space, and its format."""

    image: DecodedImage
    input_format: InputFormat


def _share_white_level(white_level: float, shared: InputFormat | None) -> float:
    """Return the directory's white level if it is larger. Floats on 0..1 have no bit depth to share."""
    return max(white_level, shared.white_level or 0) if shared and white_level > 1 else white_level


def _has_isotherm(pixels: np.ndarray) -> bool:
    """Return whether uint8 RGB `pixels` are gray, except for areas of saturated red, yellow or blue."""
    colors = subsample_image(pixels, 100)
    is_isotherm = np.abs(compute_red_excess(colors)) > ISOTHERM_CHROMA
    if is_isotherm.mean() <= 0.001 or not is_color(pixels):
        return bool(is_isotherm.mean() > 0.001)
    is_tinted = ~is_isotherm & (np.ptp(colors, axis=2) > 12)
    return bool(
        is_isotherm.mean() < 0.5
        and is_tinted.sum() < is_isotherm.sum() / 2
        and not _is_mostly_black_or_white(colors[~is_isotherm])
    )


def _is_mostly_black_or_white(colors: np.ndarray) -> bool:
    """Return whether most of N x 3 `colors` are one black or white: a margin, or the end of a colormap."""
    return bool(((colors.max(axis=1) < 8) | (colors.min(axis=1) > 247)).mean() > 0.5)


def _infer_intensity_format(
    image: DecodedImage, base: InputFormat, options: InputOptions, shared: InputFormat | None
) -> InputFormat:
    """Return `base` with the encoding and white level of a visible, s0, angle or mosaic `image`."""
    # Some PNG writers tag every file as sRGB, and a raw frame has no gamma.
    is_tagged = image.color_profile is not None and base.role != "mosaic"
    is_display_by_default = base.role == "visible" or (base.role == "s0" and base.dtype == "uint8")
    if options.encoding == "linear" or not (options.encoding or is_tagged or is_display_by_default):
        return replace(base, encoding="linear")
    if base.dtype == "uint8":
        white_level: float = 255
    elif options.encoding in WHITE_LEVELS:
        white_level = WHITE_LEVELS[options.encoding]
    elif base.role in ("angle", "mosaic") or (base.dtype == "uint16" and is_tagged):
        white_level = _DTYPE_MAXIMA[base.dtype]
    else:
        white_level = estimate_full_scale(sample_valid_pixels(image.pixels, image.valid_mask))
        white_level = _share_white_level(white_level, shared)
    color_profile = image.color_profile if is_tagged else None
    return replace(
        base, encoding="srgb" if is_tagged else "display", white_level=white_level, color_profile=color_profile
    )


def _infer_false_color_format(
    pixels: np.ndarray, base: InputFormat, shared: InputFormat | None, is_from_dji: bool = False
) -> InputFormat:
    colormap = infer_colormap(convert_to_uint8(pixels), shared.colormap if shared else None, is_from_dji)
    return replace(base, colormap=colormap, is_unknown_color=colormap is None)


def _infer_thermal_format(
    image: DecodedImage, base: InputFormat, options: InputOptions, shared: InputFormat | None
) -> InputFormat:
    # A black-hot DJI file differs only in its rendering, which is not used.
    base = replace(base, black_hot=bool(options.black_hot) and image.file_format != DJI_FORMAT, unit=image.unit)
    if image.unit:
        return base
    pixels = sample_valid_pixels(image.pixels, image.valid_mask)
    if base.dtype == "uint8" and base.is_rgb and _has_isotherm(pixels):
        return replace(base, unit=GRAY_LEVELS, has_isotherm=True)
    if is_color(pixels):
        return _infer_false_color_format(pixels, replace(base, unit=GRAY_LEVELS), shared, image.is_from_dji)
    if base.dtype == "uint8":
        return replace(base, unit=GRAY_LEVELS)
    if (shared is None or shared.is_widened) and recover_8_bit_image(pixels) is not None:
        return replace(base, unit=GRAY_LEVELS, is_widened=True)
    if base.dtype == "uint16" and not base.is_rgb:
        return replace(base, is_byte_swapped=is_byte_swapped(image.pixels, bool(shared and shared.is_byte_swapped)))
    return base


def _infer_dolp_format(
    image: DecodedImage, base: InputFormat, options: InputOptions, shared: InputFormat | None
) -> InputFormat:
    pixels = sample_valid_pixels(image.pixels, image.valid_mask)
    if is_color(pixels):
        base = _infer_false_color_format(pixels, base, shared)
    if base.colormap or base.dtype == "uint8":
        return replace(base, white_level=255)
    stated_level = WHITE_LEVELS.get(options.encoding or "")
    if stated_level and base.dtype == "uint16" and pixels.max() <= stated_level:  # DoLP may have more bits than S0.
        return replace(base, white_level=stated_level)
    # DoLP is mostly under 1/4, so values that fit in 14 bits are read as 16-bit, unless their maximum is 16383.
    depths = (8, 10, 12, 14 if compute_percentiles(pixels, 100)[0] == 2**14 - 1 else 16, 16)
    return replace(base, white_level=_share_white_level(estimate_full_scale(pixels, depths), shared))


def compute_red_excess(pixels: np.ndarray) -> np.ndarray:
    """Return R - B of uint8 RGB `pixels`, as int16."""
    return pixels[..., 0].astype(np.int16) - pixels[..., 2]


def infer_input_format(
    image: DecodedImage, role: str, options: InputOptions, shared: InputFormat | None = None
) -> InputFormat:
    """Return the format of `image`.

    Args:
        image: the decoded file.
        role: "visible", "infrared", "s0", "dolp", "angle" or "mosaic".
        options: the user's input options.
        shared: the format of the image's directory. It overrides pixel-based inference if role and dtype match.
    """
    pixels = image.pixels
    base = InputFormat(
        role, image.file_format, pixels.dtype.name, pixels.ndim == 3, has_mask=image.valid_mask is not None
    )
    if shared and (shared.role, shared.dtype) != (role, base.dtype):
        shared = None
    if role == "infrared":
        return _infer_thermal_format(image, base, options, shared)
    if role == "dolp":
        return _infer_dolp_format(image, base, options, shared)
    if role == "mosaic":
        base = replace(base, mosaic=infer_mosaic_format(pixels, options, shared.mosaic if shared else None))
    return _infer_intensity_format(image, base, options, shared)


def load_input(source: ImageSource, role: str, options: InputOptions, image: DecodedImage | None = None) -> InputImage:
    """Decode `source`, unless its `image` is given; infer its format; and apply its color profile."""
    image = image or read_image(source, role)
    if role == "infrared":
        image = apply_object_parameters(image, options.emissivity, options.reflected_temperature)
    if role in ("infrared", "dolp"):  # Gray values are data, so any color profile is ignored.
        image = convert_to_srgb(image) if image.icc_profile and is_color(image.pixels) else image
    input_format = infer_input_format(
        image, role, options, source.shared_format if isinstance(source, FormattedPath) else None
    )
    return InputImage(
        convert_to_srgb(image, input_format.white_level) if input_format.encoding == "srgb" else image, input_format
    )
