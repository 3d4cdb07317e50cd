"""The public PyTorch module of the polarization task."""

from typing import Never

from torch import Tensor

from fusion.errors import InputError, reject_unknown_keywords
from fusion.models.fast.module import check_sources
from fusion.models.fast.torch_statistics import StatisticsResolver
from fusion.ops import torch_ops
from fusion.sensors.torch_normalization import estimate_dolp_range
from fusion.tasks.module import FusionModule, LossWeights
from fusion.tasks.polarization.spec import POLARIZATION


def stretch_dolp(dolp: Tensor) -> Tensor:
    """Return gray or RGB `dolp` in [0, 1] as N x 1 x H x W float32, with each image's DoLP range on [0, 1]."""
    levels = torch_ops.rgb_to_gray(dolp.float().nan_to_num().clamp(0, 1) * 255)
    return levels / estimate_dolp_range(levels, is_8_bit=False)


class PolarizationModule(FusionModule):
    """A polarization model on batches of tensors."""

    task = POLARIZATION

    def normalize_8_bit_second(self, levels: Tensor, statistics: StatisticsResolver) -> Tensor:
        """Return the stretched DoLP."""
        white = statistics.resolve_statistic("dolp_range", lambda: estimate_dolp_range(levels, is_8_bit=True))
        return torch_ops.quantize_image(levels / white * 255)

    def forward(
        self,
        s0: Tensor,
        dolp: Tensor,
        loss_weights: LossWeights = None,
        *,
        denoise: float | None = None,
        labels: Tensor | None = None,
        **unknown_keywords: Never,
    ) -> Tensor:
        """Fuse registered pairs on their device.

        Args:
            s0: N x C x H x W display-encoded images in [0, 1], gray or RGB, at least 16 pixels per side.
            dolp: images in [0, 1] with the same N, H and W. Each is stretched as in `fuse_polarization`.
            loss_weights: numbers, or tensors of 1 or N values, by name; or an N x K tensor.
            denoise: as in `fuse_polarization`.
            labels: SGPF-GAN's regions, as N x h x w integers. If None, they are computed.

        Returns:
            Images in [0, 1], with the shape and dtype of `s0`.

        Raises:
            InputError: for an invalid tensor, setting or keyword.
        """
        reject_unknown_keywords(self.forward, unknown_keywords)
        check_sources(s0, dolp, POLARIZATION.roles)
        if labels is not None and not self.model_spec.accepts_label_maps:
            raise InputError(f"only SGPF-GAN accepts labels, got model {self.model_spec.name}")
        keywords = {} if labels is None else {"labels": labels}
        return self._run_pipeline(s0, stretch_dolp(dolp), loss_weights, {"denoise": denoise}, **keywords)
