"""Render angle images and mosaics of a bundled example, with a known DoLP and AoLP."""

import numpy as np

from fusion.registry import POLARIZATION
from tests.images import load_small_pair

S0, DOLP = load_small_pair(POLARIZATION, 256, 192, index=1)
LINEAR_S0 = (S0 / 255) ** 2.2
TRUE_DOLP = 0.1 + DOLP / 400
TRUE_AOLP = np.add.outer(np.arange(192) / 150, np.arange(256) / 100)
SENSOR_RESPONSE = np.array([0.55, 1, 0.65])
"""The raw R, G and B of a white surface."""


def render_angle(degrees, is_color=False):
    """Return the linear intensity behind a polarizer, on 0..1."""
    transmission = (1 + TRUE_DOLP * np.cos(2 * (np.radians(degrees) - TRUE_AOLP))) / 2
    return LINEAR_S0 * transmission[..., None] if is_color else LINEAR_S0[..., 1] * transmission


def render_angles(angles=(0, 45, 90, 135), is_color=False):
    return [(render_angle(angle, is_color) * 60000).round().astype(np.uint16) for angle in angles]


def render_mosaic(layout=(90, 45, 135, 0), bayer_pattern=None):
    rows, columns = np.indices(DOLP.shape)
    cell_channels = np.array(["RGB".index(color) for color in bayer_pattern or "GGGG"])
    channels = cell_channels[rows // 2 % 2 * 2 + columns // 2 % 2]
    return np.stack(render_angles(layout, is_color=True))[rows % 2 * 2 + columns % 2, rows, columns, channels]


def compute_aolp_error(stokes, crop=np.s_[:, :]):
    """Return the median error in degrees."""
    aolp = np.atleast_3d(stokes.aolp)
    errors = np.angle(np.exp(2j * (aolp[..., aolp.shape[2] // 2] - TRUE_AOLP[crop]))) / 2
    return np.degrees(np.median(np.abs(errors)))
