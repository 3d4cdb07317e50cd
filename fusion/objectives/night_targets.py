"""The per-pixel targets, masks and weights that the night objective reads. Levels are in [0, 1]."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import cv2
import numpy as np
import torch

from fusion.models.fast.features import FastInputs
from fusion.models.fast.night_statistics import SATURATED_LEVEL, AuxiliaryFeatures, FrameStatistics
from fusion.objectives.objective import Targets, denoise_source, stack_planes
from fusion.ops.color import rgb_to_gray, rgb_to_value
from fusion.ops.exposure import MAX_THERMAL_GAIN, compute_curve_steepness, compute_gain_factor, estimate_gain
from fusion.ops.grid import Grid, compute_local_mean
from fusion.tasks.night.preprocessing import build_fast_inputs

_MAX_WARM_LEVELS = (0.775, 0.87)
"""The level, below white, toward which the thermal offset is compressed, at a sparsity of 0 and of 1."""


class _Scene(NamedTuple):
    """The planes and masks from which the loss maps derive. Each array is H x W float32."""

    grid: Grid
    features: AuxiliaryFeatures
    gray: np.ndarray
    """The visible luma before the automatic gain, at the exposure that `brightness` requests."""
    enhanced: np.ndarray
    thermal: np.ndarray
    """Stretched and blurred."""
    prominence: np.ndarray
    """The excess of `thermal` over its surroundings."""
    warm_mask: np.ndarray
    saturated_mask: np.ndarray
    glare: np.ndarray
    night_factor: float
    """0 in daylight, and 1 from a gain of 2."""
    faintness: float
    """0.3 for a thermal image with full contrast, to 1 for one that needs the maximum stretch."""
    sparsity: float
    """0 for a thermal image with a bright background, to 1 for one that is black except for warm objects.

    A sparse image contributes little outside its objects, so they and denoised shadows are given more contrast.
    """


def _compute_reference_luma(visible: np.ndarray, features: AuxiliaryFeatures) -> np.ndarray:
    """Return the luma of `visible` times the factor by which `brightness` changes the enhanced luma.

    With the unscaled luma as their reference, the fidelity terms would train the network to cancel `brightness`.
    """
    gray = rgb_to_gray(visible) / np.float32(255)
    if not features.log_brightness:
        return gray
    value = rgb_to_value(visible).astype(np.float32)
    requested_factor, default_factor = (
        compute_gain_factor(value, compute_curve_steepness(math.exp(log_gain)))
        for log_gain in (features.log_gain + 2 * features.log_brightness, features.log_gain)
    )
    return gray * requested_factor / default_factor


def _compute_night_factor(features: AuxiliaryFeatures) -> float:
    return min(1, features.log_gain / math.log(2))


def _analyze_scene(visible: np.ndarray, inputs: FastInputs) -> _Scene:
    grid = inputs.grid
    features = AuxiliaryFeatures._make(inputs.auxiliary_features)
    thermal = inputs.blurred_second / np.float32(255)
    thermal_cells = grid.compute_cell_means(thermal)
    prominence = (thermal - grid.upsample_cells(compute_local_mean(thermal_cells, 1 / 6))).clip(0)
    saturated_pixels = (inputs.first >= SATURATED_LEVEL).astype(np.float32)
    return _Scene(
        grid,
        features,
        gray=_compute_reference_luma(visible, features),
        enhanced=inputs.first / np.float32(255),
        thermal=thermal,
        prominence=prominence,
        warm_mask=(prominence / (0.8 * float(thermal_cells.std()) + 0.03) - 0.2).clip(0, 1),
        saturated_mask=cv2.blur(cv2.erode(saturated_pixels, np.ones((5, 5))), (5, 5)),
        glare=grid.upsample_cells(features.glare),
        night_factor=_compute_night_factor(features),
        faintness=0.3 + 0.7 * min(1, features.log_thermal_gain / math.log(MAX_THERMAL_GAIN)),
        sparsity=float(np.interp(thermal_cells.mean(), (0.12, 0.2), (1, 0))),
    )


def _compute_masked_mean(grid: Grid, plane: np.ndarray, mask: np.ndarray, fraction: float) -> np.ndarray:
    """Return the local mean of `plane` under `mask`, in windows of `fraction` of the shorter side."""
    mask_cells = grid.compute_cell_means(mask)
    total = compute_local_mean(mask_cells * grid.compute_cell_means(plane), fraction)
    return grid.upsample_cells(total / (compute_local_mean(mask_cells, fraction) + 1e-3))


def _compute_dimming(scene: _Scene) -> np.ndarray:
    """Return a map in [0, 1] of where saturation occludes thermal objects, or a warm one has a bright background."""
    thermal, saturated, warm, enhanced = map(
        scene.grid.compute_cell_means, (scene.thermal, scene.saturated_mask, scene.warm_mask, scene.enhanced)
    )
    thermal_contrast = np.abs(thermal - compute_local_mean(thermal, 1 / 16))
    occlusion = (20 * compute_local_mean(saturated * thermal_contrast, 1 / 8)).clip(0, 1)
    backlight = compute_local_mean(warm * (compute_local_mean(enhanced, 1 / 12) - 0.35).clip(0), 1 / 6)
    return scene.grid.upsample_cells(
        np.maximum(occlusion, np.tanh(45 * scene.faintness * backlight) * scene.night_factor)
    )


def _compute_tone_maps(scene: _Scene, visible: np.ndarray) -> Targets:
    """Return the visible target, the thermal offset that is added to it, and the headroom that limits that offset."""
    grid = scene.grid
    night_factor = scene.night_factor
    warm_mask = scene.warm_mask
    # The enhanced image with half its haze removed, raised shadows, and less gain, especially in glare.
    black_level = (0.08 - 0.028 * scene.sparsity) * night_factor - 0.5 * scene.features.haze
    target = scene.enhanced + black_level * (1 - scene.enhanced)
    target -= (0.18 + 0.55 * scene.glare) * (scene.enhanced - scene.gray).clip(0)
    target *= 1 - 0.3 * _compute_dimming(scene)

    body_level = _compute_masked_mean(grid, target, warm_mask, 1 / 24)
    # A figure that is darker than its background is first raised to that level, or the two contrasts would cancel.
    silhouette = (_compute_masked_mean(grid, target, 1 - warm_mask, 1 / 12) - body_level).clip(0)
    centered_thermal = scene.thermal - float(scene.thermal.mean()) * (1 - 0.25 * night_factor)
    warm_offset = silhouette + (1.55 + 0.8 * scene.sparsity) * scene.prominence + 0.08 * night_factor

    # Outside warm regions, the offset may raise the luminance only within the RGB gamut.
    gamut_limit = (rgb_to_gray(visible) + np.float32(8)) / (rgb_to_value(visible) + np.float32(8))
    max_warm_level = float(np.interp(max(scene.sparsity, 1 - night_factor), (0, 1), _MAX_WARM_LEVELS))
    max_luminance = np.minimum(0.9 * gamut_limit + warm_mask, max_warm_level)
    # Inside them, the headroom depends partly on the body's mean level, so that faces and clothing keep their contrast.
    base_level = target + 0.5 * warm_mask * (body_level - target)
    return {
        "visible_target": target,
        "thermal_offset": centered_thermal * (0.25 + 0.56 * night_factor) + warm_offset * warm_mask,
        # A warm lamp stays white, or it would be darker than its own glare.
        "white_weight": warm_mask
        * (1 - scene.saturated_mask)
        * (1.15 - max(0.6 * scene.sparsity, 0.75 * (1 - night_factor))),
        "headroom": (max_luminance - base_level).clip(0.02 + 0.08 * warm_mask),
    }


def _compute_flat_mask(scene: _Scene) -> np.ndarray:
    """Return a map in [0, 1] of the regions where the sum of the sources has its weakest coarse edges."""
    thermal = scene.thermal * math.exp(-scene.features.log_thermal_gain)
    smoothed = cv2.GaussianBlur(cv2.pyrDown(cv2.pyrDown(scene.gray + thermal)), (0, 0), 0.6)
    strength = cv2.GaussianBlur(cv2.magnitude(*np.gradient(smoothed)), (0, 0), 1.5)
    flat_mask = 1 / (1 + (strength / (float(np.quantile(strength[::4, ::4], 1 / 3)) + 1e-5)) ** 6)
    return cv2.resize(flat_mask, scene.gray.shape[::-1])


def _compute_edge_maps(scene: _Scene, is_denoised: bool) -> Targets:
    """Return the target gains and the per-pixel weights of both sources' edges."""
    grid = scene.grid
    night_factor = scene.night_factor
    illumination = grid.upsample_cells(compute_local_mean(grid.compute_cell_means(scene.gray), 1 / 32))
    median_illumination = float(np.median(illumination[::8, ::8]))
    dark_mask = (1.7 - illumination / (median_illumination + 0.04)).clip(0, 1)
    shadow_depth = (1.15 - illumination / (median_illumination + 0.01)).clip(0)
    shadow_slope, sparse_shadow_weight = (3.9, scene.sparsity) if is_denoised else (2.8, 0)
    # The fainter the thermal image, the more its outlines take precedence over the visible texture around them.
    warm_cells = np.minimum(2 * grid.compute_cell_means(scene.warm_mask), 1)
    outline_mask = scene.faintness * grid.upsample_cells(cv2.blur(cv2.dilate(warm_cells, np.ones((3, 3))), (3, 3)))
    return {
        "dark_mask": dark_mask,
        "outline_mask": outline_mask,
        # Faint bodies need more gain than hot ones, whose outlines are distinct already.
        "outline_gain": (1.8 - 2 * scene.thermal).clip(0.4) * (0.5 + 0.5 * night_factor),
        "visible_edge_gain": 1
        + night_factor * (0.62 + shadow_slope * shadow_depth) * (1 + 0.12 * sparse_shadow_weight),
        # Without a gain there is no amplified noise, and the faint detail in flat regions is real.
        "flat_mask": _compute_flat_mask(scene) * max(night_factor**2, scene.sparsity),
        "visible_edge_weight": (0.2 + 0.9 * dark_mask)
        * (1 + 0.1 * sparse_shadow_weight)
        * (1 - 0.85 * outline_mask)
        * (1 - night_factor * scene.glare / 2),
        "texture_weight": (1 - scene.warm_mask) * (0.1 + 0.9 * night_factor),
        "thermal_edge_weight": np.maximum(0.8 * outline_mask, 2 * scene.saturated_mask) + 0.5 * night_factor,
    }


