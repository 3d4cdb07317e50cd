"""A denoiser that attenuates the bands of a Laplacian pyramid by fractions that a small U-Net predicts.

The network outputs no pixel values, so the result contains only structure that the input has.
"""

from collections.abc import Sequence
from typing import Literal

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fusion.models.denoiser.layers import (
    BAND_COUNT,
    LEVEL_SCALE,
    SIZE_MULTIPLE,
    YCBCR_TO_RGB,
    build_layer_specs,
    split_strength,
)
from fusion.models.fast.layers import LayerSpec
from fusion.models.isolation import isolate_inference
from fusion.ops.color import RGB_TO_YCBCR
from fusion.ops.torch_ops import is_gray
from fusion.ops.torch_sizes import divide_size


def _upsample_maps(maps: Tensor) -> Tensor:
    return F.interpolate(maps, scale_factor=2, mode="bilinear")


def _compress_range(values: Tensor) -> Tensor:
    """Return about the signed square root of `values`, in gray levels. It is linear near 0."""
    return values * (values.abs() + 0.5).rsqrt()


def convert_colors(image: Tensor, matrix: Sequence[Sequence[float]]) -> Tensor:
    """Return N x 3 x H x W `image` multiplied by a 3 x 3 color `matrix`. One channel is returned unchanged."""
    if is_gray(image):
        return image
    first, second, third = image.unbind(1)
    return torch.stack([(first * row[0]).add(second, alpha=row[1]).add(third, alpha=row[2]) for row in matrix], 1)


def _build_pyramid(planes: Tensor) -> tuple[list[Tensor], list[Tensor]]:
    """Return the BAND_COUNT + 1 lowpass levels of `planes`, and the BAND_COUNT bands, finest first."""
    levels = [planes]
    for _ in range(BAND_COUNT):
        levels.append(F.avg_pool2d(levels[-1], 2))
    return levels, [levels[index] - _upsample_maps(levels[index + 1]) for index in range(BAND_COUNT)]


