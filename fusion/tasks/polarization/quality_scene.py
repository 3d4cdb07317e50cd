"""The scene that fuses a polarization pair with the quality model. This module does not import PyTorch."""

from dataclasses import replace
from typing import Any

import cv2

from fusion.buffers import allocate_like
from fusion.models.denoiser.inference import predict_noise_logits
from fusion.models.denoiser.pyramid import remove_noise
from fusion.models.fast.features import FastInputs
from fusion.ops.color import rgb_to_gray
from fusion.tasks.polarization.preprocessing import build_fast_inputs
from fusion.tasks.polarization.scenes import FastScene
from fusion.tasks.result import ModelOutput
from fusion.tasks.scene import Settings


class QualityScene(FastScene):
    """A polarization pair with the quality model: the fast pipeline with the learned DoLP denoiser."""

    @property
    def blend_network(self) -> Any:
        return self.model.blend

    def _build_inputs(self, strength: float) -> FastInputs:
        """Return the blend network's input. The denoiser's network runs once per scene."""
        luma = rgb_to_gray(self.first)
        logits = self.get_or_compute(
            "noise_logits", None, lambda _: predict_noise_logits(self.model.denoiser, self.second, luma)
        )
        denoised = cv2.convertScaleAbs(remove_noise(self.second, logits, strength), allocate_like(self.second))
        return build_fast_inputs(luma, denoised, strength, self.valid_mask, self.frame_statistics, is_denoised=True)

    def run_model(self, loss_weights: list[float], settings: Settings) -> ModelOutput:
        """Fuse the pair, and add the view of the denoised DoLP."""
        output = super().run_model(loss_weights, settings)
        _, _, denoised = output.planes
        return replace(output, views=output.views | {"denoised": denoised.copy})