def compute_term_scales(inputs: FastInputs) -> Targets:
    """Return the float32 scalars by which a pair's tone term and fidelity terms are multiplied."""
    features = AuxiliaryFeatures._make(inputs.auxiliary_features)
    return {
        # At its default weight, the tone term is too weak against the noise terms to follow `brightness`.
        "tone_scale": np.array(1 + 12 * abs(features.log_brightness), np.float32),
        # In daylight both sources are usable as they are.
        "fidelity_scale": np.array(2 - _compute_night_factor(features), np.float32),
    }


def compute_loss_maps(visible: np.ndarray, thermal: np.ndarray, inputs: FastInputs, is_denoised: bool) -> Targets:
    """Return the H x W maps of a pair, by name.

    Args:
        visible: H x W x 3 or H x W gray levels, before the gain.
        thermal: H x W uint8, before the stretch.
        inputs: the network's input for this pair.
        is_denoised: whether `visible` is denoised, so that its shadows can be given more contrast.
    """
    scene = _analyze_scene(visible, inputs)
    sources = {"visible": scene.gray, "infrared": thermal / np.float32(255), "warm_mask": scene.warm_mask}
    maps = sources | _compute_tone_maps(scene, visible) | _compute_edge_maps(scene, is_denoised)
    # Half precision halves the transfer from a data loading process, and its error is under 0.13 gray levels.
    return {name: torch.from_numpy(plane).half().numpy() for name, plane in maps.items()}


