"""Path tracing in the visible band: RGB radiance and linear polarization."""

from collections.abc import Hashable
from dataclasses import replace
from typing import Any

import drjit as dr
import mitsuba as mi
import numpy as np
from scipy.ndimage import maximum_filter

from .denoise import denoise_image
from .materials import Material
from .meshes import Array, make_rectangle
from .scene import PluginDict, Scene, build_mitsuba_mesh, make_bitmap_texture
from .textures import get_texture

_LUMINANCE_COEFFICIENTS = (0.2126, 0.7152, 0.0722)
_MAX_RADIANCE = 8.0
_SUN_IRRADIANCE = (13.0, 11.5, 9.0)


def _get_shader_key(material: Material) -> Hashable:
    """Return a key that is equal for materials that differ only in per-vertex attributes."""
    is_color_in_shader = material.texture or material.surface_type in ("light", "glass", "glossy")
    roughness = material.roughness if material.surface_type in ("glossy", "metal") else 0
    return (
        material.surface_type,
        roughness,
        material.texture,
        material.sampling_weight,
        material.color if is_color_in_shader else None,
    )


def _build_material_plugins(material: Material, is_polarized: bool) -> PluginDict:
    rgb = {"type": "rgb", "value": material.color}
    color: PluginDict = {"type": "mesh_attribute", "name": "vertex_color"}
    if material.texture:
        color = make_bitmap_texture(np.minimum(get_texture(material.texture)[1] * material.color, 0.95))
    microfacet = {"distribution": "ggx", "alpha": material.roughness}
    match material.surface_type:
        case "light":
            return {"emitter": {"type": "area", "radiance": rgb, "sampling_weight": material.sampling_weight}}
        case "emissive":
            return {"emitter": {"type": "area", "radiance": color, "sampling_weight": 0.0}}
        case "glass":
            return {"bsdf": {"type": "dielectric", "specular_transmittance": rgb}}
        case "metal":
            bsdf = {"type": "roughconductor", "eta": 1.5, "k": 6.0, "specular_reflectance": color, **microfacet}
        case "glossy" if is_polarized:
            # pplastic is the only coated BSDF that polarizes, and it cannot read vertex colors.
            bsdf = {"type": "pplastic", "diffuse_reflectance": color if material.texture else rgb, **microfacet}
        case "glossy":
            bsdf = {"type": "principled", "base_color": color, "roughness": material.roughness**0.5}
            if material.texture == "asphalt":
                # Darker texels model wet asphalt, which has a lower roughness.
                dryness = get_texture("asphalt")[1].mean(2) ** 1.3
                bsdf |= {
                    "roughness": make_bitmap_texture(np.clip(material.roughness**0.5 * dryness, 0.2, 1)),
                    "specular": 0.25,
                }
        case _:
            bsdf = {"type": "diffuse", "reflectance": color}
    return {"bsdf": {"type": "twosided", "bsdf": bsdf}}


def load_scene(scene: Scene, width: int, is_polarized: bool) -> Any:
    """Select the RGB or the polarized variant, and return the `mitsuba.Scene` for images `width` pixels wide."""
    mi.set_variant("llvm_ad_mono_polarized" if is_polarized else "llvm_ad_rgb")
    mitsuba_scene: PluginDict = {"type": "scene", "camera": scene.build_camera(width)}
    if any(scene.zenith_radiance):
        horizon_weight = np.minimum(np.linspace(0, 2, 32), 1)[:, None, None] ** 4 * np.ones((1, 64, 1))
        sky = (horizon_weight * scene.horizon_radiance + (1 - horizon_weight) * scene.zenith_radiance).astype(
            np.float32
        )
        mitsuba_scene["sky"] = {"type": "envmap", "bitmap": mi.Bitmap(sky)}
    if any(scene.sun_direction):
        mitsuba_scene["sun"] = {
            "type": "directional",
            "direction": scene.sun_direction,
            "irradiance": {"type": "rgb", "value": _SUN_IRRADIANCE},
        }
    for index, parts in enumerate(scene.group_parts(_get_shader_key)):
        if parts[0].material.surface_type != "thermal_only":
            colors = np.concatenate([part.colors for part in parts])
            mitsuba_scene[f"part{index}"] = build_mitsuba_mesh(
                parts, _build_material_plugins(parts[0].material, is_polarized), "vertex_color", colors
            )
    return mi.load_dict(mitsuba_scene, optimize=False)


def _render_scene(mitsuba_scene: Any, integrator: PluginDict, samples_per_pixel: int) -> Array:
    return np.nan_to_num(np.array(mi.render(mitsuba_scene, integrator=mi.load_dict(integrator), spp=samples_per_pixel)))


def _render_auxiliary_features(mitsuba_scene: Any, samples_per_pixel: int) -> Array:
    integrator = {"type": "aov", "aovs": "albedo:albedo,normal:sh_normal"}
    return _render_scene(mitsuba_scene, integrator, min(samples_per_pixel, 16))[..., -6:]


def _render_stokes(mitsuba_scene: Any, max_bounces: int, samples_per_pixel: int) -> Array:
    """Return noisy S0 to S3 of the luminance, H x W x 4, of a polarized result of `load_scene`."""
    path_integrator = {"type": "path", "max_depth": max_bounces + 1}
    return _render_scene(mitsuba_scene, {"type": "stokes", "path": path_integrator}, samples_per_pixel)[..., -12::3]


