"""Augmentation and examples for the blend networks of the night models."""

import cv2
import numpy as np

from fusion.objectives.night_targets import build_inputs, compute_loss_maps, compute_term_scales
from fusion.ops.exposure import LEVELS, subsample_image
from fusion.tasks.night.spec import BRIGHTNESS, DENOISE
from train.data.augmentation import augment_gamma, sample_log_uniform
from train.data.crops import Example
from train.data.denoiser import Denoise
from train.data.scenes import SceneImages


def _augment_visible_image(visible: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return `visible`, with probability 0.6 at a random exposure and with optional glare and sensor noise."""
    if rng.random() >= 0.6:
        return visible
    if subsample_image(visible).mean() > 90 and rng.random() < 0.6:
        tone_curve: np.ndarray = 255 * (LEVELS / 255) ** rng.uniform(1.2, 2.5) * rng.uniform(0.2, 0.7)
    else:
        tone_curve = LEVELS * 2 ** rng.uniform(-0.5, 0.8)
    exposed: np.ndarray = cv2.LUT(visible, tone_curve)
    height, width = visible.shape[:2]
    if rng.random() < 0.25:
        y, x = (np.arange(side, dtype=np.float32) - rng.uniform(0, side) for side in (height, width))
        glare = 500 / (1 + np.add.outer(y * y, x * x) / (rng.uniform(0.03, 0.15) * width) ** 2) ** 1.5
        exposed += glare if exposed.ndim == 2 else cv2.merge([glare] * 3)
    if rng.random() < 0.3:
        exposed += rng.uniform(0.5, 3) * rng.standard_normal(exposed.shape, np.float32)
    return cv2.convertScaleAbs(np.maximum(exposed, 0))


def build_example(
    images: SceneImages, rng: np.random.Generator, stretch: bool = True, denoise: Denoise | None = None
) -> Example:
    """Augment a visible and a thermal image, and return the network inputs and loss maps.

    If `stretch` is false, the thermal image keeps its range. `denoise` is the quality model's denoiser.
    """
    visible = _augment_visible_image(images[0], rng)
    thermal = augment_gamma(images[1], 0.5, rng)
    brightness = sample_log_uniform(BRIGHTNESS.low, BRIGHTNESS.high, rng) if rng.random() < 0.25 else 1
    denoised = visible
    if denoise:
        strength = rng.uniform(DENOISE.low, DENOISE.high) if rng.random() < 0.2 else DENOISE.default
        denoised = denoise(visible, thermal, strength)
    inputs = build_inputs(visible, thermal, brightness, stretch, denoised)
    loss_maps = compute_loss_maps(denoised, thermal, inputs, denoise is not None)
    return Example(inputs.planes, loss_maps, inputs.features, compute_term_scales(inputs))
