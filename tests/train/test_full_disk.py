"""A full disk ends a run with one message, and leaves a resumable checkpoint."""

import os
import shutil
from unittest import mock

import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from fusion.io.writing import write_image
from fusion.registry import NIGHT
from tests.images import load_small_pair
from tests.train.full_disk import simulate_full_disk
from tests.train.helpers import (
    TWO_PROCESS_FLAGS,
    build_arguments,
    launch_module,
    read_training_record,
    run_script,
)
from train.engine.checkpoint import Checkpoint

pytestmark = pytest.mark.slow

CHECKPOINT = "checkpoints/night-fast/state.safetensors"
SCENE_CACHE = "checkpoints/night-fast/scenes"


@pytest.fixture(scope="module")
def data_directory(tmp_path_factory):
    """Return a directory of two pairs that are large enough to use the scene cache."""
    directory = tmp_path_factory.mktemp("data")
    for index in range(2):
        for role, image in zip(NIGHT.roles, load_small_pair(NIGHT, 1300, 70, index), strict=True):
            write_image(directory / role / f"{index}.png", image)
    return directory


@pytest.fixture(scope="module")
def one_step_run(data_directory, tmp_path_factory):
    directory = tmp_path_factory.mktemp("run")
    with mock.patch.dict(os.environ, ACCELERATE_USE_CPU="1"):
        run_script("night", data_directory, directory, steps=1)
    return directory


def assert_one_message(stderr):
    assert stderr.count("No space left on device") == 1
    assert stderr.count("add --resume") == 1


@pytest.mark.parametrize("full_directory", ["logs", "samples", "night-fast", "checkpoints", SCENE_CACHE])
def test_last_checkpoint_survives_full_disk(data_directory, one_step_run, tmp_path, capsys, full_directory):
    output_directory = shutil.copytree(one_step_run, tmp_path / "run")
    with simulate_full_disk(output_directory / full_directory):
        run_script("night", data_directory, output_directory, "--resume", steps=2, expected_status=2)
    assert_one_message(capsys.readouterr().err)
    is_written_after_checkpoint = full_directory in ("samples", "night-fast")
    assert Checkpoint.load(output_directory / CHECKPOINT).step == 1 + is_written_after_checkpoint
    assert not list(output_directory.rglob("*.part"))

    run_script("night", data_directory, output_directory, "--resume", steps=2)
    assert read_training_record(output_directory, "night-fast")["steps_done"] == 2
    logged_losses = EventAccumulator(str(output_directory / "logs/night-fast")).Reload().Scalars("train/total")
    assert [event.step for event in logged_losses] == [1, 2]


def test_full_scene_cache_is_reported_once_for_all_scenes(data_directory, tmp_path, capsys):
    with simulate_full_disk(tmp_path / "run" / SCENE_CACHE):
        run_script("night", data_directory, tmp_path / "run", expected_status=2)
    assert_one_message(capsys.readouterr().err)


def test_full_disk_in_one_rank_stops_both_with_one_message(data_directory, tmp_path):
    arguments = build_arguments(data_directory, tmp_path / "run", steps=3)
    process = launch_module(
        "tests.train.full_disk", "night", tmp_path / "run/logs", *arguments, launcher_flags=TWO_PROCESS_FLAGS
    )
    assert process.returncode != 0
    assert_one_message(process.stderr)
    assert "[rank" not in process.stderr  # The prefix of a rank's traceback
