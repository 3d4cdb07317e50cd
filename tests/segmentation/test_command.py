"""`train.segmentation` on a few small scenes, with a narrow random backbone."""

import json
import shutil
from collections import defaultdict
from unittest import mock

import numpy as np
import pytest
from filelock import FileLock

from fusion import fuse_polarization, hub
from fusion.hub.serialization import compute_checksum, read_tensors, to_arrays
from fusion.io.image import read_image
from fusion.io.writing import write_image
from fusion.registry import NIGHT, POLARIZATION
from tests.segmentation.files import write_splits
from train.engine.checkpoint import Checkpoint
from train.engine.options import run_command
from train.segmentation.__main__ import main
from train.segmentation.trainer import SegmentationTrainer


@pytest.fixture
def run_experiment(tmp_path, backbone_directory, capsys):
    """Return a function that runs the command in this process on the splits in `tmp_path`, and returns its output."""

    def run_with_flags(*flags, task="polar", output="out", expected_status=0):
        arguments = ["--task", task, "--train", tmp_path / "train", "--test", tmp_path / "test"]
        arguments += ["--classes", "wall,box,absent", "--output", tmp_path / output, "--backbone", backbone_directory]
        arguments += ["--steps", 2, "--batch-size", 2, "--crop", 32, *flags]
        with mock.patch("sys.argv", ["segmentation", *map(str, arguments)]), pytest.raises(SystemExit) as exit_info:
            run_command(main)
        captured = capsys.readouterr()
        assert exit_info.value.code == expected_status, captured.err
        return captured

    return run_with_flags


def hash_networks(output_directory):
    paths = sorted(output_directory.glob("runs/*/*/network.safetensors"))
    return [compute_checksum(read_tensors(path)[0]) for path in paths]


@pytest.mark.slow
def test_only_informative_inputs_learn_class(tmp_path, run_experiment):
    write_splits(tmp_path, NIGHT)
    table = run_experiment("--steps", 25, "--learning-rate", 0.005, "--align", "resize", task="night").out
    assert table.split()[:4] == ["input", "mIoU", "wall", "box"]
    assert [line.split()[0] for line in table.splitlines()[1:]] == ["visible", "infrared", "fast"]
    inputs = json.loads((tmp_path / "out/report.json").read_text())["inputs"]
    box_ious = {name: summary["iou"]["box"]["mean"] for name, summary in inputs.items()}
    assert min(box_ious["infrared"], box_ious["fast"]) > 0.65 > 0.5 > box_ious["visible"]
    result = json.loads((tmp_path / "out/runs/fast/seed-0/result.json").read_text())
    assert np.sum(result["confusion_matrix"]) == 2 * 39 * 48
    assert read_image(tmp_path / "out/predictions.png", "figure").pixels.std() > 0


@pytest.mark.slow
def test_inputs_share_crops_and_initial_weights_for_each_seed(tmp_path, run_experiment, monkeypatch):
    write_splits(tmp_path, POLARIZATION)
    records = defaultdict(list)
    compute_loss = SegmentationTrainer._compute_loss

    def record_batch(trainer, batch):
        records[trainer].append((compute_checksum(to_arrays(trainer._module.state_dict())), to_arrays(batch)))
        return compute_loss(trainer, batch)

    monkeypatch.setattr(SegmentationTrainer, "_compute_loss", record_batch)
    shutil.copytree(hub.BUNDLED_DIRECTORY / "polarization-fast", tmp_path / "mine/polarization-fast")
    table = run_experiment("--seed", 4, "--seed", 5, "--weights", tmp_path / "mine").out
    initial_weights = [steps[0][0] for steps in records.values()]
    labels, images = (
        [b"".join(batch[name].tobytes() for _, batch in steps) for steps in records.values()]
        for name in ("labels", "images")
    )
    for values in (initial_weights, labels):
        assert values == values[:2] * 3
        assert values[0] != values[1]
    assert len(set(images)) == 6
    assert table.count("±") == 9
    expected = fuse_polarization(*POLARIZATION.get_pair_paths(tmp_path / "test", "0")).image
    np.testing.assert_array_equal(np.load(tmp_path / "out/runs/fast@mine/seed-4/examples.npz")["arr_0"], expected)


@pytest.mark.slow
def test_resume_is_exact_and_keeps_finished_runs(tmp_path, run_experiment, monkeypatch):
    write_splits(tmp_path, POLARIZATION)
    flags = "--backbone-stages", 3, "--frozen-stages", 2, "--save-every", 1
    expected_table = run_experiment(*flags, output="uninterrupted").out
    saves = []
    save_checkpoint = Checkpoint.save

    def save_and_interrupt(checkpoint, path):
        save_checkpoint(checkpoint, path)
        saves.append((path.parents[1].name, checkpoint.step))
        if saves[-1] in [("dolp", 1), ("fast", 2)]:
            raise KeyboardInterrupt

    monkeypatch.setattr(Checkpoint, "save", save_and_interrupt)
    run_experiment(*flags, expected_status=130)
    run_experiment(*flags, "--resume", expected_status=130)
    assert run_experiment(*flags, "--resume").out == expected_table
    assert saves == [(name, step) for name in ("s0", "dolp", "fast") for step in (1, 2)]
    assert hash_networks(tmp_path / "out") == hash_networks(tmp_path / "uninterrupted")
    assert not [*tmp_path.rglob("state.safetensors"), *tmp_path.rglob("scenes")]

    assert "Add --resume" in run_experiment(*flags, expected_status=2).err
    write_image(tmp_path / "test/labels/0.png", np.ones((40, 48), np.uint8))
    message = run_experiment(*flags, "--resume", "--steps", 3, expected_status=2).err
    assert "--test has different contents; steps was 2 and is 3" in message


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--classes", "a,b", "--ignore-index", 7], "train/labels/0.png: contains the values 255"),
        (["--labels", "masks"], "train/masks: no such directory"),
        (["--model", "best"], "unknown model 'best'"),
        (["--backbone", "./missing"], "no such backbone directory"),
        (["--black-hot"], "--black-hot does not apply to --task polar"),
    ],
)
def test_invalid_flag_fails_before_training(tmp_path, run_experiment, flags, message):
    write_splits(tmp_path, POLARIZATION)
    assert message in run_experiment(*flags, expected_status=2).err
    assert not (tmp_path / "out").exists()


def test_invalid_test_data_fails_before_training(tmp_path, run_experiment):
    write_splits(tmp_path, POLARIZATION)
    label_path = tmp_path / "test/labels/1.png"
    label_path.unlink()
    assert "test/s0/1.png: no label map" in run_experiment(expected_status=2).err
    write_image(label_path, np.zeros((20, 48), np.uint8))
    assert f"{label_path}: is 48x20; expected the aspect ratio of its s0" in run_experiment(expected_status=2).err
    shutil.copytree(tmp_path / "train", tmp_path / "test", dirs_exist_ok=True)
    assert "--test must be disjoint from --train" in run_experiment(expected_status=2).err
    assert not list(tmp_path.rglob("seed-0"))


def test_locked_output_is_rejected(tmp_path, run_experiment):
    write_splits(tmp_path, POLARIZATION)
    with FileLock(tmp_path / "out/segmentation.lock"):
        assert "locked by another run" in run_experiment(expected_status=2).err
