"""The public PyTorch module of the night task."""

from typing import Never

import torch
from torch import Tensor

from fusion.errors import reject_unknown_keywords
from fusion.models.fast.module import check_sources
from fusion.models.fast.night_statistics import FrameStatistics
from fusion.tasks.module import FusionModule, LossWeights
from fusion.tasks.night.spec import BRIGHTNESS, NIGHT


class NightModule(FusionModule):
    """A night model on batches of tensors."""

    task = NIGHT

    def forward(
        self,
        visible: Tensor,
        infrared: Tensor,
        loss_weights: LossWeights = None,
        *,
        brightness: float = BRIGHTNESS.default,
        remove_cast: bool = False,
        denoise: float | None = None,
        stretch_thermal: bool = True,
        **unknown_keywords: Never,
    ) -> Tensor:
        """Fuse registered pairs on their device.

        Args:
            visible: N x C x H x W display-encoded images in [0, 1], gray or RGB, at least 16 pixels per side.
            infrared: white-hot images in [0, 1], with the same N, H and W.
            loss_weights: numbers, or tensors of 1 or N values, by name; or an N x K tensor.
            brightness, remove_cast, denoise: as in `fuse_night`.
            stretch_thermal: false if `infrared` has a fixed range, which is then preserved.

        Returns:
            Images in [0, 1], with the shape and dtype of `visible`.

        Raises:
            InputError: for an invalid tensor, setting or keyword.
        """
        reject_unknown_keywords(self.forward, unknown_keywords)
        check_sources(visible, infrared, NIGHT.roles)
        options = {"brightness": brightness, "remove_cast": remove_cast, "denoise": denoise}
        if stretch_thermal:
            return self._run_pipeline(visible, infrared, loss_weights, options)
        statistics = FrameStatistics(thermal_range=255 * torch.arange(2, device=visible.device))
        return self._run_pipeline(visible, infrared, loss_weights, options, statistics=statistics)
