"""The scene that fuses a polarization pair with SGPF-GAN."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import torch
from torch import Tensor

from fusion.losses.polarization import compute_paper_terms
from fusion.models.sgpf_gan.guidance import Guidance, run_generator
from fusion.models.sgpf_gan.regions import render_regions, resize_labels
from fusion.ops.color import rgb_to_gray
from fusion.ops.denoise import denoise_dolp
from fusion.tasks import device_fusion
from fusion.tasks.polarization.scenes import PolarizationScene
from fusion.tasks.result import ModelOutput
from fusion.tasks.scene import PREVIEW_SIDE, Settings


@dataclass(eq=False)
class PaperScene(PolarizationScene):
    """A polarization pair with SGPF-GAN. The `denoise` option is not part of the paper, and defaults to 0."""

    labels: np.ndarray | None = field(default=None, repr=False)
    """The user's label map: int32 region indices, at any size."""

    def preview(self, longest: int = PREVIEW_SIDE) -> Self:
        """Return this scene and its label map, reduced to at most `longest` pixels per side."""
        preview = super().preview(longest)
        if self.labels is None:
            return preview
        return replace(preview, labels=resize_labels(self.labels, *preview.second.shape))

    def _compute_guidance(self, denoise: float) -> Guidance:
        s0 = rgb_to_gray(self.first)
        dolp = denoise_dolp(self.second, s0, denoise, self.valid_mask, self.frame_statistics.noise_profile)
        return Guidance.from_planes(s0, dolp, self.labels, self.model.measures, self.valid_mask)

    def _fuse_luma(self, guidance: Guidance, loss_weights: list[float]) -> np.ndarray:
        if self.remote_executor:
            return self.remote_executor(run_generator, guidance.planes, loss_weights)
        return run_generator(self.model, guidance.planes, loss_weights)

    def run_model(self, loss_weights: list[float], settings: Settings) -> ModelOutput:
        """Fuse the pair with the complete module, or in tiles. PIQD runs once per change of `denoise`."""
        denoise = settings["denoise"]
        guidance = self.get_or_compute("guidance", denoise, self._compute_guidance)
        if device_fusion.requires_tiles(self):
            key = loss_weights, denoise
            luma = self.get_or_compute("luma", key, lambda _: self._fuse_luma(guidance, loss_weights))
            image = self.color_restorer.restore_color(luma, guidance.s0)
        else:
            image, luma, *_ = device_fusion.fuse_on_device(
                self, loss_weights, settings, self.frame_statistics, foreground=guidance.foreground
            )

        def compute_terms(fused: Tensor, s0: Tensor, dolp: Tensor) -> dict[str, Tensor]:
            weight_map = torch.from_numpy(guidance.render_weight_map()).float() / 255
            return compute_paper_terms(fused, s0, dolp, weight_map, settings["dolp"])

        views = self.get_source_views(luma) | {
            "regions": lambda: render_regions(guidance.regions, guidance.s0),
            "weight_map": guidance.render_weight_map,
            "mask": guidance.render_mask,
        }
        return ModelOutput(image, (luma, guidance.s0, guidance.dolp), compute_terms, views)
