"""Random objects on a floor. An object's class is its material, which is independent of its shape and position."""

import numpy as np

from ..materials import Material, SurfaceType
from ..meshes import (
    Array,
    Mesh,
    Vector3,
    make_box,
    make_ellipsoid,
    make_rectangle,
    make_rounded_box,
    make_tube,
    revolve_profile,
)
from ..scene import Scene

_OBJECT_SURFACES: dict[str, SurfaceType] = {"glass": "glass", "metal": "metal", "glossy": "glossy", "matte": "diffuse"}
CLASS_NAMES = "background", *_OBJECT_SURFACES
_MATERIALS_PER_CLASS = 2
_TEXTURES = "limewash", "limewash", "plaster", "worn", "wood", "asphalt", "brick", "stone", "cobblestone", "paving"


def _sample_log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def _make_gray(level: float) -> Vector3:
    return level, level, level


def _convert_to_vector(azimuth: float, elevation: float, length: float = 1) -> Vector3:
    """Return the vector at `azimuth` degrees from +z toward +x, and `elevation` degrees above the floor."""
    azimuth, elevation = np.radians([azimuth, elevation])
    radius = length * np.cos(elevation)
    return radius * np.sin(azimuth), length * np.sin(elevation), radius * np.cos(azimuth)


def _sample_material(rng: np.random.Generator, surface_type: SurfaceType, max_roughness: float = 0.3) -> Material:
    if surface_type == "glass":
        return Material(_make_gray(rng.uniform(0.75, 1)), "glass")
    reflectance = _sample_log_uniform(rng, 0.25 if surface_type == "metal" else 0.03, 0.85)
    roughness = _sample_log_uniform(rng, 0.03, max_roughness)
    return Material(_make_gray(reflectance), surface_type, roughness, str(rng.choice(_TEXTURES)))


def _sample_shape(rng: np.random.Generator) -> Mesh:
    """Return a closed mesh that is about 1 m across, in any position."""
    x, y, z = rng.uniform(0.25, 0.5, 3)
    heights = np.linspace(0, rng.uniform(0.6, 1.5), rng.integers(3, 7))
    outline = np.c_[rng.uniform(0.1, 0.42, len(heights)), heights]
    match rng.integers(7):
        case 0:
            return make_ellipsoid(0, (x, y, z), 40).transform(rotation=(rng.uniform(0, 90), 0, 0))
        case 1:
            return make_rounded_box((-x, x), (0, 2 * y), (-z, z), rng.uniform(0.01, 0.15)).transform(scale=0.85)
        case 2:  # A plate that stands on its edge.
            plate = make_rounded_box((-x, x), (0, 2.8 * y), (-0.04, 0.04), 0.02)
            return plate.transform(rotation=(rng.uniform(0, 35), 0, 0))
        case 3:  # A solid of revolution.
            return revolve_profile([(0, 0), *outline, (0, heights[-1] + 0.03)])
        case 4:  # A hollow vessel.
            return revolve_profile([(0, 0), *outline, *(outline[:0:-1] - (0.03, 0)), (0, 0.06)])
        case 5:  # A cylinder or a truncated cone, upright or on its side.
            profile = [(0, 0), (0.7 * x, 0), (0.7 * x, 0.01), (0.6 * z, 2 * y), (0.6 * z - 0.01, 2 * y), (0, 2 * y)]
            return revolve_profile(profile).transform(rotation=(rng.choice([0, 90]), 0, 0))
        case _:  # A ring.
            angle = np.linspace(0, 2 * np.pi, 49)
            ring = make_tube(0.8 * x * np.c_[np.cos(angle), np.sin(angle), 0 * angle], 0.32 * y, 20)
            return ring.transform(rotation=(rng.uniform(0, 90), 0, 0))