def _create_convolution(layer: LayerSpec) -> nn.Conv2d:
    in_channels, out_channels, kernel_size, _ = layer
    padding_mode: Literal["replicate", "zeros"] = "replicate" if kernel_size > 1 else "zeros"
    return nn.Conv2d(in_channels, out_channels, kernel_size, padding=kernel_size // 2, padding_mode=padding_mode)


def subtract_noise(image: Tensor, bands: Sequence[Tensor], logits: Sequence[Tensor], strength: float = 1) -> Tensor:
    """Return the result of `Denoiser.forward`, from the `bands` and `logits` of `Denoiser.analyze_sources`."""
    height, width = image.shape[2:]
    max_fraction, logit_shift = split_strength(strength)
    fractions = [max_fraction * torch.sigmoid(band_logits + logit_shift) for band_logits in logits]
    fractions[0] = _upsample_maps(fractions[0])
    noise = fractions[-1] * bands[-1]
    for fraction, band in zip(fractions[-2::-1], bands[-2::-1], strict=True):
        noise = _upsample_maps(noise).addcmul(fraction, band)
    return (image - convert_colors(noise[..., :height, :width], YCBCR_TO_RGB)).clamp(0, 255)


class Denoiser(nn.Module):
    """Removes noise from an image, with a registered guide image as evidence of real edges.

    Args:
        channel_count: 3 for RGB images, which are processed as Y, Cb and Cr, or 1.
        widths: the channel counts at 1/4, 1/8 and 1/16 of the image's resolution.
    """

    def __init__(self, channel_count: int, widths: Sequence[int] = (32, 40, 48)) -> None:
        super().__init__()
        self.channel_count = channel_count
        layers = build_layer_specs(channel_count, widths)
        self.fine_stem = _create_convolution(layers["fine_stem"])
        self.fine_in = _create_convolution(layers["fine_in"])
        self.middle_stem = _create_convolution(layers["middle_stem"])
        self.middle_in = _create_convolution(layers["middle_in"])
        self.coarse_stem = _create_convolution(layers["coarse_stem"])
        self.coarse_in = _create_convolution(layers["coarse_in"])
        self.coarse_out = _create_convolution(layers["coarse_out"])
        self.middle_out = _create_convolution(layers["middle_out"])
        self.fine_out = _create_convolution(layers["fine_out"])
        self.fine_head = _create_convolution(layers["fine_head"])
        self.middle_head = _create_convolution(layers["middle_head"])
        self.coarse_head = _create_convolution(layers["coarse_head"])

    def analyze_sources(self, image: Tensor, guide: Tensor) -> tuple[list[Tensor], list[Tensor]]:
        """Return the bands of the padded `image`, and their logits. The arguments are those of `forward`."""
        height, width = image.shape[2:]
        planes = convert_colors(image, RGB_TO_YCBCR)
        channels = slice(1 if is_gray(image) else 3)
        planes = torch.cat([planes, *[torch.zeros_like(guide)] * (self.channel_count - channels.stop), guide], 1)
        bottom, right = (divide_size(side, SIZE_MULTIPLE) * SIZE_MULTIPLE - side for side in (height, width))
        levels, bands = _build_pyramid(F.pad(planes, (0, right, 0, bottom), mode="replicate"))
        logits = self._predict_logits(levels, bands)
        return [band[:, channels] for band in bands], [band_logits[:, channels] for band_logits in logits]

    def _predict_logits(self, levels: Sequence[Tensor], bands: Sequence[Tensor]) -> list[Tensor]:
        """Return the logit of the fraction to remove from each band. The first has the size of the second band."""
        half_resolution = torch.cat([F.avg_pool2d(bands[0].abs(), 2), bands[1]], 1)
        features = torch.cat([F.pixel_unshuffle(half_resolution, 2), bands[2], levels[2] / LEVEL_SCALE], 1)
        fine_input, middle_input, coarse_input = (
            _compress_range(maps).to(self.fine_stem.weight.dtype) for maps in (features, bands[3], bands[4])
        )
        stem = self.fine_stem(fine_input.contiguous(memory_format=torch.channels_last)).relu_()
        fine = self.fine_in(stem).relu_()
        middle = self.middle_stem(torch.cat([F.avg_pool2d(fine, 2), middle_input], 1)).relu_()
        middle = self.middle_in(middle).relu_()
        coarse = self.coarse_stem(torch.cat([F.avg_pool2d(middle, 2), coarse_input], 1)).relu_()
        coarse = self.coarse_out(self.coarse_in(coarse).relu_()).relu_()
        middle = self.middle_out(middle + _upsample_maps(coarse)).relu_()
        fine = self.fine_out(fine + _upsample_maps(middle)).relu_()
        fine_logits = self.fine_head(fine + stem).float()
        shuffled_logits, quarter_logits = fine_logits.split([8 * self.channel_count, self.channel_count], 1)
        return [
            *F.pixel_shuffle(shuffled_logits, 2).chunk(2, 1),
            quarter_logits,
            self.middle_head(middle).float(),
            self.coarse_head(coarse).float(),
        ]

    def forward(self, image: Tensor, guide: Tensor, strength: float = 1) -> Tensor:
        """Return the denoised `image`, as unrounded gray levels in [0, 255] of the same shape.

        Args:
            image: N x C x H x W float32 gray levels. A denoiser for RGB also takes gray.
            guide: N x 1 x H x W float32 gray levels.
            strength: 0 returns `image`, 1 is the trained estimate, and 2 also removes what is probably not noise.
        """
        return subtract_noise(image, *self.analyze_sources(image, guide), strength)

    @isolate_inference
    def predict_tile_logits(self, image: np.ndarray, guide: np.ndarray) -> list[np.ndarray]:
        """Return the logits of each band of one tile, computed on the network's device. See `TileDenoiser`."""
        device = self.fine_stem.weight.device
        sources = (torch.tensor(np.atleast_3d(array), device=device).permute(2, 0, 1)[None] for array in (image, guide))
        _, logits = self.analyze_sources(*(source.float() for source in sources))
        return [band_logits[0].contiguous().cpu().numpy() for band_logits in logits]
