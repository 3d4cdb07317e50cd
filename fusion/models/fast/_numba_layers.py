"""The layers that the CPU backends of the blend network and of the denoiser share, on C x h x w float32 maps."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from fusion.buffers import allocate_array
from fusion.errors import InputError
from fusion.models.fast import _kernels as kernels
from fusion.models.fast.layers import LayerSpec
from fusion.parallel import run_in_row_bands

_PRODUCTS_PER_PIXEL = 40
"""The number of a convolution's multiplications that take as long as one pixel in the image kernels."""
_VALUES_PER_PIXEL = 3
"""The same for its input and output values, whose copies and transforms take about half of its time."""
_WINOGRAD_TRANSFORM = np.kron(kernels.WINOGRAD_TAP_TRANSFORM, kernels.WINOGRAD_TAP_TRANSFORM)


def check_tensor_shapes(tensors: Mapping[str, np.ndarray], weight_shapes: Mapping[str, tuple[int, ...]]) -> None:
    """Raise `ValueError` unless `tensors` has exactly a weight and a bias for each prefix in `weight_shapes`."""
    expected = {(f"{prefix}.weight", shape) for prefix, shape in weight_shapes.items()}
    expected |= {(f"{prefix}.bias", shape[:1]) for prefix, shape in weight_shapes.items()}
    if mismatches := expected ^ {(name, tensor.shape) for name, tensor in tensors.items()}:
        names = ", ".join(sorted({name for name, _ in mismatches}))
        raise ValueError(f"tensors are missing, unexpected or of the wrong shape: {names}")


def _interleave_taps(taps: np.ndarray) -> np.ndarray:
    """Return ... x output channels x K `taps` as float32 ... x blocks x K x BLOCK_CHANNEL_COUNT, padded with zeros."""
    *leading_shape, channel_count, tap_count = taps.shape
    padded = np.zeros(
        (*leading_shape, channel_count + -channel_count % kernels.BLOCK_CHANNEL_COUNT, tap_count), np.float32
    )
    padded[..., :channel_count, :] = taps
    return padded.reshape(*leading_shape, -1, kernels.BLOCK_CHANNEL_COUNT, tap_count).swapaxes(-1, -2).copy()


def _estimate_pixel_count(product_count: int, features: np.ndarray, output: np.ndarray) -> int:
    """Return the cost of a convolution for `run_in_row_bands`."""
    return product_count // _PRODUCTS_PER_PIXEL + (features.size + output.size) // _VALUES_PER_PIXEL


class Convolution(NamedTuple):
    """A convolution with a replicated border. `taps` and `bias` have the layout of `kernels.convolve_maps`."""

    layer: LayerSpec
    taps: np.ndarray
    bias: np.ndarray

    @classmethod
    def from_weights(cls, layer: LayerSpec, weight: np.ndarray, bias: np.ndarray) -> Self:
        """Return the convolution with the `weight` and `bias` of a `torch.nn.Conv2d`."""
        return cls(layer, _interleave_taps(weight.reshape(layer.out_channels, -1)), bias.astype(np.float32))

    def _check_channel_count(self, channel_count: int) -> None:
        if channel_count != self.layer.in_channels:  # The kernel does not check bounds.
            raise InputError(
                f"features must have {self.layer.in_channels} channels, got {channel_count}:"
                " the weights are for another task"
            )

    def fold_constants(self, constants: Sequence[float | None]) -> Self:
        """Return this 1 x 1 convolution without its constant input channels, whose products are added to the bias.

        `constants` has the value of each input channel, or None for a channel that remains.
        """
        self._check_channel_count(len(constants))
        remaining = [index for index, value in enumerate(constants) if value is None]
        products = np.array([value or 0 for value in constants], np.float32) @ self.taps
        bias = self.bias + products.ravel()[: len(self.bias)]
        return type(self)(self.layer._replace(in_channels=len(remaining)), self.taps.take(remaining, 1), bias)

    def __call__(self, features: np.ndarray, min_value: float = 0) -> np.ndarray:
        """Return the convolution of `features`, clamped below at `min_value`; 0 makes that a ReLU."""
        _, out_channels, kernel_size, dilation = self.layer
        self._check_channel_count(len(features))
        output = allocate_array((out_channels, *features.shape[1:]), np.float32)
        pixel_count = _estimate_pixel_count(features[0].size * self.taps.size, features, output)
        arguments = features, self.taps, self.bias, kernel_size, dilation, np.float32(min_value), output
        run_in_row_bands(kernels.convolve_maps, arguments, features.shape[1], pixel_count)
        return output


class WinogradConvolution(NamedTuple):
    """A 3 x 3 `Convolution` and a ReLU. It runs twice as fast on large maps, but its taps take longer to prepare."""

    taps: np.ndarray
    bias: np.ndarray

    @classmethod
    def from_weights(cls, weight: np.ndarray, bias: np.ndarray) -> Self:
        """Return the convolution with the `weight` and `bias` of a `torch.nn.Conv2d`."""
        taps = np.tensordot(_WINOGRAD_TRANSFORM, weight.reshape(*weight.shape[:2], -1), (1, 2))
        return cls(_interleave_taps(taps), bias.astype(np.float32))

    def __call__(self, features: np.ndarray) -> np.ndarray:
        """Return the rectified convolution of `features`, which must have the weight's number of input channels."""
        output = allocate_array((len(self.bias), *features.shape[1:]), np.float32)
        pixel_count = _estimate_pixel_count(features[0].size * self.taps.size // 16, features, output)
        arguments = features, self.taps, self.bias, output
        run_in_row_bands(kernels.convolve_winograd, arguments, -(-features.shape[1] // 4), pixel_count)
        return output


def create_convolution(layer: LayerSpec, weight: np.ndarray, bias: np.ndarray) -> Any:
    """Return the faster implementation of `layer`, with the `weight` and `bias` of a `torch.nn.Conv2d`."""
    if layer.kernel_size == 3 and layer.dilation == 1:
        return WinogradConvolution.from_weights(weight.reshape(layer.weight_shape), bias)
    return Convolution.from_weights(layer, weight, bias)


def downsample_features(features: np.ndarray) -> np.ndarray:
    """Return the mean of each 2 x 2 block of `features`."""
    channel_count, height, width = features.shape
    output = allocate_array((channel_count, (height + 1) // 2, (width + 1) // 2), np.float32)
    kernels.downsample_features(features, output)
    return output
