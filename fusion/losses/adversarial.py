"""SGPF-GAN's adversarial loss (its section 3.4)."""

import torch
from torch import Tensor, nn

_REAL_LABEL_RANGE = (0.7, 1.2)
_FAKE_LABEL_RANGE = (0.0, 0.3)


class AdversarialLoss(nn.Module):
    """Least squares against soft labels, which are random in training mode and their range's midpoint otherwise."""

    def forward(self, scores: Tensor, is_real: bool) -> Tensor:
        """Return the squared error of each of a discriminator's `scores`.

        The generator's loss is that of the fused images' scores with `is_real=True`.
        """
        label_range = _REAL_LABEL_RANGE if is_real else _FAKE_LABEL_RANGE
        labels = torch.empty_like(scores).uniform_(*label_range) if self.training else sum(label_range) / 2
        return (scores - labels).square()
