"""The per-pixel targets and masks that the polarization objective reads. Levels are in [0, 1]."""

from collections.abc import Mapping
from typing import Any

import cv2
import numpy as np

from fusion.models.fast.features import FastInputs
from fusion.objectives.objective import Targets, denoise_source, stack_planes
from fusion.ops.color import rgb_to_gray
from fusion.ops.grid import compute_local_mean
from fusion.tasks.polarization.preprocessing import AuxiliaryFeatures, build_fast_inputs

_FLAT_GRADIENT = 3 / 255
"""The gradient of S0, per pixel at half resolution, at which a region counts as half flat."""


def _blur_plane(plane: np.ndarray, sigma: float) -> np.ndarray:
    return cv2.GaussianBlur(plane, (0, 0), sigma)


def _compute_noise_masks(s0: np.ndarray, dolp: np.ndarray, strength: float) -> Targets:
    """Return two H x W masks for float32 planes in [0, 1]. Both fall to 0 with the denoising `strength`.

    `flat_mask` is where S0 has no strong coarse edges. `speckle_mask` is the confidence that DoLP's detail is noise:
    it has no dominant orientation, and S0 is flat and dark.
    """
    smoothed_s0 = _blur_plane(cv2.pyrDown(s0), 1)
    edge_energy = (_blur_plane(cv2.magnitude(*np.gradient(smoothed_s0)), 2) / _FLAT_GRADIENT) ** 2
    darkness = (2.2 - 4.5 * smoothed_s0).clip(0, 1)
    dy, dx = np.gradient(_blur_plane(cv2.pyrDown(dolp), 0.8))
    xx, yy, xy = (_blur_plane(product, 4) for product in (dx * dx, dy * dy, dx * dy))
    coherence = cv2.magnitude(xx - yy, 2 * xy) / (xx + yy + 2e-5)
    masks = {
        "flat_mask": 1 / (1 + edge_energy / 4),
        "speckle_mask": darkness * (2 - 3 * coherence).clip(0, 1) / (1 + edge_energy),
    }
    return {name: cv2.resize(min(strength, 1) * mask, s0.shape[::-1]) for name, mask in masks.items()}


def compute_loss_maps(measured_dolp: np.ndarray, inputs: FastInputs) -> Targets:
    """Return the H x W maps of a pair, by name. `measured_dolp` is uint8, before denoising."""
    grid = inputs.grid
    features = AuxiliaryFeatures._make(inputs.auxiliary_features)
    s0 = inputs.first / np.float32(255)
    dolp = inputs.second / np.float32(255)

    # The offset that is added to S0: a small fraction of DoLP, most of its local prominence, and a negative constant
    # that leaves headroom. It scales with the contrast of S0 relative to DoLP.
    dolp_cells = grid.compute_cell_means(dolp)
    prominence = (cv2.blur(dolp, (3, 3)) - grid.upsample_cells(compute_local_mean(dolp_cells, 1 / 6)) - 0.04).clip(0)
    contrast_ratio = float(np.clip(grid.compute_cell_means(s0).std() / (dolp_cells.std() + 0.01), 0.4, 1.05))
    dolp_offset = contrast_ratio * (0.18 * (dolp - features.background) + 0.62 * prominence) - 0.045
    return {
        "measured_dolp": measured_dolp / np.float32(255),
        "dolp_offset": dolp_offset,
        "polarized_mask": (5 * prominence).clip(0, 1),
        **_compute_noise_masks(s0, dolp, float(features.denoise)),
    }


def compute_fast_targets(s0: np.ndarray, dolp: np.ndarray, options: Mapping[str, float], network: Any) -> Targets:
    """Return the fast model's targets. See `Objective.compute_targets`."""
    inputs = build_fast_inputs(s0, dolp, options["denoise"])
    return stack_planes(*inputs.planes) | compute_loss_maps(dolp, inputs)


def compute_quality_targets(s0: np.ndarray, dolp: np.ndarray, options: Mapping[str, float], network: Any) -> Targets:
    """Return the targets for DoLP after the denoiser of `network`."""
    denoised = cv2.convertScaleAbs(denoise_source(network, dolp, rgb_to_gray(s0), options["denoise"]))
    inputs = build_fast_inputs(s0, denoised, options["denoise"], is_denoised=True)
    return stack_planes(*inputs.planes) | compute_loss_maps(dolp, inputs)
