"""The loss, the optimizers and the checkpoints of one segmentation run."""

from collections.abc import Iterator
from functools import partial

import torch
from accelerate import Accelerator
from accelerate.utils import send_to_device
from torch import Tensor
from torch.optim import AdamW, Optimizer

from fusion.hub.serialization import are_finite
from fusion.video.background import prefetch_items
from train.data.crops import Batch
from train.engine.checkpoint import Checkpoint, collect_tensors
from train.engine.distributed import run_on_all_ranks
from train.engine.event_log import EventLog
from train.engine.schedule import Schedule
from train.engine.trainer import Trainer, create_divergence_error
from train.segmentation.crops import generate_batches
from train.segmentation.network import DeepLabV3Plus
from train.segmentation.runs import Run
from train.segmentation.scene_cache import SceneCache

_BACKBONE_LR_FACTOR = 0.3
_QUEUED_BATCH_COUNT = 4


def compute_segmentation_loss(logits: Tensor, labels: Tensor) -> Tensor:
    """Return the cross-entropy plus the soft Dice loss of N x C x H x W `logits`, for N x H x W `labels`.

    Dice is the mean over the classes in the batch, so it weights rare classes like common ones. Ignored pixels
    affect neither term.
    """
    targets = labels[:, None] == torch.arange(logits.shape[1], device=labels.device)[:, None, None]
    log_probabilities = logits.log_softmax(1)
    probabilities = log_probabilities.exp() * targets.any(1, keepdim=True)
    pixel_axes = (0, 2, 3)
    pixel_counts = targets.sum(pixel_axes)
    cross_entropy = -(log_probabilities * targets).sum() / pixel_counts.sum().clamp(min=1)
    dice = 2 * (probabilities * targets).sum(pixel_axes) / (probabilities.sum(pixel_axes) + pixel_counts).clamp(min=1)
    is_present = pixel_counts > 0
    return cross_entropy + ((1 - dice) * is_present).sum() / is_present.sum().clamp(min=1)


def _create_optimizers(network: DeepLabV3Plus, frozen_stage_count: int, schedule: Schedule) -> list[Optimizer]:
    assert schedule.learning_rate is not None
    groups = [
        (list(network.decoder.parameters()), schedule.learning_rate),
        (network.list_backbone_parameters(frozen_stage_count), schedule.learning_rate * _BACKBONE_LR_FACTOR),
    ]
    return [AdamW(parameters, learning_rate, fused=True) for parameters, learning_rate in groups if parameters]


class SegmentationTrainer(Trainer):
    """Trains `network` on `scenes`, from `checkpoint` if there is one. It has no access to the test scenes."""

    def __init__(
        self,
        accelerator: Accelerator,
        network: DeepLabV3Plus,
        frozen_stage_count: int,
        scenes: SceneCache,
        run: Run,
        checkpoint: Checkpoint | None,
    ) -> None:
        self._scenes = scenes
        self._run = run
        if checkpoint:
            checkpoint.restore_network(network)
        first_step = checkpoint.step + 1 if checkpoint else 1
        log = EventLog(run.directory / "logs", vars(run.schedule), first_step, accelerator.is_main_process)
        create_optimizers = partial(_create_optimizers, network, frozen_stage_count)
        super().__init__(accelerator, network, create_optimizers, run.schedule, log, checkpoint)

    def _load_batches(self, batch_indices: range) -> Iterator[Batch]:
        batches = generate_batches(self._scenes, self._schedule, self._seed, batch_indices)
        for batch in prefetch_items(batches, _QUEUED_BATCH_COUNT):
            yield send_to_device(batch, self._accelerator.device)

    def _compute_loss(self, batch: Batch) -> Tensor:
        return compute_segmentation_loss(self._wrapped_module(batch["images"]), batch["labels"])

    def _save_outputs(self, step: int, global_step: int, has_diverged: bool) -> dict[str, float]:
        tensors = collect_tensors(self._module, self._optimizers)

        def save_checkpoint() -> None:
            if has_diverged or not are_finite(tensors):
                raise create_divergence_error(step)
            if self._accelerator.is_main_process:
                self._log.flush()
                checkpoint = Checkpoint(0, step, self._run.settings, {}, self._scaler.state_dict(), tensors)
                checkpoint.save(self._run.checkpoint_path)

        run_on_all_ranks(self._accelerator, save_checkpoint)
        return {"saved": step}
