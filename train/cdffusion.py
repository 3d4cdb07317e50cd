"""Train CDFFusion, RID-Net and then the fusion network: accelerate launch -m train.cdffusion --data DIR --output DIR"""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Annotated

import numpy as np
from typer import Option

from fusion.losses.decomposition import DECOMPOSITION_WEIGHTS
from fusion.models.cdffusion.decomposition import Decomposition
from fusion.models.cdffusion.network import CDFFusion
from fusion.models.cdffusion.normalization import get_fixed_levels, normalize_sources
from fusion.objectives.vgg import DEFAULT_VGG_SOURCE
from fusion.parameters import Parameter, get_default_values
from fusion.tasks.night.spec import PAPER
from train.data.cdffusion import build_example
from train.data.scenes import SceneImages, load_night_scene
from train.engine.loop import train_model
from train.engine.loss_weights import resolve_loss_weights
from train.engine.options import NightOptions, SetFlag, ShortFlag, redact_path, run_command
from train.engine.recipe import Recipe
from train.engine.schedule import Schedule
from train.losses.cdffusion import DecompositionStage, FusionStage

PAPER_SCHEDULE = Schedule(steps=4800, batch_size=5, crop=224, learning_rate=None)
"""Section 4.1: 100 epochs of 240 pairs."""
SHORT_SCHEDULE = Schedule(steps=2000, batch_size=5, crop=128, learning_rate=2e-3)


def _render_sample(network: CDFFusion, images: SceneImages, stretch: bool) -> list[np.ndarray]:
    luma, thermal = normalize_sources(images[0], images[1], get_fixed_levels(network.normalizes_sources, stretch))
    decomposition = Decomposition(network, luma, thermal)
    fused = decomposition.fuse(get_default_values(network.parameter_specs))
    return [luma, thermal, decomposition.reflectance, decomposition.illumination, fused]


def build_recipe(
    parameter_specs: Sequence[Parameter],
    fixed_weights: Mapping[str, float],
    vgg_source: str = DEFAULT_VGG_SOURCE,
    plain_encoder: bool = False,
    stretch: bool = True,
) -> Recipe:
    """Return the recipe for the result of `resolve_loss_weights` and the values of `--vgg` and `--plain-encoder`.

    `stretch` is false if `--thermal-range` has normalized the thermal images.
    """
    return Recipe(
        module_name="train.cdffusion",
        model=PAPER,
        create_network=partial(CDFFusion, parameter_specs, plain_encoder=plain_encoder, normalizes_sources=True),
        create_stages=lambda network, _: [DecompositionStage(network, fixed_weights, vgg_source), FusionStage(network)],
        load_scene=load_night_scene,
        build_example=build_example,
        render_sample=partial(_render_sample, stretch=stretch),
        scoring_options={} if stretch else {"thermal_range": (0, 255)},
        get_example_options=lambda network: {"fixed_levels": get_fixed_levels(network.normalizes_sources, stretch)},
        inherited_architecture=("normalizes_sources",),
        metadata={
            "fixed_weights": fixed_weights,
            "vgg": redact_path(vgg_source) if fixed_weights["perceptual"] else None,
        },
    )


def main(
    options: NightOptions,
    short: ShortFlag = False,
    assignments: SetFlag = None,
    vgg: Annotated[
        str, Option(help="The perceptual loss network: a Hub repository or a safetensors file.")
    ] = DEFAULT_VGG_SOURCE,
    plain_encoder: Annotated[bool, Option("--plain-encoder", help="Replace the pyramid by one convolution.")] = False,
) -> None:
    """Train CDFFusion. The defaults are the paper's."""
    parameter_specs, fixed_weights = resolve_loss_weights(PAPER.loss_weights, DECOMPOSITION_WEIGHTS, assignments)
    recipe = build_recipe(parameter_specs, fixed_weights, vgg, plain_encoder, options.thermal_range is None)
    train_model(recipe, SHORT_SCHEDULE if short else PAPER_SCHEDULE, options)


if __name__ == "__main__":
    run_command(main)
