"""Tiled CDFFusion inference in bounded memory. Everything that is independent of the loss weights is computed once."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import cv2
import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fusion.caching import cached_property
from fusion.models.cdffusion.network import STRIDE, CDFFusion, FeaturePyramid, Levels
from fusion.models.isolation import isolate_inference
from fusion.models.tiling import Tile, allocate_maps, maps_to_plane, plane_to_maps, split_into_tiles

# Receptive field radii in pixels, each rounded up to a multiple of its stride.
_RID_NET_RADIUS = 40
_BLOCK_RADIUS = 4
_PROJECTION_RADIUS = 16  # Of a projection followed by its decoder.
_DECODER_RADIUS = 3

SECTION_SIZE = 1280
"""An encoder's levels take 56 bytes per pixel, so they are computed for one square of this side at a time."""
MAX_CACHED_PIXELS = 2_200_000
"""Up to this pixel count, the visible levels are cached between the two passes. Above it, their encoder runs twice."""


def _run_block_in_tiles(block: nn.Module, maps: Tensor) -> Tensor:
    """Return `block(maps)` as float16. Tiling each block separately needs less overlap than tiling a whole encoder."""
    entry: Any = next(block.children())
    stride = entry.stride[0]
    level = allocate_maps(maps, entry.out_channels, np.float16, stride)
    for tile in split_into_tiles(maps, _BLOCK_RADIUS):
        output_tile = tile.downscale(stride)
        level[..., *output_tile.inner] = output_tile.crop_inner_region(block(tile.extract_outer_region(maps)))
    return level


def encode_sections(encoder: FeaturePyramid, plane: Tensor) -> Iterator[tuple[Tile, Levels]]:
    """Yield each section of a 1 x 1 x H x W `plane` in [0, 1], with the float16 levels of its outer rectangle."""
    for section in split_into_tiles(plane, _RID_NET_RADIUS, SECTION_SIZE):
        yield section, encoder(section.extract_outer_region(plane), _run_block_in_tiles)


def _sum_level(level: Tensor, section: Tile, stride: int, valid_pixels: Tensor | None) -> Tensor:
    """Return 1 x C sums of `level` over the section's full-size pixels, or over those where `valid_pixels` is 1."""
    maps = section.downscale(stride).crop_inner_region(level)
    if valid_pixels is not None:
        maps = maps * F.avg_pool2d(valid_pixels[..., *section.inner], stride).to(maps.dtype)
    # On a CPU, the fastest order is to sum the rows first, one tile at a time.
    tile_sums = [
        tile.extract_outer_region(maps).permute(0, 2, 3, 1).sum(1).sum(1) for tile in split_into_tiles(maps, 0)
    ]
    return torch.stack(tile_sums).sum(0) * stride**2


class _EncodedTile(NamedTuple):
    """A decoder's `tile`, with the `levels` of `projection_tile.outer`. `projection_tile.inner` is `tile.outer`."""

    tile: Tile
    projection_tile: Tile
    levels: Levels


def _split_sections(plane: Tensor, sections: Iterable[tuple[Tile, Levels]]) -> Iterator[_EncodedTile]:
    """Yield the decoder tiles of each encoded section of `plane`, with their levels as float32."""
    for section, levels in sections:
        decoder_tiles = split_into_tiles(plane, _DECODER_RADIUS, region=section.inner)
        padded_tiles = split_into_tiles(plane, _PROJECTION_RADIUS, region=section.inner)
        for tile, padded_tile in zip(decoder_tiles, padded_tiles, strict=True):
            window = Tile(padded_tile.outer, section.outer)
            tile_levels = [
                window.downscale(2**index).crop_inner_region(level).float() for index, level in enumerate(levels)
            ]
            yield _EncodedTile(tile, Tile(tile.outer, padded_tile.outer), tile_levels)


