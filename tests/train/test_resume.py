"""Interruption, resuming, fine-tuning, divergence, and overwrite protection."""

import dataclasses
import hashlib
import itertools
import json
import os
import shutil
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch
from filelock import FileLock

from fusion import Alignment, hub
from fusion.hub.serialization import are_finite, read_tensors, write_tensors
from fusion.io.writing import write_image
from fusion.objectives import night as night_losses
from fusion.registry import NIGHT, POLARIZATION
from tests.images import ROOT, load_small_pair
from tests.train.helpers import (
    are_state_dicts_equal,
    build_arguments,
    for_each_script,
    read_state_dict,
    read_training_record,
    run_script,
    write_data_set,
)
from train.data import sgpf_gan
from train.engine import loop
from train.engine.checkpoint import Checkpoint
from train.losses.sgpf_gan import AdversarialStage

pytestmark = pytest.mark.slow

CHECKPOINT_PATH = "checkpoints/night-fast/state.safetensors"
KILL_DURING_SAVE_SCRIPT = """
import os, runpy
sync_indices = iter(range(9))
os.fsync = lambda file: next(sync_indices) == 3 and (os.ftruncate(file, 999), os.kill(os.getpid(), 9))
runpy.run_module("train.night", run_name="__main__")
"""


class SimulatedKill(BaseException):
    """Interrupts a run without being caught by its error handling."""


@pytest.fixture
def night_directory(tmp_path):
    return write_data_set(NIGHT, tmp_path / "data")


@pytest.mark.parametrize("script", ["night", "cdffusion", "sgpf_gan"])  # Both fast models use `BlendStage`.
def test_repeatedly_interrupted_run_is_bit_exact(script, script_inputs, tmp_path, monkeypatch):
    data_directory, script_flags, model_key = script_inputs
    script_flags = [*script_flags, "--save-every", 2, "--accumulate", 2]
    original_replace = Path.replace
    run_script(script, data_directory, tmp_path / "uninterrupted", *script_flags, steps=5)

    # Attempt N is interrupted at its Nth write, which covers every point between the files of a save.
    for kill_index in itertools.count():
        write_indices = itertools.count()

        def replace_or_kill(path, target, kill_index=kill_index, write_indices=write_indices):
            if next(write_indices) == kill_index:
                raise SimulatedKill
            return original_replace(path, target)

        monkeypatch.setattr(Path, "replace", replace_or_kill)
        try:
            run_script(
                script,
                data_directory,
                tmp_path / "interrupted",
                *script_flags,
                "--resume",
                "--workers",
                1 + kill_index % 2,
                steps=5,
            )
            break
        except SimulatedKill:
            continue
    assert kill_index >= 4
    assert are_state_dicts_equal(
        read_state_dict(tmp_path / "uninterrupted", model_key), read_state_dict(tmp_path / "interrupted", model_key)
    )
    uninterrupted, interrupted = (
        read_training_record(tmp_path / run_name, model_key) | {"command": ""}
        for run_name in ("uninterrupted", "interrupted")
    )
    assert uninterrupted == interrupted


def test_process_killed_during_save_resumes_bit_exact(night_directory, tmp_path):
    arguments = build_arguments(night_directory, tmp_path / "interrupted", "--save-every", 2, steps=6)
    process = subprocess.run([sys.executable, "-c", KILL_DURING_SAVE_SCRIPT, *arguments], cwd=ROOT, capture_output=True)
    assert process.returncode == -9
    assert read_training_record(tmp_path / "interrupted", "night-fast")["steps_done"] == 2
    run_script("night", night_directory, tmp_path / "interrupted", "--resume", steps=6)
    run_script("night", night_directory, tmp_path / "uninterrupted", steps=6)
    assert are_state_dicts_equal(
        *(read_state_dict(tmp_path / run_name, "night-fast") for run_name in ("uninterrupted", "interrupted"))
    )
    assert not list(tmp_path.rglob("*.part"))


def test_overwrite_and_incompatible_resume_are_rejected(night_directory, tmp_path, capsys):
    output_directory = tmp_path / "run"
    run_script("night", night_directory, output_directory)
    before = read_state_dict(output_directory, "night-fast")

    def capture_error(*extra_flags, steps=4):
        run_script("night", night_directory, output_directory, *extra_flags, steps=steps, expected_status=2)
        assert are_state_dicts_equal(before, read_state_dict(output_directory, "night-fast"))
        return capsys.readouterr().err

    assert "Add --resume" in capture_error()
    assert "seed was 3 and is 4" in capture_error("--resume", "--seed", 4)
    assert "black_hot was False" in capture_error("--resume", "--black-hot")
    assert "without --init" in capture_error("--resume", "--init", "bundled")
    assert "more than --steps" in capture_error("--resume", steps=3)
    with FileLock((output_directory / CHECKPOINT_PATH).with_name("lock")):
        assert "another run" in capture_error("--resume")
    for role in NIGHT.roles:
        shutil.copy(night_directory / role / "0.png", night_directory / role / "2.png")
    assert "different files" in capture_error("--resume")
    write_tensors(
        output_directory / CHECKPOINT_PATH, read_tensors(output_directory / CHECKPOINT_PATH)[0], format_version=2
    )
    assert "needs a newer Lumifuse" in capture_error("--resume")
    (output_directory / CHECKPOINT_PATH).write_bytes(b"truncated")
    assert "corrupt checkpoint" in capture_error("--resume")
    (output_directory / CHECKPOINT_PATH).unlink()
    assert "--init" in capture_error("--resume")


