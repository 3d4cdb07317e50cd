"""Train a polarization model's blend network: accelerate launch -m train.polarization --data DIR --output DIR"""

from functools import partial
from pkgutil import resolve_name

import numpy as np

from fusion.models.denoiser.quality import QualityNetwork
from fusion.models.fast.network import FastNetwork
from fusion.tasks.polarization.preprocessing import AuxiliaryFeatures, build_fast_inputs
from fusion.tasks.polarization.spec import DENOISE, FAST, POLARIZATION
from train.data.polarization import build_example, build_inputs
from train.data.scenes import SceneImages, load_polarization_scene
from train.engine.loop import train_model
from train.engine.options import PolarizationOptions, run_command
from train.engine.recipe import Recipe
from train.losses.denoiser import denoise_image
from train.losses.fast import FAST_SCHEDULE, BlendStage, render_fast_sample
from train.quality import ModelFlag, build_quality_recipe


def _render_quality_sample(network: QualityNetwork, images: SceneImages) -> list[np.ndarray]:
    inputs = build_inputs(images[0], images[1], DENOISE.default, partial(denoise_image, network.denoiser))
    return render_fast_sample(network.blend, inputs)


def build_recipe(model: str = "fast") -> Recipe:
    """Return the recipe for the value of `--model`."""
    loss_function = resolve_name(POLARIZATION.get_model(model).objective_path).compute_losses
    recipe = Recipe(
        module_name="train.polarization",
        model=FAST,
        create_network=partial(FastNetwork, FAST.loss_weights, len(AuxiliaryFeatures._fields)),
        create_stages=lambda network, _: [BlendStage(network, loss_function, halo_weight=400, clipping_weight=10)],
        load_scene=load_polarization_scene,
        build_example=build_example,
        render_sample=lambda network, images: render_fast_sample(network, build_fast_inputs(images[0], images[1])),
        inherited_architecture=("color",),
    )
    return recipe if model == "fast" else build_quality_recipe(recipe, 1, _render_quality_sample)


def main(options: PolarizationOptions, model: ModelFlag = "fast") -> None:
    """Train the fast polarization model, or the blend network of the quality model."""
    train_model(build_recipe(model), FAST_SCHEDULE, options)


if __name__ == "__main__":
    run_command(main)
