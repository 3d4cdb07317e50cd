"""Fuse a scene with its model's complete PyTorch module, on the device of its network."""

from pkgutil import resolve_name
from typing import Any

import numpy as np
import torch
from torch import Tensor

from fusion.models.fast.statistics import check_statistics
from fusion.models.fast.torch_statistics import StatisticsResolver
from fusion.models.isolation import isolate_inference
from fusion.tasks.scene import Scene, Settings

MAX_UNTILED_PIXELS = 2_200_000
"""The largest image for which a GPU runs a paper model's module, whose memory grows with the pixel count."""


def requires_tiles(scene: Scene) -> bool:
    """Return whether the scene of a paper model runs its network in tiles, instead of its complete module."""
    is_on_cpu = next(scene.model.parameters()).is_cpu
    return is_on_cpu or scene.remote_executor is not None or scene.second.size > MAX_UNTILED_PIXELS


def _upload_image(image: np.ndarray, device: torch.device) -> Tensor:
    """Return an H x W or H x W x C uint8 `image` as 1 x C x H x W float32 gray levels on `device`."""
    pixels = torch.tensor(np.ascontiguousarray(np.atleast_3d(image)), device=device)
    return pixels.permute(2, 0, 1)[None].contiguous().float()


@isolate_inference
def fuse_on_device(
    scene: Scene, loss_weights: list[float], settings: Settings, statistics: Any, **planes: np.ndarray
) -> list[np.ndarray]:
    """Return the fields of `FusedImages` as uint8 arrays, H x W or H x W x 3.

    Args:
        scene: a scene whose `model` is a PyTorch network.
        loss_weights, settings: as in `Scene.run_model`.
        statistics: the model's `FrameStatistics`, applied in place of the pair's own. Fields that are None are
            estimated.
        planes: H x W uint8 keyword arguments of the module's `fuse_levels`.
    """
    check_statistics(statistics)
    options = {option.name: settings[option.name] for option in scene.model_spec.options}
    if scene.valid_mask is not None:  # The module would also sample the invalid pixels.
        missing_names = [name for name, value in zip(statistics._fields, statistics, strict=True) if value is None]
        estimates = scene.get_or_compute("statistics", options, lambda _: scene.estimate_statistics(settings))
        statistics = statistics._replace(**{name: estimates.get(name) for name in missing_names})
    device = next(scene.model.parameters()).device
    first = _upload_image(scene.first, device)
    images = resolve_name(scene.model_spec.module_path)(scene.model).fuse_levels(
        first,
        _upload_image(scene.second, device),
        first.new_tensor([loss_weights]),
        StatisticsResolver.from_statistics(statistics, first),
        **options,
        **{name: _upload_image(plane, device) for name, plane in planes.items()},
    )
    return [image[0].byte().permute(1, 2, 0).squeeze(2).contiguous().cpu().numpy() for image in images]