class Decomposition:
    """RID-Net's output for one pair, which can be fused with any loss weights.

    Args:
        network: the stored network, on the device that runs it.
        luma: the visible image's luma, H x W uint8.
        thermal: the normalized thermal image, H x W uint8.
        valid_mask: H x W bool. Only these pixels count in the gates' global average.
        pooled_features: 256 values that replace that average, or None.

    Attributes:
        reflectance: H x W uint8.
        joined: the input of `CDFFusion.forward`, as float16, padded to a multiple of STRIDE.
    """

    @isolate_inference
    def __init__(
        self,
        network: CDFFusion,
        luma: np.ndarray,
        thermal: np.ndarray,
        valid_mask: np.ndarray | None = None,
        pooled_features: Sequence[float] | None = None,
    ) -> None:
        self.network = network
        self._height, self._width = luma.shape
        self._luma = self._pad_to_maps(luma)
        padded_thermal = self._pad_to_maps(thermal)
        cached_sections = None
        if pooled_features is None:
            cached_sections = list(self._encode_visible()) if luma.size <= MAX_CACHED_PIXELS else None
            self._pooled = self._pool_features(cached_sections or self._encode_visible(), valid_mask)
        else:
            self._pooled = self._luma.new_tensor([pooled_features])

        reflectance = allocate_maps(self._luma, 1)
        self.joined = allocate_maps(self._luma, network.fusion.entry.out_features, np.float16)
        visible_tiles = _split_sections(self._luma, cached_sections or self._encode_visible())
        infrared_tiles = _split_sections(padded_thermal, encode_sections(network.infrared.encoder, padded_thermal))
        for visible, infrared in zip(visible_tiles, infrared_tiles, strict=True):
            tile = visible.tile
            joined = network.project_joint_features(visible.levels, self._pooled, infrared.levels)
            self.joined[..., *tile.inner] = tile.crop_inner_region(visible.projection_tile.crop_inner_region(joined))
            reflectance[..., *tile.inner] = self._decode_tile("reflectance", visible)
        self.reflectance = self._crop_to_plane(reflectance)

    @property
    def pooled_features(self) -> list[float]:
        """The 256 averages of the visible features, through which every pixel depends on the whole image."""
        return self._pooled[0].tolist()

    def _pad_to_maps(self, plane: np.ndarray) -> Tensor:
        padded = cv2.copyMakeBorder(plane, 0, -self._height % STRIDE, 0, -self._width % STRIDE, cv2.BORDER_REFLECT)
        return plane_to_maps(padded, self.network.fusion.entry.weight.device)

    def _crop_to_plane(self, maps: Tensor) -> np.ndarray:
        return maps_to_plane(maps[..., : self._height, : self._width])

    def _encode_visible(self) -> Iterator[tuple[Tile, Levels]]:
        return encode_sections(self.network.visible.encoder, self._luma)

    def _pool_features(self, sections: Iterable[tuple[Tile, Levels]], valid_mask: np.ndarray | None) -> Tensor:
        """Return the 1 x 256 average of the visible features over all valid pixels, which every tile's gates need."""
        valid_pixels = None
        pixel_count: Tensor | int = self._luma.numel()
        if valid_mask is not None and valid_mask.any():
            valid_pixels = self._pad_to_maps(valid_mask * np.uint8(255))
            pixel_count = valid_pixels.sum()
        section_sums = [
            [_sum_level(level, section, 2**index, valid_pixels) for index, level in enumerate(levels)]
            for section, levels in sections
        ]
        level_means = [torch.stack(sums).sum(0) / pixel_count for sums in zip(*section_sums, strict=True)]
        return self.network.visible.encoder.pool_features(level_means)

    def _decode_tile(self, component: str, encoded: _EncodedTile) -> Tensor:
        """Return the reflectance or the illumination in the tile's inner rectangle."""
        decoder: Any = self.network.visible.decoders[component]
        projected = self.network.visible.project_features(component, encoded.levels, self._pooled, decoder.entry.weight)
        return encoded.tile.crop_inner_region(decoder(encoded.projection_tile.crop_inner_region(projected)))

    @cached_property
    @isolate_inference
    def illumination(self) -> np.ndarray:
        """The H x W uint8 illumination. Fusion does not need it, so the first access runs the visible encoder again."""
        maps = allocate_maps(self._luma, 1)
        for encoded in _split_sections(self._luma, self._encode_visible()):
            maps[..., *encoded.tile.inner] = self._decode_tile("illumination", encoded)
        return self._crop_to_plane(maps)

    @isolate_inference
    def fuse(self, loss_weights: Sequence[float]) -> np.ndarray:
        """Return the fused luma, H x W uint8, for `loss_weights` in the order of the network's `parameter_specs`."""
        maps = allocate_maps(self._luma, 1)
        weight_row = self._luma.new_tensor([loss_weights])
        for tile in split_into_tiles(maps, _DECODER_RADIUS):
            maps[..., *tile.inner] = tile.crop_inner_region(
                self.network(tile.extract_outer_region(self.joined), weight_row)
            )
        return self._crop_to_plane(maps)


class RetinexComponents(NamedTuple):
    """The two factors of the visible luma, H x W uint8 each."""

    reflectance: np.ndarray
    illumination: np.ndarray


def run_cdffusion(
    network: CDFFusion,
    luma: np.ndarray,
    thermal: np.ndarray,
    loss_weights: Sequence[float],
    valid_mask: np.ndarray | None = None,
) -> tuple[np.ndarray, RetinexComponents]:
    """Return the fused luma and the Retinex components in one stateless call, as a remote executor requires.

    The arguments are those of `Decomposition` and its `fuse`.
    """
    decomposition = Decomposition(network, luma, thermal, valid_mask)
    components = RetinexComponents(decomposition.reflectance, decomposition.illumination)
    return decomposition.fuse(loss_weights), components
