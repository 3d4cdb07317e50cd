"""The step count, batch shape and learning-rate schedule of a run."""

from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Schedule:
    """Training hyperparameters. Checkpoints and configs store these field names."""

    steps: int
    """Optimizer steps per stage."""
    batch_size: int
    """Crops per batch, in each process."""
    crop: int
    """The side of a crop, in pixels."""
    learning_rate: float | None
    """The peak of a linear warm-up and a linear decay to 0. None selects the paper's learning rates and decay."""
    seed: int = 0
    accumulate: int = 1
    """Batches per optimizer step, in each process."""

    def get_peak_lr(self, paper_lr: float) -> float:
        """Return `learning_rate`, or `paper_lr` if that is None."""
        return paper_lr if self.learning_rate is None else self.learning_rate

    def compute_lr_multiplier(self, completed_steps: int, paper_decay: Callable[[float], float]) -> float:
        """Return the learning-rate multiplier after `completed_steps` optimizer steps.

        `paper_decay` maps a progress in [0, 1] to the multiplier, and applies if `learning_rate` is None.
        """
        if self.learning_rate is None:
            return paper_decay(completed_steps / self.steps)
        warmup_steps = self.steps / 50
        return min((completed_steps + 1) / warmup_steps, 1 - completed_steps / self.steps)
