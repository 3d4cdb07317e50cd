"""Train a quality model's denoiser: accelerate launch -m train.denoiser --task night|polar --data DIR --output DIR"""

from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from typing import Annotated, Literal

import numpy as np
from typer import Option

from fusion.models.denoiser.quality import QualityNetwork
from fusion.ops.color import rgb_to_gray
from train import night, polarization
from train.data import night_degradation, polarization_degradation
from train.data.crops import Example
from train.data.scenes import SceneImages
from train.engine.loop import train_model
from train.engine.options import NightOptions, PolarizationOptions, TrainingOptions, run_command, select_input_options
from train.engine.recipe import Recipe
from train.losses.denoiser import DENOISER_SCHEDULE, DenoiserStage, denoise_image

_NIGHT_RETENTION_WEIGHT = 0.15
"""Without it, the denoiser also removes faint paving and foliage."""


@dataclass(frozen=True)
class DenoiserOptions(NightOptions, PolarizationOptions):
    """Has the input options of both tasks."""


def _build_denoiser_recipe(
    blend_recipe: Recipe,
    build_example: Callable[[SceneImages, np.random.Generator], Example],
    source_index: int,
    retention_weight: float = 0,
) -> Recipe:
    """Return the recipe that trains the other part of the model of `blend_recipe`, on the source at `source_index`."""

    def render_sample(network: QualityNetwork, images: SceneImages) -> list[np.ndarray]:
        source, guide = images[source_index], rgb_to_gray(images[1 - source_index])
        denoised = denoise_image(network.denoiser, source, guide).round().astype(np.uint8)
        return [rgb_to_gray(source), rgb_to_gray(denoised)]

    return replace(
        blend_recipe,
        module_name="train.denoiser",
        create_stages=lambda network, _: [DenoiserStage(network.denoiser, retention_weight)],
        build_example=build_example,
        get_example_options=lambda network: {},
        render_sample=render_sample,
        metadata={"trained_part": "denoiser"},
        default_init=None,
        frozen_part="blend",
        frozen_part_model=blend_recipe.task.get_model("fast"),
    )


def build_recipe(task: str = "night", stretch: bool = True) -> Recipe:
    """Return the recipe for the value of `--task`. `stretch` is as in `train.night.build_recipe`."""
    if task == "night":
        return _build_denoiser_recipe(
            night.build_recipe(stretch, "quality"), night_degradation.build_example, 0, _NIGHT_RETENTION_WEIGHT
        )
    return _build_denoiser_recipe(polarization.build_recipe("quality"), polarization_degradation.build_example, 1)


def main(
    options: DenoiserOptions,
    task: Annotated[Literal["night", "polar"], Option(help="Denoise the visible image, or DoLP.")] = "night",
) -> None:
    """Train a quality model's denoiser. The blend network is that of --init, or else of the bundled fast model."""
    options_class = NightOptions if task == "night" else PolarizationOptions
    common_options = {field.name: getattr(options, field.name) for field in fields(TrainingOptions)}
    task_options = options_class(**common_options, **select_input_options(options, task))
    train_model(build_recipe(task, stretch=options.thermal_range is None), DENOISER_SCHEDULE, task_options)


if __name__ == "__main__":
    run_command(main)
