"""Validate an experiment's options and data, and complete its runs: one for each input and seed."""

import contextlib
import hashlib
import json
import shutil
from collections.abc import Iterator
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
import torch
from accelerate import Accelerator
from filelock import FileLock

from fusion.registry import find_task
from train.engine.distributed import get_local_rank_count, print_on_main_rank, run_on_all_ranks, run_on_main_rank
from train.engine.options import select_input_options
from train.engine.output import acquire_output_lock
from train.engine.resume import fingerprint_alignment
from train.segmentation.inputs import NetworkInput, list_inputs
from train.segmentation.labels import LabelFormat
from train.segmentation.network import Backbone, DeepLabV3Plus
from train.segmentation.options import SegmentationOptions
from train.segmentation.runs import PredictionExample, Run
from train.segmentation.scene_cache import SceneCache
from train.segmentation.scoring import predict_classes, score_network
from train.segmentation.splits import Split, check_disjoint_splits
from train.segmentation.trainer import SegmentationTrainer

_EXAMPLE_COUNT = 3


class Experiment:
    """The constructor raises `InputError` for invalid options, label maps, weights or backbone.

    Attributes:
        inputs: The sources and the fusions.
        runs: The run of each seed, by the input's name.
    """

    def __init__(self, options: SegmentationOptions, accelerator: Accelerator) -> None:
        self.options = options
        self._accelerator = accelerator
        run_on_all_ranks(accelerator, self._resolve_options)

    def _resolve_options(self) -> None:
        options = self.options
        task = find_task(options.task)
        self._input_options = select_input_options(options, options.task)
        self._label_format = LabelFormat.from_flags(options.classes, options.ignore_index)
        self.class_names = self._label_format.class_names
        self.inputs = list_inputs(task, options.model or [], options.weights or [])
        self._splits = {
            name: Split.from_directory(directory, options.labels, task, self._input_options)
            for name, directory in (("train", options.train), ("test", options.test))
        }
        self._check_data()
        self._backbone = Backbone.load(options.backbone, options.backbone_stages)
        shared_settings = self._collect_shared_settings()
        self.runs = {each.name: self._list_runs(each, shared_settings) for each in self.inputs}

    def _check_data(self) -> None:
        """Raise `InputError` for invalid labels or overlapping splits, and print the classes that a split lacks."""
        for name, split in self._splits.items():
            expected_indices = set(range(len(self.class_names))) - {self.options.ignore_index}
            absent_indices = sorted(expected_indices - split.find_labeled_classes(self._label_format))
            absent_names = ", ".join(self.class_names[index] for index in absent_indices)
            remark = f", with no pixel of {absent_names}" if absent_names else ""
            print_on_main_rank(self._accelerator, f"--{name}: {len(split.scenes)} scenes{remark}")
        check_disjoint_splits(*self._splits.values())

    def _collect_shared_settings(self) -> dict[str, Any]:
        options = self.options
        return {
            "task": options.task,
            "classes": self.class_names,
            "ignore_index": options.ignore_index,
            "backbone_stages": options.backbone_stages,
            "frozen_stages": options.frozen_stages,
            "processes": self._accelerator.num_processes,
            **self._input_options,
            "align": fingerprint_alignment(options.align) or options.align,
            **{f"{name}_digest": split.hash_contents() for name, split in self._splits.items()},
            "backbone_digest": self._backbone.digest,
        }

    def _list_runs(self, network_input: NetworkInput, shared_settings: dict[str, Any]) -> list[Run]:
        settings = shared_settings | {"weights_digest": network_input.hash_weights()}
        directory = self.options.output / "runs" / network_input.name
        # After a JSON round trip, the settings compare equal to stored ones.
        return [
            Run(directory / f"seed-{schedule.seed}", schedule, json.loads(json.dumps(settings | vars(schedule))))
            for schedule in self.options.list_schedules()
        ]

    @contextlib.contextmanager
    def open_output(self) -> Iterator[None]:
        """Hold the lock of `--output`. Raise `InputError` if it is locked, or contains a run that cannot be kept."""
        lock = FileLock(self.options.output / "segmentation.lock", timeout=0)

        def lock_and_check_runs() -> None:
            acquire_output_lock(lock, self.options.output, "segmentation networks")
            for run in chain(*self.runs.values()):
                run.check_stored_state(self.options.resume)

        try:
            run_on_main_rank(self._accelerator, lock_and_check_runs)
            yield
        finally:
            lock.release()

    def prepare_scenes(self, network_input: NetworkInput, device: str, shard: slice) -> list[SceneCache]:
        """Return the training and the test scenes of `network_input`, after computing those in `shard`."""
        first_run = self.runs[network_input.name][0]
        settings = {name: value for name, value in first_run.settings.items() if name not in vars(first_run.schedule)}
        digest = hashlib.sha256(json.dumps(settings).encode()).hexdigest()[:16]
        directory = first_run.directory.with_name("scenes") / digest
        caches = [SceneCache(directory / name, split, network_input) for name, split in self._splits.items()]
        for cache in caches:
            cache.write_missing_scenes(self._label_format, self._input_options, device, shard)
        return caches

    def complete_runs(self, network_input: NetworkInput) -> None:
        """Train and score the unfinished runs of `network_input`, and then delete its cached scenes."""
        accelerator = self._accelerator
        runs = self.runs[network_input.name]
        shard = slice(accelerator.local_process_index, None, get_local_rank_count())
        prepare_scenes = partial(self.prepare_scenes, network_input, str(accelerator.device), shard)
        for run in runs:
            description = f"{network_input.name}, seed {run.schedule.seed}"
            if run_on_main_rank(accelerator, run.is_finished):
                print_on_main_rank(accelerator, f"{description}: already finished")
                continue
            training_scenes, test_scenes = run_on_all_ranks(accelerator, prepare_scenes)
            self._score_run(run, self._train_network(run, training_scenes, description), test_scenes)
        if accelerator.is_local_main_process:
            shutil.rmtree(runs[0].directory.with_name("scenes"), ignore_errors=True)

    def _train_network(self, run: Run, scenes: SceneCache, description: str) -> DeepLabV3Plus:
        checkpoint = run_on_main_rank(self._accelerator, run.load_checkpoint)
        torch.manual_seed(run.schedule.seed)
        network = DeepLabV3Plus(self._backbone, len(self.class_names), run.schedule.crop)
        trainer = SegmentationTrainer(self._accelerator, network, self.options.frozen_stages, scenes, run, checkpoint)
        trainer.run_steps(description, self.options.save_every)
        return network.eval()

    def _score_run(self, run: Run, network: DeepLabV3Plus, scenes: SceneCache) -> None:
        accelerator = self._accelerator
        confusion_matrix = score_network(accelerator, network, scenes, len(self.class_names))

        def save_result() -> None:
            examples = []
            for index in np.linspace(0, len(scenes) - 1, min(_EXAMPLE_COUNT, len(scenes))).astype(int):
                image, labels = scenes.read_scene(index)
                predictions = predict_classes(network, image, accelerator.device).astype(labels.dtype)
                examples.append(PredictionExample(image, labels, predictions))
            run.save_result(network, confusion_matrix, examples)

        run_on_main_rank(accelerator, save_result)
