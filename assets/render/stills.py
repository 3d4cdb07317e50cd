"""The still examples. Each function returns its arrays, keyed by their paths relative to the output directory."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from . import sensor, thermal, visible
from .glass_pane import apply_glass_pane
from .meshes import Array
from .scene import Scene
from .scenes import bakery, car, chess, crossing, glassware, headlights, panel, shop_window

_THERMAL_SAMPLES = 12
_UNREGISTERED_THERMAL_WIDTH = 384
_RADIOMETRIC_WIDTH = 160
_RADIOMETRIC_OVERSAMPLING = 3
_REFLECTION_DEFOCUS = 0.003
"""The blur of the distant street, with the focus on the display: a standard deviation over the image width."""


def _render_visible_image(scene: Scene, width: int, samples_per_pixel: int, rng: np.random.Generator) -> Array:
    radiance, _ = visible.render_radiance(scene, width, samples_per_pixel)
    return sensor.simulate_night_camera(
        radiance, scene.exposure, scene.glare_fraction, scene.veiling_glare_fraction, rng
    )


def _render_thermal_image(scene: Scene, width: int, rng: np.random.Generator) -> Array:
    return sensor.simulate_thermal_camera(thermal.render_thermal_radiance(scene, width, _THERMAL_SAMPLES), rng)


def _render_color_stokes(scene: Scene, width: int, samples_per_pixel: int) -> Array:
    """Return RGB Stokes values for a mosaic. Polarization is traced at the resolution of its 2x2 cells."""
    radiance, auxiliary_features = visible.render_radiance(scene, width, samples_per_pixel)
    cell_width = width // 2
    cell_features = cv2.resize(auxiliary_features, (cell_width, cell_width * 3 // 4))
    cell_stokes = visible.render_normalized_stokes(scene, cell_width, samples_per_pixel, cell_features)
    return visible.compute_color_stokes(radiance, cv2.resize(cell_stokes, (width, len(radiance))))


def _render_night_pair(
    build_scene: Callable[[], Scene], name: str, width: int, samples_per_pixel: int
) -> dict[str, Array]:
    scene = build_scene()
    rng = np.random.default_rng(0)
    return {
        f"night/visible/{name}.jpg": _render_visible_image(scene, width, samples_per_pixel, rng),
        f"night/infrared/{name}.png": _render_thermal_image(scene, width, rng),
    }


def _render_unregistered_pair(name: str, width: int, samples_per_pixel: int) -> dict[str, Array]:
    scene = bakery.build_scene()
    thermal_view = bakery.select_thermal_view(scene)
    rng = np.random.default_rng(0)
    return {
        f"unregistered/visible/{name}.jpg": _render_visible_image(scene, width, samples_per_pixel, rng),
        f"unregistered/infrared/{name}.png": _render_thermal_image(thermal_view, _UNREGISTERED_THERMAL_WIDTH, rng),
    }


def _render_inspection_pair(name: str, width: int, samples_per_pixel: int) -> dict[str, Array]:
    scene = panel.build_scene()
    rng = np.random.default_rng(0)
    radiance = thermal.render_thermal_radiance(scene, _RADIOMETRIC_WIDTH * _RADIOMETRIC_OVERSAMPLING, _THERMAL_SAMPLES)
    return {
        f"inspection/infrared/{name}.csv": sensor.simulate_radiometric_camera(radiance, _RADIOMETRIC_OVERSAMPLING, rng),
        f"inspection/visible/{name}.jpg": _render_visible_image(scene, width, samples_per_pixel, rng),
    }


def _render_polarization_pair(
    build_scene: Callable[[], Scene], name: str, width: int, samples_per_pixel: int
) -> dict[str, Array]:
    scene = build_scene()
    radiance, auxiliary_features = visible.render_radiance(scene, width, samples_per_pixel)
    normalized_stokes = visible.render_normalized_stokes(scene, width, samples_per_pixel, auxiliary_features)
    s0, dolp = sensor.simulate_polarization_camera(radiance, normalized_stokes, np.random.default_rng(0))
    return {f"polarization/s0/{name}.png": s0, f"polarization/dolp/{name}.png": dolp}


def _render_chess_mosaic(name: str, width: int, samples_per_pixel: int) -> dict[str, Array]:
    stokes = _render_color_stokes(chess.build_scene(), width, samples_per_pixel)
    return {f"mosaic/{name}.png": sensor.simulate_mosaic_camera(stokes, np.random.default_rng(0))}


def _render_window_mosaic(name: str, width: int, samples_per_pixel: int) -> dict[str, Array]:
    scene = shop_window.build_scene()
    street_radiance, _ = visible.render_radiance(shop_window.build_reflected_scene(scene), width, samples_per_pixel)
    stokes = apply_glass_pane(
        scene,
        _render_color_stokes(scene, width, samples_per_pixel),
        cv2.GaussianBlur(street_radiance[:, ::-1], (0, 0), _REFLECTION_DEFOCUS * width),
        visible.render_pane_coverage(scene, width),
    )
    return {f"mosaic/{name}.png": sensor.simulate_mosaic_camera(stokes, np.random.default_rng(0))}


STILLS: dict[str, tuple[Callable[[str, int, int], dict[str, Array]], int]] = {
    "crossing": (partial(_render_night_pair, crossing.build_scene), 81),
    "headlights": (partial(_render_night_pair, headlights.build_scene), 81),
    "panel": (_render_inspection_pair, 9),
    "bakery": (_render_unregistered_pair, 9),
    "glassware": (partial(_render_polarization_pair, glassware.build_scene), 81),
    "car": (partial(_render_polarization_pair, car.build_scene), 81),
    "shop-window": (_render_window_mosaic, 16),
    "chess": (_render_chess_mosaic, 16),
}
"""By name: the function of the name, the width and the samples per pixel, and the default of the last."""


def write_still(path: Path, values: Array) -> None:
    """Write `values` in the format of the suffix of `path`: an image, or a CSV table of temperatures in °C."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".csv":
        np.savetxt(path, values, "%.1f", ",", header="Unit: °C", comments="", encoding="utf-8")
    else:
        Image.fromarray(values).save(path, quality=95, subsampling=0, optimize=True)
