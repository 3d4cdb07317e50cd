"""The calls whose results version 0.4.1 recorded, shared by `write_fixtures` and the tests.

This package uses only public names, so that it runs unchanged against any version.
"""

import json
import os
import runpy
import shutil
from pathlib import Path
from unittest import mock

import numpy as np
import safetensors
import safetensors.numpy
from PIL import Image

import fusion

FIXTURES = Path(__file__).parent / "fixtures"
INPUTS = FIXTURES / "inputs"
NIGHT_PAIR = (INPUTS / "night/visible/crossing.png", INPUTS / "night/infrared/crossing.png")
POLARIZATION_PAIR = (INPUTS / "polarization/s0/glassware.png", INPUTS / "polarization/dolp/glassware.png")
ANGLE_FILES = tuple(INPUTS / f"angles/{angle:03}.png" for angle in (0, 45, 90, 135))
MONO_MOSAIC = INPUTS / "mono-mosaic.png"
COLOR_MOSAIC = INPUTS / "color-mosaic.png"
LABEL_MAP = INPUTS / "labels.png"
UNALIGNED_PAIR = (NIGHT_PAIR[0], INPUTS / "cropped-infrared.png")
ALIGNMENT_FILE = FIXTURES / "alignment.json"
WEIGHTS_DIRECTORY = FIXTURES / "weights"
RELEASED_WEIGHTS_DIRECTORY = FIXTURES / "released-weights"
MODEL_NAMES = ("night-fast", "night-paper", "polarization-fast", "polarization-paper")

_NIGHT_SETTINGS = {
    "loss_weights": {"visible": 1, "infrared": 8, "auxiliary": 3, "gradient": 25, "ssim": 12},
    "brightness": 1.3,
    "remove_cast": True,
}
_POLARIZATION_SETTINGS = {"loss_weights": {"ssim": 0.5, "intensity": 4, "dolp": 2}, "denoise": 0.5}

# Case name: (function name, input files, keyword arguments).
GOLDEN_CASES = {
    "night-fast": ("fuse_night", NIGHT_PAIR, {}),
    "night-fast-settings": ("fuse_night", NIGHT_PAIR, _NIGHT_SETTINGS),
    "night-fast-black-hot-range": ("fuse_night", NIGHT_PAIR, {"black_hot": True, "thermal_range": (20, 200)}),
    "night-paper": ("fuse_night", NIGHT_PAIR, {"model": "paper"}),
    "night-paper-settings": ("fuse_night", NIGHT_PAIR, {"model": "paper", **_NIGHT_SETTINGS}),
    "polarization-fast": ("fuse_polarization", POLARIZATION_PAIR, {}),
    "polarization-fast-settings": ("fuse_polarization", POLARIZATION_PAIR, _POLARIZATION_SETTINGS),
    "polarization-paper": ("fuse_polarization", POLARIZATION_PAIR, {"model": "paper"}),
    "polarization-paper-settings": (
        "fuse_polarization",
        POLARIZATION_PAIR,
        {"model": "paper", **_POLARIZATION_SETTINGS},
    ),
    "polarization-paper-labels": ("fuse_polarization", POLARIZATION_PAIR, {"model": "paper", "labels": LABEL_MAP}),
    "angles": ("fuse_polarization", ANGLE_FILES, {}),
    "mono-mosaic": ("fuse_polarization", (MONO_MOSAIC,), {}),
    "color-mosaic": ("fuse_polarization", (COLOR_MOSAIC,), {}),
    "stored-alignment": ("fuse_night", UNALIGNED_PAIR, {"align": ALIGNMENT_FILE}),
    "stored-night-weights": ("fuse_night", NIGHT_PAIR, {"weights": WEIGHTS_DIRECTORY}),
    "stored-polarization-weights": ("fuse_polarization", POLARIZATION_PAIR, {"weights": WEIGHTS_DIRECTORY}),
}

