"""Synthetic thermal scenes with known temperatures."""

import cv2
import numpy as np

from fusion.io.decoded import CELSIUS, DecodedImage
from tests.io.radiometric_files import build_flir_jpeg, convert_to_counts

SPOT_X, SPOT_Y = 50, 40


def create_wall(background=38.0, spot=85.0, shape=(120, 160), seed=0):
    """Return float32 °C: a noisy wall with a gradient of 1 °C, and a 10 x 10 spot unless `spot` is None."""
    celsius = background + np.linspace(-0.5, 0.5, shape[1]) + np.random.default_rng(seed).normal(0, 0.1, shape)
    if spot is not None:
        celsius[SPOT_Y - 5 : SPOT_Y + 5, SPOT_X - 5 : SPOT_X + 5] = spot - 1
        celsius[SPOT_Y, SPOT_X] = spot
    return celsius.astype(np.float32)


def create_visible(shape=(240, 320), level=110):
    """Return a uniform, slightly colored visible image."""
    return np.full((*shape, 3), (level, level, level + 10), np.uint8)


def wrap_values(values, unit=CELSIUS):
    """Return `values` as a decoded file that states their `unit`."""
    return DecodedImage(np.ascontiguousarray(values), name="wall", unit=unit)


def write_flir_file(path, celsius, visible=None):
    """Write a FLIR radiometric JPEG, and return `path`."""
    rendering = cv2.applyColorMap(cv2.normalize(celsius, None, 0, 255, cv2.NORM_MINMAX, cv2.CV_8U), cv2.COLORMAP_JET)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(build_flir_jpeg(convert_to_counts(celsius.astype(float)), rendering, visible))
    return path
