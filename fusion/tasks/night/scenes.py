"""The base scene of the night task, and the fast model's scene. This module does not import PyTorch."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache, partial
from typing import Any

import numpy as np

from fusion.models.fast.features import FastInputs
from fusion.models.fast.night_statistics import AuxiliaryFeatures, FrameStatistics, compute_warm_threshold
from fusion.models.fast.statistics import check_statistics
from fusion.ops.color import DEFAULT_COLOR_LIMITS, ColorLimits, ColorRestorer, Warmth, estimate_cast, remove_cast
from fusion.ops.exposure import estimate_thermal_range
from fusion.parallel import run_concurrently
from fusion.tasks.night.preprocessing import FULL_RANGE, build_fast_inputs, estimate_visible_gain
from fusion.tasks.night.spec import NIGHT
from fusion.tasks.night.thermography import ThermographicScene
from fusion.tasks.result import ModelOutput, ViewFactories
from fusion.tasks.scene import Settings, Statistics
from fusion.visualization.overlay import render_edge_overlay


def _compute_loss_terms(*planes: Any) -> dict[str, Any]:
    """Call `compute_night_terms`, importing PyTorch only then."""
    from fusion.losses.night import compute_night_terms

    return compute_night_terms(*planes)


@dataclass(eq=False)
class NightScene(ThermographicScene):
    """A registered pair: `first` is the visible image, and `second` is the thermal image."""

    task = NIGHT
    frame_statistics: FrameStatistics = field(default_factory=FrameStatistics, repr=False, kw_only=True)
    """Applied in place of the pair's own statistics. Set it with `dataclasses.replace`, which clears cached results."""

    @property
    def color_limits(self) -> ColorLimits:
        """The limits on the result's chroma."""
        return DEFAULT_COLOR_LIMITS

    def _create_color_restorer(self, visible: np.ndarray, removes_cast: float) -> ColorRestorer:
        if not removes_cast:
            return ColorRestorer(visible, self.color_limits)
        check_statistics(self.frame_statistics)
        cast = self.frame_statistics.cast
        if cast is None:
            cast = estimate_cast(visible, self.valid_mask)
        return ColorRestorer(remove_cast(visible, np.asarray(cast)), self.color_limits)

    def get_visible_image(self, settings: Settings) -> np.ndarray:
        """Return the visible image that the model fuses. Of `settings`, it may depend only on `denoise`."""
        return self.first

    def get_color_restorer(self, settings: Settings) -> ColorRestorer:
        """Return the visible image's color restorer, without the cast if `settings["remove_cast"]` is set."""
        return self.get_or_compute(
            "color_restorer",
            (settings["remove_cast"], settings.get("denoise")),
            lambda _: self._create_color_restorer(self.get_visible_image(settings), settings["remove_cast"]),
        )

    def estimate_statistics(self, settings: Settings) -> Statistics:
        """Return the values through which a pixel's result with `settings` depends on the whole frame."""
        if not settings["remove_cast"]:
            return {}
        return {"cast": estimate_cast(self.get_visible_image(settings), self.valid_mask)}

    def set_statistics(self, statistics: Statistics) -> None:
        """Apply the results of `estimate_statistics` for another frame. Call it before the first `fuse`."""
        self.frame_statistics = FrameStatistics(*map(statistics.get, FrameStatistics._fields))

    def get_source_views(self, enhanced: np.ndarray) -> ViewFactories:
        """Return the factories of the views that all models have. `enhanced` is the brightened luma, H x W uint8."""
        overlay = partial(render_edge_overlay, self.first, self.second)
        views: ViewFactories = {"visible": self.first.copy, "infrared": self.second.copy, "alignment": overlay}
        return views | self.get_heatmap_views(enhanced)


class FastScene(NightScene):
    """A night pair with the fast model."""

    @property
    def blend_network(self) -> Any:
        """The part of `model` that predicts the blend."""
        return self.model

    @property
    def color_limits(self) -> ColorLimits:
        """The limits on the result's chroma, from the weights' config."""
        return self.blend_network.color_limits

    def estimate_statistics(self, settings: Settings) -> Statistics:
        """Return the fields of `FrameStatistics`."""
        statistics = FrameStatistics(
            gain=estimate_visible_gain(self.first, self.valid_mask),
            thermal_range=estimate_thermal_range(self.second, self.valid_mask),
            **super().estimate_statistics(settings),
        )
        inputs = self._build_inputs(settings, statistics)
        haze = AuxiliaryFeatures(*inputs.auxiliary_features).haze
        return statistics._replace(haze=haze, tone_moments=inputs.tone_moments)._asdict()

    def _build_inputs(self, settings: Settings, statistics: FrameStatistics) -> FastInputs:
        if statistics.gain is None:
            statistics = statistics._replace(gain=estimate_visible_gain(self.first, self.valid_mask))
        return build_fast_inputs(
            self.get_visible_image(settings),
            self.second,
            settings["brightness"],
            stretch=self.fixed_range is None,
            valid_mask=self.valid_mask,
            statistics=statistics,
        )

    def _fuse_on_cpu(
        self, loss_weights: list[float], settings: Settings
    ) -> tuple[Callable[[], np.ndarray], np.ndarray, np.ndarray, np.ndarray]:
        """Return `FusedImages`, with a factory for the image. Preprocessing depends on `brightness` and `denoise`."""
        key = settings["brightness"], settings.get("denoise")
        color_restorer = self.get_color_restorer(settings)
        inputs, _ = run_concurrently(
            lambda: self.get_or_compute("inputs", key, lambda _: self._build_inputs(settings, self.frame_statistics)),
            color_restorer.precompute_ambient_light,
        )
        enhanced = inputs.first
        luma = self.blend_network.fuse(inputs, loss_weights)
        warm_threshold = compute_warm_threshold(inputs.second_local_tone, *inputs.tone_moments[2:])
        warmth = Warmth(inputs.blurred_second, warm_threshold)
        return partial(color_restorer.restore_color, luma, enhanced, warmth), luma, enhanced, inputs.second

    def run_model(self, loss_weights: list[float], settings: Settings) -> ModelOutput:
        """Fuse the pair with the CPU backend, or with the complete module on a PyTorch network's device."""
        if self.has_cpu_backend:
            render_image, luma, enhanced, thermal = self._fuse_on_cpu(loss_weights, settings)
        else:
            from fusion.tasks.device_fusion import fuse_on_device

            statistics = self.frame_statistics
            if self.fixed_range:
                statistics = statistics._replace(thermal_range=FULL_RANGE)
            image, luma, enhanced, thermal = fuse_on_device(self, loss_weights, settings, statistics)
            render_image = image.copy
        views = self.get_source_views(enhanced) | {
            "enhanced": lambda: self.get_color_restorer(settings).restore_color(enhanced, enhanced)
        }
        return ModelOutput(render_image(), (luma, enhanced, thermal), _compute_loss_terms, views, cache(render_image))
