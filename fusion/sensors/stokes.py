"""Linear Stokes parameters, from the intensities behind polarizers at three or more angles."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Self

import numpy as np

from fusion.buffers import allocate_array
from fusion.io.angle_names import STANDARD_ANGLES
from fusion.io.geotiff import Georeference
from fusion.io.writing import write_image
from fusion.ops.resize import resize_image

_COMPONENT_NAMES = ("s0", "s1", "s2", "dolp", "aolp")


def get_component_paths(directory: str | os.PathLike[str], name: str) -> dict[str, Path]:
    """Return the path that `Stokes.save` writes for each component: `directory/component/name.tif`."""
    return {component: Path(directory, component, f"{name}.tif") for component in _COMPONENT_NAMES}


def convert_to_intensity(pixels: np.ndarray) -> np.ndarray:
    """Return `pixels` as floats, with 0 for non-finite values and for fill values of magnitude 1e30 or more."""
    return np.where(np.abs(pixels) < 1e30, pixels, 0) if pixels.dtype.kind == "f" else pixels.astype(np.float32)


def build_measurement_matrix(angles: Sequence[float]) -> np.ndarray:
    """Return the N x 3 matrix that maps S0, S1 and S2 to the intensities behind polarizers at `angles`, in degrees."""
    doubled_angles = 2 * np.radians(np.mod(angles, 180))
    return np.stack([np.ones(len(angles)), np.cos(doubled_angles), np.sin(doubled_angles)], axis=1) / 2


@lru_cache
def _compute_fit_weights(angles: tuple[float, ...]) -> np.ndarray:
    """Return each image's weights in S0, S1 and S2, as N x 3 float32. Rounding makes the zeros exact."""
    return np.ascontiguousarray(np.linalg.pinv(build_measurement_matrix(angles)).T.round(12), np.float32)


@dataclass(frozen=True, eq=False)
class Stokes:
    """S0, S1 and S2 in the camera's own units: float32, H x W or H x W x 3 each.

    A polarizer at θ transmits (S0 + S1·cos 2θ + S2·sin 2θ) / 2.
    """

    s0: np.ndarray
    s1: np.ndarray
    s2: np.ndarray
    georeference: Georeference | None = None
    """The georeference of the input files, which `save` writes."""

    @classmethod
    def from_angles(cls, images: Sequence[np.ndarray], angles: Sequence[float] = STANDARD_ANGLES) -> Self:
        """Fit the Stokes values by least squares.

        Args:
            images: in linear light, all of one shape.
            angles: the polarizer angle of each image, in degrees. Three or more must differ modulo 180.
        """
        from fusion.sensors._stokes_kernels import add_angle

        parameters = allocate_array((3, *images[0].shape), np.float32)
        parameters.fill(0)
        for image, weights in zip(images, _compute_fit_weights(tuple(angles)), strict=True):
            intensity = convert_to_intensity(image).astype(np.float32, copy=False) if image.dtype.kind == "f" else image
            add_angle(intensity.ravel(), weights, parameters.reshape(3, -1))
        return cls(parameters[0], parameters[1], parameters[2])

    @property
    def dolp(self) -> np.ndarray:
        """√(S1² + S2²) / S0, on 0..1. It is 0 where S0 is not positive."""
        degree = np.divide(np.hypot(self.s1, self.s2), self.s0, out=np.zeros_like(self.s0), where=self.s0 > 0)
        return degree.clip(0, 1)

    @property
    def aolp(self) -> np.ndarray:
        """½ atan2(S2, S1), in radians on 0..π, in the same reference frame as the polarizer angles."""
        return np.arctan2(self.s2, self.s1) / 2 % np.float32(np.pi)

    def resize(self, height: int, width: int) -> "Stokes":
        """Return these values at `height` x `width`, without a georeference."""
        s0, s1, s2 = (resize_image(plane, height, width) for plane in (self.s0, self.s1, self.s2))
        return Stokes(s0, s1, s2)

    def save(self, folder: str | os.PathLike[str], name: str = "stokes") -> None:
        """Write S0, S1, S2, DoLP and AoLP as float32 TIFF files under the directory `folder`, such as `s0/name.tif`."""
        for component, path in get_component_paths(folder, name).items():
            write_image(path, getattr(self, component), georeference=self.georeference)
