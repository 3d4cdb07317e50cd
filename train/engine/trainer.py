"""The optimizer steps of any network, with gradient accumulation, mixed precision and resume."""

import contextlib
import math
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence

import numpy as np
import torch
from accelerate import Accelerator
from accelerate.utils import broadcast
from torch import Tensor, nn
from torch.optim import Optimizer
from tqdm import tqdm

from fusion.errors import InputError
from train.data.crops import Batch
from train.engine.checkpoint import Checkpoint, iterate_trainable_parameters
from train.engine.distributed import print_on_main_rank, run_on_all_ranks
from train.engine.event_log import EventLog
from train.engine.schedule import Schedule

_MAX_GRADIENT_NORM = 5.0
_MAX_SKIPPED_STEPS = 30
"""Consecutive non-finite steps that end a run. In fp16, about 12 may overflow while the loss scale calibrates."""


def step_optimizers(optimizers: Sequence[Optimizer], scaler: torch.GradScaler, loss: float) -> bool:
    """Clip the gradients and step all `optimizers`, unless `loss` or a gradient is not finite.

    Accelerate's optimizer wrappers are not used: each would update the fp16 `scaler`, so that the gradients of the
    next optimizer would be unscaled twice.

    Returns:
        Whether the parameters were updated.
    """
    gradient_norms = []
    for optimizer in optimizers:
        scaler.unscale_(optimizer)
        gradient_norms.append(nn.utils.clip_grad_norm_(optimizer.param_groups[0]["params"], _MAX_GRADIENT_NORM).item())
    is_finite = math.isfinite(loss + sum(gradient_norms))
    for optimizer in optimizers:
        if is_finite:
            scaler.step(optimizer)
        optimizer.zero_grad()
    scaler.update()
    return is_finite


def create_divergence_error(step: int) -> InputError:
    """Return the error that ends a run whose loss or state is not finite at `step`."""
    return InputError(
        f"the loss is not finite at step {step}, so that step is neither saved nor pushed."
        " Use a lower --learning-rate, or bf16 instead of fp16"
    )