def build_inputs(
    visible: np.ndarray, thermal: np.ndarray, brightness: float, stretch: bool, denoised: np.ndarray
) -> FastInputs:
    """Return the blend network's input for `denoised`, at the gain of the uint8 `visible` image that it came from."""
    return build_fast_inputs(denoised, thermal, brightness, stretch, statistics=FrameStatistics(estimate_gain(visible)))


def _compute_targets(
    visible: np.ndarray, thermal: np.ndarray, brightness: float, stretch_thermal: bool, denoised: np.ndarray | None
) -> Targets:
    source = visible if denoised is None else denoised
    inputs = build_inputs(visible, thermal, brightness, stretch_thermal, source)
    loss_maps = compute_loss_maps(source, thermal, inputs, is_denoised=denoised is not None)
    return stack_planes(*inputs.planes) | loss_maps | compute_term_scales(inputs)


def compute_fast_targets(
    visible: np.ndarray, thermal: np.ndarray, options: Mapping[str, float], network: Any, stretch_thermal: bool
) -> Targets:
    """Return the fast model's targets. See `Objective.compute_targets`."""
    return _compute_targets(visible, thermal, options["brightness"], stretch_thermal, None)


def compute_quality_targets(
    visible: np.ndarray, thermal: np.ndarray, options: Mapping[str, float], network: Any, stretch_thermal: bool
) -> Targets:
    """Return the targets for the visible image after the denoiser of `network`."""
    denoised = denoise_source(network, visible, thermal, options["denoise"])
    return _compute_targets(visible, thermal, options["brightness"], stretch_thermal, denoised)
