"""Run a training script on a minimal data set, and read its output."""

import importlib
import json
import os
import socket
import subprocess
import sys
from unittest import mock

import pytest
import safetensors.torch
import torch

from benchmarks.processes import find_free_port
from fusion import hub
from fusion.io.writing import write_image
from fusion.registry import NIGHT, POLARIZATION
from tests.images import ROOT, load_small_pair
from train.engine.options import run_command

SCRIPT_MODELS = {
    "night": (NIGHT, "night-fast"),
    "polarization": (POLARIZATION, "polarization-fast"),
    "cdffusion": (NIGHT, "night-paper"),
    "sgpf_gan": (POLARIZATION, "polarization-paper"),
}
TWO_PROCESS_FLAGS = ("--config_file", "train/multi_gpu.yaml")
for_each_script = pytest.mark.parametrize("script", SCRIPT_MODELS)


def write_data_set(task, data_directory, second_size=(40, 30)):
    """Write two small pairs of `task` into `data_directory`, and return it."""
    for index, size in enumerate([(161, 123), second_size]):
        for role, image in zip(task.roles, load_small_pair(task, *size, index), strict=True):
            write_image(data_directory / role / f"{index}.png", image)
    return data_directory


def get_script_flags(script, vgg_path):
    """Return the flags that only `script` needs for a short run."""
    paper_flags = ["--short", "--crop", 32]
    return {"cdffusion": [*paper_flags, "--vgg", vgg_path], "sgpf_gan": paper_flags}.get(script, [])


def build_arguments(data_directory, output_directory, *extra_flags, steps):
    """Return a script's command-line arguments for a batch size of 2, 64-pixel crops and seed 3."""
    directory_flags = ["--data", data_directory, "--output", output_directory]
    schedule_flags = ["--steps", steps, "--batch-size", 2, "--crop", 64, "--seed", 3]
    return list(map(str, [*directory_flags, *schedule_flags, *extra_flags]))


def run_script(script, data_directory, output_directory, *extra_flags, steps=4, expected_status=0):
    """Run `train.<script>` in this process, and assert that it exits with `expected_status`.

    The default is one loader worker, because each fork of the test process costs more than a short run's steps.
    """
    main = importlib.import_module(f"train.{script}").main
    arguments = build_arguments(data_directory, output_directory, "--workers", 1, *extra_flags, steps=steps)
    with mock.patch("sys.argv", [script, *arguments]), pytest.raises(SystemExit) as exit_info:
        run_command(main)
    assert exit_info.value.code == expected_status


def launch_module(module, *arguments, launcher_flags=("--cpu",), port=None):
    """Run `module` through `accelerate launch`. Even on a CPU, several processes require a multi-GPU config."""
    address_flags = ["--main_process_ip", "127.0.0.1", "--main_process_port", port or find_free_port()]
    launcher = [sys.executable, "-m", "accelerate.commands.launch", *launcher_flags, *address_flags]
    command = map(str, [*launcher, "-m", module, *arguments])
    environment = os.environ | {"GLOO_SOCKET_IFNAME": socket.if_indextoname(1)}
    return subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True, timeout=600)


def read_training_record(output_directory, model_key):
    """Return the `training` section of a model's config."""
    return json.loads((output_directory / model_key / hub.CONFIG_FILE).read_text())["training"]


def read_state_dict(output_directory, model_key):
    """Return a model's saved tensors, by name."""
    return safetensors.torch.load((output_directory / model_key / hub.TENSORS_FILE).read_bytes())


def are_state_dicts_equal(first, second):
    return first.keys() == second.keys() and all(torch.equal(first[name], second[name]) for name in first)
