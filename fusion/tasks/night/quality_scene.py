"""The scene that fuses a night pair with the quality model. This module does not import PyTorch."""

from dataclasses import replace
from functools import partial
from typing import Any

import cv2
import numpy as np

from fusion.models.denoiser.inference import predict_noise_logits
from fusion.models.denoiser.pyramid import remove_noise
from fusion.tasks.night.scenes import FastScene
from fusion.tasks.result import ModelOutput
from fusion.tasks.scene import Settings


class QualityScene(FastScene):
    """A night pair with the quality model: the fast pipeline on the denoised visible image."""

    @property
    def blend_network(self) -> Any:
        return self.model.blend

    def get_visible_image(self, settings: Settings) -> np.ndarray:
        """Return the denoised visible image as float32 gray levels. The denoiser's network runs once per scene."""
        logits = self.get_or_compute(
            "noise_logits", None, lambda _: predict_noise_logits(self.model.denoiser, self.first, self.second)
        )
        return self.get_or_compute("denoised", settings["denoise"], partial(remove_noise, self.first, logits))

    def run_model(self, loss_weights: list[float], settings: Settings) -> ModelOutput:
        """Fuse the pair, and add the view of the denoised visible image."""
        output = super().run_model(loss_weights, settings)
        views = output.views | {"denoised": lambda: cv2.convertScaleAbs(self.get_visible_image(settings))}
        return replace(output, views=views)
