"""Surface materials, for the visible band and the thermal band."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from .meshes import Array, Mesh, Vector3

# "light" is an emitter that light sampling selects, and "emissive" is one that it does not.
# "thermal_only" is omitted from the visible band.
SurfaceType = Literal["diffuse", "glossy", "metal", "glass", "light", "emissive", "thermal_only"]


@dataclass(frozen=True)
class Part:
    """A mesh with its material, N x 3 linear RGB vertex colors and N vertex temperatures in °C."""

    mesh: Mesh
    material: "Material"
    colors: Array
    temperature: Array


@dataclass(frozen=True)
class Material:
    """The optical and thermal properties of a surface.

    Attributes:
        color: linear RGB reflectance, or radiance for an emitter.
        surface_type: selects the BSDF or the emitter.
        roughness: the GGX alpha, in [0, 1].
        texture: a name that `get_texture` accepts, or an empty string for none.
        temperature: in °C.
        emissivity: at 8-14 µm and normal incidence, in [0, 1].
        sampling_weight: the relative probability with which a light is sampled.
    """

    color: Vector3
    surface_type: SurfaceType = "diffuse"
    roughness: float = 0.7
    texture: str = ""
    temperature: float = 10
    emissivity: float = 0.93
    sampling_weight: float = 1

    def __call__(self, mesh: Mesh, tint: ArrayLike = 1, temperature_offset: ArrayLike = 0) -> Part:
        """Return a part that assigns this material to `mesh`.

        Args:
            mesh: a mesh with N vertices.
            tint: a multiplier on `color`; broadcasts to N x 3.
            temperature_offset: added to `temperature`; broadcasts to N.
        """
        ones = np.ones(len(mesh.vertices))
        colors = np.outer(ones, self.color) * np.asarray(tint)
        return Part(mesh, self, colors, ones * self.temperature + np.asarray(temperature_offset))


def transform_parts(parts: Iterable[Part], position: Vector3, heading: float = 0, scale: float = 1) -> list[Part]:
    """Return `parts` scaled by `scale`, rotated by `heading` degrees about y, and translated by `position`."""
    return [replace(part, mesh=part.mesh.transform(position, (0, heading, 0), scale)) for part in parts]


IRON = Material((0.025, 0.03, 0.03), "glossy", 0.25, temperature=8.5)
CHROME = Material((0.42, 0.42, 0.44), "metal", 0.12, emissivity=0.35)
WINDOW_GLASS = Material((0.012, 0.016, 0.02), "glossy", 0.002, temperature=12, emissivity=0.84)
WHITE_PAINT = Material((0.62, 0.61, 0.57))
WOOD = Material((0.28, 0.15, 0.07), temperature=9)
