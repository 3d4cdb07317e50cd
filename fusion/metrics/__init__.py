"""Fusion quality metrics: those of the two papers, and guard metrics for the defects that those reward.

`score_night` and `score_polarization` accept the inputs of the fusion functions, and return every metric of the task by
name. `score_detection` returns the average precision of an object detector on directories of images, and
`score_video` the temporal stability of a fused video. The individual metric functions take uint8 arrays, tensors and
`Result` objects; all but `delta_e`, `blown` and `chroma_mottle` convert RGB to gray. Importing this package loads
neither PyTorch nor Numba.
"""

from pkgutil import resolve_name
from typing import Any

from fusion.metrics.artifacts import chroma_mottle, mottle, warm_detail, warm_white
from fusion.metrics.color import blown, delta_e
from fusion.metrics.contrast import qcb
from fusion.metrics.edges import nabf, qabf
from fusion.metrics.feature_information import fmi
from fusion.metrics.guards import grain, scene_kept, shadow_gain, standout
from fusion.metrics.statistics import (
    average_gradient,
    cc,
    entropy,
    mse,
    mutual_information,
    psnr,
    scd,
    spatial_frequency,
)
from fusion.metrics.structure import ms_ssim, ssim, vif

__all__ = [
    "average_gradient",
    "blown",
    "cc",
    "chroma_mottle",
    "delta_e",
    "entropy",
    "fmi",
    "grain",
    "mottle",
    "ms_ssim",
    "mse",
    "mutual_information",
    "nabf",
    "psnr",
    "qabf",
    "qcb",
    "scd",
    "scene_kept",
    "shadow_gain",
    "spatial_frequency",
    "ssim",
    "standout",
    "vif",
    "warm_detail",
    "warm_white",
]

_SCORING_MODULES = {
    "score_detection": "fusion.evaluation.detection.scoring",
    "score_night": "fusion.evaluation.scoring",
    "score_polarization": "fusion.evaluation.scoring",
    "score_video": "fusion.evaluation.video.scoring",
}
"""These functions read files as the tasks do, so they are defined in a higher layer, and imported on first use."""
__all__ += _SCORING_MODULES


def __getattr__(name: str) -> Any:
    if name not in _SCORING_MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return resolve_name(f"{_SCORING_MODULES[name]}:{name}")
