"""Training examples for the night denoiser: a clean visible image, darkened and given a camera's noise and coding."""

import cv2
import numpy as np

from fusion.ops.color import rgb_to_value
from fusion.ops.exposure import compute_curve_steepness, compute_gain_factor, estimate_gain
from train.data.augmentation import augment_gamma, generate_correlated_noise, reduce_scene, sample_log_uniform
from train.data.crops import Example
from train.data.denoiser import build_denoiser_example
from train.data.scenes import SceneImages

_CLEAN_PROBABILITY = 0.15
"""The fraction of examples without degradation, from which the denoiser learns to preserve a clean image."""
_DARK_SCENE_GAIN = 2
"""A scene that needs this gain has noise of its own, which is reduced by downscaling."""


def _smooth_chroma(visible: np.ndarray) -> np.ndarray:
    """Return float32 RGB `visible` without the chroma blotches that survive downscaling."""
    luma = cv2.cvtColor(visible, cv2.COLOR_RGB2GRAY)[..., None]
    return (luma + cv2.bilateralFilter(visible - luma, 9, 6, 4)).clip(0, 255)


def _darken_image(visible: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return float32 RGB `visible` under dim, uneven and tinted illumination."""
    height, width = visible.shape[:2]
    illumination = cv2.resize(
        rng.normal(0, 0.5, (4, 5)).astype(np.float32), (width, height), None, 0, 0, cv2.INTER_CUBIC
    )
    tint = np.exp(rng.normal(0, 1, 3) * [0.15, 0.05, 0.3] - [0, 0, rng.uniform(0, 0.5)]).astype(np.float32)
    exposure = np.exp(illumination)[..., None] * (255 * sample_log_uniform(0.07, 0.6, rng) * tint)
    return np.minimum(cv2.pow(visible / 255, rng.uniform(1, 1.8)) * exposure, 255)


def _add_sensor_noise(clean: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return RGB `clean` plus fine luma noise, coarser chroma noise and chroma blotches, as uint8."""
    shape = clean.shape[:2]
    amplitude = sample_log_uniform(0.25, 3.5, rng)
    grain_size = rng.choice([1, rng.uniform(1, 3.5)], p=[0.3, 0.7])
    luma_noise = generate_correlated_noise(shape, grain_size, rng)
    chroma_size = grain_size * rng.uniform(1, 3)
    chroma_amplitude = sample_log_uniform(0.25, 1.5, rng)
    blotch_size = rng.uniform(6, 24)
    blotch_amplitude = rng.uniform(0, 0.8) * min(1, 1 / amplitude)
    chroma_noise = [
        chroma_amplitude * generate_correlated_noise(shape, chroma_size, rng)
        + blotch_amplitude * generate_correlated_noise(shape, blotch_size, rng)
        for _ in range(2)
    ]
    noise = cv2.cvtColor(cv2.merge([luma_noise, *(plane + 0.5 for plane in chroma_noise)]), cv2.COLOR_YCrCb2RGB)
    # Shot noise grows with the level, and a camera's tone curve compresses it in the highlights.
    level = cv2.cvtColor(clean, cv2.COLOR_RGB2GRAY)
    deviation = amplitude * np.sqrt((1 + level * rng.uniform(0, 0.05)) / (1 + (level / rng.uniform(60, 255)) ** 2))
    return cv2.convertScaleAbs(np.maximum(clean + noise * deviation[..., None], 0))


def _apply_jpeg_coding(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return RGB `image` after JPEG coding at a random quality, with the blocks at a random offset."""
    top, left = rng.integers(16, size=2) * rng.integers(2)
    padded = cv2.copyMakeBorder(image[..., ::-1], top, 0, left, 0, cv2.BORDER_REFLECT)
    encoded = cv2.imencode(".jpg", padded, [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(60, 98))])[1]
    return np.asarray(cv2.imdecode(encoded, cv2.IMREAD_COLOR_RGB))[top:, left:]


def build_example(images: SceneImages, rng: np.random.Generator) -> Example:
    """Return the degraded R, G and B planes and the thermal plane, with the `clean` target and its `error_weight`."""
    is_dark = estimate_gain(images[0]) > _DARK_SCENE_GAIN
    clean, thermal = reduce_scene(images[:2], rng.uniform(2, 3) if is_dark else rng.uniform(1, 1.5))
    if clean.ndim == 2 or rng.random() < 0.04:
        clean = cv2.merge([clean if clean.ndim == 2 else clean.mean(2)] * 3)
    if is_dark:
        clean = _smooth_chroma(clean) * rng.uniform(0.5, 1)
    is_degraded = is_dark or rng.random() >= _CLEAN_PROBABILITY
    if not is_dark and rng.random() < (0.85 if is_degraded else 0.3):
        clean = _darken_image(clean, rng)
    degraded = _add_sensor_noise(clean, rng) if is_degraded else cv2.convertScaleAbs(clean)
    if is_degraded and rng.random() < 0.55:
        degraded = _apply_jpeg_coding(degraded, rng)
    thermal = augment_gamma(cv2.convertScaleAbs(thermal, alpha=sample_log_uniform(0.3, 1.3, rng)), 0.5, rng)
    # An error counts as much as the tone curve amplifies it.
    error_weight = compute_gain_factor(rgb_to_value(clean), compute_curve_steepness(estimate_gain(degraded)))
    return build_denoiser_example(degraded, thermal, clean, error_weight, min(images[0].shape[:2]))
