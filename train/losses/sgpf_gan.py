"""The adversarial training stage of SGPF-GAN (sections 3.4 and 4.1 of its paper)."""

from collections.abc import Mapping
from typing import Self

import torch
from torch import Tensor, nn
from torch.func import functional_call
from torch.optim import Adam, Optimizer, RMSprop

from fusion.losses.adversarial import AdversarialLoss
from fusion.losses.polarization import compute_structure_loss
from fusion.models.sgpf_gan.network import Generator
from fusion.objectives.objective import Losses
from fusion.objectives.papers import compute_content_losses
from fusion.ops.grid import MIN_CELL_SIZE
from train.data.crops import Batch
from train.engine.recipe import Stage
from train.engine.schedule import Schedule
from train.losses.discriminator import Discriminator

EPOCH_COUNT = 20
_LR_DECAY_PER_EPOCH = 0.6
_PAPER_LR = 2e-5


class AdversarialStage(Stage):
    """Trains the generator and its discriminators with one backward pass and simultaneous updates.

    Args:
        network: The generator.
        fixed_weights: `adversarial_s0` and `adversarial_dolp`. A weight of 0 omits that discriminator.
        crop_size: The side of a crop, in pixels.
        momentum: The momentum of the generator's RMSprop.
        freeze_batch_norm: Whether the generator's batch norms use their stored statistics, as in inference.
    """

    def __init__(
        self,
        network: Generator,
        fixed_weights: Mapping[str, float],
        crop_size: int,
        momentum: float = 0,
        freeze_batch_norm: bool = False,
    ) -> None:
        super().__init__()
        self.network = network
        self._fixed_weights = fixed_weights
        self._momentum = momentum
        self._freeze_batch_norm = freeze_batch_norm
        self._adversarial_loss = AdversarialLoss()
        input_size = crop_size - crop_size % MIN_CELL_SIZE
        source_names = [name for name in ("s0", "dolp") if fixed_weights[f"adversarial_{name}"]]
        self.discriminators = nn.ModuleDict({name: Discriminator(input_size) for name in source_names})
        self.train()

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        self.network.train(mode and not self._freeze_batch_norm)  # Only its batch norms depend on the mode.
        return self

    def create_optimizers(self, schedule: Schedule) -> list[Optimizer]:
        return [
            RMSprop(self.network.parameters(), schedule.get_peak_lr(_PAPER_LR), momentum=self._momentum),
            *(Adam(discriminator.parameters(), _PAPER_LR) for discriminator in self.discriminators.values()),
        ]

    def compute_paper_decay(self, progress: float) -> float:
        return _LR_DECAY_PER_EPOCH ** (EPOCH_COUNT * progress)

    def forward(self, batch: Batch, loss_weights: Tensor) -> Batch:
        s0, dolp, foreground, _ = batch["planes"].split(1, dim=1)
        fused = self.network(batch["planes"][:, :2], foreground, loss_weights)
        outputs = {"fused": fused}
        masked_sources = {"s0": (s0, 1 - foreground), "dolp": (dolp, foreground)}
        for name, discriminator in self.discriminators.items():
            source, mask = masked_sources[name]
            # Real and fake images form one batch, so that batch normalization uses the same statistics for both.
            images = torch.cat([source, torch.lerp(source, fused, mask)])
            frozen_parameters = {key: parameter.detach() for key, parameter in discriminator.named_parameters()}
            outputs[f"generator_{name}"] = functional_call(discriminator, frozen_parameters, images).chunk(2)[1]
            outputs[f"real_{name}"], outputs[f"fake_{name}"] = discriminator(images.detach()).chunk(2)
        return outputs

    def compute_losses(self, outputs: Batch, batch: Batch, loss_weights: Tensor) -> Losses:
        planes = torch.cat([batch["planes"][:, :2], batch["planes"][:, 3:]], 1)
        losses = compute_content_losses(outputs["fused"][:, 0], {"planes": planes}, loss_weights)
        defaults = loss_weights.new_tensor([parameter.default or 1 for parameter in self.network.parameter_specs])
        # SSIM's luminance factor pulls the result toward DoLP's dark level wherever DoLP is noisy. The generator
        # applies that to clean DoLP too, so the part of `ssim` above its default weights only the other factors.
        excess_ssim_weight = (loss_weights[:, 0] - defaults[0]).clamp(min=0)
        structure_loss = compute_structure_loss(outputs["fused"][:, 0], planes[:, 0], planes[:, 1])
        total = losses.pop("total") + excess_ssim_weight * (structure_loss - losses["ssim"])
        for name in self.discriminators:
            term_name = f"adversarial_{name}"
            losses[term_name] = self._adversarial_loss(outputs[f"generator_{name}"], is_real=True)
            total = total + self._fixed_weights[term_name] * losses[term_name]
        # Normalization keeps crops with a loss weight above its default from dominating the batch.
        total = total / (loss_weights / defaults).amax(1).clamp(min=1).sqrt()
        for name in self.discriminators:
            real_loss = self._adversarial_loss(outputs[f"real_{name}"], is_real=True)
            fake_loss = self._adversarial_loss(outputs[f"fake_{name}"], is_real=False)
            losses[f"discriminator_{name}"] = real_loss + fake_loss
            total = total + losses[f"discriminator_{name}"]
        return losses | {"total": total}
