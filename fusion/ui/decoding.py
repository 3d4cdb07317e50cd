"""A bounded cache of decoded uploads, which thumbnails, previews, the alignment editor and downloads share."""

from collections.abc import Sequence
from pathlib import Path
from threading import Condition

from cachetools import LRUCache, cached

from fusion.io.decoded import DecodedImage
from fusion.io.image import ImageSource, read_image_stack

_MAX_CACHE_BYTES = 300_000_000


def _count_bytes(images: list[DecodedImage]) -> int:
    arrays = (array for image in images for array in (image.pixels, image.valid_mask, image.embedded_visible))
    return sum(array.nbytes for array in arrays if array is not None)


@cached(LRUCache(_MAX_CACHE_BYTES, _count_bytes), condition=Condition())
def decode_upload(path: Path, role: str) -> list[DecodedImage]:
    """Return `read_image_stack(path, role)`. An upload's path contains its digest, so its content never changes."""
    return read_image_stack(path, role)


def decode_sources(paths: Sequence[Path], roles: Sequence[str]) -> list[ImageSource]:
    """Return the decoded image of each of a scene's `paths`. For a multi-image file, return its path instead."""
    is_pair = len(paths) == len(roles)
    stacks = (decode_upload(path, roles[index if is_pair else 0]) for index, path in enumerate(paths))
    return [stack[0] if len(stack) == 1 else path for path, stack in zip(paths, stacks, strict=True)]
