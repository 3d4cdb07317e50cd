"""The complete SGPF-GAN model in PyTorch: the reference for the tiled inference in `guidance`."""

from functools import partial

import numpy as np
import torch
from torch import Tensor, nn

from fusion.errors import InputError
from fusion.models.conditioning import check_loss_weights
from fusion.models.fast.module import FusedImages, check_denoise_strength, quantize_sources
from fusion.models.fast.torch_statistics import StatisticsResolver
from fusion.models.sgpf_gan.guidance import Guidance
from fusion.models.sgpf_gan.network import STREAM_RADIUS, Generator
from fusion.ops import torch_denoise, torch_ops


def _convert_label_maps(labels: Tensor, batch_size: int) -> list[np.ndarray]:
    """Check N x h x w integer `labels`, and return each map as consecutive int32 region indices from 0."""
    if not isinstance(labels, Tensor):
        raise InputError(f"labels must be a torch.Tensor, got {type(labels).__name__}")
    if labels.is_floating_point() or labels.is_complex():
        raise InputError(f"labels must have an integer dtype, got {labels.dtype}")
    if labels.ndim != 3:
        raise InputError(f"labels must have shape N x H x W, got {tuple(labels.shape)}")
    if len(labels) != batch_size:
        raise InputError(f"labels must have the batch size of first, {batch_size}, got {len(labels)}")
    if labels.numel() == 0:
        raise InputError(f"labels must have a height and width of at least 1, got {tuple(labels.shape[1:])}")
    return [
        np.unique(label_map, return_inverse=True)[1].reshape(label_map.shape).astype(np.int32)
        for label_map in labels.cpu().numpy()
    ]


class SGPFGANModule(nn.Module):
    """SGPF-GAN from S0 and DoLP to the color result, around the stored generator `network`.

    It is differentiable with respect to the sources, the loss weights and the network's parameters. The regions, the
    weight map and the foreground mask are constants: they are computed on the CPU, without gradient. It does not tile,
    so its memory grows with the pixel count.
    """

    def __init__(self, network: Generator) -> None:
        super().__init__()
        self.network = network

    def forward(
        self, first: Tensor, second: Tensor, loss_weights: Tensor, *, denoise: float = 0, labels: Tensor | None = None
    ) -> Tensor:
        """Fuse a batch of registered pairs on their device.

        Args:
            first: N x C x H x W display-encoded S0 images in [0, 1], gray or RGB. They are quantized to 8 bits.
            second: DoLP images of the same batch size and image size, gray or RGB.
            loss_weights: N x K values, in the order of `network.parameter_specs`.
            denoise: the strength of the DoLP denoiser; 0 disables it.
            labels: N x h x w integer label maps of any size, with one value per region. If None, each pair is
                segmented.

        Returns:
            float32 images in [0, 1], with the shape of `first`.

        Raises:
            InputError: for an invalid type, shape, device or option.
        """
        s0, dolp = quantize_sources(first, second)
        check_loss_weights(loss_weights, self.network.parameter_specs, s0)
        check_denoise_strength(denoise)
        return self.fuse_levels(s0, dolp, loss_weights, StatisticsResolver(), denoise, labels).image / 255

    def fuse_levels(
        self,
        first: Tensor,
        second: Tensor,
        loss_weights: Tensor,
        statistics: StatisticsResolver,
        denoise: float,
        labels: Tensor | None = None,
        foreground: Tensor | None = None,
    ) -> FusedImages:
        """Fuse the results of `quantize_sources`. `foreground`, N x 1 x H x W gray levels, replaces PIQD's mask."""
        luma = torch_ops.rgb_to_gray(first)
        dolp = torch_denoise.denoise_dolp(second, luma, denoise, partial(statistics.resolve_statistic, "noise_profile"))
        sources = torch.cat([luma, dolp], 1)
        if foreground is None:
            foreground = self._compute_foreground(sources, labels)
        padded = torch_ops.pad_reflect(torch.cat([sources, foreground], 1), STREAM_RADIUS) / 255
        network_sources = padded[:, :2].to(self.network.foreground.head.weight.dtype)
        fused_luma = self.network(network_sources, padded[:, 2:], loss_weights.float())
        fused_luma = fused_luma[..., STREAM_RADIUS:-STREAM_RADIUS, STREAM_RADIUS:-STREAM_RADIUS]
        fused_luma = torch_ops.quantize_image(fused_luma * 255)
        return FusedImages(torch_ops.restore_color(first, fused_luma, luma), fused_luma, luma, dolp)

    def _compute_foreground(self, sources: Tensor, labels: Tensor | None) -> Tensor:
        """Return PIQD's feathered foreground masks for N x 2 x H x W `sources`, as N x 1 x H x W gray levels."""
        pairs = sources.detach().byte().contiguous().cpu().numpy()
        label_maps = [None] * len(pairs) if labels is None else _convert_label_maps(labels, len(pairs))
        masks = [
            Guidance.from_planes(s0, dolp, label_map, self.network.measures).foreground
            for (s0, dolp), label_map in zip(pairs, label_maps, strict=True)
        ]
        return torch.from_numpy(np.stack(masks))[:, None].to(sources)
