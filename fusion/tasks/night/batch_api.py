"""The night models on a batch of tensors, without device transfers."""

from collections.abc import Sequence
from typing import Never

from torch import Tensor

from fusion import hub
from fusion.errors import reject_unknown_keywords
from fusion.sensors.input_options import check_thermal_range
from fusion.sensors.torch_normalization import normalize_intensity, normalize_thermal_images
from fusion.tasks.module import LossWeights
from fusion.tasks.night.module import NightModule
from fusion.tasks.night.spec import BRIGHTNESS, NIGHT
from fusion.tasks.tensor_batches import check_batches, load_batch_module, run_batch


def fuse_night_batch(
    visible: Tensor,
    infrared: Tensor,
    *,
    loss_weights: LossWeights = None,
    brightness: float = BRIGHTNESS.default,
    remove_cast: bool = False,
    denoise: float | None = None,
    model: str = "fast",
    weights: hub.WeightsSource = None,
    black_hot: bool = False,
    thermal_range: Sequence[float] | None = None,
    encoding: str | None = None,
    **unknown_keywords: Never,
) -> Tensor:
    """Fuse a batch of registered night pairs on their device. `fuse_night` describes the parameters not listed here.

    Args:
        visible: N x H x W x 3 RGB or N x H x W gray images. Any dtype but uint8 requires `encoding`.
        infrared: N x H x W gray levels, counts or temperatures.
        loss_weights: as for a module from `load_module`.

    Returns:
        uint8 images with the shape of `visible`.

    Raises:
        InputError: for an invalid tensor or setting, or an unknown keyword.
    """
    reject_unknown_keywords(fuse_night_batch, unknown_keywords)
    check_batches(visible, infrared, NIGHT.roles, encoding)
    fixed_range = check_thermal_range(thermal_range)
    module = load_batch_module(NightModule, model, weights, visible.device)

    def fuse_images(first: Tensor, second: Tensor) -> Tensor:
        return module(
            normalize_intensity(first, encoding),
            normalize_thermal_images(second, black_hot, fixed_range),
            loss_weights,
            brightness=brightness,
            remove_cast=remove_cast,
            denoise=denoise,
            stretch_thermal=fixed_range is None,
        )

    return run_batch(fuse_images, visible, infrared)