class Trainer(ABC):
    """Optimizes one module. A subclass supplies the batches, the loss and the outputs."""

    def __init__(
        self,
        accelerator: Accelerator,
        module: nn.Module,
        create_optimizers: Callable[[Schedule], list[Optimizer]],
        schedule: Schedule,
        log: EventLog,
        checkpoint: Checkpoint | None,
        stage_index: int = 0,
    ) -> None:
        """Move `module` to the device, and freeze the parameters that no optimizer has.

        If `checkpoint` is of the stage at `stage_index`, the step index and the optimizers' state are restored.
        """
        self._accelerator = accelerator
        self._module = module
        self._schedule = schedule
        self._log = log
        self._stage_index = stage_index
        module.to(accelerator.device, memory_format=torch.channels_last).requires_grad_(False)  # type: ignore[call-overload]
        self._optimizers = create_optimizers(schedule)
        self._peak_lrs = [optimizer.param_groups[0]["lr"] for optimizer in self._optimizers]
        for _, _, parameter in iterate_trainable_parameters(self._optimizers):
            parameter.requires_grad_()
        self._scaler = accelerator.scaler or torch.GradScaler(enabled=False)
        self._initial_step = 0
        if checkpoint and checkpoint.stage == stage_index:
            self._initial_step = checkpoint.step
            checkpoint.restore_optimizers(self._optimizers)
            if checkpoint.scaler:
                self._scaler.load_state_dict(checkpoint.scaler)
        self._wrapped_module = accelerator.prepare(module)
        self._seed = (schedule.seed, stage_index + 1, accelerator.process_index)
        self._loading_seconds = 0.0

    @abstractmethod
    def _load_batches(self, batch_indices: range) -> Iterator[Batch]:
        """Yield this rank's batches at `batch_indices`, on its device. Each depends only on `_seed` and its index."""

    @abstractmethod
    def _compute_loss(self, batch: Batch) -> Tensor:
        """Return the scalar loss of `_wrapped_module` on `batch`."""

    @abstractmethod
    def _save_outputs(self, step: int, global_step: int, has_diverged: bool) -> dict[str, float]:
        """Save a checkpoint, and return values for the progress bar. All ranks call this, in evaluation mode."""

    def _compute_paper_decay(self, progress: float) -> float:
        """Return the learning-rate multiplier at `progress` in [0, 1], for a schedule without a learning rate."""
        return 1

    def run_steps(self, description: str, save_interval: int | None, previous_step_count: int = 0) -> None:
        """Run the remaining steps, with a checkpoint every `save_interval` steps and after the last.

        Args:
            description: The label of the progress bar.
            save_interval: None selects a tenth of the steps, from 100 to 500.
            previous_step_count: The steps of earlier stages, which offset the step index in the log.
        """
        schedule = self._schedule
        save_interval = save_interval or min(500, max(100, schedule.steps // 10))
        batch_indices = range(self._initial_step * schedule.accumulate, schedule.steps * schedule.accumulate)
        batches = self._load_batches(batch_indices)
        progress_bar = tqdm(
            range(self._initial_step + 1, schedule.steps + 1),
            desc=description,
            total=schedule.steps,
            initial=self._initial_step,
            unit="step",
            disable=not self._accelerator.is_main_process,
        )
        skipped_count = 0
        for step in progress_bar:
            global_step = previous_step_count + step
            self._loading_seconds = 0
            start_time = time.perf_counter()
            loss, was_updated = self._train_step(step, batches)
            timings = {"time/step": time.perf_counter() - start_time, "time/loading": self._loading_seconds}
            self._log.add_scalars({"train/total": loss, **timings}, global_step)
            skipped_count = 0 if was_updated else skipped_count + 1
            if not was_updated:
                print_on_main_rank(self._accelerator, f"Step {step} is skipped: its loss or gradient is not finite")
            is_save_due = step == schedule.steps or (was_updated and step % save_interval == 0)
            if is_save_due or skipped_count == _MAX_SKIPPED_STEPS:
                has_diverged = skipped_count >= min(step, _MAX_SKIPPED_STEPS)
                self._module.eval()
                broadcast(list(self._module.buffers()))  # Each rank has its own batch normalization statistics.
                progress_bar.set_postfix(self._save_outputs(step, global_step, has_diverged))
                self._module.train()
        self._accelerator.free_memory()

    def _load_batch(self, batches: Iterator[Batch]) -> Batch:
        """Write the pending log events, and return the next batch. Either can fail on a single rank."""
        self._log.flush()
        return next(batches)

    def _accumulate_gradients(self, batches: Iterator[Batch]) -> Tensor:
        """Backpropagate the batches of one step, and return this rank's mean loss."""
        accelerator = self._accelerator
        batch_count = self._schedule.accumulate
        mean_loss = torch.zeros((), device=accelerator.device)
        for batch_index in range(batch_count):
            start_time = time.perf_counter()
            batch = run_on_all_ranks(accelerator, lambda: self._load_batch(batches))
            self._loading_seconds += time.perf_counter() - start_time
            is_last_batch = batch_index + 1 == batch_count
            with contextlib.nullcontext() if is_last_batch else accelerator.no_sync(self._wrapped_module):
                loss = self._compute_loss(batch) / batch_count
                self._scaler.scale(loss).backward()
            mean_loss += loss.detach()
        return mean_loss

    def _train_step(self, step: int, batches: Iterator[Batch]) -> tuple[float, bool]:
        """Return the mean loss over all ranks, and whether the parameters were updated. All ranks agree on both."""
        torch.manual_seed(int(np.random.SeedSequence([*self._seed, step, 1]).generate_state(1)[0]))
        saved_buffers = [buffer.clone() for buffer in self._module.buffers()]
        local_loss = self._accumulate_gradients(batches)
        lr_multiplier = self._schedule.compute_lr_multiplier(step - 1, self._compute_paper_decay)
        for optimizer, peak_lr in zip(self._optimizers, self._peak_lrs, strict=True):
            optimizer.param_groups[0]["lr"] = peak_lr * lr_multiplier
        loss = self._accelerator.reduce(local_loss, "mean").item()
        was_updated = step_optimizers(self._optimizers, self._scaler, loss)
        if not was_updated:
            for buffer, saved_buffer in zip(self._module.buffers(), saved_buffers, strict=True):
                buffer.copy_(saved_buffer)
        return loss, was_updated
