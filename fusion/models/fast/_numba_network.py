"""The Numba backend of `FastNetwork`. It avoids importing PyTorch, which takes longer than fusing a hundred pairs.

`network.py` and `blend.py` are the reference, and the tests compare this backend with them.
"""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

import cv2
import numpy as np

from fusion.buffers import allocate_array
from fusion.models.fast import _kernels as kernels
from fusion.models.fast._numba_layers import check_tensor_shapes, create_convolution, downsample_features
from fusion.models.fast.features import FastInputs, Feature, stack_channels
from fusion.models.fast.layers import (
    CODE_WIDTH,
    KNEE,
    MAX_GAIN,
    PIVOT_LEVEL,
    SHOULDER,
    LayerSpec,
    build_layer_specs,
    parse_color_limits,
)
from fusion.ops import _kernels as image_kernels
from fusion.parallel import run_in_row_bands
from fusion.parameters import Parameter

_ENCODER_LAYER_NAMES = ("encoder.layers.0", "encoder.layers.2")


def _get_state_prefixes(layer_name: str) -> tuple[str, str]:
    """Return the `state_dict` prefixes of a layer's convolution and of its modulation."""
    if layer_name == "head":
        return "head", "head_modulation.linear"
    return f"{layer_name}.conv", f"{layer_name}.modulation.linear"


def _get_weight_shapes(layers: Mapping[str, LayerSpec], loss_weight_count: int) -> dict[str, tuple[int, ...]]:
    """Return the shape of each weight in the network's `state_dict`, by its prefix."""
    weight_shapes: dict[str, tuple[int, ...]] = {
        _ENCODER_LAYER_NAMES[0]: (CODE_WIDTH, loss_weight_count),
        _ENCODER_LAYER_NAMES[1]: (CODE_WIDTH, CODE_WIDTH),
    }
    for name, layer in layers.items():
        convolution, modulation = _get_state_prefixes(name)
        weight_shapes[convolution] = layer.weight_shape
        weight_shapes[modulation] = (2 * layer.out_channels, CODE_WIDTH)
    return weight_shapes


def _constrain_coefficients(logits: np.ndarray) -> np.ndarray:
    """Return the blend coefficients for the head's 6 x h x w output, which is overwritten to avoid temporaries."""
    maps = logits.reshape(len(logits), -1)
    odds = maps[:4]
    cv2.exp(np.subtract(1, odds, out=odds), odds)
    kernels.constrain_coefficients(maps, np.float32(MAX_GAIN), np.float32(PIVOT_LEVEL))
    coefficients = allocate_array(logits.shape, np.float32)
    image_kernels.blur_maps(logits, 0, coefficients)
    return coefficients


def _blend_planes(inputs: FastInputs, coefficients: np.ndarray) -> np.ndarray:
    """Return the blend of `inputs` after highlight compression, H x W uint8."""
    fused = allocate_array(inputs.first.shape, np.uint8)
    highlight_curve = np.array([KNEE * 255, SHOULDER * 255], np.float32)
    planes = inputs.first, inputs.blurred_first, inputs.second, inputs.blurred_second
    arguments = planes, coefficients, inputs.grid.cell_size, highlight_curve, fused
    run_in_row_bands(image_kernels.blend_planes, arguments, len(fused), fused.size)
    return fused


class NumbaNetwork:
    """Runs the weights of a `FastNetwork` on a CPU. `tensors` is its `state_dict`; the other arguments are its own."""

    def __init__(
        self,
        parameter_specs: Sequence[Parameter],
        tensors: Mapping[str, np.ndarray],
        hints: int,
        widths: Sequence[int],
        color: Mapping[str, float] | None = None,
    ) -> None:
        self.parameter_specs = tuple(parameter_specs)
        self.architecture = {"hints": hints, "widths": widths, "color": color}
        self.color_limits = parse_color_limits(color)
        self._layers = build_layer_specs(hints, widths)
        check_tensor_shapes(tensors, _get_weight_shapes(self._layers, len(parameter_specs)))
        self._tensors = {name: tensor.astype(np.float32) for name, tensor in tensors.items()}
        self._get_convolutions = lru_cache(8)(self._build_convolutions)

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle the constructor's arguments, without the cache of modulated convolutions."""
        return type(self), (self.parameter_specs, self._tensors, *self.architecture.values())

    def _apply_linear(self, prefix: str, vector: np.ndarray) -> np.ndarray:
        return self._tensors[f"{prefix}.weight"] @ vector + self._tensors[f"{prefix}.bias"]

    def _encode_loss_weights(self, loss_weights: Sequence[float]) -> np.ndarray:
        """Return the embedding that `LossWeightEncoder` computes."""
        low, high = np.log([(parameter.low, parameter.high) for parameter in self.parameter_specs]).T
        embedding = 4 * (np.log(loss_weights) - low) / (high - low) - 2
        for prefix in _ENCODER_LAYER_NAMES:
            embedding = self._apply_linear(prefix, embedding)
            embedding *= 0.5 + 0.5 * np.tanh(0.5 * embedding)  # The sigmoid, without overflow.
        return embedding

    def _build_convolutions(self, loss_weights: tuple[float, ...]) -> list[Any]:
        """Return the layers in execution order, modulated by `loss_weights`."""
        embedding = self._encode_loss_weights(loss_weights)
        convolutions = []
        for name, layer in self._layers.items():
            convolution, modulation = _get_state_prefixes(name)
            scale, shift = self._apply_linear(modulation, embedding).reshape(2, -1)
            taps = self._tensors[f"{convolution}.weight"].reshape(layer.out_channels, -1) * (1 + scale[:, None])
            bias = self._tensors[f"{convolution}.bias"] * (1 + scale) + shift
            convolutions.append(create_convolution(layer, taps, bias))
        return convolutions

    def forward(self, features: np.ndarray | Sequence[Feature], loss_weights: Sequence[float]) -> np.ndarray:
        """Return the 6 x h x w blend coefficients for C `features`, h x w maps or scalars, and K `loss_weights`."""
        convolutions = self._get_convolutions(tuple(loss_weights))
        fine_in, middle_in, coarse_in, coarse_out, middle_out, fine_out, head = convolutions
        constants = [None if isinstance(each, np.ndarray) and each.ndim else each for each in features]
        maps = [each for each, constant in zip(features, constants, strict=True) if constant is None]
        fine = fine_in.fold_constants(constants)(stack_channels(maps, np.shape(maps[0])))
        middle = middle_in(downsample_features(fine))
        image_kernels.add_upsampled_maps(middle, coarse_out(coarse_in(downsample_features(middle))))
        image_kernels.add_upsampled_maps(fine, middle_out(middle))
        return _constrain_coefficients(head(fine_out(fine), min_value=-np.inf))

    def fuse(self, inputs: FastInputs, loss_weights: Sequence[float]) -> np.ndarray:
        """Return the fused luma of one pair, H x W uint8."""
        return _blend_planes(inputs, self.forward(inputs.channels, loss_weights))
