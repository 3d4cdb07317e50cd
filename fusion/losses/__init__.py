"""The losses of both papers and of our own models, in PyTorch.

`NightLoss` and `PolarizationLoss` are the fusion losses. `DecompositionLoss` with `VGGFeatureExtractor`, and
`AdversarialLoss`, are the remaining parts of the papers' training.
"""

from pkgutil import resolve_name
from typing import Any

_MODULES_BY_NAME = {
    "AdversarialLoss": "fusion.losses.adversarial",
    "DecompositionLoss": "fusion.losses.decomposition",
    "NightLoss": "fusion.objectives.modules",
    "PolarizationLoss": "fusion.objectives.modules",
    "VGGFeatureExtractor": "fusion.objectives.vgg",
}
"""Each is imported on first use. `objectives` is a higher layer, because it preprocesses as the tasks do."""
__all__ = list(_MODULES_BY_NAME)


def __getattr__(name: str) -> Any:
    if name not in _MODULES_BY_NAME:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return resolve_name(f"{_MODULES_BY_NAME[name]}:{name}")


def __dir__() -> list[str]:
    return __all__
