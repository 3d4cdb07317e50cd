"""The base scene of the polarization task, and the fast model's scene. This module does not import PyTorch."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Self

import numpy as np

from fusion.caching import cached_property
from fusion.models.fast.features import FastInputs
from fusion.models.fast.polarization_statistics import AuxiliaryFeatures, FrameStatistics
from fusion.ops.color import ColorRestorer, rgb_to_gray
from fusion.ops.denoise import estimate_noise_profile
from fusion.ops.display_geometry import IDENTITY_GEOMETRY, DisplayGeometry
from fusion.ops.resize import resize_image
from fusion.parallel import run_concurrently
from fusion.sensors.capture import Capture
from fusion.sensors.normalization import SensorLevels
from fusion.sensors.stokes import Stokes
from fusion.tasks.polarization.preprocessing import build_fast_inputs
from fusion.tasks.polarization.spec import POLARIZATION
from fusion.tasks.result import ModelOutput, ViewFactories
from fusion.tasks.scene import PREVIEW_SIDE, Scene, Settings, Statistics
from fusion.visualization import aolp
from fusion.visualization.dolp import DolpValues
from fusion.visualization.reflections import ReflectionRenderer


def _compute_loss_terms(dolp_weight: float, *planes: Any) -> dict[str, Any]:
    """Call `compute_fast_terms`, importing PyTorch only then."""
    from fusion.losses.polarization import compute_fast_terms

    fused, s0, dolp = planes
    return compute_fast_terms(fused, s0, dolp, dolp_weight)


@dataclass(eq=False)
class PolarizationScene(Scene):
    """A registered pair: `first` is S0, and `second` is DoLP. Angle images or a mosaic also provide Stokes values."""

    task = POLARIZATION
    geometry_views = ("dolp_map", "aolp", "tinted")
    vectors: np.ndarray | None = field(default=None, repr=False)
    """S1 / S0 and S2 / S0: H x W x 2."""
    capture: Capture | None = field(default=None, repr=False)
    preview_renderer: ReflectionRenderer | None = field(default=None, repr=False, kw_only=True)
    """Renders the reflection views of a preview, which has no `capture`."""
    levels: SensorLevels = field(repr=False, kw_only=True)
    """The white point and white balance of `first`."""
    dolp_values: DolpValues = field(repr=False, kw_only=True)
    aolp_notes: tuple[str, ...] = field(default=(), repr=False, kw_only=True)
    """Assumptions that affect only AoLP, S1 and S2. They are added to `notes` when one of those is computed."""
    frame_statistics: FrameStatistics = field(default_factory=FrameStatistics, repr=False, kw_only=True)
    """Applied in place of the pair's own statistics. Set it with `dataclasses.replace`, which clears cached results."""

    def _add_aolp_notes(self) -> None:
        self.notes = tuple(dict.fromkeys(self.notes + self.aolp_notes))

    def _render_aolp_view(
        self, render: Callable[..., np.ndarray], *planes: np.ndarray, geometry: DisplayGeometry = IDENTITY_GEOMETRY
    ) -> np.ndarray:
        self._add_aolp_notes()
        return aolp.draw_legend(geometry.transform_image(render(*planes, self.vectors, self.second)), geometry)

    def _render_dolp(self, dolp_range: float | None) -> np.ndarray:
        if dolp_range is None:
            return self.second.copy()
        return self.dolp_values.render_gray(dolp_range, *self.second.shape)

    def _render_dolp_map(self, dolp_range: float | None, geometry: DisplayGeometry = IDENTITY_GEOMETRY) -> np.ndarray:
        gray = geometry.transform_image(self._render_dolp(dolp_range))
        return self.dolp_values.render_map(gray, dolp_range, self.valid_mask)

    def _render_polarizer(self, polarizer_angle: float) -> np.ndarray:
        self._add_aolp_notes()
        return self._reflection_renderer.render_polarizer(polarizer_angle)

    def _create_reflection_renderer(self, height: int, width: int) -> ReflectionRenderer:
        if self.capture:
            return ReflectionRenderer.from_capture(self.capture, self.levels, height, width)
        assert self.preview_renderer is not None
        return self.preview_renderer.resize(height, width)

    @cached_property
    def _reflection_renderer(self) -> ReflectionRenderer:
        return self._create_reflection_renderer(*self.second.shape)

    @property
    def white_balance(self) -> tuple[float, ...] | None:
        """The gains of R, G and B in `first`. None if it is gray, or display-encoded with no gains given."""
        return None if self.levels.white_balance is None else tuple(self.levels.white_balance)

    @cached_property
    def stokes(self) -> Stokes | None:
        """The Stokes values, or None for a preview or for an S0 and DoLP pair."""
        if self.capture is None:
            return None
        self._add_aolp_notes()
        return replace(self._reflection_renderer.stokes, georeference=self.georeference)

    def preview(self, longest: int = PREVIEW_SIDE) -> Self:
        """Return this scene reduced to at most `longest` pixels per side, with all its views but without `stokes`."""
        reduced = super().preview(longest)
        height, width = reduced.second.shape
        return replace(
            reduced,
            vectors=None if self.vectors is None else resize_image(self.vectors, height, width),
            capture=None,
            preview_renderer=None if self.vectors is None else self._create_reflection_renderer(height, width),
            dolp_values=self.dolp_values.reduce_size(height, width),
        )

    @cached_property
    def color_restorer(self) -> ColorRestorer:
        """The color restorer of S0."""
        return ColorRestorer(self.first)

    def estimate_statistics(self, settings: Settings) -> Statistics:
        """Return the values through which a pixel's result with `settings` depends on the whole frame."""
        if not settings["denoise"]:
            return {}
        return {"noise_profile": estimate_noise_profile(self.second, rgb_to_gray(self.first), self.valid_mask)}

    def set_statistics(self, statistics: Statistics) -> None:
        """Apply the results of `estimate_statistics` for another frame. Call it before the first `fuse`."""
        self.frame_statistics = FrameStatistics(*map(statistics.get, FrameStatistics._fields))

    def get_source_views(self, luma: np.ndarray) -> ViewFactories:
        """Return the factories of the views that all models have. `luma` is the fused luma, H x W uint8."""
        views: ViewFactories = {"s0": self.first.copy, "dolp": self._render_dolp, "dolp_map": self._render_dolp_map}
        if self.vectors is not None:
            views["aolp"] = partial(self._render_aolp_view, aolp.render_aolp)
            views["tinted"] = partial(self._render_aolp_view, aolp.render_tinted_luma, luma)
            views["diffuse"] = lambda: self._reflection_renderer.render_diffuse()
            views["specular"] = lambda: self._reflection_renderer.render_specular()
            views["polarizer"] = self._render_polarizer
        return views


