"""Set up a run before its first step (checkpoint, schedule, data and network), and finalize it after its last."""

import json
import os
from dataclasses import replace
from functools import partial
from itertools import chain, islice
from typing import Any

import torch
from accelerate import Accelerator

from fusion.batch import make_scene_predicate
from fusion.errors import InputError
from fusion.hub.client import check_token
from fusion.io.discovery import interleave_sequences
from fusion.publishing.credits import find_named_data_sets
from train.data.discovery import DEFAULT_SET_NAME, find_scenes, split_validation_scenes
from train.data.scenes import SceneReader
from train.engine.checkpoint import Checkpoint
from train.engine.distributed import get_local_rank_count, print_on_main_rank, run_on_all_ranks, run_on_main_rank
from train.engine.event_log import EventLog
from train.engine.options import TrainingOptions, format_command_line
from train.engine.output import RunOutput
from train.engine.pretrained import PretrainedWeights
from train.engine.recipe import Recipe
from train.engine.resume import fingerprint_inputs, list_resume_conflicts
from train.engine.schedule import Schedule

_MAX_DEFAULT_WORKER_COUNT = 16
_MAX_SCORED_SCENES = 12
_MAX_LISTED_PATHS = 20
_FINE_TUNING_LR_FACTOR = 0.1
"""With `--init`, the default peak learning rate is multiplied by this."""


def _get_default_worker_count() -> int:
    """Return the number of CPU cores per local rank, from 1 to `_MAX_DEFAULT_WORKER_COUNT`."""
    core_count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    cores_per_rank = core_count // get_local_rank_count()
    return max(1, min(_MAX_DEFAULT_WORKER_COUNT, cores_per_rank))


