"""`fuse_polarization_batch` against the CPU backend."""

import numpy as np
import pytest
import torch

import fusion
from fusion.ops.color import rgb_to_gray
from fusion.registry import POLARIZATION
from tests.images import compute_difference, load_small_pair
from tests.models.test_fast_modules import DEVICES
from tests.polarization.rendering import SENSOR_RESPONSE


def convert_to_raw(image):
    """Return 12-bit linear values with a green cast and saturated highlights."""
    return ((image / 255) ** 2.2 * SENSOR_RESPONSE * 5000).clip(0, 4095).astype(np.uint16)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(
    ("convert_s0", "convert_dolp", "options"),
    [
        (np.copy, np.copy, {"loss_weights": {"dolp": 4}}),
        (rgb_to_gray, np.copy, {"model": "quality", "denoise": 2}),
        (lambda image: image.astype(np.uint16) ** 2, lambda image: image / np.float32(290), {"encoding": "linear"}),
        (convert_to_raw, np.copy, {"encoding": "linear"}),
        (lambda image: convert_to_raw(image) * np.float32([1, 0.6, 0.4]) / 4095, np.copy, {"encoding": "linear"}),
        (convert_to_raw, np.copy, {"encoding": "linear", "white_balance": "off"}),
        (convert_to_raw, np.copy, {"encoding": "linear", "white_balance": "3,1,2"}),
        (np.copy, np.copy, {"white_balance": (1, 2, 1)}),
        (np.copy, np.copy, {"model": "paper"}),
    ],
)
def test_batch_results_match_single_pair_results(device, convert_s0, convert_dolp, options):
    s0, dolp = load_small_pair(POLARIZATION, 75, 49)
    pairs = [(convert_s0(s0), convert_dolp(dolp // divisor)) for divisor in (1, 2, 9)]
    batches = (torch.from_numpy(np.stack(images)).to(device) for images in zip(*pairs, strict=True))
    for fused, pair in zip(fusion.fuse_polarization_batch(*batches, **options).cpu().numpy(), pairs, strict=True):
        expected = fusion.fuse_polarization(*pair, **options).image
        assert (fused.dtype, fused.shape) == (expected.dtype, expected.shape)
        assert compute_difference(fused, expected).mean() < 0.3


@pytest.mark.parametrize(
    ("dtypes", "options", "message"),
    [
        ((torch.uint8, torch.int16), {}, "dolp must have dtype torch.uint8, or floats"),
        ((torch.int16, torch.uint8), {"encoding": "display"}, "s0 must have dtype torch.uint8, got torch.int16"),
        ((torch.uint8, torch.bool), {}, "dolp must have an integer or floating-point dtype"),
        ((torch.uint8, torch.uint8), {"encoding": "raw"}, "unknown encoding 'raw'"),
        ((torch.uint8, torch.uint8), {"white_balance": "on"}, "--white-balance must be"),
        ((torch.uint8, torch.uint8), {"model": "best"}, "unknown model 'best'"),
    ],
)
def test_invalid_batch_raises_input_error(dtypes, options, message):
    with pytest.raises(fusion.InputError, match=message):
        fusion.fuse_polarization_batch(*(torch.zeros(1, 20, 20, dtype=dtype) for dtype in dtypes), **options)
