"""Scene discovery, scene reading and batch loading."""

import contextlib
import gc
import multiprocessing
import os
import pickle
import random
import signal
import threading
import time
from collections import deque
from functools import partial
from unittest import mock

import numpy as np
import psutil
import pytest
import torch
from torch.utils.data import DataLoader, get_worker_info

from fusion import InputError
from fusion.io.writing import write_image
from fusion.registry import NIGHT, POLARIZATION
from tests.images import apply_malus_law, generate_noise, list_example_files, load_small_pair
from tests.train.helpers import (
    are_state_dicts_equal,
    read_state_dict,
    run_script,
    write_data_set,
)
from train import night, polarization
from train.data.crops import CropDataset, Example
from train.data.discovery import find_scenes, split_validation_scenes
from train.data.loader import CROPS_PER_EXAMPLE, load_batches
from train.data.night import build_example
from train.data.scenes import MAX_SIDE, SceneReader, load_night_scene
from train.data.shared_example import IS_SHARING_SUPPORTED, SharedExample

LAYOUTS = {
    "LLVIP": ("visible/train infrared/train", "visible/test infrared/test Annotations", "train"),
    "MSRS": ("train/vi train/ir", "train/Segmentation_labels test/vi test/ir detection/vi detection/ir", "train"),
    "MSRS-nested": (
        "Visible/train/MSRS Infrared/train/MSRS",
        "Visible/test/MSRS Infrared/test/MSRS Label",
        "train/MSRS",
    ),
    "M3FD": ("M3FD_Fusion/Vis M3FD_Fusion/Ir", "M3FD_Fusion/Annotation", "M3FD_Fusion"),
    "RoadScene": ("crop_LR_visible cropinfrared", "crop_HR_visible infrared", "."),
}
"""The training directories, the excluded directories, and the expected set name."""


