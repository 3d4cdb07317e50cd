"""The interface between a training script and the loop: a model, its data pipeline and its stages."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from torch import Tensor, nn
from torch.optim import AdamW, Optimizer

from fusion.objectives.objective import Losses
from fusion.parameters import ModelSpec, TaskSpec
from fusion.registry import get_task
from train.data.crops import Batch, Example
from train.data.scenes import LoadedScene, SceneImages
from train.engine.schedule import Schedule


class Stage(nn.Module, ABC):
    """A training phase with one objective. It holds the network, and any networks that only training needs."""

    name = ""
    """Distinguishes a recipe's stages in logs and configs."""

    def create_optimizers(self, schedule: Schedule) -> list[Optimizer]:
        """Return the optimizers: by default, one AdamW for all parameters.

        Gradients are clipped per optimizer, and parameters in none of them are frozen.
        """
        assert schedule.learning_rate is not None
        return [AdamW(self.parameters(), schedule.learning_rate, betas=(0.9, 0.99), fused=True)]

    @abstractmethod
    def forward(self, batch: Batch, loss_weights: Tensor) -> Batch:
        """Return the network outputs for `batch` and N x K `loss_weights`. This may run in mixed precision."""

    @abstractmethod
    def compute_losses(self, outputs: Batch, batch: Batch, loss_weights: Tensor) -> Losses:
        """Return each unweighted term and the weighted `total` for the `outputs` of `forward`, in full precision."""

    @staticmethod
    def augment_images(images: SceneImages, rng: np.random.Generator) -> SceneImages:
        """Return `images` with this stage's own augmentation, which precedes `Recipe.build_example`.

        It is static, because a bound method would pickle the stage's networks for each data loading process.
        """
        return images

    def compute_paper_decay(self, progress: float) -> float:
        """Return the paper's learning-rate multiplier at `progress` in [0, 1]."""
        return 1


@dataclass(frozen=True)
class Recipe:
    """The model-specific part of training."""

    module_name: str
    """The script, as `accelerate launch -m` takes it."""
    model: ModelSpec
    create_network: Callable[..., Any]
    """Takes the optional keywords that `inherited_architecture` names."""
    create_stages: Callable[[Any, Schedule], Sequence[Stage]]
    """Takes the network and the schedule."""
    load_scene: Callable[..., LoadedScene]
    """Takes a scene's files, and the input options as keywords."""
    build_example: Callable[..., Example]
    """Takes a scene's images and a random generator, and augments and preprocesses the scene."""
    render_sample: Callable[[Any, SceneImages], Sequence[np.ndarray]]
    """Takes the network and a scene, and returns the H x W uint8 panels of a sample image."""
    metadata: dict[str, Any] = field(default_factory=dict)
    """Additional entries for the config's `training` section. They must not change on resume."""
    scoring_options: dict[str, Any] = field(default_factory=dict)
    """Input options with which `TaskSpec.prepare_scene` normalizes a loaded scene as training does."""
    find_label_map: Callable[[Sequence[Path]], Path | None] = lambda files: None
    """Returns the label map that `load_scene` reads in addition to a scene's files."""
    get_example_options: Callable[[Any], dict[str, Any]] = lambda network: {}
    """Takes the initialized network, and returns additional keywords for `build_example`, which must be picklable."""
    inherited_architecture: Sequence[str] = ()
    """The architecture keys that no flag sets, whose values come from a checkpoint or pretrained weights."""
    default_init: str | None = None
    """The value of `--init` for a new run without that flag."""
    frozen_part: str = ""
    """The name of the network's submodule that no stage trains. The record keeps its own record under that key."""
    frozen_part_model: ModelSpec | None = None
    """The model whose bundled network becomes `frozen_part` in a run without `--init`."""

    @property
    def task(self) -> TaskSpec:
        return get_task(self.model)
