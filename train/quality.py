"""The recipe that trains a quality model's blend network behind its frozen denoiser, for either task."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Annotated, Literal

import numpy as np
from typer import Option

from fusion.models.denoiser.quality import QualityNetwork
from train.data.scenes import SceneImages
from train.engine.recipe import Recipe
from train.losses.denoiser import denoise_image

ModelFlag = Annotated[
    Literal["fast", "quality"],
    Option(help="quality trains the blend network behind the frozen denoiser of --init, which defaults to bundled."),
]


def build_quality_recipe(
    fast_recipe: Recipe,
    channel_count: int,
    render_sample: Callable[[QualityNetwork, SceneImages], Sequence[np.ndarray]],
) -> Recipe:
    """Return the quality model's recipe, with the data and losses of its task's `fast_recipe`.

    Args:
        fast_recipe: its `build_example` takes `denoise`, a function of an image, its guide and a strength.
        channel_count: the number of channels of the denoised source.
        render_sample: as in `Recipe`.
    """
    model = fast_recipe.task.get_model("quality")

    def create_network(**overrides: object) -> QualityNetwork:
        return QualityNetwork(model.loss_weights, channel_count, **fast_recipe.create_network(**overrides).architecture)

    return replace(
        fast_recipe,
        model=model,
        create_network=create_network,
        create_stages=lambda network, schedule: fast_recipe.create_stages(network.blend, schedule),
        get_example_options=lambda network: {"denoise": partial(denoise_image, network.denoiser)},
        render_sample=render_sample,
        metadata={"trained_part": "blend"},
        default_init="bundled",
        frozen_part="denoiser",
    )
