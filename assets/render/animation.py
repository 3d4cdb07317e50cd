"""Path tracing of a moving object in a static scene, with all frames in one kernel.

Loading a scene and compiling its kernel take longer than tracing a small frame. So the static scene is loaded once,
all poses of the object are in a second scene, and each ray carries the index of the pose that it can hit.
Only a window around the object is traced for each frame.
"""

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import drjit as dr
import mitsuba as mi
import numpy as np

from . import thermal
from .materials import Part, transform_parts
from .meshes import Array
from .scene import Scene

# In meters. The poses are on a grid, with a spacing that no ray of _MAX_RAY_LENGTH can cross.
_POSE_OFFSETS = 100 * (np.indices((4, 4, 4)).reshape(3, -1).T - 1.5)
_MAX_RAY_LENGTH = 30
_FEATHER_FRACTION = 0.2

SceneLoader = Callable[[Scene, int], Any]
Integrator = Callable[[Any, Any, Any], Sequence[Any]]
"""Returns the channels of each ray, given an `AnimatedGeometry`, the rays and a sampler."""


@dataclass(frozen=True)
class AnimatedGeometry:
    """The ray queries of a `mitsuba.Scene`, for the static scene and one pose per ray."""

    static_scene: Any
    pose_scene: Any
    pose_offset: Any

    def _shift_ray(self, ray: Any) -> Any:
        shifted = mi.Ray3f(ray)
        shifted.o = ray.o + self.pose_offset
        shifted.maxt = dr.minimum(ray.maxt, _MAX_RAY_LENGTH)
        return shifted

    def ray_intersect(self, ray: Any, active: Any) -> Any:
        """Return the nearest hit. On a pose, `p` includes `pose_offset`, as interpolating a vertex attribute needs."""
        static_hit = self.static_scene.ray_intersect(ray, active)
        pose_hit = self.pose_scene.ray_intersect(self._shift_ray(ray), active)
        return dr.select(pose_hit.t < static_hit.t, pose_hit, static_hit)

    def ray_test(self, ray: Any, active: Any) -> Any:
        return self.static_scene.ray_test(ray, active) | self.pose_scene.ray_test(self._shift_ray(ray), active)


