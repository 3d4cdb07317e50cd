"""The example videos: a pedestrian who walks through the scene of a still example."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import av
import numpy as np

from . import sensor, thermal, visible
from .animation import Animation, trace_radiance, trace_stokes, trace_thermal_radiance
from .materials import Part, transform_parts
from .meshes import Array, Vector3
from .people import ClothingStyle, build_person
from .scenes import car, crossing

_FRAME_RATE = 20
_FRAME_COUNT = 60
_WIDTH = 512
_CRF = 21
_SPEED = 1.3  # m/s
_STRIDE_LENGTH = 1.4  # m per gait cycle
_BACKGROUND_SAMPLES = 25
_NIGHT_SAMPLES = 12
_DAY_SAMPLES = 7
_THERMAL_SAMPLES = 5


def _build_walk(start: Vector3, heading: float, top_color: Vector3, style: ClothingStyle) -> list[list[Part]]:
    """Return the pose in each frame of a person who walks from `start`, at `heading` degrees about y from +x."""
    direction = np.array([np.cos(np.radians(heading)), 0, -np.sin(np.radians(heading))])
    return [
        transform_parts(
            build_person(distance / _STRIDE_LENGTH % 1, top_color, (0.04, 0.055, 0.11), style),
            start + distance * direction,
            heading,
        )
        for distance in np.arange(_FRAME_COUNT) * _SPEED / _FRAME_RATE
    ]


def _render_radiance(animation: Animation, window_samples: int) -> tuple[list[Array], Array, Array]:
    """Return the RGB radiance of each frame, and the denoiser's features for the background and for the windows."""
    background, features = visible.render_radiance(animation.background, _WIDTH, _BACKGROUND_SAMPLES)
    channels = animation.trace_windows(
        partial(visible.load_scene, is_polarized=False),
        partial(trace_radiance, max_bounces=animation.background.max_bounces),
        window_samples,
    )
    windows = [visible.denoise_radiance(*np.split(window, (3, 6), axis=2)) for window in channels]
    return animation.composite_windows(background, windows), features, channels[..., 6:]


def render_night_video() -> dict[str, list[Array]]:
    """Return the uint8 frames of both videos, keyed by their paths relative to the output directory."""
    scene = replace(crossing.build_background(), camera_target=(-1.2, 1.9, -12), fov=52)
    animation = Animation(scene, _build_walk((3.0, 0, 0.2), 180, (0.1, 0.14, 0.09), "backpack"), _WIDTH, (0.3, 0.4))
    rng = np.random.default_rng(0)
    radiance, _, _ = _render_radiance(animation, _NIGHT_SAMPLES)
    thermal_radiance = animation.composite_windows(
        thermal.render_thermal_radiance(scene, _WIDTH, _THERMAL_SAMPLES)[..., None],
        list(animation.trace_windows(thermal.load_scene, trace_thermal_radiance, _THERMAL_SAMPLES)),
    )
    glare = scene.glare_fraction, scene.veiling_glare_fraction
    return {
        "video/night/visible/walker.mp4": [
            sensor.simulate_night_camera(frame, scene.exposure, *glare, rng) for frame in radiance
        ],
        "video/night/infrared/walker.mp4": [
            sensor.simulate_thermal_camera(frame[..., 0], rng) for frame in thermal_radiance
        ],
    }


def render_polarization_video() -> dict[str, list[Array]]:
    """Return the uint8 frames of both videos, keyed by their paths relative to the output directory."""
    scene = car.build_scene()
    animation = Animation(scene, _build_walk((-5.7, 0.12, -9.2), -90, (0.5, 0.28, 0.06), "coat"), _WIDTH, (0.17, 0.42))
    rng = np.random.default_rng(0)
    radiance, background_features, window_features = _render_radiance(animation, _DAY_SAMPLES)
    stokes = animation.trace_windows(
        partial(visible.load_scene, is_polarized=True),
        partial(trace_stokes, max_bounces=scene.max_bounces),
        _DAY_SAMPLES,
    )
    normalized_stokes = animation.composite_windows(
        visible.render_normalized_stokes(scene, _WIDTH, _BACKGROUND_SAMPLES, background_features),
        list(map(visible.denoise_stokes, stokes, window_features)),
    )
    pairs = [
        sensor.simulate_polarization_camera(*frame, rng) for frame in zip(radiance, normalized_stokes, strict=True)
    ]
    return {
        "video/polarization/s0/sidewalk.mp4": [s0 for s0, _ in pairs],
        "video/polarization/dolp/sidewalk.mp4": [dolp for _, dolp in pairs],
    }


def write_video(path: Path, frames: list[Array]) -> None:
    """Write uint8 `frames` as H.264, with a keyframe every second so that seeking is fast."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(path, "w") as container:
        stream = container.add_stream("libx264", _FRAME_RATE, {"crf": str(_CRF), "g": str(_FRAME_RATE)})
        stream.height, stream.width = frames[0].shape[:2]
        for pixels in frames:
            frame = av.VideoFrame.from_ndarray(np.dstack([pixels] * 3) if pixels.ndim == 2 else pixels, "rgb24")
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
