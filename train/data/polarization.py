"""Augmentation and examples for the blend networks of the polarization models."""

import cv2
import numpy as np

from fusion.models.fast.features import FastInputs
from fusion.objectives.polarization_targets import compute_loss_maps
from fusion.ops.color import rgb_to_gray
from fusion.tasks.polarization.preprocessing import build_fast_inputs
from fusion.tasks.polarization.spec import DENOISE
from train.data.augmentation import augment_gamma
from train.data.crops import Example
from train.data.denoiser import Denoise
from train.data.polarization_degradation import add_rician_noise, sample_noise_deviation
from train.data.scenes import SceneImages

_NOISE_PROBABILITY = 0.3
"""The fraction of examples with added noise. Few real pairs have coarse speckle in dark regions."""


def build_inputs(s0: np.ndarray, dolp: np.ndarray, strength: float, denoise: Denoise | None = None) -> FastInputs:
    """Return the blend network's input. `denoise` is the quality model's denoiser, which replaces the fast model's."""
    if denoise:
        dolp = cv2.convertScaleAbs(denoise(dolp, rgb_to_gray(s0), strength))
    return build_fast_inputs(s0, dolp, strength, is_denoised=denoise is not None)


def build_example(images: SceneImages, rng: np.random.Generator, denoise: Denoise | None = None) -> Example:
    """Augment an S0 and a DoLP image, and return the network inputs and loss maps at a random denoising strength."""
    s0, dolp = (augment_gamma(image, 0.7, rng) for image in images)
    if rng.random() < _NOISE_PROBABILITY:
        deviation = sample_noise_deviation(rgb_to_gray(s0), rng)
        dolp = cv2.convertScaleAbs(add_rician_noise(dolp.astype(np.float32), deviation, rng))
    strengths = [DENOISE.low, DENOISE.default, rng.uniform(DENOISE.low, DENOISE.high)]
    inputs = build_inputs(s0, dolp, float(rng.choice(strengths, p=[0.35, 0.5, 0.15])), denoise)
    return Example(inputs.planes, compute_loss_maps(dolp, inputs), inputs.features)
