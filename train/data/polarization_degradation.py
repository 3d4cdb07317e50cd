"""Training examples for the polarization denoiser: a clean DoLP, with the Rician noise of a polarization camera."""

import cv2
import numpy as np

from fusion.ops.color import rgb_to_gray
from fusion.ops.denoise import denoise_dolp
from fusion.ops.exposure import GAMMA, LEVELS
from train.data.augmentation import generate_correlated_noise, pad_image, reduce_scene, sample_log_uniform
from train.data.crops import Example
from train.data.denoiser import build_denoiser_example
from train.data.scenes import SceneImages

_CLEAN_PROBABILITY = 0.12
"""The fraction of examples without degradation, from which the denoiser learns to preserve a clean image."""
_RENDERED_PROBABILITY = 0.35
"""The fraction of examples whose DoLP is rendered from S0."""
_MAX_DEVIATION = 70
"""The upper bound on the standard deviation of the noise, in gray levels of DoLP."""


def _reduce_real_pair(luma: np.ndarray, dolp: np.ndarray, rng: np.random.Generator) -> SceneImages:
    """Return `luma` and `dolp` as float32 with little of their own noise. A noisier `dolp` is downscaled more."""
    denoised = denoise_dolp(dolp, luma, 2)
    noise_amplitude = cv2.absdiff(dolp, denoised).mean()
    factor = np.clip(1 + noise_amplitude / 2, 1.5, 3) * rng.uniform(1, 1.3)
    return reduce_scene((luma, denoised), float(factor))


def _render_dolp(luma: np.ndarray, dolp: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return a float32 DoLP with the detail of `luma` under a random tone curve, and the coarse shading of `dolp`.

    Half of the results are flipped or shifted, so that the denoiser preserves fine structure that its guide lacks.
    """
    knot_count = rng.integers(2, 5)
    knot_levels = np.linspace(luma.min(), luma.max() + 1, knot_count)
    tones = np.interp(luma, knot_levels, rng.permutation(np.linspace(0, rng.uniform(40, 220), knot_count)))
    if rng.random() < 0.25:
        tones = np.flip(tones, int(rng.integers(2)))
    elif rng.random() < 1 / 3:
        tones = np.roll(tones, rng.integers(4, 64, 2), (0, 1))
    return tones.astype(np.float32) + rng.uniform(0, 0.6) * cv2.GaussianBlur(dolp, (0, 0), 3)


def sample_noise_deviation(guide: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return the H x W standard deviation of S1 / S0 and S2 / S0 in gray levels of DoLP, for the uint8 S0 `guide`."""
    intensity = np.maximum((LEVELS / 255) ** GAMMA, sample_log_uniform(0.005, 0.05, rng))
    # The exponent is 1 for read noise and 0.5 for shot noise. A camera's own processing lowers it.
    deviations = sample_log_uniform(1, 24, rng) * (0.15 / intensity) ** rng.uniform(0.3, 1)
    return cv2.LUT(guide, np.minimum(deviations, rng.uniform(0.4, 1) * _MAX_DEVIATION).astype(np.float32))


def add_rician_noise(clean: np.ndarray, deviation: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return the float32 magnitude of (`clean`, 0) plus Gaussian noise of `deviation` on both components.

    The noise is white, or partly correlated over up to 5 pixels, as demosaicing leaves it.
    """
    grain_size = sample_log_uniform(1.1, 5, rng)
    correlated_weight = rng.choice([0, 1, rng.uniform(0.3, 1)], p=[0.3, 0.35, 0.35]).item()
    components = []
    for _ in range(2):
        noise = np.zeros_like(clean)
        for size, weight in ((grain_size, correlated_weight), (1, 1 - correlated_weight)):
            if weight:
                noise += weight * generate_correlated_noise(clean.shape, size, rng)
        components.append(noise * deviation / noise.std())
    return cv2.magnitude(clean + components[0], components[1])


def compute_rician_mean(clean: np.ndarray, deviation: np.ndarray) -> np.ndarray:
    """Return the expected value of `add_rician_noise`, within 1%. `deviation` is positive."""
    energy, variance = clean * clean, deviation * deviation
    return np.sqrt(energy + variance * (1 + (np.pi / 2 - 1) * np.exp(-energy / (3 * variance))))


def build_example(images: SceneImages, rng: np.random.Generator) -> Example:
    """Return the noisy DoLP plane and the luma of S0, with the `clean` target and its `error_weight`."""
    min_side = min(images[0].shape[:2])
    luma, clean = _reduce_real_pair(rgb_to_gray(images[0]), images[1], rng)
    if rng.random() < _RENDERED_PROBABILITY:
        clean = _render_dolp(luma, clean, rng)
    clean = np.minimum(clean * sample_log_uniform(0.7, 1.6, rng), 255)
    luma = 255 * cv2.pow(luma / 255, sample_log_uniform(0.8, 2, rng)) * rng.uniform(0.6, 1.1)
    # Padding precedes the noise, so that the reflected copies have independent noise.
    luma, clean = pad_image(luma, min_side), pad_image(clean, min_side)
    guide_noise = rng.uniform(0, 1.5) ** 2 * generate_correlated_noise(luma.shape, rng.uniform(1, 2), rng)
    guide = cv2.convertScaleAbs(luma + guide_noise)
    if rng.random() < _CLEAN_PROBABILITY:
        return build_denoiser_example(cv2.convertScaleAbs(clean), guide, clean, np.ones_like(clean), min_side)
    deviation = sample_noise_deviation(cv2.convertScaleAbs(luma), rng)
    degraded = cv2.convertScaleAbs(add_rician_noise(clean, deviation, rng))
    # The denoiser only attenuates bands, so it cannot remove the bias that the noise adds to the mean.
    target = np.minimum(compute_rician_mean(clean, deviation), 255)
    # Without this weight, the noisiest regions would dominate the loss.
    return build_denoiser_example(degraded, guide, target, 1 / np.sqrt(1 + deviation / 10), min_side)
