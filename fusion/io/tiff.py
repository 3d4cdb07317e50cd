"""Decode TIFF files of any layout, with their transparency, nodata value and georeference."""

import io
from itertools import islice
from typing import Any

import cv2
import numpy as np
import tifffile
from PIL import ExifTags
from tifffile import PHOTOMETRIC

from fusion.errors import InputError
from fusion.io.arrays import split_array
from fusion.io.color_profiles import tag_color_profile
from fusion.io.decoded import DecodedImage, apply_orientation
from fusion.io.geotiff import Georeference
from fusion.io.limits import MAX_STACK_LENGTH, MIN_SIDE, check_pixel_count, check_stack_length

_NODATA_TAG = 42113
_ALPHA_SAMPLES = (tifffile.EXTRASAMPLE.ASSOCALPHA, tifffile.EXTRASAMPLE.UNASSALPHA)
_CHANNEL_COUNTS = {
    PHOTOMETRIC.MINISBLACK: 1,
    PHOTOMETRIC.MINISWHITE: 1,
    PHOTOMETRIC.PALETTE: 1,
    PHOTOMETRIC.RGB: 3,
    PHOTOMETRIC.SEPARATED: 4,
}


def _reject_camera_raw(data: bytes, pages: list[Any], name: str) -> None:
    is_dng = ExifTags.Base.DNGVersion in pages[0].tags
    has_raw_page = any(page.photometric in (PHOTOMETRIC.CFA, PHOTOMETRIC.LINEAR_RAW) for page in pages)
    # Some thermal cameras write DNG tags in a plain gray TIFF.
    if has_raw_page or data[8:11] == b"CR\x02" or (is_dng and pages[0].photometric != PHOTOMETRIC.MINISBLACK):
        raise InputError(f"{name}: unsupported format {'DNG' if is_dng else 'camera raw'}; export it as 16-bit TIFF")


def _count_color_channels(page: Any, name: str) -> int:
    is_jpeg = page.photometric == PHOTOMETRIC.YCBCR and page.compression == tifffile.COMPRESSION.JPEG
    is_untagged_rgb = page.photometric == PHOTOMETRIC.MINISBLACK and page.samplesperpixel == 3
    count = 3 if is_jpeg or is_untagged_rgb else _CHANNEL_COUNTS.get(page.photometric)
    if count is None or not 0 <= page.samplesperpixel - count <= 1:
        layout = f"{page.samplesperpixel} channels of {PHOTOMETRIC(page.photometric).name}"
        raise InputError(f"{name}: has {layout}; expected gray, RGB or CMYK")
    return count


def _read_samples(page: Any) -> np.ndarray:
    """Return the page's samples as H x W x C."""
    return np.atleast_3d(np.moveaxis(page.asarray(), 0, -1) if page.axes[0] == "S" else page.asarray())


def _convert_to_gray_or_rgb(pixels: np.ndarray, page: Any) -> np.ndarray:
    white = 1 if pixels.dtype.kind == "f" else 2**page.bitspersample - 1
    if page.photometric == PHOTOMETRIC.PALETTE and (colors := page.colormap) is not None:
        return (colors.T >> (8 if colors.max() > 255 else 0)).astype(np.uint8)[pixels[..., 0].astype(np.uint16)]
    if page.bitspersample < 8:
        pixels = pixels * np.uint8(255 // white)
        white = 255
    if page.photometric in (PHOTOMETRIC.MINISWHITE, PHOTOMETRIC.SEPARATED):
        pixels = white - pixels
    if page.photometric == PHOTOMETRIC.SEPARATED:
        return cv2.multiply(pixels[..., :3], cv2.merge([pixels[..., 3]] * 3), scale=1 / white)
    return pixels


def _compare_with_nodata(pixels: np.ndarray, text: str) -> np.ndarray:
    """Return H x W bool: whether any channel differs from the nodata value in `text`."""
    nodata = float(text.replace(",", "."))
    if pixels.dtype.kind != "f":
        return (pixels != nodata).any(axis=2)
    with np.errstate(over="ignore", invalid="ignore"):  # Writers round the largest float32 to six digits.
        return np.asarray((~np.isclose(pixels, nodata, rtol=1e-5, atol=0) & ~np.isnan(pixels)).any(axis=2))


def _decode_page(page: Any, mask_page: Any, first_page: Any, name: str) -> DecodedImage:
    channel_count = _count_color_channels(page, name)
    samples = _read_samples(page)
    pixels = samples[..., :channel_count]
    masks = [_read_samples(mask_page)[..., 0] > 0] if mask_page else []
    if samples.shape[2] > channel_count and page.extrasamples and page.extrasamples[0] in _ALPHA_SAMPLES:
        masks.append(samples[..., channel_count] > 0)
    if nodata := page.tags.valueof(_NODATA_TAG, "").strip():
        masks.append(_compare_with_nodata(pixels, nodata))
    orientation = page.tags.valueof(ExifTags.Base.Orientation, 1)
    georeference = Georeference.from_tags(first_page.tags) if first_page.shape == page.shape else None
    image = DecodedImage(
        apply_orientation(_convert_to_gray_or_rgb(pixels, page), orientation),
        "GeoTIFF" if georeference else "TIFF",
        valid_mask=apply_orientation(np.logical_and.reduce(masks), orientation) if masks else None,
        georeference=georeference,
    )
    return tag_color_profile(image, {"icc_profile": page.tags.valueof(ExifTags.Base.InterColorProfile)})


def decode_tiff(data: bytes, name: str, max_length: int, expected_length: int | None) -> list[DecodedImage]:
    """Decode the full-size images of a TIFF file, at most `max_length`.

    Thumbnails and overviews are skipped. If `max_length` > 1, channels may be a stack too, as in `split_array`.
    """
    with tifffile.TiffFile(io.BytesIO(data)) as tiff:
        first_page = tiff.pages.first
        # The first page may be a thumbnail, with the image after it or inside it.
        pages = [page.aspage() for page in (*islice(tiff.pages, MAX_STACK_LENGTH + 1), *(first_page.pages or ()))]
        _reject_camera_raw(data, pages, name)
        largest = max(pages, key=lambda page: page.imagewidth * page.imagelength)
        size = (largest.imagewidth, largest.imagelength)
        full_size = [page for page in pages if (page.imagewidth, page.imagelength) == size]
        mask_page = next((page for page in full_size if page.is_mask), None)
        stack = [page for page in full_size if page.shape == largest.shape and not page.is_mask]
        check_stack_length(len(stack), name, max_length)
        check_stack_length(largest.imagedepth, name, 1)
        check_pixel_count(size, name, len(stack))
        has_planes = largest.photometric in (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.RGB) and len(stack) == 1
        if has_planes and min(4, expected_length or 4) <= largest.samplesperpixel <= min(max_length, MIN_SIDE - 1):
            check_pixel_count(size, name, largest.samplesperpixel // 4)
            planes = split_array(_read_samples(largest), name, max_length, expected_length, "TIFF")
            if len(planes) > 1:
                return planes
        return [_decode_page(page, mask_page, first_page, name) for page in stack]