# Model name: (module, flags).
TRAINING_COMMANDS = {
    "night-fast": ("train.night", "--data night"),
    "night-paper": ("train.cdffusion", "--data night --short --vgg vgg.safetensors"),
    "polarization-fast": ("train.polarization", "--data polarization"),
    "polarization-paper": ("train.sgpf_gan", "--data polarization --short"),
}
# The flags of the stored runs. SGPF-GAN's has no discriminators, which would add 9 MB.
STORED_RUN_FLAGS = {
    "night-fast": "--steps 20 --save-every 16",
    "night-paper": "--steps 6 --save-every 4",
    "polarization-fast": "--steps 20 --save-every 16",
    "polarization-paper": "--steps 6 --save-every 4 --set adversarial_s0=0 --set adversarial_dolp=0",
}


def read_pixels(path):
    with Image.open(path) as image:
        return np.array(image)


def read_json(path):
    return json.loads(path.read_text())


def fuse_case(case_name):
    """Return the `Result` of one of `GOLDEN_CASES`. `weights` defaults to those that 0.4.1 bundled."""
    function_name, files, keywords = GOLDEN_CASES[case_name]
    return getattr(fusion, function_name)(*files, **{"weights": RELEASED_WEIGHTS_DIRECTORY, **keywords})


def run_module(module, *arguments):
    """Run `python -m module arguments` in this process, to import PyTorch only once. Return the exit status."""
    with mock.patch("sys.argv", [module, *arguments]), mock.patch.dict(os.environ, ACCELERATE_USE_CPU="1"):
        try:
            runpy.run_module(module, run_name="__main__")
        except SystemExit as system_exit:
            return system_exit.code
    return 0


def copy_training_inputs(directory):
    """Copy the files that `TRAINING_COMMANDS` name into `directory`."""
    for task in ("night", "polarization"):
        shutil.copytree(INPUTS / task, directory / task)
    shutil.copy(INPUTS / "vgg.safetensors", directory)


def train_model(model_name, flags):
    """Train in the working directory, with `--output run`. Return the path of a copy of each checkpoint written."""
    module, model_flags = TRAINING_COMMANDS[model_name]
    checkpoint_copies = []
    replace_file = os.replace

    def replace_and_copy(source, target):
        replace_file(source, target)
        if Path(target).name == "state.safetensors":
            copy_path = Path(f"{model_name}-{len(checkpoint_copies)}.safetensors").resolve()
            checkpoint_copies.append(shutil.copy(target, copy_path))

    arguments = f"{model_flags} --output run --batch-size 2 --crop 64 --seed 3 {flags}".split()
    with mock.patch("os.replace", replace_and_copy):
        assert run_module(module, *arguments) == 0
    return checkpoint_copies


def list_key_paths(mapping):
    """Return the dotted path of every leaf of a nested dictionary, sorted."""
    key_paths = []
    for key, value in mapping.items():
        if isinstance(value, dict) and value:
            key_paths += [f"{key}.{key_path}" for key_path in list_key_paths(value)]
        else:
            key_paths.append(key)
    return sorted(key_paths)


def describe_model(directory):
    """Return the tensor shapes and the configuration of the model stored in `directory`."""
    tensors = safetensors.numpy.load_file(directory / "model.safetensors")
    config = read_json(directory / "config.json")
    training = config.pop("training")
    return {
        "state_dict": {key: str(tensors[key].shape) for key in sorted(tensors)},
        "config": config,
        "training_keys": sorted(training),
    }


def describe_checkpoint(path):
    """Return a checkpoint's metadata keys, and each optimizer parameter's `state_dict` key, shape and state keys."""
    tensors = safetensors.numpy.load_file(path)
    with safetensors.safe_open(path, "np") as file:
        state = json.loads(file.metadata()["state"])
    network_keys = sorted(key for key in tensors if key.startswith("network."))
    parameters = {}
    for key in sorted(tensors):
        if key.startswith("learner.") and ":" not in key:
            equal_keys = [other for other in network_keys if np.array_equal(tensors[other], tensors[key])]
            state_keys = sorted(other.split(":")[1] for other in tensors if other.startswith(f"{key}:"))
            parameters[key] = " ".join([*equal_keys, str(tensors[key].shape), *state_keys])
    return {"state_keys": list_key_paths(state), "parameters": parameters}