def _sample_objects(rng: np.random.Generator) -> list[Mesh]:
    """Return up to 9 meshes that rest on the floor, and whose bounding circles are disjoint."""
    meshes: list[Mesh] = []
    circles: list[tuple[Array, float]] = []
    for _ in range(rng.integers(4, 10)):
        mesh = _sample_shape(rng).transform(rotation=(0, rng.uniform(0, 360), 0), scale=rng.uniform(0.7, 1.4))
        radius = np.linalg.norm(mesh.vertices[:, ::2], axis=1).max()
        for center in rng.uniform(-1.5, 1.5, (30, 2)):
            if all(np.linalg.norm(center - other) > radius + other_radius for other, other_radius in circles):
                circles.append((center, radius))
                meshes.append(mesh.transform((center[0], 0.002 - mesh.vertices[:, 1].min(), center[1])))
                break
    return meshes


def build_scene(rng: np.random.Generator) -> tuple[Scene, dict[Material, int]]:
    """Return a gray scene, and the index in `CLASS_NAMES` of each material of its objects."""
    class_indices = {
        _sample_material(rng, surface_type): CLASS_NAMES.index(name)
        for name, surface_type in _OBJECT_SURFACES.items()
        for _ in range(_MATERIALS_PER_CLASS)
    }
    materials = list(class_indices)
    backgrounds = [_sample_material(rng, "glossy", 0.6), *(_sample_material(rng, "diffuse") for _ in range(2))]
    # Every material is also on a mesh under the floor, so that all scenes use the same compiled kernels.
    parts = [material(make_rectangle((0, 1), (-2, -1), 0)) for material in materials + backgrounds]
    parts += [materials[rng.integers(len(materials))](mesh) for mesh in _sample_objects(rng)]

    floor_index, wall_index = rng.choice(len(backgrounds), 2, replace=False, p=(0.5, 0.25, 0.25))
    parts.append(backgrounds[floor_index](make_box((-30, 30), (-0.1, 0), (-30, 30))))
    wall = make_box((-12, 12), (0, rng.uniform(1.5, 5)), (-0.2, 0)).transform((0, 0, -rng.uniform(2.4, 4)))
    parts.append(backgrounds[wall_index](wall.transform(rotation=(0, rng.uniform(-35, 35), 0))))

    # A canopy above the camera's view shades none, part or all of the objects from the sun.
    sun_position = np.array(_convert_to_vector(rng.uniform(-150, 150), rng.uniform(30, 75)))
    half_size = rng.uniform(0.5, 3.5)
    canopy = make_box((-half_size, half_size), (0, 0.05), (-half_size, half_size))
    canopy_position = 6 * sun_position / sun_position[1] + rng.uniform(-2.5, 2.5, 3) * (1, 0, 1)
    parts.append(backgrounds[-1](canopy.transform(rotation=(0, rng.uniform(0, 90), 0)).transform(canopy_position)))

    azimuth, elevation = rng.uniform(-110, 110), rng.uniform(25, 60)
    lamp = make_rectangle((-1.5, 1.5), (-1, 1), 0).transform(rotation=(elevation, azimuth + 180, 0))
    light = Material(_make_gray(_sample_log_uniform(rng, 2, 40)), "light")
    parts.append(light(lamp.transform(_convert_to_vector(azimuth, elevation, 7.5))))

    distance = rng.uniform(4, 6.5)
    sky_radiance = _sample_log_uniform(rng, 0.2, 2.5)
    scene = Scene(
        parts,
        camera_position=_convert_to_vector(rng.uniform(-30, 30), rng.uniform(12, 45), distance),
        camera_target=(rng.uniform(-0.4, 0.4), 0.35, rng.uniform(-0.3, 0.3)),
        fov=np.degrees(2 * np.arctan(rng.uniform(1.5, 2.2) / distance)),
        zenith_radiance=_make_gray(sky_radiance),
        horizon_radiance=_make_gray(sky_radiance * rng.uniform(0.3, 1.5)),
        sun_direction=tuple(-sun_position),
        camera_up=(rng.uniform(-0.08, 0.08), 1, 0),
        max_bounces=8,
    )
    return scene, class_indices
