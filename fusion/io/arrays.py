"""NumPy arrays and NPY files as images or stacks of images."""

import io

import numpy as np

from fusion.buffers import copy_array
from fusion.errors import InputError
from fusion.io.decoded import DecodedImage, is_gray, split_alpha
from fusion.io.limits import MIN_SIDE, check_pixel_count, check_stack_length


def _is_rgba(array: np.ndarray) -> bool:
    """Distinguish H x W x 4 RGBA from four stacked planes, by whether the last channel resembles alpha."""
    if array.shape[2] != 4:
        return False
    alpha = array[..., 3]
    return is_gray(array[..., :3]) or ((alpha == 0) | (alpha == alpha.max())).mean() > 0.9


def _split_stack(array: np.ndarray, expected_length: int | None) -> list[np.ndarray]:
    if array.ndim == 4:
        is_stack_last = array.shape[0] >= MIN_SIDE > array.shape[2]
        return list(np.moveaxis(array, 3, 0) if is_stack_last else array)
    if array.ndim == 3 and array.shape[2] >= MIN_SIDE:
        return list(array)
    if array.ndim == 3 and (array.shape[2] == expected_length or (array.shape[2] >= 4 and not _is_rgba(array))):
        return list(np.moveaxis(array, 2, 0))
    return [array]


def split_array(
    array: np.ndarray, name: str, max_length: int, expected_length: int | None = None, file_format: str = "array"
) -> list[DecodedImage]:
    """Return copies of the images in `array`, which may be a camera's buffer and change later.

    If `max_length` > 1, `array` may be a stack along its first or last axis. Three channels are RGB unless
    `expected_length` is 3.
    """
    if array.dtype.kind not in "uif":
        raise InputError(f"{name}: expected integer or floating-point pixels, got {array.dtype}")
    if array.ndim > 2 and len(array) == 1:
        array = array[0]
    frames = _split_stack(array, expected_length) if max_length > 1 and array.size else [array]
    check_stack_length(len(frames), name, max_length)
    if frames[0].ndim != 2 and not (frames[0].ndim == 3 and 1 <= frames[0].shape[2] <= 4):
        raise InputError(f"{name}: expected an H x W or H x W x 3 array, got shape {array.shape}")
    check_pixel_count(frames[0].shape[1::-1], name, len(frames))
    parts = map(split_alpha, frames)
    return [DecodedImage(copy_array(pixels), file_format, valid_mask=mask) for pixels, mask in parts]


def decode_npy(data: bytes, name: str, max_length: int, expected_length: int | None) -> list[DecodedImage]:
    """Decode an NPY file as `split_array` does. Pickled objects are never loaded."""
    return split_array(np.load(io.BytesIO(data), allow_pickle=False), name, max_length, expected_length, "NPY")
