"""CDFFusion layer by layer, with the 256-channel feature maps that the folded implementation never allocates.

It is the reference for that implementation's output and speed.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor


def _apply_pointwise(features: Tensor, layer: Any, use_bias: bool = True) -> Tensor:
    return F.conv2d(features, layer.weight[..., None, None], layer.bias if use_bias else None)


def _extract_features(encoder: Any, image: np.ndarray) -> Tensor:
    """Return the sum of the encoder's feature pyramid for an H x W uint8 `image` (equation 1)."""
    *finer_levels, total = map(_apply_pointwise, encoder(torch.from_numpy(image)[None, None] / 255), encoder.laterals)
    for lateral in reversed(finer_levels):
        total = lateral + F.interpolate(total, scale_factor=2, mode="bilinear")
    return total


def _decode_features(decoder: Any, features: Tensor, *embedding: Tensor) -> np.ndarray:
    return 255 * decoder(_apply_pointwise(features, decoder.entry, use_bias=False), *embedding)[0, 0].numpy()


@torch.inference_mode()
def run_unfolded_cdffusion(
    network: Any, luma: np.ndarray, thermal: np.ndarray, loss_weights: Sequence[float]
) -> Iterator[np.ndarray]:
    """Yield the fused luma, the reflectance, the illumination and the reconstructed thermal image.

    Each is H x W float32 in [0, 255]. A fusion requires only the first two.

    Args:
        network: a `CDFFusion` module.
        luma: the visible image's Y channel, H x W uint8.
        thermal: H x W uint8.
        loss_weights: in the order of `network.parameter_specs`.
    """
    visible = _extract_features(network.visible.encoder, luma)
    infrared = _extract_features(network.infrared.encoder, thermal)

    def apply_gate(component: str) -> Tensor:
        return visible * network.visible.gates[component](visible.mean((2, 3)))[..., None, None]

    reflectance = apply_gate("reflectance")
    embedding = network.conditioning(torch.tensor([loss_weights], dtype=torch.float32))
    yield _decode_features(network.fusion, torch.cat([reflectance, infrared], dim=1), embedding)
    yield _decode_features(network.visible.decoders["reflectance"], reflectance)
    yield _decode_features(network.visible.decoders["illumination"], apply_gate("illumination"))
    yield _decode_features(network.infrared.decoder, infrared)