@dataclass(frozen=True)
class Animation:
    """A static scene, and the parts of a moving object in each of at most 64 frames.

    Attributes:
        background: the static scene.
        poses: the object's parts in each frame.
        width: the width of the 4:3 frames, in pixels.
        window_size: the width and height of the traced window, as fractions of `width`.
    """

    background: Scene
    poses: list[list[Part]]
    width: int
    window_size: tuple[float, float]

    def _get_window_shape(self) -> Array:
        return np.round(np.multiply(self.window_size, self.width)).astype(int)

    def _compute_window_corners(self) -> Array:
        """Return x and y of each frame's window, which is centered below the object to include its shadow."""
        scene = self.background
        forward = np.subtract(scene.camera_target, scene.camera_position)
        right = np.cross(forward, (0, 1, 0))
        axes = np.array([axis / np.linalg.norm(axis) for axis in (right, np.cross(forward, right), forward)])
        centers = np.array([np.concatenate([part.mesh.vertices for part in pose]).mean(0) for pose in self.poses])
        centers[:, 1] = 0.55 * centers[:, 1].mean()
        points = (centers - scene.camera_position) @ axes.T
        size = np.array([self.width, self.width * 3 // 4])
        pixels = size / 2 + points[:, :2] / points[:, 2:] * self.width / 2 / np.tan(np.radians(scene.fov / 2))
        window_shape = self._get_window_shape()
        return np.round(pixels - window_shape / 2).astype(int).clip(0, size - window_shape)

    def trace_windows(self, load_scene: SceneLoader, integrator: Integrator, samples_per_pixel: int) -> Array:
        """Return the mean of the integrator's C channels in each frame's window, N x H x W x C."""
        pose_parts = [
            part for index, pose in enumerate(self.poses) for part in transform_parts(pose, _POSE_OFFSETS[index])
        ]
        static_scene = load_scene(self.background, self.width)
        pose_scene = load_scene(
            replace(self.background, parts=pose_parts, zenith_radiance=(0, 0, 0), sun_direction=(0, 0, 0)), self.width
        )
        columns, rows = self._get_window_shape().tolist()
        pixel_count = len(self.poses) * rows * columns
        ray_index = dr.arange(mi.UInt32, pixel_count * samples_per_pixel)
        pixel_index = ray_index // samples_per_pixel
        frame_index = pixel_index // (rows * columns)
        corner = dr.gather(mi.Point2u, mi.UInt32(self._compute_window_corners().astype(np.uint32).ravel()), frame_index)
        pixel = corner + mi.Point2u(pixel_index % columns, pixel_index // columns % rows)
        # A pixel has the same random numbers in every frame, so that the Monte Carlo error does not flicker.
        seed = (pixel.y * self.width + pixel.x) * samples_per_pixel + ray_index % samples_per_pixel
        sampler = _Sampler(seed)
        position = (mi.Point2f(pixel) + sampler.next_2d()) / mi.Point2f(self.width, self.width * 3 // 4)
        ray, _ = static_scene.sensors()[0].sample_ray(0, 0, position, mi.Point2f(0.5))
        pose_offset = dr.gather(mi.Vector3f, mi.Float(_POSE_OFFSETS.astype(np.float32).ravel()), frame_index)
        sums = []
        for channel in integrator(AnimatedGeometry(static_scene, pose_scene, pose_offset), ray, sampler):
            sums.append(dr.zeros(mi.Float, pixel_count))
            dr.scatter_add(sums[-1], dr.select(dr.isfinite(channel), channel, 0), pixel_index)
        dr.eval(sums)
        return np.stack(sums, -1).reshape(len(self.poses), rows, columns, -1) / samples_per_pixel

    def composite_windows(self, background: Array, windows: Sequence[Array]) -> list[Array]:
        """Return the frames: `background` (H x W x C), with each of `windows` blended in with feathered edges."""
        columns, rows = self._get_window_shape()
        row_weight, column_weight = (
            np.interp(np.linspace(0, 1, count), (0, fraction, 1 - fraction, 1), (0, 1, 1, 0))
            for count, fraction in ((rows, _FEATHER_FRACTION / 4), (columns, _FEATHER_FRACTION))
        )
        weight = np.outer(row_weight, column_weight)[..., None]
        frames = []
        for window, (x, y) in zip(windows, self._compute_window_corners(), strict=True):
            frames.append(background.copy())
            region = frames[-1][y : y + rows, x : x + columns]
            region += weight * (window - region)
        return frames


class _Sampler:
    """The methods of `mitsuba.Sampler`, with an explicit seed for each ray."""

    def __init__(self, seed: Any) -> None:
        self._generator = mi.PCG32(1, *mi.sample_tea_32(seed, mi.UInt32(1)))

    def next_1d(self) -> Any:
        return self._generator.next_float32()

    def next_2d(self) -> Any:
        return mi.Point2f(self.next_1d(), self.next_1d())


def _compute_mis_weight(pdf: Any, other_pdf: Any) -> Any:
    weight = pdf**2 / (pdf**2 + other_pdf**2)
    return dr.select(dr.isfinite(weight), weight, 0)


def _trace_paths(geometry: AnimatedGeometry, ray: Any, sampler: Any, max_bounces: int) -> tuple[Any, Any, Any]:
    """Return the radiance and the direct emission along each ray, and its first hit. This is Mitsuba's `path`."""
    scene = geometry.static_scene
    context = mi.BSDFContext()
    first_hit = hit = geometry.ray_intersect(ray, True)
    # Remove the pose's offset. Vertex colors are constant within each part of a pose, so they stay valid.
    hit.p = dr.select(hit.is_valid(), ray(hit.t), hit.p)
    radiance = emission = hit.emitter(scene).eval(hit)
    throughput = mi.Spectrum(1)
    active = hit.is_valid()
    multiply = operator.matmul if mi.is_polarized else operator.mul
    for _ in range(max_bounces):
        bsdf = hit.bsdf()
        light, light_weight = scene.sample_emitter_direction(hit, sampler.next_2d(), False, active)
        is_lit = active & (light.pdf > 0)
        is_lit &= ~geometry.ray_test(hit.spawn_ray_to(light.p), is_lit)
        direction = hit.to_local(light.d)
        value, pdf, sample, weight = bsdf.eval_pdf_sample(
            context, hit, direction, sampler.next_1d(), sampler.next_2d(), active
        )
        value = hit.to_world_mueller(value, -direction, hit.wi)
        mis_weight = dr.select(light.delta, 1, _compute_mis_weight(light.pdf, pdf))
        radiance = radiance + dr.select(is_lit, multiply(multiply(throughput, value), light_weight) * mis_weight, 0)

        throughput = multiply(throughput, hit.to_world_mueller(weight, -sample.wo, hit.wi))
        active &= sample.pdf > 0
        previous_hit = hit
        ray = hit.spawn_ray(hit.to_world(sample.wo))
        hit = geometry.ray_intersect(ray, active)
        hit.p = dr.select(hit.is_valid(), ray(hit.t), hit.p)
        light = mi.DirectionSample3f(scene, hit, previous_hit)
        is_sampled = active & ~mi.has_flag(sample.sampled_type, mi.BSDFFlags.Delta)
        mis_weight = _compute_mis_weight(sample.pdf, scene.pdf_emitter_direction(previous_hit, light, is_sampled))
        radiance = radiance + dr.select(active, multiply(throughput, light.emitter.eval(hit, active)) * mis_weight, 0)
        active &= hit.is_valid()
    return radiance, emission, first_hit


def trace_radiance(geometry: AnimatedGeometry, ray: Any, sampler: Any, max_bounces: int) -> list[Any]:
    """Return 12 channels: RGB radiance, direct emission, albedo and shading normal."""
    radiance, emission, hit = _trace_paths(geometry, ray, sampler, max_bounces)
    albedo = hit.bsdf().eval_diffuse_reflectance(hit, hit.is_valid())
    return [*radiance, *emission, *albedo, *dr.select(hit.is_valid(), hit.sh_frame.n, 0)]


def trace_stokes(geometry: AnimatedGeometry, ray: Any, sampler: Any, max_bounces: int) -> list[Any]:
    """Return S0, S1 and S2 of the luminance, in the camera's frame, as Mitsuba's `stokes` does."""
    radiance, _, _ = _trace_paths(geometry, ray, sampler, max_bounces)
    vertical = geometry.static_scene.sensors()[0].world_transform() @ mi.Vector3f(0, 1, 0)
    basis = mi.mueller.stokes_basis(-ray.d)
    stokes = mi.Spectrum(mi.mueller.rotate_stokes_basis(-ray.d, basis, dr.cross(ray.d, vertical))) @ radiance
    return [stokes[index, 0][0] for index in range(3)]


def trace_thermal_radiance(geometry: AnimatedGeometry, ray: Any, sampler: Any) -> list[Any]:
    """Return one channel: the thermal band's radiance."""
    return [thermal.trace_thermal_radiance(geometry.ray_intersect, ray, sampler)]
