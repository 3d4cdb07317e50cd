"""SGPF-GAN's regions, weight map and foreground mask for one pair, and tiled inference of its generator."""

from collections.abc import Collection, Hashable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor

from fusion.models.isolation import isolate_inference
from fusion.models.sgpf_gan.network import LAYER_CHANNELS, STREAM_RADIUS, Generator, HAConv, Stream
from fusion.models.sgpf_gan.piqd import REGION_METRICS, compute_dolp_fractions
from fusion.models.sgpf_gan.regions import feather_mask, resize_labels, segment_regions
from fusion.models.tiling import Tile, allocate_maps, maps_to_plane, plane_to_maps, split_into_tiles

_LAYER_RADIUS = 2
"""The receptive field radius of one dense layer, in pixels."""


@dataclass(frozen=True)
class Guidance:
    """A pair and PIQD's results for it, none of which depend on the loss weights.

    Attributes:
        s0, dolp: H x W uint8.
        regions: H x W region indices from 0.
        region_weights: the weight map M in [0, 1], one value per region.
        foreground: the feathered mask of M > 0.5, H x W uint8.
    """

    s0: np.ndarray
    dolp: np.ndarray
    regions: np.ndarray
    region_weights: np.ndarray
    foreground: np.ndarray

    @classmethod
    def from_planes(
        cls,
        s0: np.ndarray,
        dolp: np.ndarray,
        labels: np.ndarray | None = None,
        metric_names: Collection[str] = REGION_METRICS,
        valid_mask: np.ndarray | None = None,
    ) -> Self:
        """Run PIQD on a pair.

        Args:
            s0, dolp: H x W uint8.
            labels: int32 region indices from 0, at any size. If None, the pair is segmented.
            metric_names, valid_mask: as in `compute_dolp_fractions`.
        """
        regions = segment_regions(s0, dolp) if labels is None else resize_labels(labels, *s0.shape)
        region_weights = compute_dolp_fractions(s0, dolp, regions, metric_names, valid_mask)
        return cls(s0, dolp, regions, region_weights, feather_mask((region_weights > 0.5)[regions], s0, dolp))

    def render_weight_map(self) -> np.ndarray:
        """Return 255 M as H x W uint8."""
        return (self.region_weights * 255).round().astype(np.uint8)[self.regions]

    def render_mask(self) -> np.ndarray:
        """Return an H x W uint8 image that is 255 where M > 0.5, and 0 elsewhere."""
        return ((self.region_weights > 0.5) * np.uint8(255))[self.regions]

    @property
    def planes(self) -> tuple[np.ndarray, ...]:
        """The generator's inputs: `s0`, `dolp` and `foreground`."""
        return self.s0, self.dolp, self.foreground


@isolate_inference
def run_generator(network: Generator, planes: Sequence[np.ndarray], loss_weights: Sequence[float]) -> np.ndarray:
    """Return the fused luma, H x W uint8, computed in tiles.

    Args:
        network: the generator, on the device that runs it.
        planes: `Guidance.planes`.
        loss_weights: in the order of the network's `parameter_specs`.
    """
    device = network.foreground.head.weight.device
    # Reflection padding prevents the border artifacts of the layers' zero padding.
    maps = torch.cat([plane_to_maps(np.pad(plane, STREAM_RADIUS, "reflect"), device) for plane in planes], dim=1)
    fused = network(maps[:, :2], maps[:, 2:], maps.new_tensor([loss_weights]), _run_stream_in_tiles)
    return maps_to_plane(fused[..., STREAM_RADIUS:-STREAM_RADIUS, STREAM_RADIUS:-STREAM_RADIUS])


def _compute_tile_keys(sources: Tensor) -> list[Hashable]:
    """Return a key per tile. Tiles with all-zero input and equal geometry have equal outputs, so equal keys."""

    def get_geometry(tile: Tile) -> Hashable:
        return tuple(
            (inner.start - outer.start, inner.stop - inner.start, outer.stop - inner.stop)
            for inner, outer in zip(tile.inner, tile.outer, strict=True)
        )

    return [
        index if sources[..., *tile.outer].any() else get_geometry(tile)
        for index, tile in enumerate(split_into_tiles(sources, STREAM_RADIUS))
    ]


def _compute_moment_sums(maps: Tensor) -> Tensor:
    """Return each channel's sum of squares and sum, 2 x N x C."""
    pixels = maps.permute(0, 2, 3, 1)
    return torch.stack([(pixels * pixels).sum(1).sum(1), pixels.sum(1).sum(1)])


def _run_stream_in_tiles(stream: Stream, sources: Tensor, embedding: Tensor) -> Tensor:
    """Return `stream(sources, embedding)` for one image, layer by layer, because an instance norm needs a whole map."""
    has_instance_norm = isinstance(stream.layers[0], HAConv)
    pixel_count = sources[0, 0].numel()
    tile_groups: dict[Hashable, list[Tile]] = {}
    for key, tile in zip(_compute_tile_keys(sources), split_into_tiles(sources, _LAYER_RADIUS), strict=True):
        tile_groups.setdefault(key, []).append(tile)
    layer_outputs: list[Tensor] = []
    moments = [_compute_moment_sums(sources) / pixel_count]
    for layer in stream.layers:
        is_last = layer is stream.layers[-1]
        moment_sums = sources.new_zeros(2, 1, LAYER_CHANNELS)
        output = allocate_maps(sources, 1) if is_last else allocate_maps(sources, LAYER_CHANNELS, np.float16)
        for group in tile_groups.values():
            inputs = [group[0].extract_outer_region(maps) for maps in layer_outputs or [sources]]
            tile_output = layer(inputs, embedding, moments[1:] or moments)
            tile_output = group[0].crop_inner_region(
                stream.apply_head([*inputs, tile_output]) if is_last else tile_output
            )
            if has_instance_norm and not is_last:
                moment_sums += len(group) * _compute_moment_sums(tile_output)
            for tile in group:
                output[..., *tile.inner] = tile_output
        layer_outputs.append(output)
        moments.append(moment_sums / pixel_count)
    return layer_outputs[-1]
