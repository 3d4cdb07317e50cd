"""Run scripts in turn, and save each rank's crop and weight checksums: -m tests.train.record_ranks DIRECTORY JSON

JSON maps each script's name, with an optional label after a hyphen, to the list of its arguments. Each checkpoint is
also saved in step-N, a further output directory inside that of its run.
"""

import hashlib
import json
import os
import runpy
import sys
from pathlib import Path
from unittest import mock

import torch.distributed

from fusion.hub.serialization import compute_checksum, to_arrays
from tests.train.bfloat16 import Float32Accumulation
from train.engine.checkpoint import Checkpoint
from train.engine.loop import StageTrainer


def _record_training(report_path):
    """Return a context in which each trained stage is added to the report at `report_path`."""
    report = {"crops": [], "weights": []}
    original_train_stage = StageTrainer.train_stage

    def record_crops(stage, arguments):
        if stage.training:
            report["crops"] += [hashlib.sha256(crop.numpy()).hexdigest() for crop in arguments[0]["planes"]]

    def train_and_record(trainer):
        trainer.stage.register_forward_pre_hook(record_crops)
        initial_checksum = compute_checksum(to_arrays(trainer.stage.state_dict()))
        with Float32Accumulation():
            original_train_stage(trainer)
        report["weights"].append([initial_checksum, compute_checksum(to_arrays(trainer.stage.state_dict()))])
        report["processes"] = torch.distributed.get_world_size()
        report_path.write_text(json.dumps(report))

    return mock.patch.object(StageTrainer, "train_stage", train_and_record)


def _keep_checkpoints():
    original_save = Checkpoint.save

    def save_twice(checkpoint, path):
        output_directory = path.parents[2]
        original_save(checkpoint, path)
        original_save(checkpoint, output_directory / f"step-{checkpoint.step}" / path.relative_to(output_directory))

    return mock.patch.object(Checkpoint, "save", save_twice)


def _run_script(run_name, arguments, report_directory):
    script = run_name.partition("-")[0]
    report_path = report_directory / f"{run_name}-{os.environ['RANK']}.json"
    try:
        with _record_training(report_path), _keep_checkpoints(), mock.patch("sys.argv", [script, *arguments]):
            runpy.run_module(f"train.{script}", run_name="__main__")
    except SystemExit as error:
        if error.code:
            raise


if __name__ == "__main__":
    directory = Path(sys.argv[1])
    *earlier_runs, last_run = json.loads(sys.argv[2]).items()
    with mock.patch("torch.distributed.destroy_process_group"):  # The next script reuses the group.
        for run in earlier_runs:
            _run_script(*run, directory)
    _run_script(*last_run, directory)