def _touch_files(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()


def test_public_data_set_layouts_are_found_without_test_splits(tmp_path):
    for name, (training_directories, excluded_directories, set_name) in LAYOUTS.items():
        root = tmp_path / name
        for directory in training_directories.split() + excluded_directories.split():
            _touch_files(root / directory, "1.jpg", "Thumbs.db")
        _touch_files(root, "README.md")
        sets, errors, excluded_paths = find_scenes(root, NIGHT.roles)
        assert sets == {set_name: [tuple(root / directory / "1.jpg" for directory in training_directories.split())]}
        assert errors == []
        assert excluded_paths
    assert [len(scenes) for scenes in find_scenes(tmp_path, NIGHT.roles)[0].values()] == [1] * len(LAYOUTS)


def test_polarization_input_layouts_can_be_mixed(tmp_path):
    angles = 0, 45, 90, 135
    _touch_files(
        tmp_path, "pairs/s0/a.png", "pairs/dolp/a.png", "pairs/labels/a.png", "b_s0.png", "b_dolp.png", "raw/1/c.tif"
    )
    _touch_files(tmp_path, "cup/preview.jpg", *(f"cup/{angle}.png" for angle in angles))
    _touch_files(tmp_path, *(f"by angle/{angle}/d.png" for angle in angles))
    (tmp_path / "raw/again").symlink_to(tmp_path)
    sets, errors, _ = find_scenes(tmp_path, POLARIZATION.roles)
    assert {name: sorted(map(len, scenes)) for name, scenes in sets.items()} == {".": [1, 2, 4, 4], "pairs": [2]}
    assert errors == []


def test_scene_order_matches_checkpoint_fingerprint(tmp_path):
    expected = {
        ".": [["a_s0.png", "a_dolp.png"], [f"fine/{angle}.png" for angle in (0, 45, 90, 135)], ["z/raw.png"]],
        "m": [["m/s0/10.png", "m/dolp/10.png"], ["m/s0/9.png", "m/dolp/9.png"]],
        "m/day": [["m/s0/day/1.png", "m/dolp/day/1.png"]],
    }
    _touch_files(tmp_path, *(name for scenes in expected.values() for files in scenes for name in files))
    _touch_files(tmp_path, *(f"fine/{22.5 + 45 * index}.png" for index in range(4)), "m/dolp/9.csv", "m/figure.png")
    _touch_files(tmp_path, "m/more/b_s0.png", "m/more/b_dolp.png", "m/s0/X/1.png", "m/dolp/x/1.png")
    sets, errors, excluded_paths = find_scenes(tmp_path, POLARIZATION.roles)
    assert (list(sets), errors) == (list(expected), [])
    for name, scenes in expected.items():
        assert sets[name] == [tuple(tmp_path / path for path in files) for files in scenes]
    assert excluded_paths == [tmp_path / name for name in ("m/dolp/x", "m/figure.png", "m/more", "m/s0/X")]


@pytest.mark.slow
def test_every_invalid_file_is_reported_before_first_step(tmp_path, capsys):
    _touch_files(write_data_set(NIGHT, tmp_path), "visible/9.png")
    (tmp_path / "infrared/0.png").write_text("not an image")
    run_script("night", tmp_path, tmp_path / "run", expected_status=2)
    stderr = capsys.readouterr().err
    assert "0.png: unrecognized format" in stderr
    assert "9.png: no file of the same" in stderr
    assert not (tmp_path / "run/samples").exists()


@pytest.mark.slow
def test_crop_depends_only_on_seed_and_index(tmp_path):
    def load_targets(seed, batch_size, batch_indices, worker_count):
        reader = SceneReader(load_night_scene, tmp_path)
        dataset = CropDataset([list_example_files(NIGHT)], reader, build_example, 64, (seed,))
        batches = load_batches(dataset, batch_size, batch_indices, worker_count)
        return torch.cat([batch["visible_target"] for batch in batches])

    targets = load_targets(0, 2, range(3), 1)
    assert torch.equal(targets[3:], load_targets(0, 3, range(1, 2), 2))
    assert not torch.equal(targets[:2], load_targets(1, 2, range(1), 1))


def _read_constant_scene(index):
    """Return a scene of the level `index` modulo 256, which is larger than a pipe's buffer."""
    return (np.full((300, 300), index % 256, np.uint8),)


def _wrap_images(images, rng):
    return Example(images)


def _create_constant_dataset(read_scene=_read_constant_scene):
    return CropDataset([range(15_000)], read_scene, _wrap_images, 32, (0,))


@pytest.mark.parametrize(
    ("batch_size", "batch_indices", "worker_count", "uses_pipe"),
    [
        (1, range(20, 21), 1, False),
        (5, range(4, 30), 2, True),
        (70, range(1, 12), 2, False),
        (8, range(3, 3), 1, False),
    ],
)
def test_batches_contain_the_crops_of_their_indices(batch_size, batch_indices, worker_count, uses_pipe, monkeypatch):
    if uses_pipe:
        monkeypatch.setattr("train.data.loader.IS_SHARING_SUPPORTED", False)
    dataset = _create_constant_dataset()
    crops = [
        crop for batch in load_batches(dataset, batch_size, batch_indices, worker_count) for crop in batch["planes"]
    ]
    crop_indices = range(batch_indices.start * batch_size, batch_indices.stop * batch_size)
    for index, crop in zip(crop_indices, crops, strict=True):
        planes = dataset.sample_crop(dataset.load_example(index // 32 + index % 16), index)["planes"]
        assert np.array_equal(crop, planes / np.float32(255))


def test_large_set_is_read_lazily_with_bounded_memory():
    read_count = multiprocessing.Value("i")

    def read_scene(index):
        read_count.value += 1
        return _read_constant_scene(index)

    def count_live_examples():
        return sum(type(each) is Example for each in gc.get_objects())

    initial_count = count_live_examples()
    batches = load_batches(_create_constant_dataset(read_scene), CROPS_PER_EXAMPLE, range(10**6), 1)
    for _ in range(100):
        next(batches)
    assert 100 < read_count.value < 110 + CROPS_PER_EXAMPLE
    assert count_live_examples() - initial_count < 10 + CROPS_PER_EXAMPLE


def test_closing_the_loader_releases_its_workers_thread_and_shared_memory():
    def list_resources():
        return multiprocessing.active_children(), [each for each in threading.enumerate() if not each.daemon]

    list(load_batches(_create_constant_dataset(), 2, range(1), 1))  # The shared thread pool starts.
    expected = list_resources()
    batches = load_batches(_create_constant_dataset(), 2, range(10**6), 2)
    next(batches)
    assert list_resources() != expected
    batches.close()
    assert list_resources() == expected
    assert not any("memfd:example" in each.path for each in psutil.Process().memory_maps())


@pytest.mark.skipif(not IS_SHARING_SUPPORTED, reason="needs memfd_create")
def test_shared_example_has_a_small_handle_and_equal_arrays():
    plane = generate_noise(0, 301, 303)
    loss_maps = {"transposed": np.float32(plane).T, "strided": plane[:9, :9:2], "empty": plane[:0]}
    pickled_handle = pickle.dumps(SharedExample(Example([plane], loss_maps, plane[None] / 2), deque()))
    assert len(pickled_handle) < 2000
    example = pickle.loads(pickled_handle).map_example()
    np.testing.assert_equal(vars(example), vars(Example([plane], loss_maps, plane[None] / 2)))
    assert example.features.flags.aligned


def _reject_scene(index):
    if get_worker_info():
        raise InputError("a.png: cannot be read")
    return _read_constant_scene(index)


def test_worker_input_error_has_no_traceback():
    with pytest.raises(InputError, match=r"^a\.png: cannot be read$"):
        next(load_batches(_create_constant_dataset(_reject_scene), 2, range(3), 1))


def _prefetch_until_signal(connection):
    os.setpgrp()
    batches = load_batches(_create_constant_dataset(), 2, range(10**6), 2)
    next(batches)
    with contextlib.suppress(KeyboardInterrupt):
        connection.send("ready")
        time.sleep(60)


@pytest.mark.parametrize(("send_signal", "number"), [(os.kill, signal.SIGKILL), (os.killpg, signal.SIGINT)])
def test_workers_exit_with_their_parent(send_signal, number):
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)
    parent = context.Process(target=_prefetch_until_signal, args=[sender])
    parent.start()
    sender.close()
    assert receiver.recv() == "ready"
    send_signal(parent.pid, number)
    assert receiver.poll(20)
    with pytest.raises(EOFError):  # The workers inherited the pipe, so it closes only when all have exited.
        receiver.recv()
    parent.join()


@pytest.mark.slow
def test_spawned_workers_give_the_same_weights(tmp_path):
    write_data_set(NIGHT, tmp_path / "data")
    run_script("night", tmp_path / "data", tmp_path / "default", "--workers", 2, steps=2)
    with mock.patch("train.data.loader.DataLoader", partial(DataLoader, multiprocessing_context="spawn")):
        run_script("night", tmp_path / "data", tmp_path / "spawn", "--workers", 1, steps=2)
    assert are_state_dicts_equal(*(read_state_dict(tmp_path / name, "night-fast") for name in ("default", "spawn")))


def test_loader_preserves_global_random_state():
    def get_random_states():
        return random.getstate(), pickle.dumps(np.random.get_state()), torch.get_rng_state().tolist()  # noqa: NPY002

    expected_states = get_random_states()
    assert len(list(load_batches(_create_constant_dataset(), 2, range(3), 2))) == 3
    assert get_random_states() == expected_states


@pytest.mark.slow
def test_scene_reader_matches_fusion_inputs_and_caches_them(tmp_path):
    visible, thermal = load_small_pair(NIGHT, 400, 300)
    write_image(tmp_path / "night/a_vis.png", visible)
    write_image(tmp_path / "night/a_ir.png", 255 - thermal[40:260, 50:350])
    for angle, image in zip((0, 45, 90, 135), apply_malus_law(visible, 0.3, 1), strict=True):
        write_image(tmp_path / f"polarization/cup/{angle}.png", image.astype(np.uint8))
    for recipe, input_options in (night.build_recipe(), {"black_hot": True}), (polarization.build_recipe(), {}):
        [[files]] = find_scenes(tmp_path / recipe.task.name, recipe.task.roles)[0].values()
        scene = recipe.task.prepare_scene(*files, **input_options)
        for load_scene in (partial(recipe.load_scene, **input_options), pytest.fail):
            images = SceneReader(load_scene, tmp_path / "cache")(files)
            assert all(map(np.array_equal, images, (scene.first, scene.second)))


def test_only_oversized_pairs_are_cached(tmp_path):
    for width, expected_cache_count in (MAX_SIDE, 0), (2 * MAX_SIDE, 1):
        files = tmp_path / f"{width}_vis.png", tmp_path / f"{width}_ir.png"
        list(map(write_image, files, load_small_pair(NIGHT, width, 64)))
        assert SceneReader(load_night_scene, tmp_path)(files)[1].shape[1] == MAX_SIDE
        assert len(list(tmp_path.glob("*.npz"))) == expected_cache_count


def test_validation_and_training_scenes_are_disjoint():
    [training], [validation] = split_validation_scenes({"set": list(range(30))})
    assert sorted(training + validation) == list(range(30))
    assert len(validation) == 3
