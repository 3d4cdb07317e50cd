"""Invalid values of settings and loss weights."""

import math

import numpy as np
import pytest
import torch

import fusion
from fusion.registry import NIGHT, POLARIZATION
from tests.images import load_small_pair

_INVALID_VALUES = {
    "overflow": 10**400,
    "negative overflow": -(10**400),
    "unprintable": 10**5000,
    "nested": [10**5000],
    "nan": math.nan,
    "infinity": math.inf,
    "none": None,
    "text": "bright",
    "complex": 1j,
    "array": np.ones(2),
    "tensor": torch.ones(2),
}


def _fuse_batch(**keywords):
    return fusion.fuse_night_batch(*(torch.from_numpy(image)[None] for image in load_small_pair(NIGHT)), **keywords)


@pytest.fixture(scope="module", params=["night", "polarization", "batch"])
def fuse_function(request):
    """Return a function that takes `loss_weights` and options, and the name of one option."""
    if request.param == "batch":
        return _fuse_batch, "brightness"
    task = NIGHT if request.param == "night" else POLARIZATION
    return task.prepare_scene(*load_small_pair(task)).fuse, task.default_model.options[0].name


def test_invalid_values_raise_input_error(fuse_function):
    fuse, option = fuse_function
    for value in _INVALID_VALUES.values():
        with pytest.raises(fusion.InputError, match=f"^{option} must be"):
            fuse(**{option: value})
        with pytest.raises(fusion.InputError, match=r"^ssim must be"):
            fuse(loss_weights={"ssim": value})


def test_loss_weights_must_be_a_mapping(fuse_function):
    fuse, _ = fuse_function
    for value in (["ssim"], "ssim", 10**400, np.ones(2)):
        with pytest.raises(fusion.InputError, match="must map names to numbers"):
            fuse(loss_weights=value)


def test_batch_rejects_unknown_keyword():
    with pytest.raises(fusion.InputError, match="unknown keyword 'brightnes'"):
        _fuse_batch(brightnes=1)


@pytest.mark.parametrize("keyword", ["weights", "device"])
@pytest.mark.parametrize("value", [10**400, ["cpu"]], ids=["integer", "list"])
def test_weights_and_device_of_wrong_type_raise_input_error(keyword, value):
    with pytest.raises(fusion.InputError, match=f"^{keyword} must be"):
        fusion.fuse_night(*load_small_pair(NIGHT), **{keyword: value})
