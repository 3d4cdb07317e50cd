"""Put a result and its sources on one pixel grid, also if its method cropped or resized it by a few pixels."""

from typing import NamedTuple

import cv2
import numpy as np

from fusion.errors import InputError
from fusion.io.decoded import DecodedImage
from fusion.io.image import format_size
from fusion.metrics.windows import blur_plane
from fusion.ops.color import rgb_to_gray
from fusion.ops.masks import combine_masks, resize_mask
from fusion.ops.resize import resize_image
from fusion.visualization.drawing import Box

_MAX_SIZE_DIFFERENCE = 32
"""In pixels per side. It covers unpadded convolutions, and sizes that are rounded down to a multiple of 32."""
_MIN_DETAIL_CORRELATION = 0.2
"""Below this, a smaller result matches no part of its sources."""


class ScoredImages(NamedTuple):
    """A fused image and its two sources: uint8, H x W x 3 RGB or H x W, of one height and width."""

    name: str
    """The fused image's name in errors and notes."""
    fused: np.ndarray
    first: np.ndarray
    second: np.ndarray
    valid_mask: np.ndarray | None = None
    """H x W bool, False where any image is transparent. None if all are opaque."""
    notes: tuple[str, ...] = ()
    region: Box = Box(0, 0, 0, 0)
    """The part of the uncropped first source that the images show. Only figures need it."""


class SourcePair(NamedTuple):
    """Two registered sources, with fields like those of `ScoredImages`."""

    name: str
    """The first source's name in errors."""
    first: np.ndarray
    second: np.ndarray
    valid_mask: np.ndarray | None
    notes: tuple[str, ...]
    origin: tuple[int, int] = (0, 0)
    """The column and row of the top left pixel in the uncropped first source."""


def extract_detail(image: np.ndarray) -> np.ndarray:
    """Return the high frequencies of the luma of a uint8 `image`, as H x W float32."""
    plane = rgb_to_gray(image)
    return plane - blur_plane(plane, 4)


def is_slightly_smaller(image: np.ndarray, reference: np.ndarray) -> bool:
    """Return whether `image` is smaller than `reference`, by at most `_MAX_SIZE_DIFFERENCE` in height and in width."""
    differences = np.subtract(reference.shape[:2], image.shape[:2])
    return bool(differences.min() >= 0 and 0 < differences.max() <= _MAX_SIZE_DIFFERENCE)


def _correlate_detail(fused: np.ndarray, sources: SourcePair) -> np.ndarray:
    """Return the norm of the detail correlations of `fused` with both `sources`, at each offset within them."""
    template = extract_detail(fused)
    first, second = (
        cv2.matchTemplate(extract_detail(source), template, cv2.TM_CCORR_NORMED)
        for source in (sources.first, sources.second)
    )
    return np.hypot(first, second)


def _resize_sources(sources: SourcePair, height: int, width: int) -> SourcePair:
    return sources._replace(
        first=resize_image(sources.first, height, width),
        second=resize_image(sources.second, height, width),
        valid_mask=resize_mask(sources.valid_mask, height, width),
    )


def _crop_sources(sources: SourcePair, box: Box) -> SourcePair:
    return sources._replace(
        first=box.crop_image(sources.first).copy(),
        second=box.crop_image(sources.second).copy(),
        valid_mask=None if sources.valid_mask is None else box.crop_image(sources.valid_mask),
    )


def _fit_sources(fused: DecodedImage, sources: SourcePair) -> tuple[SourcePair, Box, str]:
    """Return `sources` at the size of `fused`, the box in them that it shows, and a note. Its detail decides how."""
    sizes = f"{fused.name} is {format_size(fused.pixels)} and {sources.name} is {format_size(sources.first)}"
    if not is_slightly_smaller(fused.pixels, sources.first):
        raise InputError(f"{sizes}; expected the same size, or up to {_MAX_SIZE_DIFFERENCE} pixels less per side")
    height, width = fused.pixels.shape[:2]
    resized_sources = _resize_sources(sources, height, width)
    resize_correlation = _correlate_detail(fused.pixels, resized_sources).item()
    _, crop_correlation, _, (left, top) = cv2.minMaxLoc(_correlate_detail(fused.pixels, sources))
    if max(crop_correlation, resize_correlation) < _MIN_DETAIL_CORRELATION:
        raise InputError(f"{sizes}; expected the same size, since the result matches no part of its sources")
    if resize_correlation > crop_correlation:
        note = f"{sizes}: the result was resized, and is scored against resized sources"
        return resized_sources, Box(0, 0, *sources.first.shape[1::-1]), note
    box = Box(left, top, width, height)
    note = f"{sizes}: the result was cropped at x={left}, y={top}, and is scored against that part of the sources"
    return _crop_sources(sources, box), box, note


def combine_images(fused: DecodedImage, sources: SourcePair) -> ScoredImages:
    """Return the uint8 `fused` image with `sources` on its grid. Raise `InputError` if their sizes do not fit."""
    notes = sources.notes
    box = Box(0, 0, *sources.first.shape[1::-1])
    if fused.pixels.shape[:2] != sources.first.shape[:2]:
        sources, box, note = _fit_sources(fused, sources)
        notes += (note,)
    region = box._replace(left=box.left + sources.origin[0], top=box.top + sources.origin[1])
    mask = combine_masks(fused.valid_mask, sources.valid_mask)
    return ScoredImages(fused.name, fused.pixels, sources.first, sources.second, mask, notes, region)
