"""The table of metrics, and the functions that score images in any supported input format."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import cv2
import numpy as np

from fusion.errors import InputError, reject_unknown_keywords
from fusion.evaluation.inputs import (
    ScoredSource,
    convert_to_image_source,
    create_night_reader,
    create_polarization_reader,
)
from fusion.evaluation.opaque_region import find_largest_rectangle
from fusion.evaluation.result_grid import ScoredImages
from fusion.io.image import format_size
from fusion.metrics import artifacts, color, contrast, edges, feature_information, guards, masks, statistics, structure
from fusion.metrics.checks import MIN_SIDE
from fusion.ops.color import rgb_to_gray
from fusion.parameters import TaskSpec
from fusion.registration.selection import Align
from fusion.registry import NIGHT, POLARIZATION

_MIN_SCORED_FRACTION = 0.25
"""The minimum fraction of a partly transparent image's opaque pixels that the scored rectangle must contain."""

Scores = dict[str, float]
"""Metric values by metric name."""


@dataclass
class _MetricInputs:
    """A fused image and its sources as H x W uint8 planes, and the two uint8 images that the color metrics compare."""

    fused: np.ndarray
    first: np.ndarray
    second: np.ndarray
    fused_color: np.ndarray
    first_color: np.ndarray
    _cache: dict[Callable[..., np.ndarray], np.ndarray] = field(default_factory=dict)

    @property
    def planes(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        return self.fused, self.first, self.second

    def _get_or_compute(self, function: Callable[..., np.ndarray], *planes: np.ndarray) -> np.ndarray:
        # Not `cached_property`: before Python 3.12 it has one lock for all instances, which serializes the workers.
        if function not in self._cache:
            self._cache[function] = function(*planes)
        return self._cache[function]

    def get_illumination(self) -> np.ndarray:
        """Return the first source's illumination, which is computed on first use."""
        return self._get_or_compute(guards.estimate_illumination, self.first)

    def get_warm_mask(self) -> np.ndarray:
        """Return the mask of the second source's warm pixels, which is computed on first use."""
        return self._get_or_compute(masks.compute_warm_mask, self.second)

    def get_flat_mask(self) -> np.ndarray:
        """Return the mask of the regions that are flat in the sum of both sources, which is computed on first use."""
        return self._get_or_compute(masks.compute_flat_mask, self.first, self.second)


@dataclass(frozen=True)
class Metric:
    """A metric's function, and how its values are displayed."""

    description: str
    """A short description for the app's score table."""
    direction: int
    """1 if higher values are better, -1 if lower values are, and 0 if neither."""
    decimal_places: int
    """The number of decimal places in tables."""
    compute: Callable[[_MetricInputs], float]


_COMMON_METRICS = {
    "SF": Metric("spatial frequency", 1, 2, lambda x: statistics.spatial_frequency(x.fused)),
    "CC": Metric("correlation with the sources", 1, 3, lambda x: statistics.cc(*x.planes)),
    "Nabf": Metric("edge artifacts", -1, 3, lambda x: edges.nabf(*x.planes)),
    "Qabf": Metric("edge preservation", 1, 3, lambda x: edges.qabf(*x.planes)),
    "SCD": Metric("correlation of differences", 1, 3, lambda x: statistics.scd(*x.planes)),
    "MS-SSIM": Metric("structural similarity", 1, 3, lambda x: structure.ms_ssim(*x.planes)),
    "dE": Metric("color deviation", -1, 3, lambda x: color.delta_e(x.fused_color, x.first_color)),
    "AG": Metric("average gradient", 1, 2, lambda x: statistics.average_gradient(x.fused)),
    "VIF": Metric("visual information fidelity", 1, 3, lambda x: structure.vif(*x.planes)),
    "MSE": Metric("squared error to the sources", -1, 0, lambda x: statistics.mse(*x.planes)),
    "PSNR": Metric("peak signal-to-noise ratio, dB", 1, 2, lambda x: statistics.psnr(*x.planes)),
    "EN": Metric("entropy, bits", 1, 2, lambda x: statistics.entropy(x.fused)),
    "SD": Metric("contrast", 1, 1, lambda x: cv2.meanStdDev(x.fused)[1].item()),
    "MI": Metric("mutual information, bits", 1, 2, lambda x: statistics.mutual_information(*x.planes)),
    "SSIM": Metric("structural similarity to the sources", 1, 3, lambda x: structure.ssim(*x.planes)),
    "FMI": Metric("mutual information of edges", 1, 3, lambda x: feature_information.fmi(*x.planes)),
    "Qcb": Metric("contrast preservation", 1, 3, lambda x: contrast.qcb(*x.planes)),
    "mean": Metric("brightness", 0, 1, lambda x: x.fused.mean()),
    "shadow_gain": Metric(
        "gain on edges in shadow", 1, 2, lambda x: guards.compute_shadow_gain(x.fused, x.first, x.get_illumination())
    ),
    "standout": Metric("contrast of salient pixels", 1, 1, lambda x: guards.standout(x.fused, x.second)),
    "grain": Metric("noise in shadow", -1, 2, lambda x: guards.compute_grain(x.fused, x.get_illumination())),
    "blown_%": Metric("pixels newly clipped", -1, 2, lambda x: color.blown(x.fused_color, x.first_color)),
    "scene_kept": Metric("low-frequency correlation", 1, 3, lambda x: guards.scene_kept(x.fused, x.first)),
}
METRICS = _COMMON_METRICS | {
    "mottle": Metric("blotches in flat regions", -1, 2, lambda x: artifacts.compute_mottle(x.fused, x.get_flat_mask())),
    "chroma_mottle": Metric(
        "color blotches in flat regions",
        -1,
        2,
        lambda x: artifacts.compute_chroma_mottle(x.fused_color, x.get_flat_mask()),
    ),
    "warm_white_%": Metric(
        "warm pixels near white", -1, 1, lambda x: artifacts.compute_near_white_percentage(x.fused, x.get_warm_mask())
    ),
    "warm_detail": Metric(
        "gain on edges in warm regions", 1, 2, lambda x: guards.compute_gradient_gain(*x.planes[:2], x.get_warm_mask())
    ),
}
"""Every metric by name, as night fusion computes it."""
METRICS_BY_TASK = {
    NIGHT: METRICS,
    # DoLP is too noisy to indicate which regions are flat, so only S0 does.
    POLARIZATION: _COMMON_METRICS
    | {"mottle": replace(METRICS["mottle"], compute=lambda x: artifacts.mottle(x.fused, x.first))},
}


def select_metrics(task: TaskSpec, metric_names: Sequence[str] | None) -> dict[str, Metric]:
    """Return the metrics of `task` named `metric_names`, or all for None. Raise `InputError` for an unknown name."""
    task_metrics = METRICS_BY_TASK[task]
    metric_names = [metric_names] if isinstance(metric_names, str) else metric_names
    for name in metric_names or ():
        if name not in task_metrics:
            raise InputError(
                f"unknown metric {name!r} for {task.name} fusion; expected one of {', '.join(task_metrics)}"
            )
    return {name: task_metrics[name] for name in metric_names or task_metrics}


def _crop_to_opaque_region(images: ScoredImages) -> ScoredImages:
    """Return the largest rectangle of `images` that has no transparent pixel, with a note."""
    if images.valid_mask is None:
        return images
    rectangle = find_largest_rectangle(images.valid_mask)
    fused, first, second = (
        np.ascontiguousarray(image[rectangle]) for image in (images.fused, images.first, images.second)
    )
    fraction = images.valid_mask[rectangle].size / max(1, int(np.count_nonzero(images.valid_mask)))
    description = f"the largest opaque rectangle, {format_size(fused)}, contains {fraction:.0%} of the opaque pixels"
    if fraction < _MIN_SCORED_FRACTION or min(fused.shape[:2]) < MIN_SIDE:
        raise InputError(
            f"{images.name}: cannot be scored, since it or its sources are partly transparent: {description};"
            f" expected at least {_MIN_SCORED_FRACTION:.0%}, and a width and height of at least {MIN_SIDE} pixels"
        )
    note = f"{images.name}: is partly transparent; {description}, and was scored"
    return ScoredImages(images.name, fused, first, second, None, (*images.notes, note))


def compute_scores(images: ScoredImages, metrics: Mapping[str, Metric]) -> tuple[Scores, tuple[str, ...]]:
    """Return the value of each of `metrics` by name, and the notes on how `images` were read and cropped."""
    name, fused, first, second, _, notes, _ = _crop_to_opaque_region(images)
    if min(fused.shape[:2]) < MIN_SIDE:
        raise InputError(
            f"{name}: {format_size(fused)} is too small to score; expected at least {MIN_SIDE}x{MIN_SIDE} pixels"
        )
    inputs = _MetricInputs(rgb_to_gray(fused), rgb_to_gray(first), second, fused, first)
    return {metric_name: float(metric.compute(inputs)) for metric_name, metric in metrics.items()}, notes


def score_night(
    fused: ScoredSource,
    visible: ScoredSource,
    infrared: "ScoredSource | None" = None,
    *,
    measures: Sequence[str] | None = None,
    align: Align = None,
    black_hot: bool = False,
    thermal_range: Sequence[float] | None = None,
    encoding: str | None = None,
    **unknown_keywords: object,
) -> Scores:
    """Score any method's night fusion.

    Args:
        fused: the fused image, at the size of the aligned pair or of the visible image, or slightly smaller. It may be
            a `Result`, and every image may be a C x H x W tensor, with floats in [0, 1].
        visible: as for `prepare_night`, which also describes `infrared` and the input options.
        measures: metric names, such as "SCD". Default: all metrics of the task.

    Returns:
        The value of each metric, by name.
    """
    reject_unknown_keywords(score_night, unknown_keywords)
    metrics = select_metrics(NIGHT, measures)
    read_result = create_night_reader(
        convert_to_image_source(visible, "visible"),
        None if infrared is None else convert_to_image_source(infrared, "infrared"),
        align=align,
        black_hot=black_hot,
        thermal_range=thermal_range,
        encoding=encoding,
    )
    return compute_scores(read_result(convert_to_image_source(fused, "fused")), metrics)[0]


def score_polarization(
    fused: ScoredSource,
    s0: ScoredSource,
    dolp: "ScoredSource | None" = None,
    *more: ScoredSource,
    measures: Sequence[str] | None = None,
    align: str | None = None,
    mosaic: str = "auto",
    mosaic_layout: str | Sequence[float] | None = None,
    bayer_pattern: str | None = None,
    angles: str | Sequence[float] | None = None,
    encoding: str | None = None,
    white_balance: str | Sequence[float] = "auto",
    **unknown_keywords: object,
) -> Scores:
    """Score any method's polarization fusion.

    Args:
        fused: the fused image, at the size of S0 or slightly smaller. Types are as for `score_night`.
        s0: as for `prepare_polarization`, which also describes `dolp`, `more` and the input options.
        measures: metric names, such as "SCD". Default: all metrics of the task.

    Returns:
        The value of each metric, by name.
    """
    reject_unknown_keywords(score_polarization, unknown_keywords)
    metrics = select_metrics(POLARIZATION, measures)
    sources = s0, *(() if dolp is None else (dolp,)), *more
    read_result = create_polarization_reader(
        *(convert_to_image_source(source, "source") for source in sources),
        align=align,
        mosaic=mosaic,
        mosaic_layout=mosaic_layout,
        bayer_pattern=bayer_pattern,
        angles=angles,
        white_balance=white_balance,
        encoding=encoding,
    )
    return compute_scores(read_result(convert_to_image_source(fused, "fused")), metrics)[0]
