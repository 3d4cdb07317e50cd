"""Train SGPF-GAN: accelerate launch -m train.sgpf_gan --data DIR --output DIR"""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Annotated

import numpy as np
from typer import Option

from fusion.errors import InputError
from fusion.models.sgpf_gan.guidance import run_generator
from fusion.models.sgpf_gan.network import Generator
from fusion.models.sgpf_gan.piqd import REGION_METRICS
from fusion.parameters import Parameter, get_default_values
from fusion.tasks.polarization.spec import PAPER
from train.data.scenes import SceneImages
from train.data.sgpf_gan import build_example, build_guidance, find_label_map, load_labeled_scene
from train.engine.loop import train_model
from train.engine.loss_weights import resolve_loss_weights
from train.engine.options import PolarizationOptions, SetFlag, ShortFlag, run_command
from train.engine.recipe import Recipe
from train.engine.schedule import Schedule
from train.losses.sgpf_gan import EPOCH_COUNT, AdversarialStage

PAPER_SCHEDULE = Schedule(steps=EPOCH_COUNT * 8838 // 8, batch_size=8, crop=256, learning_rate=None)
"""Section 4.1: 8,838 crops per epoch."""
SHORT_SCHEDULE = Schedule(steps=4000, batch_size=8, crop=96, learning_rate=1e-3)
FIXED_WEIGHTS = {"adversarial_s0": 0.3, "adversarial_dolp": 0.3}
"""The paper's alpha, for each discriminator."""


def _render_sample(network: Generator, images: SceneImages) -> list[np.ndarray]:
    guidance = build_guidance(images, network.measures)
    fused = run_generator(network, guidance.planes, get_default_values(network.parameter_specs))
    return [images[0], images[1], guidance.render_weight_map(), fused]


def build_recipe(
    parameter_specs: Sequence[Parameter],
    fixed_weights: Mapping[str, float],
    ha_conv: bool = True,
    region_metrics: Sequence[str] = REGION_METRICS,
    momentum: float = 0,
    freeze_batch_norm: bool = False,
) -> Recipe:
    """Return the recipe for the result of `resolve_loss_weights` and the values of the flags of `main`."""
    return Recipe(
        module_name="train.sgpf_gan",
        model=PAPER,
        create_network=lambda: Generator(parameter_specs, ha_conv, region_metrics),
        create_stages=lambda network, schedule: [
            AdversarialStage(network, fixed_weights, schedule.crop, momentum, freeze_batch_norm)
        ],
        load_scene=load_labeled_scene,
        build_example=partial(build_example, region_metrics=region_metrics),
        render_sample=_render_sample,
        metadata={"fixed_weights": fixed_weights, "momentum": momentum, "freeze_batch_norm": freeze_batch_norm},
        find_label_map=find_label_map,
    )


def main(
    options: PolarizationOptions,
    short: ShortFlag = False,
    assignments: SetFlag = None,
    ha_conv: Annotated[bool, Option(help="Use HA convolution in the DoLP stream, or standard convolution.")] = True,
    measures: Annotated[str, Option(help="The region metrics that PIQD uses, or none.")] = ",".join(REGION_METRICS),
    momentum: Annotated[float, Option(min=0, max=0.99, help="The momentum of the generator's RMSprop.")] = 0,
    freeze_batch_norm: Annotated[
        bool, Option("--freeze-batch-norm", help="Keep the batch norm statistics of the generator of --init.")
    ] = False,
) -> None:
    """Train SGPF-GAN, with label maps from any labels directory beside s0 and dolp. The defaults are the paper's."""
    parameter_specs, fixed_weights = resolve_loss_weights(PAPER.loss_weights, FIXED_WEIGHTS, assignments)
    ssim_weight, intensity_weight, _ = get_default_values(parameter_specs)
    if not intensity_weight:
        if not ssim_weight:
            raise InputError("--set: at least one of ssim and intensity must be above 0")
        # `dolp` is a factor within the intensity term, so it is disabled too.
        assignments = [*(assignments or ()), "dolp=0"]
        parameter_specs, fixed_weights = resolve_loss_weights(PAPER.loss_weights, FIXED_WEIGHTS, assignments)
    region_metrics = [] if measures == "none" else [name.strip() for name in measures.split(",")]
    if not set(region_metrics) <= set(REGION_METRICS):
        raise InputError(f"--measures must be none or a subset of {','.join(REGION_METRICS)}, got {measures!r}")
    recipe = build_recipe(parameter_specs, fixed_weights, ha_conv, region_metrics, momentum, freeze_batch_norm)
    train_model(recipe, SHORT_SCHEDULE if short else PAPER_SCHEDULE, options)


if __name__ == "__main__":
    run_command(main)