class FastScene(PolarizationScene):
    """A polarization pair with the fast model."""

    @property
    def blend_network(self) -> Any:
        """The part of `model` that predicts the blend."""
        return self.model

    def estimate_statistics(self, settings: Settings) -> Statistics:
        """Return the fields of `FrameStatistics`."""
        statistics = FrameStatistics(**super().estimate_statistics(settings))
        inputs = replace(self, frame_statistics=statistics)._build_inputs(settings["denoise"])
        background = AuxiliaryFeatures(*inputs.auxiliary_features).background
        return statistics._replace(background=background, tone_moments=inputs.tone_moments)._asdict()

    def _build_inputs(self, strength: float) -> FastInputs:
        return build_fast_inputs(self.first, self.second, strength, self.valid_mask, self.frame_statistics)

    def _fuse_on_cpu(self, loss_weights: list[float], settings: Settings) -> list[np.ndarray]:
        """Return the fields of `FusedImages`. Preprocessing is repeated only when `settings["denoise"]` changes."""
        inputs, _ = run_concurrently(
            partial(self.get_or_compute, "inputs", settings["denoise"], self._build_inputs),
            self.color_restorer.precompute_ambient_light,
        )
        luma = self.blend_network.fuse(inputs, loss_weights)
        return [self.color_restorer.restore_color(luma, inputs.first), luma, inputs.first, inputs.second]

    def run_model(self, loss_weights: list[float], settings: Settings) -> ModelOutput:
        """Fuse the pair with the CPU backend, or with the complete module on a PyTorch network's device."""
        if self.has_cpu_backend:
            image, luma, s0, dolp = self._fuse_on_cpu(loss_weights, settings)
        else:
            from fusion.tasks.device_fusion import fuse_on_device

            image, luma, s0, dolp = fuse_on_device(self, loss_weights, settings, self.frame_statistics)
        compute_terms = partial(_compute_loss_terms, settings["dolp"])
        return ModelOutput(image, (luma, s0, dolp), compute_terms, self.get_source_views(luma))
