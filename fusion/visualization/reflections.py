"""Views that separate reflections by their polarization: diffuse, specular and a virtual polarizer.

All have the exposure and white balance of the S0 view, so diffuse and specular sum to S0 in linear light.
"""

import math
from dataclasses import dataclass, replace
from typing import Self

import cv2
import numpy as np

from fusion.buffers import allocate_like
from fusion.ops.color import rgb_to_gray
from fusion.ops.exposure import GAMMA, rescale_to_uint8
from fusion.ops.grid import Grid
from fusion.ops.jit import EPSILON
from fusion.sensors._stokes_kernels import mix_stokes
from fusion.sensors.capture import Capture
from fusion.sensors.normalization import SensorLevels
from fusion.sensors.stokes import Stokes
from fusion.sensors.white_balance import tile_gains


def _smooth_chroma(image: np.ndarray, window_size: int) -> np.ndarray:
    """Return uint8 RGB `image` with its own luma, and with the hue and saturation of a window around each pixel."""
    mean_color = cv2.stackBlur(image, (window_size, window_size))
    luma_ratio = cv2.divide(rgb_to_gray(image), cv2.max(rgb_to_gray(mean_color), 1), dtype=cv2.CV_32F)
    return cv2.merge([cv2.multiply(channel, luma_ratio, dtype=cv2.CV_8U) for channel in cv2.split(mean_color)])


@dataclass(frozen=True, eq=False)
class ReflectionRenderer:
    """Renders `stokes` with the `levels` of S0. Each view is uint8, in the shape of `stokes.s0`."""

    stokes: Stokes
    levels: SensorLevels
    color_artifact_radius: float
    """The distance in pixels within which the channels' errors in S1 and S2 average out; 0 if they have none."""

    @classmethod
    def from_capture(cls, capture: Capture, levels: SensorLevels, height: int, width: int) -> Self:
        """Compute the Stokes values of `capture` at `height` x `width`."""
        radius = capture.color_artifact_radius * height / len(capture.frames[0])
        return cls(capture.compute_stokes(height, width), levels, radius)

    def resize(self, height: int, width: int) -> Self:
        """Return a renderer of views at `height` x `width`."""
        radius = self.color_artifact_radius * height / len(self.stokes.s0)
        return replace(self, stokes=self.stokes.resize(height, width), color_artifact_radius=radius)

    def _render_weighted_sum(self, s0: float = 0, s1: float = 0, s2: float = 0, polarized: float = 0) -> np.ndarray:
        """Return the display-encoded sum of S0, S1, S2 and √(S1² + S2²), with these weights."""
        planes = [plane.reshape(len(plane), -1) for plane in (self.stokes.s0, self.stokes.s1, self.stokes.s2)]
        weights = np.array([s0, s1, s2, polarized], np.float32)
        white_point = np.float32(max(self.levels.white_point or 1, EPSILON))
        scales = tile_gains(self.levels.white_balance, self.stokes.s0) / white_point
        image = allocate_like(planes[0], np.uint8)

        def render_strip(rows: slice) -> None:
            linear = allocate_like(image[rows], np.float32)
            mix_stokes(*(plane[rows] for plane in planes), weights, scales, linear)
            image[rows] = rescale_to_uint8(linear, 0, 1, GAMMA)

        Grid(len(image), image.shape[1], 1).run_on_strips(render_strip)
        return image.reshape(self.stokes.s0.shape)

    def render_diffuse(self) -> np.ndarray:
        """Return the unpolarized light, S0 - √(S1² + S2²): a polarizer that is crossed at every pixel."""
        return self._render_weighted_sum(s0=1, polarized=-1)

    def render_specular(self) -> np.ndarray:
        """Return the polarized light, √(S1² + S2²). Unlike in the other views, no S0 masks its color artifacts."""
        image = self._render_weighted_sum(polarized=1)
        radius = min(round(self.color_artifact_radius), min(image.shape[:2]) // 2 - 1)
        return _smooth_chroma(image, 2 * radius + 1) if radius else image

    def render_polarizer(self, degrees: float) -> np.ndarray:
        """Return twice the light behind a polarizer at `degrees`, so that unpolarized light keeps its brightness."""
        doubled_angle = 2 * math.radians(degrees)
        return self._render_weighted_sum(s0=1, s1=math.cos(doubled_angle), s2=math.sin(doubled_angle))
