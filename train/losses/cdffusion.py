"""The two training stages of CDFFusion. Equation numbers refer to its paper."""

from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor
from torch.optim import Adam, Optimizer

from fusion.losses.decomposition import DecompositionLoss
from fusion.models.cdffusion.network import STRIDE, CDFFusion, Levels, VisibleNet
from fusion.objectives.objective import Losses
from fusion.objectives.papers import compute_cdffusion_losses
from fusion.objectives.vgg import VGGFeatureExtractor
from fusion.ops.exposure import apply_gain, estimate_gain
from fusion.parameters import get_default_values
from train.data.augmentation import augment_gamma
from train.data.crops import Batch
from train.data.scenes import SceneImages
from train.engine.recipe import Stage
from train.engine.schedule import Schedule

_GAIN_EXPONENT_RANGE = (0.3, 0.9)
"""The first stage brightens visible images by the fast model's gain, raised to a random exponent in this range."""


def _encode_visible(visible_network: VisibleNet, batch: Batch) -> tuple[Levels, Tensor]:
    """Return the crops' feature pyramid, and the gates' input: an estimate of each whole image's mean features."""
    patches = batch["context_patches"]
    _, pooled = visible_network(patches.flatten(0, 1)[:, None])
    return visible_network.encoder(batch["planes"][:, :1]), pooled.unflatten(0, patches.shape[:2]).mean(1)


class DecompositionStage(Stage):
    """Trains RID-Net on equations 5 to 8.

    Args:
        network: The model whose visible and infrared networks are trained.
        fixed_weights: λ1 to λ4, by term name.
        vgg_source: The perceptual loss network, which is loaded only if that term's weight is above 0.
    """

    name = "decomposition"

    def __init__(self, network: CDFFusion, fixed_weights: Mapping[str, float], vgg_source: str) -> None:
        super().__init__()
        self.visible = network.visible
        self.infrared = network.infrared
        self.vgg = VGGFeatureExtractor(vgg_source) if fixed_weights["perceptual"] else None
        self._loss = DecompositionLoss(fixed_weights)

    def create_optimizers(self, schedule: Schedule) -> list[Optimizer]:
        return [
            Adam(self.visible.parameters(), schedule.get_peak_lr(paper_lr=1e-4)),
            Adam(self.infrared.parameters(), schedule.get_peak_lr(paper_lr=1e-3)),
        ]

    @staticmethod
    def augment_images(images: SceneImages, rng: np.random.Generator) -> SceneImages:
        """Return the visible image with more exposure, and the thermal image.

        Equalizing an unmodified night image takes a slope of 4 or more in the shadows, which amplifies their noise.
        """
        visible, thermal = images
        return apply_gain(visible, estimate_gain(visible) ** rng.uniform(*_GAIN_EXPONENT_RANGE)), thermal

    def compute_paper_decay(self, progress: float) -> float:
        if progress < 0.5:
            return 1
        return 0.1 if progress < 0.75 else 0.01

    def forward(self, batch: Batch, loss_weights: Tensor) -> Batch:
        luma, thermal, equalized = batch["planes"].split(1, dim=1)
        encoded = _encode_visible(self.visible, batch)
        outputs = {component: self.visible.decode(component, *encoded) for component in self.visible.decoders}
        if self.vgg:
            # Without a random offset, the encoder's strides overfit to VGG's pooling grid and produce grid artifacts.
            top, left = torch.randint(STRIDE + 1, (2,)).tolist() if self.training else (0, 0)
            window = np.s_[..., top : top + luma.shape[2] - STRIDE, left : left + luma.shape[3] - STRIDE]
            outputs["reflectance_features"] = self.vgg(outputs["reflectance"][window])
            outputs["target_features"] = self.vgg(equalized[window])
        return outputs | {"infrared": self.infrared(thermal)}

    def compute_losses(self, outputs: Batch, batch: Batch, loss_weights: Tensor) -> Losses:
        luma, thermal, _ = batch["planes"].split(1, dim=1)
        rebuilt_luma = outputs["reflectance"] * outputs["illumination"]
        feature_error = outputs["reflectance_features"] - outputs["target_features"] if self.vgg else None
        return self._loss.compute_terms(rebuilt_luma, luma, outputs["infrared"], thermal, feature_error)


class FusionStage(Stage):
    """Trains the fusion network on equations 12 and 13, with RID-Net frozen."""

    name = "fusion"

    def __init__(self, network: CDFFusion) -> None:
        super().__init__()
        self.network = network

    def create_optimizers(self, schedule: Schedule) -> list[Optimizer]:
        parameters = [*self.network.fusion.parameters(), *self.network.conditioning.parameters()]
        return [Adam(parameters, schedule.get_peak_lr(paper_lr=2e-5))]

    @staticmethod
    def augment_images(images: SceneImages, rng: np.random.Generator) -> SceneImages:
        visible, thermal = images
        return augment_gamma(visible, 0.4, rng), thermal

    def forward(self, batch: Batch, loss_weights: Tensor) -> Batch:
        levels, pooled = _encode_visible(self.network.visible, batch)
        reflectance = self.network.visible.decode("reflectance", levels, pooled)
        thermal_features = self.network.infrared.encoder(batch["planes"][:, 1:2])
        fused = self.network(self.network.project_joint_features(levels, pooled, thermal_features), loss_weights)
        return {"reflectance": reflectance, "fused": fused}

    def compute_losses(self, outputs: Batch, batch: Batch, loss_weights: Tensor) -> Losses:
        planes = torch.cat([outputs["reflectance"], batch["planes"][:, 1:2]], 1)
        losses = compute_cdffusion_losses(outputs["fused"][:, 0], {"planes": planes}, loss_weights)
        # Normalization to the sum of the defaults keeps crops with large loss weights from dominating the batch.
        default_sum = sum(get_default_values(self.network.parameter_specs))
        return losses | {"total": losses["total"] * default_sum / loss_weights.sum(1)}
