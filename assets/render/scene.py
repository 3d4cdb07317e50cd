"""The scene description, and its conversion to Mitsuba objects."""

from collections import defaultdict
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any

import mitsuba as mi
import numpy as np

from .materials import Material, Part
from .meshes import Array, Vector3, merge_meshes
from .textures import get_texture

PluginDict = dict[str, Any]


@dataclass(frozen=True)
class Scene:
    """Geometry, camera and environment lighting.

    Attributes:
        parts: the meshes with their materials.
        camera_position: in meters.
        camera_target: the point at the image center.
        fov: the horizontal field of view, in degrees.
        zenith_radiance: linear RGB; zeros for no sky.
        horizon_radiance: linear RGB.
        sun_direction: the direction in which sunlight travels; zeros for no sun.
        camera_up: the direction that is up in the image.
        max_bounces: of a light path in the visible band.
        exposure: a multiplier on the radiance; for night scenes only, like the next two.
        glare_fraction: the fraction of light that the lens scatters by small angles.
        veiling_glare_fraction: the fraction that it scatters by large angles.
    """

    parts: list[Part]
    camera_position: Vector3
    camera_target: Vector3
    fov: float
    zenith_radiance: Vector3 = (0, 0, 0)
    horizon_radiance: Vector3 = (0, 0, 0)
    sun_direction: Vector3 = (0, 0, 0)
    camera_up: Vector3 = (0, 1, 0)
    max_bounces: int = 3
    exposure: float = 1
    glare_fraction: float = 0
    veiling_glare_fraction: float = 0

    def build_camera(self, width: int) -> PluginDict:
        """Return the 4:3 pinhole camera of all bands, for an image `width` pixels wide."""
        film = {"type": "hdrfilm", "width": width, "height": width * 3 // 4, "rfilter": {"type": "box"}}
        film["pixel_format"] = "luminance" if mi.is_monochromatic else "rgb"
        pose = mi.ScalarTransform4f().look_at(self.camera_position, self.camera_target, self.camera_up)
        return {
            "type": "perspective",
            "fov": self.fov,
            "to_world": pose,
            "film": film,
            "sampler": {"type": "multijitter"},
        }

    def group_parts(self, key: Callable[[Material], Hashable]) -> list[list[Part]]:
        """Group the parts by `key(material)`, because a few large meshes trace much faster than many small ones."""
        groups = defaultdict(list)
        for part in self.parts:
            groups[key(part.material)].append(part)
        return list(groups.values())


def make_bitmap_texture(pixels: Array) -> PluginDict:
    """Return a Mitsuba texture of the linear values `pixels`, H x W or H x W x 3."""
    return {"type": "bitmap", "bitmap": mi.Bitmap(np.ascontiguousarray(pixels, np.float32)), "raw": True}


def build_mitsuba_mesh(parts: list[Part], plugins: PluginDict, attribute: str, values: Array) -> Any:
    """Return one `mitsuba.Mesh` of all `parts`, with box-mapped texture coordinates.

    Args:
        parts: parts that share one texture, with N vertices in total.
        plugins: the mesh's BSDF or emitter, by property name.
        attribute: the name of a vertex attribute to add.
        values: that attribute's N x 3 values.
    """
    mesh = merge_meshes([part.mesh for part in parts])
    properties = mi.Properties()
    for name, plugin in plugins.items():
        properties[name] = mi.load_dict(plugin)
    buffers = {"vertex_positions": mesh.vertices, "vertex_normals": mesh.normals}
    if name := parts[0].material.texture:
        axes = np.array([(2, 1), (0, 2), (0, 1)])[abs(mesh.normals).argmax(1)]
        buffers["vertex_texcoords"] = np.take_along_axis(mesh.vertices, axes, 1) / get_texture(name)[0]
    mitsuba_mesh: Any = mi.Mesh("", len(mesh.vertices), len(mesh.faces), properties, True, bool(name))
    parameters = mi.traverse(mitsuba_mesh)
    parameters["faces"] = mesh.faces.astype(np.uint32).ravel()
    for name, buffer in buffers.items():
        parameters[name] = buffer.astype(np.float32).ravel()
    parameters.update()
    # Updating vertex_positions makes Mitsuba recompute vertex_normals, so set them again.
    parameters["vertex_normals"] = mesh.normals.astype(np.float32).ravel()
    parameters.update()
    mitsuba_mesh.add_attribute(attribute, 3, values.astype(np.float32).ravel())
    return mitsuba_mesh
