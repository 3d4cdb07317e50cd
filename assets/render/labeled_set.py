"""Render a polarization data set with exact class masks: `python -m assets.render.labeled_set DIR`.

It needs the libraries that `assets/render/__main__.py` names. A scene depends only on the seed and its number.
"""

from pathlib import Path
from typing import Annotated

import drjit as dr
import numpy as np
import typer
from scipy.ndimage import gaussian_filter

from fusion.ops.color import rgb_to_gray
from fusion.tasks.polarization.inputs import read_scene

from . import sensor, visible
from .meshes import Array
from .scenes.random_objects import CLASS_NAMES, build_scene
from .stills import write_still

_TEST_INTERVAL = 5
"""Every fifth scene is a test scene."""
_FULL_WELL_RANGE = (6000, 60000)
_LENS_BLUR = (0.4, 0.4, 0)


def render_labeled_scene(rng: np.random.Generator, width: int, samples_per_pixel: int) -> dict[str, Array]:
    """Return a random scene's `s0`, `dolp` and `labels`, each H x W uint8. The sources are scaled as for fusion."""
    scene, class_indices = build_scene(rng)
    mitsuba_scene = visible.load_scene(scene, width, is_polarized=True)
    s0, normalized_stokes = visible.render_gray_stokes(mitsuba_scene, scene.max_bounces, samples_per_pixel)
    labels = np.zeros(s0.shape[:2], np.uint8)
    for material, mask in visible.render_material_masks(scene, mitsuba_scene).items():
        labels[mask] = class_indices.get(material, 0)

    blurred_s0 = gaussian_filter(s0, _LENS_BLUR)
    blurred_stokes = gaussian_filter(s0 * normalized_stokes, _LENS_BLUR) / np.maximum(blurred_s0, 1e-6)
    full_well = np.exp(rng.uniform(*np.log(_FULL_WELL_RANGE)))
    exposures = sensor.simulate_angle_images(blurred_s0 / np.percentile(s0, 99.5), blurred_stokes, full_well, rng)
    frames = [np.round(65535 * exposure[..., 0].clip(0, 1)).astype(np.uint16) for exposure in exposures]
    sources = read_scene(frames, angles=(0, 45, 90, 135), encoding="linear")
    return {"s0": rgb_to_gray(sources.s0), "dolp": sources.dolp, "labels": labels}


def main(
    output_directory: Annotated[Path, typer.Argument(help="The output directory.")],
    scene_count: Annotated[int, typer.Option("--scenes", min=1, help="Every fifth is a test scene.")] = 200,
    seed: Annotated[int, typer.Option(min=0, help="The seed of all scenes.")] = 0,
    width: Annotated[int, typer.Option(min=64, help="Width of the 4:3 images, in pixels.")] = 224,
    samples_per_pixel: Annotated[int, typer.Option("--samples", min=1, help="Light paths per pixel.")] = 16,
    thread_count: Annotated[
        int | None, typer.Option("--threads", min=1, help="Ray-tracing threads; all cores by default.")
    ] = None,
) -> None:
    """Write {train,test}/{s0,dolp,labels}/NNNN.png, and classes.txt with the name of each label value."""
    if thread_count:
        dr.set_thread_count(thread_count)
    output_directory.mkdir(parents=True, exist_ok=True)
    (output_directory / "classes.txt").write_text("".join(f"{name}\n" for name in CLASS_NAMES), encoding="utf-8")
    for number in range(1, scene_count + 1):
        split = "train" if number % _TEST_INTERVAL else "test"
        images = render_labeled_scene(np.random.default_rng([seed, number]), width, samples_per_pixel)
        for name, image in images.items():
            write_still(output_directory / split / name / f"{number:04}.png", image)
        typer.echo(f"{split}/{number:04}")


if __name__ == "__main__":
    typer.run(main)