class TrainingRun:
    """The state that all stages of a run use. The constructor raises every `InputError` detectable before training.

    Attributes:
        checkpoint: The checkpoint that the run resumed from, or None.
        settings: The values that must not change on resume.
        record: The `training` section of the config.
    """

    def __init__(self, recipe: Recipe, default_schedule: Schedule, options: TrainingOptions, output: RunOutput) -> None:
        self.recipe = recipe
        self.options = options
        self.output = output
        self.accelerator = Accelerator()
        self.worker_count = options.workers or _get_default_worker_count()
        self.checkpoint = run_on_main_rank(self.accelerator, self._open_output)
        if not self.checkpoint and not options.init:
            self.options = replace(options, init=recipe.default_init)
        self.schedule = self._resolve_schedule(default_schedule)
        self.scene_reader = SceneReader(
            partial(recipe.load_scene, **options.input_options), output.scene_cache_directory
        )
        run_on_all_ranks(self.accelerator, self._initialize_state)
        run_on_all_ranks(self.accelerator, self._check_data)
        first_step = self.record["steps_done"] + 1
        self.log = EventLog(output.log_directory, vars(self.schedule), first_step, self.accelerator.is_main_process)

    def print_message(self, message: str) -> None:
        """Print `message` on the standard error of rank 0, above any progress bar."""
        print_on_main_rank(self.accelerator, message)

    def _open_output(self) -> Checkpoint | None:
        """Check the Hub token, lock the output directory, and return the checkpoint to resume, if any."""
        if self.options.push_to_hub is not None:
            check_token(self.options.push_to_hub)
        self.output.acquire_lock()
        checkpoint = self.output.load_checkpoint(self.options.resume)
        if self.options.resume and not checkpoint:
            self.print_message(f"{self.output.directory}: contains no checkpoint, so training starts at step 1")
        return checkpoint

    def _resolve_schedule(self, schedule: Schedule) -> Schedule:
        """Return the checkpoint's schedule or the default `schedule`, with the flags applied."""
        if self.checkpoint:
            schedule = Schedule(**{name: self.checkpoint.record[name] for name in vars(schedule)})
        elif self.options.init and schedule.learning_rate:
            schedule = replace(schedule, learning_rate=schedule.learning_rate * _FINE_TUNING_LR_FACTOR)
        return self.options.override_schedule(schedule)

    def _initialize_state(self) -> None:
        self._discover_data()
        pretrained = None if self.checkpoint else PretrainedWeights.load(self.recipe, self.options.init)
        torch.manual_seed(self.schedule.seed)
        self.network = self.recipe.create_network(**self._get_inherited_architecture(pretrained))
        self.stages = self.recipe.create_stages(self.network, self.schedule)
        self.settings = self._collect_settings()
        self.record = (
            self._resume_from_checkpoint(self.checkpoint) if self.checkpoint else self._start_new_run(pretrained)
        )
        build_example = partial(self.recipe.build_example, **self.recipe.get_example_options(self.network))
        self.recipe = replace(self.recipe, build_example=build_example)
        self.scene_reader.resolve_inputs(self.recipe.task, self._scenes, self.options.input_options)
        self.record |= {
            **vars(self.schedule),
            "processes": self.accelerator.num_processes,
            "mixed_precision": self.accelerator.mixed_precision,
        }
        if self.options.data_terms and self.options.data_terms not in self.record["data_terms"]:
            self.record["data_terms"].append(self.options.data_terms)
        self._print_data_summary()

    def _get_inherited_architecture(self, pretrained: PretrainedWeights | None) -> dict[str, Any]:
        """Return the stored values of `Recipe.inherited_architecture`. A key that a checkpoint predates is None."""
        if self.checkpoint:
            return {name: self.checkpoint.settings.get(name) for name in self.recipe.inherited_architecture}
        if pretrained:
            return {name: pretrained.network.architecture[name] for name in self.recipe.inherited_architecture}
        return {}

    def _discover_data(self) -> None:
        is_complete_scene = make_scene_predicate(self.recipe.task, self.options.input_options)
        self._scene_sets, self._discovery_errors, self._excluded_paths = find_scenes(
            self.options.data, self.recipe.task.roles, is_complete_scene
        )
        self._scenes = list(chain(*self._scene_sets.values()))
        self._label_maps = list(filter(None, map(self.recipe.find_label_map, self._scenes)))
        self.training_sets, self.validation_sets = split_validation_scenes(self._scene_sets)

    def _print_data_summary(self) -> None:
        self.print_message("Pairs: " + ", ".join(f"{count} in {name}" for name, count in self.record["data"].items()))
        label_directories = {path.parent for path in self._label_maps}
        unused_paths = [path for path in self._excluded_paths if path not in label_directories]
        if unused_paths:
            names = [str(path.relative_to(self.options.data)) for path in unused_paths[:_MAX_LISTED_PATHS]]
            remainder = f" and {len(unused_paths) - len(names)} more" if len(unused_paths) > len(names) else ""
            self.print_message(f"Excluded: {', '.join(names)}{remainder}")

    def _collect_settings(self) -> dict[str, Any]:
        """Return `settings`, after a JSON round trip so that they compare equal to a checkpoint's."""
        settings = vars(self.schedule) | self.options.input_options | self.network.architecture | self.recipe.metadata
        settings |= {parameter.name: parameter.default for parameter in self.network.parameter_specs}
        del settings["steps"]
        settings |= fingerprint_inputs(self.options, self._scenes, self._label_maps, self.worker_count)
        return json.loads(json.dumps(settings))

    def _start_new_run(self, pretrained: PretrainedWeights | None) -> dict[str, Any]:
        """Clear the scene cache, load any `pretrained` weights, and return a new `record`."""
        if self.accelerator.is_local_main_process:
            self.output.clear_scene_cache()
        root = self.options.data.resolve()
        scene_counts = {
            root.name if name == DEFAULT_SET_NAME else name: len(scenes) for name, scenes in self._scene_sets.items()
        }
        record = {
            "command": format_command_line(self.recipe.module_name),
            "data": scene_counts,
            "sources": find_named_data_sets(root.parts[-3:], list(self._scene_sets)),
            "data_terms": [],
            **self.recipe.metadata,
            "stages": len(self.stages),
            "steps_done": 0,
            "validation": {},
        }
        if not pretrained:
            return record
        pretrained.initialize_network(self.network)
        return pretrained.extend_record(record)

    def _resume_from_checkpoint(self, checkpoint: Checkpoint) -> dict[str, Any]:
        """Restore the network and return the stored `record`. Raise `InputError` if the settings differ."""
        # `--init` need not be repeated. Adding it to a run that had none is reported as a separate conflict.
        if not self.options.init or not checkpoint.settings.get("init"):
            self.settings["init"] = checkpoint.settings.get("init")
        step_count = self.schedule.steps
        conflicts = list_resume_conflicts(checkpoint, self.settings, self.options, step_count)
        if conflicts:
            raise InputError(f"{self.output.directory}: cannot resume with different settings: {'; '.join(conflicts)}")
        checkpoint.restore_network(self.network)
        self.print_message(f"Resuming at step {checkpoint.step} of {step_count}, in stage {checkpoint.stage + 1}")
        if step_count != checkpoint.record["steps"]:
            checkpoint.record.setdefault("lengthened", []).append(format_command_line(self.recipe.module_name))
        return checkpoint.record

    def _check_data(self) -> None:
        """Read this rank's shard of the scenes, unless the run is resumed. Raise one `InputError` for all errors."""
        accelerator = self.accelerator
        errors = list(self._discovery_errors)
        if not self.checkpoint:
            shard = self._scenes[accelerator.process_index :: accelerator.num_processes]
            errors += self.scene_reader.check_scenes(shard, self.worker_count, accelerator.is_main_process)
        if errors:
            raise InputError(*errors)

    def finalize_output(self) -> None:
        """Save and score the final weights, clear the scene cache, and upload the weights if requested."""
        if self.accelerator.is_main_process:
            scenes = list(
                map(self.scene_reader, islice(interleave_sequences(self.validation_sets), _MAX_SCORED_SCENES))
            )
            overlaps_training = any(len(scene_set) == 1 for scene_set in self._scene_sets.values())
            label = "validation pairs, some also trained on" if overlaps_training else "validation pairs"
            self.output.save_scored_weights(self.network, self.record, scenes, label)
            self.print_message(f"The weights are in {self.output.weights_directory}")
        if self.accelerator.is_local_main_process:
            self.output.clear_scene_cache()
        repository = self.options.push_to_hub
        if self.accelerator.is_main_process and repository:
            commit_hash = self.output.upload_weights(repository, self.options.public)
            self.print_message(f"Pushed. To use this commit: --weights {repository}@{commit_hash}")