def test_completed_format_1_checkpoint_resumes_with_more_steps(night_directory, tmp_path):
    """The test builds the keys of format version 1 explicitly, and fills them with a new run's tensors."""
    run_script("night", night_directory, tmp_path / "run")
    shutil.copytree(tmp_path / "run", tmp_path / "rebuilt")
    stored, metadata = read_tensors(tmp_path / "run" / CHECKPOINT_PATH)
    network = {
        f"network.{name}": stored[f"network.{name}"] for name in read_state_dict(hub.BUNDLED_DIRECTORY, "night-fast")
    }
    key_parts = itertools.product(range(len(network)), ("", ":step", ":exp_avg", ":exp_avg_sq"))
    optimizer_tensors = {name: stored[name] for name in itertools.starmap("learner.0.{}{}".format, key_parts)}
    files = [night_directory / role / f"{index}.png" for index in (0, 1) for role in NIGHT.roles]
    listing_hash = hashlib.sha256(ascii([(path.name, path.stat().st_size) for path in files]).encode()).hexdigest()[:12]
    settings = {"batch_size": 2, "crop": 64, "learning_rate": 0.004, "seed": 3, "accumulate": 1, "data": listing_hash}
    settings |= {"align": None, "black_hot": False, "thermal_range": None, "encoding": None}
    settings |= {
        "hints": 5,
        "widths": [16, 32, 32],
        "visible": 2,
        "infrared": 2,
        "auxiliary": 6,
        "gradient": 10,
        "ssim": 30,
    }
    state = {
        "stage": 0,
        "step": 4,
        "settings": settings,
        "record": json.loads(metadata["state"])["record"],
        "scaler": {},
    }
    write_tensors(tmp_path / "rebuilt" / CHECKPOINT_PATH, network | optimizer_tensors, format_version=1, state=state)

    for run_name in ("run", "rebuilt"):
        run_script("night", night_directory, tmp_path / run_name, "--resume", steps=6)
    assert read_training_record(tmp_path / "rebuilt", "night-fast")["steps_done"] == 6
    assert are_state_dicts_equal(
        *(read_state_dict(tmp_path / run_name, "night-fast") for run_name in ("run", "rebuilt"))
    )


