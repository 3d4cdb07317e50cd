"""Ray tracing at 8-14 µm, where every surface both emits and reflects."""

from collections.abc import Callable
from typing import Any

import drjit as dr
import mitsuba as mi
import numpy as np

from .meshes import Array
from .scene import PluginDict, Scene, build_mitsuba_mesh, make_bitmap_texture
from .textures import generate_fractal_noise, get_texture

# In °C.
_ZENITH_TEMPERATURE = -14.0
_HORIZON_TEMPERATURE = 5.0
_AIR_TEMPERATURE = 9.0
_EXTINCTION_COEFFICIENT = 0.004  # per meter of air
_MAX_BOUNCES = 3


def _compute_band_radiance(temperature: Any) -> Any:
    """Return the blackbody radiance over 8-14 µm in W/(m² sr) at `temperature` in °C, by the midpoint rule."""
    return sum(
        1.191e8 / wavelength**5 / (dr.exp(14388 / wavelength / (temperature + 273.15)) - 1)
        for wavelength in np.arange(8.5, 14).tolist()
    )


def compute_apparent_temperature(radiance: Array) -> Array:
    """Return the temperature in °C, from -50 to 250, of a blackbody with each band `radiance`."""
    temperatures = np.linspace(-50, 250, 3001)
    return np.interp(radiance, [_compute_band_radiance(value) for value in temperatures.tolist()], temperatures)


def load_scene(scene: Scene, width: int) -> Any:
    """Return a Mitsuba scene with temperature, emissivity and roughness as a vertex attribute.

    The diffuse reflectance encodes a temperature offset, which is zero at 0.5.
    """
    mi.set_variant("llvm_ad_rgb")
    mitsuba_scene: PluginDict = {"type": "scene", "camera": scene.build_camera(width)}
    for index, parts in enumerate(scene.group_parts(lambda material: material.texture)):
        bsdf: PluginDict = {"type": "diffuse"}
        if name := parts[0].material.texture:
            # Texels of low albedo absorbed more sunlight by day; the noise models evaporative cooling.
            bsdf["reflectance"] = make_bitmap_texture(
                0.5 + 0.2 * (1 - get_texture(name)[1].mean(2)) + 0.025 * generate_fractal_noise(index, 1.7)
            )
        attributes = [
            np.c_[np.broadcast_arrays(part.temperature, part.material.emissivity, part.material.roughness)]
            for part in parts
        ]
        mitsuba_scene[f"part{index}"] = build_mitsuba_mesh(
            parts, {"bsdf": bsdf}, "vertex_thermal", np.concatenate(attributes)
        )
    return mi.load_dict(mitsuba_scene, optimize=False)


def render_thermal_radiance(scene: Scene, width: int, samples_per_pixel: int) -> Array:
    """Return the H x W band radiance in W/(m² sr), registered with the visible image.

    Args:
        scene: the scene to render.
        width: the image width W in pixels; H is 3/4 of it.
        samples_per_pixel: the number of light paths per pixel.
    """
    mitsuba_scene = load_scene(scene, width)
    height = width * 3 // 4
    sampler = mi.load_dict({"type": "independent"})
    sampler.seed(1, width * height * samples_per_pixel)
    pixel_index = dr.arange(mi.UInt32, width * height * samples_per_pixel) // samples_per_pixel
    position = (mi.Point2f(pixel_index % width, pixel_index // width) + sampler.next_2d()) / mi.Point2f(width, height)
    ray, _ = mitsuba_scene.sensors()[0].sample_ray(0, 0, position, mi.Point2f(0.5))
    radiance = trace_thermal_radiance(mitsuba_scene.ray_intersect, ray, sampler)
    return np.array(radiance).reshape(height, width, samples_per_pixel).mean(2)


def trace_thermal_radiance(intersect: Callable[[Any, Any], Any], ray: Any, sampler: Any) -> Any:
    """Return the band radiance along each `ray`. `intersect(ray, active)` may return hits on translated meshes."""
    radiance = mi.Float(0)
    throughput = mi.Float(1)
    active = mi.Bool(True)
    air_radiance = _compute_band_radiance(mi.Float(_AIR_TEMPERATURE))
    for _ in range(_MAX_BOUNCES):
        hit = intersect(ray, active)
        active = active & hit.is_valid()
        sky_radiance = _compute_band_radiance(
            dr.lerp(_HORIZON_TEMPERATURE, _ZENITH_TEMPERATURE, dr.sqrt(dr.abs(ray.d.y)))
        )
        temperature, emissivity, roughness = hit.shape.eval_attribute_3("vertex_thermal", hit, active)
        temperature += 14 * (hit.bsdf().eval_diffuse_reflectance(hit, active).x - 0.5)
        hit.p = ray(hit.t)
        normal = dr.mulsign(hit.sh_frame.n, hit.wi.z)
        emissivity *= 1 - (1 - roughness) ** 6 * (1 - dr.abs(hit.wi.z)) ** 5  # Schlick's Fresnel term
        transmittance = dr.exp(-_EXTINCTION_COEFFICIENT * hit.t)
        surface_radiance = dr.lerp(air_radiance, emissivity * _compute_band_radiance(temperature), transmittance)
        radiance += throughput * dr.select(active, surface_radiance, sky_radiance)
        throughput = dr.select(active, throughput * transmittance * (1 - emissivity), 0)
        diffuse = mi.Frame3f(normal).to_world(mi.warp.square_to_cosine_hemisphere(sampler.next_2d()))
        ray = hit.spawn_ray(dr.normalize(dr.lerp(mi.reflect(-ray.d, normal), diffuse, roughness)))
    radiance += throughput * air_radiance
    return dr.select(dr.isfinite(radiance), radiance, air_radiance)  # Degenerate triangles give NaN.
