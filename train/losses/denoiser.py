"""The training stage, schedule and sample images of both denoisers."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from fusion.models.denoiser.network import Denoiser, convert_colors, subtract_noise
from fusion.objectives.objective import Losses
from fusion.ops.color import RGB_TO_YCBCR
from train.data.crops import Batch
from train.engine.recipe import Stage
from train.engine.schedule import Schedule

DENOISER_SCHEDULE = Schedule(steps=12_000, batch_size=8, crop=128, learning_rate=3e-3)
_BLOTCH_WEIGHT = 1.0
"""The weight of the error's differences between adjacent 4 x 4 blocks, which the eye sees as blotches."""
_MAX_LOGIT = 6
_SATURATION_WEIGHT = 0.02
"""The weight of the logits' squared excess over `_MAX_LOGIT`. A saturated sigmoid has no gradient, so without this term
a run can become stuck at removing nothing."""


class DenoiserStage(Stage):
    """Trains `denoiser` on batches whose `planes` are the degraded channels and then the guide.

    A batch also has `clean`, the N x H x W x C target in gray levels, and the N x H x W `error_weight`.

    `retention_weight` is the weight of the change to the luma. Above 0, the denoiser keeps what is about as likely to
    be texture as noise.
    """

    def __init__(self, denoiser: Denoiser, retention_weight: float = 0) -> None:
        super().__init__()
        self._retention_weight = retention_weight
        self.denoiser = denoiser

    def forward(self, batch: Batch, loss_weights: Tensor) -> Batch:
        planes = 255 * batch["planes"]
        image = planes[:, :-1]
        bands, logits = self.denoiser.analyze_sources(image, planes[:, -1:])
        flat_logits = torch.cat([maps.flatten(1) for maps in logits], 1)
        return {"denoised": subtract_noise(image, bands, logits), "logits": flat_logits}

    def compute_losses(self, outputs: Batch, batch: Batch, loss_weights: Tensor) -> Losses:
        references = batch["clean"].permute(0, 3, 1, 2), 255 * batch["planes"][:, :-1]
        error, change = (
            convert_colors(outputs["denoised"] - reference, RGB_TO_YCBCR) * batch["error_weight"][:, None]
            for reference in references
        )
        block_error = F.avg_pool2d(error, 4)
        pixels = error.abs().mean((1, 2, 3))
        blotches = torch.stack([block_error.diff(dim=axis).abs().mean((1, 2, 3)) for axis in (2, 3)]).mean(0)
        saturation = (outputs["logits"].abs() - _MAX_LOGIT).relu().square().mean(1)
        total = pixels + _BLOTCH_WEIGHT * blotches + _SATURATION_WEIGHT * saturation
        luma_change = change[:, 0].abs().mean((1, 2))
        total = total + self._retention_weight * luma_change
        return {
            "pixels": pixels,
            "luma_change": luma_change,
            "blotches": blotches,
            "saturation": saturation,
            "total": total,
        }


@torch.no_grad()
def denoise_image(denoiser: Denoiser, image: np.ndarray, guide: np.ndarray, strength: float = 1) -> np.ndarray:
    """Return H x W or H x W x 3 uint8 `image` denoised, as float32 of the same shape. `guide` is H x W uint8."""
    device = next(denoiser.parameters()).device
    planes = torch.from_numpy(np.dstack([image, guide])).to(device).permute(2, 0, 1)[None].float()
    return denoiser(planes[:, :-1], planes[:, -1:], strength)[0].permute(1, 2, 0).reshape(image.shape).cpu().numpy()
