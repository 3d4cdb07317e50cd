"""Training each part of a quality model while the other is frozen."""

import json
import pickle
from functools import partial

import numpy as np
import pytest

from fusion import hub
from fusion.registry import NIGHT, POLARIZATION
from tests.images import for_each_task, load_small_pair
from tests.train.helpers import (
    are_state_dicts_equal,
    read_state_dict,
    read_training_record,
    run_script,
    write_data_set,
)
from train import night, polarization
from train.engine.checkpoint import Checkpoint

pytestmark = pytest.mark.slow


def _read_part(directory, task, part):
    """Return the tensors of the submodule `part` of a stored quality model."""
    return hub.load_torch_network(task.get_model("quality"), directory).get_submodule(part).state_dict()


def _train_part(task, part, data_directory, output_directory, *flags, **options):
    script, *part_flags = (
        ("denoiser", "--task", task.command) if part == "denoiser" else (task.name, "--model", "quality")
    )
    run_script(script, data_directory, output_directory, *part_flags, *flags, **options)


@for_each_task
def test_parts_train_in_turn_and_keep_their_records(task, tmp_path, standin):
    data_directory = write_data_set(task, tmp_path / "data")
    key, fast_key = task.get_model("quality").key, task.get_model("fast").key
    first, second, third = (tmp_path / name for name in ("first", "second", "third"))

    _train_part(task, "denoiser", data_directory, first)
    assert are_state_dicts_equal(_read_part(first, task, "blend"), read_state_dict(hub.BUNDLED_DIRECTORY, fast_key))
    denoiser_record = read_training_record(first, key)
    fast_record = read_training_record(hub.BUNDLED_DIRECTORY, fast_key)
    assert denoiser_record["sources"] == fast_record["sources"] != []
    assert denoiser_record["blend"]["command"] == fast_record["command"]
    assert "init" not in denoiser_record

    _train_part(task, "blend", data_directory, second, "--init", first, "--push-to-hub", "me/weights")
    assert are_state_dicts_equal(_read_part(first, task, "denoiser"), _read_part(second, task, "denoiser"))
    assert not are_state_dicts_equal(_read_part(first, task, "blend"), _read_part(second, task, "blend"))
    blend_record = read_training_record(second, key)
    assert "blend" not in blend_record
    assert blend_record["denoiser"]["validation"] == denoiser_record["validation"]
    card = standin.models["me/weights"].files["README.md"].decode()
    denoiser_section, _, blend_section = card.partition("### Training of the blend network")
    assert denoiser_record["command"] in denoiser_section
    assert blend_record["command"] in blend_section

    _train_part(task, "denoiser", data_directory, third, "--init", "me/weights")
    assert are_state_dicts_equal(_read_part(second, task, "blend"), _read_part(third, task, "blend"))
    assert not are_state_dicts_equal(_read_part(second, task, "denoiser"), _read_part(third, task, "denoiser"))
    assert read_training_record(third, key)["blend"]["command"] == blend_record["command"]
    assert task.prepare_scene(*load_small_pair(task), model="quality", weights=third).fuse().image.std() > 20


@for_each_task
@pytest.mark.parametrize("part", ["denoiser", "blend"])
def test_interrupted_run_resumes_bit_exact_without_init(task, part, tmp_path, monkeypatch):
    train = partial(_train_part, task, part, write_data_set(task, tmp_path / "data"))
    _train_part(task, "denoiser", tmp_path / "data", tmp_path / "initial", steps=1)
    flags = ("--init", tmp_path / "initial", "--save-every", 2)
    train(tmp_path / "uninterrupted", *flags)
    save_checkpoint = Checkpoint.save

    def save_and_exit(checkpoint, path):
        save_checkpoint(checkpoint, path)
        raise SystemExit(9)

    with monkeypatch.context() as patch:
        patch.setattr(Checkpoint, "save", save_and_exit)
        train(tmp_path / "interrupted", *flags, expected_status=9)
    train(tmp_path / "interrupted", "--resume")
    key = task.get_model("quality").key
    assert are_state_dicts_equal(*(read_state_dict(tmp_path / name, key) for name in ("uninterrupted", "interrupted")))


def test_blend_defaults_to_bundled_denoiser_and_rejects_resume_as_denoiser(tmp_path, capsys):
    data_directory = write_data_set(POLARIZATION, tmp_path / "data")
    _train_part(POLARIZATION, "blend", data_directory, tmp_path / "run", steps=1)
    assert read_training_record(tmp_path / "run", "polarization-quality")["init"] == "bundled"
    assert are_state_dicts_equal(
        *(_read_part(directory, POLARIZATION, "denoiser") for directory in (tmp_path / "run", hub.BUNDLED_DIRECTORY))
    )
    _train_part(POLARIZATION, "denoiser", data_directory, tmp_path / "run", "--resume", expected_status=2)
    assert "trained_part was 'blend' and is 'denoiser'" in capsys.readouterr().err


@pytest.mark.parametrize(("task", "flags"), [("polar", ["--black-hot"]), ("night", ["--mosaic", "mono"])])
def test_denoiser_rejects_input_options_of_other_task(task, flags, tmp_path, capsys):
    run_script("denoiser", tmp_path, tmp_path / "run", "--task", task, *flags, expected_status=2)
    assert f"{flags[0]} does not apply to --task {task}" in capsys.readouterr().err


@pytest.mark.parametrize("script", [night, polarization], ids=["night", "polarization"])
def test_pickled_example_builder_applies_denoiser(script):
    recipe = script.build_recipe(model="quality")
    options = recipe.get_example_options(hub.load_torch_network(recipe.model))
    build_example = partial(recipe.build_example, **options)
    images = load_small_pair(recipe.task)

    def build_planes(function):
        return np.array([function(images, np.random.default_rng(seed)).planes for seed in range(6)])

    assert np.array_equal(build_planes(pickle.loads(pickle.dumps(build_example))), build_planes(build_example))
    inverted = partial(recipe.build_example, denoise=lambda image, guide, strength: 255 - image.astype(np.float32))
    assert not np.array_equal(build_planes(inverted), build_planes(build_example))


def test_color_limits_come_from_init_weights_and_from_checkpoint(tmp_path, monkeypatch):
    data_directory = write_data_set(NIGHT, tmp_path / "data")

    def read_color(name):
        return json.loads((tmp_path / name / "night-fast" / hub.CONFIG_FILE).read_text())["architecture"].get("color")

    monkeypatch.setattr(night, "COLOR_LIMITS", {"ambient_level": 20})
    run_script("night", data_directory, tmp_path / "run", steps=1)
    monkeypatch.setattr(night, "COLOR_LIMITS", {"ambient_level": 30})
    run_script("night", data_directory, tmp_path / "tuned", "--init", tmp_path / "run", steps=1)
    assert read_color("run") == read_color("tuned") == {"ambient_level": 20}

    path = tmp_path / "run/checkpoints/night-fast/state.safetensors"
    checkpoint = Checkpoint.load(path)
    del checkpoint.settings["color"]  # As in version 0.4.1.
    checkpoint.save(path)
    run_script("night", data_directory, tmp_path / "run", "--resume", steps=2)
    assert read_color("run") is None
