"""Color space tags, and conversion to sRGB."""

import io
from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np
from PIL import ExifTags, Image

from fusion.io.decoded import SRGB, DecodedImage
from fusion.io.limits import wrap_decode_errors

_EXIF_SRGB = 1
_EXIF_ADOBE_RGB = "R03"
"""The interoperability index by which a camera marks Adobe RGB, without embedding a profile."""
_COLOR_SPACES = {b"RGB ": "rgb", b"GRAY": "gray"}


def _apply_color_profile(pixels: np.ndarray, profile: bytes) -> np.ndarray:
    import imagecodecs

    color_space = _COLOR_SPACES[profile[16:20]]
    source = pixels[..., 0] if color_space == "gray" and pixels.ndim == 3 else pixels
    source = np.dstack([source] * 3) if color_space == "rgb" and pixels.ndim == 2 else source
    converted = imagecodecs.cms_transform(
        np.ascontiguousarray(source),
        profile,
        imagecodecs.cms_profile("srgb"),
        colorspace=color_space,
        outcolorspace="rgb",
        intent=imagecodecs.CMS.INTENT.RELATIVE_COLORIMETRIC,
    )
    return converted if pixels.ndim == 3 else np.ascontiguousarray(converted[..., 1])


@lru_cache(16)
def _describe_profile(profile: bytes) -> str | None:
    """Return `SRGB` for any profile equivalent to it, the name of another, or None for an unusable one."""
    from PIL import ImageCms

    chart = np.indices((6, 6, 6), np.uint8).reshape(3, 6, 36).transpose(1, 2, 0) * np.uint8(51)
    chart = chart if profile[16:20] == b"RGB " else chart[..., 0]
    try:
        if np.abs(_apply_color_profile(chart, profile).astype(int) - chart).max() <= 2:
            return SRGB
        name = ImageCms.getProfileDescription(io.BytesIO(profile)).strip()[:60]
    except (KeyError, RuntimeError, ValueError, ImageCms.PyCMSError):  # Viewers ignore such a profile too.
        return None
    return name or "ICC profile"


def tag_color_profile(image: DecodedImage, info: Mapping[Any, Any]) -> DecodedImage:
    """Return `image` with the color space that `info`, metadata in the form of PIL's `Image.info`, declares."""
    profile = info.get("icc_profile")
    is_srgb = "srgb" in info
    if not profile and info.get("exif"):
        exif = Image.Exif()
        try:
            exif.load(info["exif"])
            tags = exif.get_ifd(ExifTags.IFD.Exif)
            interoperability = exif.get_ifd(ExifTags.IFD.Interop) if ExifTags.IFD.Interop in tags else {}
        except (SyntaxError, ValueError, OSError):  # The pixels do not depend on a corrupt EXIF block.
            return image
        is_srgb |= tags.get(ExifTags.Base.ColorSpace) == _EXIF_SRGB
        if not is_srgb and interoperability.get(ExifTags.Interop.InteropIndex) == _EXIF_ADOBE_RGB:
            import imagecodecs

            profile = imagecodecs.cms_profile("adobergb")
    name = _describe_profile(profile) if profile else SRGB if is_srgb else None
    return replace(image, color_profile=name, icc_profile=None if name in (None, SRGB) else profile)


def convert_to_srgb(image: DecodedImage, white_level: float | None = None) -> DecodedImage:
    """Return `image` with its pixels in sRGB, at their own precision. Colors outside sRGB are clipped.

    `white_level` is the value of white. The default is an integer type's maximum, or 1 for floats.
    """
    if image.icc_profile is None:
        return image
    dtype = image.pixels.dtype
    with wrap_decode_errors(image.name, f"its color profile {image.color_profile} cannot be applied"):
        if dtype.kind == "u" and white_level in (None, np.iinfo(dtype).max):
            pixels = _apply_color_profile(image.pixels, image.icc_profile)
        else:
            scale = np.float32(white_level or 1)
            pixels = (_apply_color_profile(image.pixels / scale, image.icc_profile).clip(0, 1) * scale).astype(dtype)
    return replace(image, pixels=pixels, icc_profile=None)
