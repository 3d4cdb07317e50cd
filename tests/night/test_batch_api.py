"""`fuse_night_batch` against the CPU backend."""

import numpy as np
import pytest
import torch
from hypothesis import example, given
from hypothesis import strategies as st

import fusion
from fusion.ops.color import rgb_to_gray
from fusion.registry import NIGHT
from tests.images import compute_difference, load_small_pair, requires_cuda

DEVICES = ["cpu", pytest.param("cuda", marks=requires_cuda)]


@pytest.mark.slow
@pytest.mark.parametrize("device", DEVICES)
@given(width=st.integers(16, 200), height=st.integers(16, 200), brightness=st.sampled_from([0.5, 1, 2]))
@example(width=16, height=16, brightness=1)
@example(width=1280, height=256, brightness=1)
@example(width=3000, height=16, brightness=1)
@example(width=2448, height=100, brightness=1)
def test_batch_results_match_single_pair_results(device, width, height, brightness):
    visible, thermal = load_small_pair(NIGHT, width, height)
    pairs = [(visible, thermal), (255 - visible // 2, thermal // 3), (visible * 0, thermal * 0)]
    settings = {"loss_weights": {"infrared": 8}, "brightness": brightness}
    batches = (torch.from_numpy(np.stack(images)).to(device) for images in zip(*pairs, strict=True))
    for fused, pair in zip(fusion.fuse_night_batch(*batches, **settings).cpu().numpy(), pairs, strict=True):
        difference = compute_difference(fused, fusion.fuse_night(*pair, **settings).image)
        assert difference.mean() < 0.2
        assert np.quantile(difference, 0.999) <= 4


def convert_to_counts(thermal):
    """Return uint16 counts with a border of fill values."""
    counts = thermal.astype(np.uint16) * 7 + 3000
    counts[:, :2] = 0
    return counts


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(
    ("convert_visible", "convert_thermal", "options"),
    [
        (np.copy, np.invert, {"black_hot": True, "remove_cast": True}),
        (rgb_to_gray, np.copy, {"thermal_range": (20, 240), "model": "quality", "denoise": 2}),
        (lambda image: image.astype(np.uint16) * 16, convert_to_counts, {"encoding": "12-bit"}),
        (lambda image: np.float32(image / 300) ** 2, convert_to_counts, {"encoding": "linear", "black_hot": True}),
        (np.copy, lambda image: image / np.float32(8), {"thermal_range": (5, 30), "black_hot": True, "model": "paper"}),
    ],
)
def test_options_have_same_effect_as_for_single_pair(device, convert_visible, convert_thermal, options):
    visible, thermal = load_small_pair(NIGHT, 75, 49)
    pair = convert_visible(visible), convert_thermal(thermal)
    fused = fusion.fuse_night_batch(*(torch.from_numpy(image)[None].to(device) for image in pair), **options)
    expected = fusion.fuse_night(*pair, align="resize", **options).image
    assert (fused.dtype, fused.shape) == (torch.uint8, (1, *expected.shape))
    assert compute_difference(fused[0].cpu().numpy(), expected).mean() < 0.3


@pytest.mark.parametrize(
    ("transform", "message"),
    [
        (torch.Tensor.float, "visible must have dtype torch.uint8, got torch.float32"),
        (torch.Tensor.numpy, "visible must be a torch.Tensor, got ndarray"),
        (lambda batch: batch[0], "visible must have shape N x H x W x 3"),
        (lambda batch: batch[:, :8], "with a height and width of at least 16"),
        (lambda batch: batch[:0], "visible must contain at least 1 image"),
        (lambda batch: batch[..., :3], r"infrared must have shape \(2, 20, 20\)"),
        (lambda batch: batch.to("meta") if batch.ndim == 3 else batch, "infrared must be on the device of visible"),
    ],
)
def test_invalid_batch_raises_input_error(transform, message):
    visible = torch.zeros(2, 20, 20, 3, dtype=torch.uint8)
    infrared = torch.zeros(2, 20, 20, dtype=torch.uint8)
    with pytest.raises(fusion.InputError, match=message):
        fusion.fuse_night_batch(transform(visible), transform(infrared))
