"""Argument conversion and validation for the metric functions. Float arrays are rejected: their range is unknown."""

import inspect
from collections.abc import Callable, Mapping
from functools import wraps

import numpy as np

from fusion.errors import InputError
from fusion.metrics.tensors import convert_tensor_to_image, is_tensor
from fusion.ops.color import rgb_to_gray

MIN_SIDE = 48
"""The minimum height and width in pixels for the coarsest scales of MS-SSIM and VIF."""
_MetricFunction = Callable[..., float]


def _check_images(images: Mapping[str, np.ndarray], function_name: str, min_side: int) -> None:
    """Raise `InputError` for the first invalid array in `images`, which are keyed by parameter name."""
    first_name, first_image = next(iter(images.items()))
    for name, image in images.items():
        prefix = f"{function_name}: {name} must have"
        if image.dtype != np.uint8:
            raise InputError(f"{prefix} dtype uint8, got {image.dtype}")
        if image.ndim != 2 and image.shape[2:] != (3,):
            raise InputError(f"{prefix} shape H x W or H x W x 3, got {image.shape}")
        if image.shape[:2] != first_image.shape[:2]:
            raise InputError(
                f"{prefix} the height and width of {first_name}, {first_image.shape[:2]}, got {image.shape[:2]}"
            )
        if min(image.shape[:2]) < min_side:
            raise InputError(f"{prefix} a height and width of at least {min_side}, got {image.shape[:2]}")


def require_uint8_images(allow_color: bool = False, min_side: int = 3) -> Callable[[_MetricFunction], _MetricFunction]:
    """Return a decorator that converts all arguments to uint8 images of one height and width, or raises `InputError`.

    The decorated function takes tensors as `convert_tensor_to_image` does, and whatever `np.asarray` converts to uint8
    gray or RGB, such as a `Result`.

    Args:
        allow_color: whether the metric receives RGB images unchanged. Otherwise they are converted to gray.
        min_side: the minimum height and width, in pixels.
    """

    def decorate_metric(metric: _MetricFunction) -> _MetricFunction:
        signature = inspect.signature(metric)

        @wraps(metric)
        def call_with_checks(*args: object, **kwargs: object) -> float:
            images = {
                name: convert_tensor_to_image(value, f"{metric.__name__}: {name}")
                if is_tensor(value)
                else np.asarray(value)
                for name, value in signature.bind(*args, **kwargs).arguments.items()
                if value is not signature.parameters[name].default
            }
            _check_images(images, metric.__name__, min_side)
            return metric(**{name: image if allow_color else rgb_to_gray(image) for name, image in images.items()})

        return call_with_checks

    return decorate_metric
