"""Train a night model's blend network: accelerate launch -m train.night --data DIR --output DIR"""

from functools import partial

import numpy as np

from fusion.models.denoiser.quality import QualityNetwork
from fusion.models.fast.network import FastNetwork
from fusion.objectives.night import compute_losses
from fusion.objectives.night_targets import build_inputs
from fusion.tasks.night.preprocessing import AuxiliaryFeatures, build_fast_inputs
from fusion.tasks.night.spec import FAST
from train.data.night import build_example
from train.data.scenes import SceneImages, load_night_scene
from train.engine.loop import train_model
from train.engine.options import NightOptions, run_command
from train.engine.recipe import Recipe
from train.losses.denoiser import denoise_image
from train.losses.fast import FAST_SCHEDULE, BlendStage, render_fast_sample
from train.quality import ModelFlag, build_quality_recipe

COLOR_LIMITS = {
    "max_colored_gain": 1.8,
    "green_compression": 0.14,
    "ambient_level": 54,
    "ambient_cutoff": 200,
    "warm_green_compression": 0.1,
}
"""The fields of `ColorLimits` that a newly initialized network overrides. They do not affect the loss."""


def _render_quality_sample(network: QualityNetwork, images: SceneImages, stretch: bool) -> list[np.ndarray]:
    visible, thermal = images[:2]
    denoised = denoise_image(network.denoiser, visible, thermal)
    inputs = build_inputs(visible, thermal, 1, stretch, denoised)
    return render_fast_sample(network.blend, inputs)


def build_recipe(stretch: bool = True, model: str = "fast") -> Recipe:
    """Return the recipe of `--model`. `stretch` is false if `--thermal-range` has normalized the thermal images."""
    recipe = Recipe(
        module_name="train.night",
        model=FAST,
        create_network=partial(FastNetwork, FAST.loss_weights, len(AuxiliaryFeatures._fields), color=COLOR_LIMITS),
        create_stages=lambda network, _: [BlendStage(network, compute_losses, halo_weight=1500, clipping_weight=40)],
        load_scene=load_night_scene,
        build_example=partial(build_example, stretch=stretch),
        render_sample=lambda network, images: render_fast_sample(
            network, build_fast_inputs(images[0], images[1], stretch=stretch)
        ),
        scoring_options={} if stretch else {"thermal_range": (0, 255)},
        inherited_architecture=("color",),
    )
    if model == "fast":
        return recipe
    return build_quality_recipe(recipe, 3, partial(_render_quality_sample, stretch=stretch))


def main(options: NightOptions, model: ModelFlag = "fast") -> None:
    """Train the fast night model, or the blend network of the quality model."""
    train_model(build_recipe(stretch=options.thermal_range is None, model=model), FAST_SCHEDULE, options)


if __name__ == "__main__":
    run_command(main)
