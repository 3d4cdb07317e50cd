"""The training loop of every fusion model: its stages, validation and outputs."""

import math
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import torch
from accelerate.utils import send_to_device
from torch import Tensor

from fusion.hub.serialization import are_finite
from fusion.io.writing import write_image
from fusion.parameters import get_default_values
from train.data.crops import Batch, CropDataset
from train.data.loader import load_batches
from train.engine.checkpoint import Checkpoint, collect_tensors
from train.engine.distributed import run_on_all_ranks
from train.engine.loss_weights import sample_loss_weights
from train.engine.options import TrainingOptions
from train.engine.output import RunOutput
from train.engine.recipe import Recipe, Stage
from train.engine.run import TrainingRun
from train.engine.schedule import Schedule
from train.engine.trainer import Trainer, create_divergence_error

_VALIDATION_CROP_COUNT = 96
_VALIDATION_SEED = (0, 0, 0)
_MAX_SAMPLE_IMAGES = 4


@torch.no_grad()
def compute_validation_losses(stage: Stage, batches: Iterable[Batch], default_weights: Tensor) -> dict[str, float]:
    """Return the mean of each loss term over `batches`, at the 1 x K loss weights `default_weights`."""
    batch_losses = []
    for batch in batches:
        batch = send_to_device(batch, default_weights.device)
        loss_weights = default_weights.expand(len(batch["planes"]), -1)
        batch_losses.append(stage.compute_losses(stage(batch, loss_weights), batch, loss_weights))
    return {
        name: round(torch.cat([losses[name] for losses in batch_losses]).mean().item(), 5) for name in batch_losses[0]
    }


class StageTrainer(Trainer):
    """Trains the stage of `run` at `stage_index`, with validation on `validation_batches` at each checkpoint."""

    def __init__(self, run: TrainingRun, stage_index: int, validation_batches: Sequence[Batch]) -> None:
        self._run = run
        self._validation_batches = validation_batches
        self.stage = run.stages[stage_index]
        super().__init__(
            run.accelerator,
            self.stage,
            self.stage.create_optimizers,
            run.schedule,
            run.log,
            run.checkpoint,
            stage_index,
        )

    def train_stage(self) -> None:
        """Run the remaining steps, with a checkpoint every `--save-every` steps and after the last."""
        run = self._run
        description = f"{run.recipe.model.key} {self.stage.name}".strip()
        self.run_steps(description, run.options.save_every, run.record["steps_done"] - self._initial_step)

    def _load_batches(self, batch_indices: range) -> Iterator[Batch]:
        run = self._run
        schedule = self._schedule
        dataset = CropDataset(
            run.training_sets,
            run.scene_reader,
            run.recipe.build_example,
            schedule.crop,
            self._seed,
            self.stage.augment_images,
        )
        return load_batches(dataset, schedule.batch_size, batch_indices, run.worker_count, self._accelerator.device)

    def _compute_loss(self, batch: Batch) -> Tensor:
        loss_weights = sample_loss_weights(self._run.network.parameter_specs, len(batch["planes"]))
        loss_weights = loss_weights.to(self._accelerator.device)
        return self.stage.compute_losses(self._wrapped_module(batch, loss_weights), batch, loss_weights)["total"].mean()

    def _compute_paper_decay(self, progress: float) -> float:
        return self.stage.compute_paper_decay(progress)

    def _save_outputs(self, step: int, global_step: int, has_diverged: bool) -> dict[str, float]:
        """Save a checkpoint and return the validation loss. Raise `InputError` if training has diverged."""
        run = self._run
        defaults = torch.tensor([get_default_values(run.network.parameter_specs)], device=self._accelerator.device)
        losses = compute_validation_losses(self.stage, self._validation_batches, defaults)
        stage_losses = {f"{self.stage.name} {name}".strip(): value for name, value in losses.items()}
        tensors = collect_tensors(run.network, self._optimizers)

        def save_outputs() -> None:
            if has_diverged or not math.isfinite(sum(losses.values())) or not are_finite(tensors):
                raise create_divergence_error(step)
            run.record |= {"validation": run.record["validation"] | stage_losses, "steps_done": global_step}
            if not self._accelerator.is_main_process:
                return
            run.log.flush()  # A resumed run does not log these steps again.
            scaler_state = self._scaler.state_dict()
            checkpoint = Checkpoint(self._stage_index, step, run.settings, run.record, scaler_state, tensors)
            checkpoint.save(run.output.checkpoint_path)
            if self.stage is run.stages[-1]:  # In earlier stages, part of the network is untrained.
                run.output.save_weights(run.network, run.record)
            run.log.add_scalars({f"validation/{name}": value for name, value in stage_losses.items()}, global_step)
            self._write_sample_images(global_step)
            run.log.flush()

        run_on_all_ranks(self._accelerator, save_outputs)
        return {"validation": losses["total"]}

    def _write_sample_images(self, global_step: int) -> None:
        run = self._run
        for set_index, scenes in enumerate(run.validation_sets[:_MAX_SAMPLE_IMAGES]):
            image = np.hstack(run.recipe.render_sample(run.network, run.scene_reader(scenes[0])))
            write_image(run.output.get_sample_path(set_index, global_step), image)
            run.log.add_image(f"samples/{set_index}", image, global_step)


def _load_validation_batches(run: TrainingRun) -> list[Batch]:
    schedule = run.schedule
    dataset = CropDataset(
        run.validation_sets, run.scene_reader, run.recipe.build_example, schedule.crop, _VALIDATION_SEED
    )
    batch_count = min(schedule.steps, math.ceil(_VALIDATION_CROP_COUNT / schedule.batch_size))
    return list(load_batches(dataset, schedule.batch_size, range(batch_count), run.worker_count))


def train_model(recipe: Recipe, default_schedule: Schedule, options: TrainingOptions) -> None:
    """Train or resume all stages of `recipe`, and write the results to `options.output`.

    The flags in `options` override the fields of `default_schedule`.
    """
    output = RunOutput(options.output, recipe)
    try:
        run = TrainingRun(recipe, default_schedule, options, output)
        validation_batches = run_on_all_ranks(run.accelerator, lambda: _load_validation_batches(run))
        for stage_index in range(run.checkpoint.stage if run.checkpoint else 0, len(run.stages)):
            StageTrainer(run, stage_index, validation_batches).train_stage()
        run.accelerator.end_training()
        run.finalize_output()
    finally:
        output.release_lock()
