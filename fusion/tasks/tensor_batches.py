"""The part of the batch functions that both tasks share: checks, the cached network, and the uint8 result."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import partial

import torch
from torch import Tensor

from fusion import hub
from fusion.errors import InputError
from fusion.io.limits import MIN_SIDE
from fusion.models.isolation import isolate_inference
from fusion.ops.exposure import WHITE_LEVELS
from fusion.ops.torch_sizes import specialize_shape
from fusion.sensors.input_options import check_encoding
from fusion.tasks.module import FusionModule


def check_batches(first: Tensor, second: Tensor, names: tuple[str, str], encoding: str | None) -> None:
    """Raise `InputError` unless `first` is a gray or RGB batch with a known white level, and `second` matches."""
    first_name, second_name = names
    for name, images in zip(names, (first, second), strict=True):
        if not isinstance(images, Tensor):
            raise InputError(f"{name} must be a torch.Tensor, got {type(images).__name__}")
        specialize_shape(images)
        if images.dtype == torch.bool or images.is_complex():
            raise InputError(f"{name} must have an integer or floating-point dtype, got {images.dtype}")
    check_encoding(encoding)
    # Inferring a bit depth from the values would give each image its own, and checking one would synchronize.
    is_white_known = encoding == "linear" or encoding in WHITE_LEVELS or (encoding and first.is_floating_point())
    if first.dtype != torch.uint8 and not is_white_known:
        raise InputError(
            f"{first_name} must have dtype torch.uint8, got {first.dtype}. For another dtype, pass an encoding:"
            ' "linear", a bit depth such as "12-bit", or "display" for floats in [0, 1]'
        )
    shape = tuple(first.shape)
    if first.ndim < 3 or shape[3:] not in ((), (3,)):
        raise InputError(f"{first_name} must have shape N x H x W x 3 or N x H x W, got {shape}")
    if min(shape[1:3]) < MIN_SIDE:
        raise InputError(
            f"{first_name} must have shape N x H x W x 3 or N x H x W, with a height and width of at least {MIN_SIDE},"
            f" got {shape}"
        )
    if second.shape != shape[:3]:
        raise InputError(f"{second_name} must have shape {shape[:3]} to match {first_name}, got {tuple(second.shape)}")


def _load_module(
    module_class: type[FusionModule], model: str, weights: hub.WeightsSource, device: torch.device
) -> FusionModule:
    model_spec = module_class.task.get_model(model)
    return module_class(model_spec, hub.load_torch_network(model_spec, weights, str(device)))


def load_batch_module(
    module_class: type[FusionModule], model: str, weights: hub.WeightsSource, device: torch.device
) -> FusionModule:
    """Return a `module_class` around the cached network of `model` on `device`. It must not be modified."""
    if not torch.compiler.is_compiling():
        return _load_module(module_class, model, weights, device)
    from fusion.tasks import _compiled_modules

    # The arguments must be constants of the compiler. In PyTorch 2.11 a class is one, but a `TaskSpec` is not.
    key = _compiled_modules.register_module(_load_module, module_class, model, weights, device)
    return _compiled_modules.MODULES[key]


def run_batch(fuse: Callable[[Tensor, Tensor], Tensor], first: Tensor, second: Tensor) -> Tensor:
    """Return `fuse` of checked batches as N x C x H x W, converted from [0, 1] to uint8 with the shape of `first`."""

    def fuse_channels_last(conversion_mode: Callable[[], AbstractContextManager[object]]) -> Tensor:
        channels_first = first[:, None] if first.ndim == 3 else first.permute(0, 3, 1, 2).contiguous()
        levels = fuse(channels_first, second[:, None]).mul_(255).round_().permute(0, 2, 3, 1)
        with conversion_mode():
            return levels.to(torch.uint8, memory_format=torch.contiguous_format).reshape(first.shape)

    if torch.compiler.is_compiling():  # A compiled graph has neither threads nor inference mode.
        with torch.no_grad():
            return fuse_channels_last(nullcontext)
    # The conversion is outside inference mode, so that the caller can modify the result in place.
    return isolate_inference(fuse_channels_last)(partial(torch.inference_mode, False))
