"""The loss of CDFFusion's RID-Net (its equations 5 to 8)."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn

from fusion.errors import InputError
from fusion.losses.filters import compute_plane_means, compute_ssim_maps

DECOMPOSITION_WEIGHTS = {"rebuild_visible": 10, "perceptual": 5, "rebuild_infrared": 10, "infrared_ssim": 1}
"""λ1 to λ4 of equation 15."""


class DecompositionLoss(nn.Module):
    """The reconstruction and perceptual terms, with `loss_weights` in place of those in `DECOMPOSITION_WEIGHTS`."""

    def __init__(self, loss_weights: Mapping[str, float] | None = None) -> None:
        super().__init__()
        self.loss_weights = {**DECOMPOSITION_WEIGHTS, **(loss_weights or {})}
        for name in self.loss_weights.keys() - DECOMPOSITION_WEIGHTS.keys():
            raise InputError(f"unknown loss weight {name!r}; choose from {', '.join(DECOMPOSITION_WEIGHTS)}")

    def compute_terms(
        self,
        rebuilt_luma: Tensor,
        luma: Tensor,
        rebuilt_infrared: Tensor,
        infrared: Tensor,
        feature_error: Tensor | None = None,
    ) -> dict[str, Tensor]:
        """Return each unweighted term and the weighted `total` by name, as N values each.

        Args:
            rebuilt_luma: reflectance times illumination. It and the next three are N x 1 x H x W in [0, 1].
            luma: the visible image's luma.
            rebuilt_infrared: the infrared autoencoder's output for `infrared`.
            feature_error: `VGGFeatureExtractor`'s output for the reflectance, minus that for the equalized luma. It
                is required unless the weight `perceptual` is 0.
        """
        thermal_planes = rebuilt_infrared[:, 0], infrared[:, 0]
        terms = {
            "rebuild_visible": compute_plane_means((rebuilt_luma - luma)[:, 0].abs()),
            "rebuild_infrared": compute_plane_means((thermal_planes[0] - thermal_planes[1]).abs()),
            "infrared_ssim": 1 - compute_plane_means(compute_ssim_maps(*thermal_planes)[0][0]),
        }
        if feature_error is not None:
            terms["perceptual"] = feature_error.square().mean((1, 2, 3))
        elif self.loss_weights["perceptual"]:
            raise InputError("feature_error is required unless the loss weight perceptual is 0")
        return terms | {"total": torch.stack([self.loss_weights[name] * term for name, term in terms.items()]).sum(0)}

    def forward(self, *images: Tensor, **named_images: Tensor) -> Tensor:
        """Return the mean `total` of `compute_terms` for the same arguments, as a scalar."""
        return self.compute_terms(*images, **named_images)["total"].mean()
