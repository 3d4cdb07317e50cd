"""Each script in two real processes, through the launcher and train/multi_gpu.yaml."""

import json
import operator
from concurrent.futures import ThreadPoolExecutor

import pytest

from benchmarks.processes import find_free_port
from fusion.registry import NIGHT
from tests.train.helpers import (
    SCRIPT_MODELS,
    TWO_PROCESS_FLAGS,
    build_arguments,
    get_script_flags,
    launch_module,
    read_training_record,
    write_data_set,
)

pytestmark = pytest.mark.slow


def test_two_ranks_get_different_crops_and_equal_weights(vgg_path, tmp_path, standin):
    """One launch runs all scripts, because starting its three processes costs more than training."""
    arguments_by_script = {}
    for script, (task, _) in SCRIPT_MODELS.items():
        flags = [*get_script_flags(script, vgg_path), "--accumulate", 2, "--push-to-hub", f"me/{script}"]
        # If the validation pair is too small to score, the push scores the full-size examples instead.
        data_directory = write_data_set(task, tmp_path / "data" / script, second_size=(64, 48))
        arguments_by_script[script] = build_arguments(data_directory, tmp_path / script, *flags, steps=3)
    process = launch_module(
        "tests.train.record_ranks", tmp_path, json.dumps(arguments_by_script), launcher_flags=TWO_PROCESS_FLAGS
    )
    assert process.returncode == 0, process.stderr

    for script, (_, model_key) in SCRIPT_MODELS.items():
        first, second = (json.loads((tmp_path / f"{script}-{rank}.json").read_text()) for rank in (0, 1))
        training = read_training_record(tmp_path / script, model_key)
        assert (first["processes"], training["processes"], training["mixed_precision"]) == (2, 2, "bf16"), script
        assert len(first["crops"]) == len(second["crops"]) == training["stages"] * 3 * 2 * 2, script
        assert sum(map(operator.eq, first["crops"], second["crops"])) <= 1, script
        assert first["weights"] == second["weights"], script
        assert all(before != after for before, after in first["weights"]), script
        assert sum(f"/me/{script}/commit/" in path for _, path, _ in standin.requests) == 1, script


def test_two_machines_train_and_resume_without_shared_files(tmp_path):
    """Each machine is a launcher on loopback with its own data and output. The second run resumes from step 2."""
    port = find_free_port()

    def launch_machine(rank):
        directory = tmp_path / f"machine-{rank}"
        data_directory = write_data_set(NIGHT, directory / "data")
        runs = {
            "night": build_arguments(data_directory, directory / "run", "--save-every", 2, steps=4),
            "night-resumed": build_arguments(data_directory, directory / "run/step-2", "--resume", steps=4),
        }
        flags = (*TWO_PROCESS_FLAGS, "--num_machines", 2, "--machine_rank", rank)
        process = launch_module("tests.train.record_ranks", tmp_path, json.dumps(runs), launcher_flags=flags, port=port)
        assert process.returncode == 0, process.stderr
        return [json.loads((tmp_path / f"{name}-{rank}.json").read_text()) for name in runs]

    with ThreadPoolExecutor(2) as executor:
        (first, first_resumed), (second, second_resumed) = executor.map(launch_machine, (0, 1))
    assert first["crops"] != second["crops"]
    assert first["weights"] == second["weights"]
    for report, resumed in (first, first_resumed), (second, second_resumed):
        [(_, expected_checksum)] = report["weights"]
        [(restored_checksum, final_checksum)] = resumed["weights"]
        assert resumed["crops"] == report["crops"][4:]
        assert restored_checksum != final_checksum == expected_checksum
    training = read_training_record(tmp_path / "machine-0/run/step-2", "night-fast")
    assert (training["processes"], training["steps_done"]) == (2, 4)
    assert not any(path.is_file() for path in (tmp_path / "machine-1/run").rglob("*"))


def test_unreadable_file_on_one_rank_stops_both_with_one_message(tmp_path):
    (write_data_set(NIGHT, tmp_path) / "visible/1.png").write_text("not an image")
    process = launch_module(
        "train.night", *build_arguments(tmp_path, tmp_path / "run", steps=3), launcher_flags=TWO_PROCESS_FLAGS
    )
    assert process.returncode != 0
    assert process.stderr.count("1.png: unrecognized format") == 1