def render_radiance(scene: Scene, width: int, samples_per_pixel: int) -> tuple[Array, Array]:
    """Return denoised linear RGB (H x W x 3), and the denoiser's albedo and normals (H x W x 6).

    Args:
        scene: the scene to render.
        width: the image width W in pixels; H is 3/4 of it.
        samples_per_pixel: the number of light paths per pixel.
    """
    mitsuba_scene = load_scene(scene, width, is_polarized=False)
    noisy = _render_scene(mitsuba_scene, {"type": "path", "max_depth": scene.max_bounces + 1}, samples_per_pixel)
    auxiliary_features = _render_auxiliary_features(mitsuba_scene, samples_per_pixel)
    emission = _render_scene(mitsuba_scene, {"type": "path", "max_depth": 1}, min(samples_per_pixel, 16))
    return denoise_radiance(noisy, emission, auxiliary_features), auxiliary_features


def denoise_radiance(noisy: Array, emission: Array, auxiliary_features: Array) -> Array:
    """Return the denoised RGB radiance. `emission` is the part of `noisy` that comes directly from emitters."""
    # Emitters are thousands of times brighter than other surfaces and cause ringing, so they bypass the denoiser.
    # Other pixels above _MAX_RADIANCE are fireflies from caustics, and are clamped.
    emitter_mask = maximum_filter(emission, 3) > _MAX_RADIANCE
    clamped = noisy * _MAX_RADIANCE / np.maximum(noisy.max(2, keepdims=True), _MAX_RADIANCE)
    return denoise_image(clamped, auxiliary_features) + emitter_mask * (noisy - clamped)


def render_normalized_stokes(scene: Scene, width: int, samples_per_pixel: int, auxiliary_features: Array) -> Array:
    """Return denoised S1/S0 and S2/S0 of the luminance, H x W x 2.

    Args:
        scene: the scene to render.
        width: the image width W in pixels; H is 3/4 of it.
        samples_per_pixel: the number of light paths per pixel.
        auxiliary_features: the albedo and normals from `render_radiance`.
    """
    stokes = _render_stokes(load_scene(scene, width, is_polarized=True), scene.max_bounces, samples_per_pixel)
    return denoise_stokes(stokes, auxiliary_features)


def denoise_stokes(stokes: Array, auxiliary_features: Array) -> Array:
    """Return S1/S0 and S2/S0, H x W x 2, given noisy S0, S1 and S2 in the first channels of `stokes`."""
    gray = np.dstack([auxiliary_features[..., :3] @ _LUMINANCE_COEFFICIENTS] * 3 + [auxiliary_features[..., 3:]])
    ratios = []
    for axis in (1, 2):
        # The denoiser expects nonnegative radiance, so its inputs are the images behind two orthogonal polarizers.
        pair = (np.maximum(stokes[..., [0] * 3] + sign * stokes[..., [axis] * 3], 0) for sign in (1, -1))
        parallel, perpendicular = (denoise_image(image, gray).mean(2) for image in pair)
        ratios.append((parallel - perpendicular) / np.maximum(parallel + perpendicular, 1e-6))
    return np.dstack(ratios)


def render_gray_stokes(mitsuba_scene: Any, max_bounces: int, samples_per_pixel: int) -> tuple[Array, Array]:
    """Return denoised S0 (H x W x 1), and S1/S0 and S2/S0 (H x W x 2), of a polarized result of `load_scene`."""
    stokes = _render_stokes(mitsuba_scene, max_bounces, samples_per_pixel)
    auxiliary_features = _render_auxiliary_features(mitsuba_scene, samples_per_pixel)
    s0 = denoise_image(stokes[..., [0] * 3], auxiliary_features).mean(2, keepdims=True)
    return s0, denoise_stokes(stokes, auxiliary_features)


def render_material_masks(scene: Scene, mitsuba_scene: Any) -> dict[Material, Array]:
    """Return the H x W mask of each shader's first material: where it is the first surface at the pixel center."""
    camera = mitsuba_scene.sensors()[0]
    width, height = camera.film().size()
    y, x = np.mgrid[:height, :width].reshape(2, -1) + 0.5
    rays, _ = camera.sample_ray(0, 0, mi.Point2f(x / width, y / height), mi.Point2f(0))
    hit_shapes = mitsuba_scene.ray_intersect_preliminary(rays).shape
    dr.eval(hit_shapes)
    shapes = {shape.id(): shape for shape in mitsuba_scene.shapes()}
    return {
        parts[0].material: np.array(hit_shapes == mi.ShapePtr(shapes[f"part{index}"])).reshape(height, width)
        for index, parts in enumerate(scene.group_parts(_get_shader_key))
    }


def compute_color_stokes(radiance: Array, normalized_stokes: Array) -> Array:
    """Return S0, S1 and S2 in RGB, 3 x H x W x 3, from the RGB `radiance` and the luminance's S1/S0 and S2/S0.

    Polarized light is mostly surface reflection, which is neutral in color, so it is equal in all channels that can
    hold it.
    """
    luminance = (radiance @ _LUMINANCE_COEFFICIENTS)[..., None]
    dolp = np.linalg.norm(normalized_stokes, axis=2, keepdims=True)
    scale = np.minimum(luminance, radiance / np.maximum(dolp, 1e-6))
    return np.stack([radiance, scale * normalized_stokes[..., :1], scale * normalized_stokes[..., 1:]])


def render_pane_coverage(scene: Scene, width: int) -> Array:
    """Return the fraction of each pixel in which the plane z = 0 is in front of `scene`, as H x W x 1."""
    pane = Material((1, 1, 1), "emissive")(make_rectangle((-100, 100), (-100, 100), 0))
    occluders = [Material((0, 0, 0))(part.mesh) for part in scene.parts]
    mitsuba_scene = load_scene(replace(scene, parts=[pane, *occluders]), width, is_polarized=False)
    return _render_scene(mitsuba_scene, {"type": "path", "max_depth": 1}, 9)[..., :1]