def test_resume_rejects_different_init_or_alignment(tmp_path, capsys):
    for role, image in zip(NIGHT.roles, load_small_pair(NIGHT), strict=True):
        write_image(tmp_path / "data" / role / "0.png", image)
    shutil.copytree(hub.BUNDLED_DIRECTORY / "night-fast", tmp_path / "start/night-fast")
    alignment = Alignment(np.eye(3), (161, 123), (161, 123))
    alignment.save(tmp_path / "alignment.json")
    resume_run = partial(
        run_script,
        "night",
        tmp_path / "data",
        tmp_path / "run",
        "--resume",
        "--align",
        tmp_path / "alignment.json",
        steps=1,
    )
    resume_run("--init", tmp_path / "start")
    resume_run()
    resume_run("--init", os.path.relpath(tmp_path / "start"))
    resume_run("--init", "bundled", expected_status=2)
    assert "init was 'start' and is 'bundled'" in capsys.readouterr().err
    alignment.mend([(30, 9)], [(9, 9)]).save(tmp_path / "alignment.json")
    resume_run(expected_status=2)
    assert "different alignment" in capsys.readouterr().err
    dataclasses.replace(alignment, distortion=0.05).save(tmp_path / "alignment.json")
    resume_run(expected_status=2)
    assert "different alignment" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("changed_directory", "message"),
    [("dolp", "different files, by name or content"), ("labels", "different label maps")],
)
def test_resume_compares_content_of_same_sized_files(tmp_path, capsys, changed_directory, message):
    s0, dolp = load_small_pair(POLARIZATION)
    images = {"s0": s0, "dolp": dolp, "labels": dolp // 128}
    for directory, image in images.items():
        write_image(tmp_path / "data" / directory / "0.bmp", image)
    run_script("sgpf_gan", tmp_path / "data", tmp_path / "run", steps=1)
    moved_data = shutil.copytree(tmp_path / "data", tmp_path / "moved", copy_function=shutil.copyfile)
    run_script("sgpf_gan", moved_data, tmp_path / "run", "--resume", steps=1)

    changed_file = moved_data / changed_directory / "0.bmp"
    original_size = changed_file.stat().st_size
    write_image(changed_file, images[changed_directory][::-1].copy())
    assert changed_file.stat().st_size == original_size
    run_script("sgpf_gan", moved_data, tmp_path / "run", "--resume", steps=2, expected_status=2)
    assert message in capsys.readouterr().err


def test_checkpoint_without_newer_settings_resumes_only_with_their_defaults(tmp_path, capsys):
    data_directory = write_data_set(POLARIZATION, tmp_path / "data")
    run_script("polarization", data_directory, tmp_path / "run", steps=1)
    path = tmp_path / "run/checkpoints/polarization-fast/state.safetensors"
    checkpoint = Checkpoint.load(path)
    for name in ("data_content", "label_content", "mosaic_layout", "bayer_pattern", "angles"):
        del checkpoint.settings[name]
    checkpoint.save(path)
    run_script(
        "polarization",
        data_directory,
        tmp_path / "run",
        "--resume",
        "--bayer-pattern",
        "BGGR",
        steps=2,
        expected_status=2,
    )
    assert "bayer_pattern was None and is 'BGGR'" in capsys.readouterr().err
    run_script("polarization", data_directory, tmp_path / "run", "--resume", steps=2)
    assert "data_content" in Checkpoint.load(path).settings


def test_resume_rejects_different_label_maps(tmp_path, capsys):
    data_directory = write_data_set(POLARIZATION, tmp_path / "data")
    run_script("sgpf_gan", data_directory, tmp_path / "run", steps=1)
    write_image(data_directory / "labels/0.png", np.zeros((123, 161), np.uint8))
    sgpf_gan._index_label_maps.cache_clear()
    run_script("sgpf_gan", data_directory, tmp_path / "run", "--resume", steps=1, expected_status=2)
    stderr = capsys.readouterr().err
    assert "different label maps" in stderr
    assert "Excluded" not in stderr


@for_each_script
def test_fine_tuning_loads_weights_and_inherits_data_terms(script, script_inputs, tmp_path):
    data_directory, script_flags, model_key = script_inputs
    run_script(
        script, data_directory, tmp_path / "run", *script_flags, "--init", "bundled", "--data-terms", "Mine.", steps=1
    )
    initial = read_state_dict(hub.BUNDLED_DIRECTORY, model_key)
    tuned = read_state_dict(tmp_path / "run", model_key)
    assert 0 < max((initial[key] - tuned[key]).abs().max() for key in initial if key.endswith("weight")) < 0.005
    training = read_training_record(tmp_path / "run", model_key)
    assert (training["init"], training["data_terms"]) == ("bundled", ["Mine."])
    assert training["sources"] == read_training_record(hub.BUNDLED_DIRECTORY, model_key)["sources"] != []


def test_fine_tuning_rejects_different_architecture(tmp_path, capsys):
    run_script(
        "sgpf_gan",
        write_data_set(POLARIZATION, tmp_path),
        tmp_path,
        "--init",
        "bundled",
        "--no-ha-conv",
        expected_status=2,
    )
    assert "its architecture is" in capsys.readouterr().err


def test_gradient_accumulation_matches_larger_batch(night_directory, tmp_path, monkeypatch):
    monkeypatch.setattr(loop, "sample_loss_weights", lambda specs, row_count: torch.ones(row_count, len(specs)) * 2)
    monkeypatch.setitem(night_losses._FIXED_WEIGHTS, "nabf", 0)  # It is normalized over the batch.
    run_script("night", night_directory, tmp_path / "large", "--batch-size", 4)
    run_script("night", night_directory, tmp_path / "summed", "--accumulate", 2)
    torch.testing.assert_close(
        *(read_state_dict(tmp_path / run_name, "night-fast") for run_name in ("large", "summed")), atol=2e-4, rtol=0
    )


def test_diverged_run_is_neither_saved_nor_pushed(night_directory, tmp_path, standin, capsys):
    run_script(
        "night",
        night_directory,
        tmp_path / "run",
        "--learning-rate",
        1e30,
        "--push-to-hub",
        "me/weights",
        expected_status=2,
    )
    assert "not finite" in capsys.readouterr().err
    assert list(tmp_path.glob("run/**/*.safetensors")) == []
    assert standin.models == {}


@pytest.mark.parametrize(
    ("nan_steps", "expected_status", "expected_steps"), [({2, 5, 6}, 0, 12), (set(range(5, 99)), 2, 4)]
)
def test_non_finite_steps_are_skipped_up_to_limit(tmp_path, monkeypatch, nan_steps, expected_status, expected_steps):
    original_forward = AdversarialStage.forward
    step_indices = itertools.count()

    def forward_with_nan(stage, batch, loss_weights):
        is_nan_step = stage.training and next(step_indices) in nan_steps
        return original_forward(stage, {"planes": batch["planes"] * (torch.nan if is_nan_step else 1)}, loss_weights)

    monkeypatch.setattr(AdversarialStage, "forward", forward_with_nan)
    monkeypatch.setattr("train.engine.trainer._MAX_SKIPPED_STEPS", 3)
    extra_flags = "--save-every", 4, "--crop", 32
    run_script(
        "sgpf_gan",
        write_data_set(POLARIZATION, tmp_path),
        tmp_path,
        *extra_flags,
        steps=12,
        expected_status=expected_status,
    )
    assert read_training_record(tmp_path, "polarization-paper")["steps_done"] == expected_steps
    assert are_finite(read_tensors(tmp_path / "checkpoints/polarization-paper/state.safetensors")[0])
