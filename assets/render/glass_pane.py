"""A window pane in the plane z = 0, as a combination of two renders by Fresnel's equations.

The denoiser's features describe only the first surface, so it would blur both layers of a path-traced pane.
"""

import numpy as np

from .meshes import Array, normalize_vectors
from .scene import Scene

_REFRACTIVE_INDEX = 1.52


def _compute_reflectances(cosine: Array) -> tuple[Array, Array]:
    """Return a pane's s and p reflectance, summed over its internal reflections, at each `cosine` of incidence."""
    index = _REFRACTIVE_INDEX
    refracted_cosine = np.sqrt(1 - (1 - cosine**2) / index**2)
    s = ((cosine - index * refracted_cosine) / (cosine + index * refracted_cosine)) ** 2
    p = ((index * cosine - refracted_cosine) / (index * cosine + refracted_cosine)) ** 2
    return 2 * s / (1 + s), 2 * p / (1 + p)


def _compute_incidence(scene: Scene, height: int, width: int) -> tuple[Array, Array]:
    """Return each pixel's cosine of incidence, and its s direction in radians counterclockwise from the image's x."""
    forward = normalize_vectors(np.subtract(scene.camera_target, scene.camera_position))
    right = normalize_vectors(np.cross(forward, scene.camera_up))
    up = np.cross(right, forward)
    pixel_size = 2 * np.tan(np.radians(scene.fov / 2)) / width
    y, x = np.mgrid[:height, :width][..., None] + 0.5
    rays = normalize_vectors(forward + pixel_size * ((x - width / 2) * right + (height / 2 - y) * up))
    s_direction = np.cross(rays, (0, 0, 1))
    return abs(rays[..., 2:]), np.arctan2(s_direction @ up, s_direction @ right)[..., None]


def apply_glass_pane(scene: Scene, stokes: Array, reflected_radiance: Array, coverage: Array) -> Array:
    """Return S0, S1 and S2 with the pane, as 3 x H x W x 3.

    Args:
        scene: provides the camera.
        stokes: 3 x H x W x 3; S0, S1 and S2 of `scene` without the pane.
        reflected_radiance: H x W x 3; what a perfect mirror would show. It is taken to be unpolarized.
        coverage: H x W x 1; the fraction of each pixel in which the pane is the first surface.
    """
    cosine, angle = _compute_incidence(scene, *coverage.shape[:2])
    s_reflectance, p_reflectance = _compute_reflectances(cosine)
    # Stokes values in the frame of the s and p directions.
    linear = (stokes[1] + 1j * stokes[2]) * np.exp(-2j * angle)
    s = ((1 - s_reflectance) * (stokes[0] + linear.real) + s_reflectance * reflected_radiance) / 2
    p = ((1 - p_reflectance) * (stokes[0] - linear.real) + p_reflectance * reflected_radiance) / 2
    diagonal = np.sqrt((1 - s_reflectance) * (1 - p_reflectance)) * linear.imag
    linear = (s - p + 1j * diagonal) * np.exp(2j * angle)
    return stokes + coverage * (np.stack([s + p, linear.real, linear.imag]) - stokes)
