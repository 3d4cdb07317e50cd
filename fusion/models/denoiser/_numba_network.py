"""The Numba backend of `QualityNetwork`. `network.py` is the reference, and the tests compare this backend with it."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from fusion.buffers import allocate_array
from fusion.models.denoiser import _kernels as kernels
from fusion.models.denoiser.layers import BAND_COUNT, LEVEL_SCALE, build_layer_specs
from fusion.models.denoiser.pyramid import build_bands, build_levels
from fusion.models.fast import _kernels as layer_kernels
from fusion.models.fast._numba_layers import check_tensor_shapes, create_convolution
from fusion.models.fast._numba_network import NumbaNetwork
from fusion.ops._kernels import add_upsampled_maps
from fusion.parallel import run_in_row_bands
from fusion.parameters import Parameter

_BLEND_PREFIX = "blend."


class NumbaDenoiser:
    """Runs the weights of a `Denoiser` on a CPU. `tensors` has the keys of `QualityNetwork.state_dict`."""

    def __init__(self, tensors: Mapping[str, np.ndarray], channel_count: int, widths: Sequence[int]) -> None:
        self.channel_count = channel_count
        layers = build_layer_specs(channel_count, widths)
        check_tensor_shapes(tensors, {f"denoiser.{name}": layer.weight_shape for name, layer in layers.items()})
        self._specs = layers
        self._layers = {
            name: create_convolution(layer, tensors[f"denoiser.{name}.weight"], tensors[f"denoiser.{name}.bias"])
            for name, layer in layers.items()
        }

    def _compute_features(self, image: np.ndarray, guide: np.ndarray) -> list[np.ndarray]:
        """Return the input of each stem. The leading channels of the last two are for the finer level's features."""
        plane_count = self.channel_count + 1
        features = [
            allocate_array((self._specs[name].in_channels, *np.array(guide.shape) // stride), np.float32)
            for name, stride in (("fine_stem", 4), ("middle_stem", 8), ("coarse_stem", 16))
        ]
        fine, middle, coarse = features
        band_features = [
            *fine[: 8 * plane_count].reshape(2, plane_count, 4, *fine.shape[1:]),
            fine[8 * plane_count : 9 * plane_count],
            middle[-plane_count:],
            coarse[-plane_count:],
        ]
        level_features = fine[9 * plane_count :]
        if image.ndim == 2:
            for maps in (*band_features, level_features):
                maps[1:-1] = 0  # The chroma of a gray image.
        for source, first_plane in ((image, 0), (guide, self.channel_count)):
            levels = build_levels(source)
            bands = build_bands(source, levels)
            planes = slice(first_plane, first_plane + len(levels[0]))
            for index in range(2):
                arguments = bands[index], band_features[index][planes].reshape(-1, *fine.shape[1:])
                run_in_row_bands(kernels.unshuffle_and_compress, arguments, fine.shape[1], bands[index].size)
            for index in range(2, BAND_COUNT):
                kernels.compress_range(bands[index], np.float32(1), band_features[index][planes])
            kernels.compress_range(levels[1], np.float32(1 / LEVEL_SCALE), level_features[planes])
        return features

    def predict_tile_logits(self, image: np.ndarray, guide: np.ndarray) -> list[np.ndarray]:
        """Return the logits of each band of one tile. See `TileDenoiser`."""
        layers = self._layers
        fine, middle_input, coarse_input = self._compute_features(image, guide)
        stem = layers["fine_stem"](fine)
        fine = layers["fine_in"](stem)
        layer_kernels.downsample_features(fine, middle_input)
        middle = layers["middle_in"](layers["middle_stem"](middle_input))
        layer_kernels.downsample_features(middle, coarse_input)
        coarse = layers["coarse_out"](layers["coarse_in"](layers["coarse_stem"](coarse_input)))
        add_upsampled_maps(middle, coarse)
        middle = layers["middle_out"](middle)
        add_upsampled_maps(fine, middle)
        fine = layers["fine_out"](fine)
        fine += stem
        fine_logits = layers["fine_head"](fine, min_value=-np.inf)
        shuffled_logits = allocate_array((2 * self.channel_count, len(guide) // 2, guide.shape[1] // 2), np.float32)
        run_in_row_bands(
            kernels.shuffle_pixels, (fine_logits, shuffled_logits), fine.shape[1], shuffled_logits.size // 4
        )
        logits = [
            *np.split(shuffled_logits, 2),
            fine_logits[8 * self.channel_count :].copy(),
            layers["middle_head"](middle, min_value=-np.inf),
            layers["coarse_head"](coarse, min_value=-np.inf),
        ]
        return [band_logits[: image[0, 0].size] for band_logits in logits]


class NumbaQualityNetwork:
    """Runs the weights of a `QualityNetwork` on a CPU. `tensors` is its `state_dict`; the rest are its arguments."""

    def __init__(
        self,
        parameter_specs: Sequence[Parameter],
        tensors: Mapping[str, np.ndarray],
        channel_count: int,
        denoiser_widths: Sequence[int],
        **blend_architecture: Any,
    ) -> None:
        self.parameter_specs = tuple(parameter_specs)
        denoiser_tensors = dict(tensors)
        blend_tensors = {
            name.removeprefix(_BLEND_PREFIX): denoiser_tensors.pop(name)
            for name in tensors
            if name.startswith(_BLEND_PREFIX)
        }
        self.denoiser = NumbaDenoiser(denoiser_tensors, channel_count, denoiser_widths)
        self.blend = NumbaNetwork(parameter_specs, blend_tensors, **blend_architecture)
        self.architecture = {"channel_count": channel_count, "denoiser_widths": denoiser_widths}
        self.architecture |= self.blend.architecture
