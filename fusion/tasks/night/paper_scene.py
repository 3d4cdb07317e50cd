"""The scene that fuses a night pair with CDFFusion."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from fusion.losses.night import compute_cdffusion_terms
from fusion.models.cdffusion.color import map_color
from fusion.models.cdffusion.decomposition import Decomposition, RetinexComponents, run_cdffusion
from fusion.models.cdffusion.module import FrameStatistics
from fusion.models.cdffusion.network import CDFFusion
from fusion.models.cdffusion.normalization import (
    SourceLevels,
    estimate_source_levels,
    get_fixed_levels,
    normalize_sources,
)
from fusion.ops.exposure import apply_gain
from fusion.tasks import device_fusion
from fusion.tasks.night.scenes import NightScene
from fusion.tasks.result import ModelOutput
from fusion.tasks.scene import Settings, Statistics


@dataclass(eq=False)
class PaperScene(NightScene):
    """A night pair with CDFFusion. The options are not part of the paper, and have no effect at their defaults."""

    model: CDFFusion = field(repr=False)
    black_level: float | None = field(default=None, repr=False, kw_only=True)
    pooled_features: Sequence[float] | None = field(default=None, repr=False, kw_only=True)
    """With `black_level`, the fields of CDFFusion's `FrameStatistics` that `frame_statistics` lacks."""

    def _get_given_levels(self) -> SourceLevels:
        """Return the levels that the weights, a fixed thermal range or `set_statistics` determine."""
        fixed_levels = get_fixed_levels(self.model.normalizes_sources, self.fixed_range is None)
        given_levels = SourceLevels(self.black_level, self.frame_statistics.thermal_range)
        levels = zip(fixed_levels, given_levels, strict=True)
        return SourceLevels(*(given if fixed is None else fixed for fixed, given in levels))

    def _get_normalized_sources(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the luma and the thermal image that the network receives."""
        return self.get_or_compute(
            "normalized_sources",
            None,
            lambda _: normalize_sources(self.first, self.second, self._get_given_levels(), self.valid_mask),
        )

    @property
    def decomposition(self) -> Decomposition:
        """RID-Net's output for this pair, computed on first access."""
        return self.get_or_compute(
            "decomposition",
            None,
            lambda _: Decomposition(self.model, *self._get_normalized_sources(), self.valid_mask, self.pooled_features),
        )

    def estimate_statistics(self, settings: Settings) -> Statistics:
        """Return the fields of `FrameStatistics`."""
        levels = estimate_source_levels(self.first, self.second, self._get_given_levels(), self.valid_mask)
        pooled_features = self.decomposition.pooled_features
        return {**super().estimate_statistics(settings), **levels._asdict(), "pooled_features": pooled_features}

    def set_statistics(self, statistics: Statistics) -> None:
        super().set_statistics(statistics)
        self.black_level = statistics.get("black_level")
        self.pooled_features = statistics.get("pooled_features")

    def _fuse_luma(self, loss_weights: list[float]) -> tuple[np.ndarray, Decomposition | RetinexComponents]:
        if self.remote_executor:
            return self.remote_executor(run_cdffusion, *self._get_normalized_sources(), loss_weights, self.valid_mask)
        return self.decomposition.fuse(loss_weights), self.decomposition

    def _colorize_luma(self, luma: np.ndarray, reflectance: np.ndarray, settings: Settings) -> np.ndarray:
        visible = self.get_color_restorer(settings).image
        return apply_gain(map_color(visible, reflectance, luma), settings["brightness"] ** 2)

    def run_model(self, loss_weights: list[float], settings: Settings) -> ModelOutput:
        """Fuse the pair with the complete module, or in tiles, for which RID-Net runs only once per scene."""
        components: Decomposition | RetinexComponents | None = None
        if device_fusion.requires_tiles(self):
            luma, components = self.get_or_compute("luma", loss_weights, self._fuse_luma)
            reflectance = components.reflectance
            thermal = self._get_normalized_sources()[1]
            image = self._colorize_luma(luma, reflectance, settings)
        else:
            statistics = FrameStatistics(
                cast=self.frame_statistics.cast,
                pooled_features=self.pooled_features,
                **self._get_given_levels()._asdict(),
            )
            image, luma, reflectance, thermal = device_fusion.fuse_on_device(self, loss_weights, settings, statistics)
        views = self.get_source_views(reflectance) | {
            "enhanced": lambda: self._colorize_luma(reflectance, reflectance, settings),
            "reflectance": reflectance.copy,
            "illumination": lambda: (components or self.decomposition).illumination.copy(),
        }
        return ModelOutput(image.copy(), (luma, reflectance, thermal), compute_cdffusion_terms, views, image.copy)
