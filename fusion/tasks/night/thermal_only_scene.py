"""The scene of a radiometric file that has no visible image. Its result is its heatmap, and no network runs."""

import os

from fusion.errors import InputError
from fusion.tasks.night.scenes import NightScene
from fusion.tasks.result import ModelOutput, ViewFactories
from fusion.tasks.scene import Settings


class ThermalOnlyScene(NightScene):
    """A thermal image alone, enlarged. `first` and `second` are both its white-hot plane."""

    has_visible_image = False

    def save_pair(self, folder: str | os.PathLike[str], name: str = "pair") -> None:
        """Raise `InputError`."""
        raise InputError(f"{self.input_formats[-1][0]}: has no visible image; saving a pair requires one")

    def run_model(self, loss_weights: list[float], settings: Settings) -> ModelOutput:
        """Return the views, of which the heatmap is the result's image."""
        views = {"infrared": self.second.copy, **self.get_heatmap_views(None)}
        return ModelOutput(self.second, (self.second,) * 3, lambda *_: {}, views, substitute_view="heatmap")

    def get_overlay_views(self) -> ViewFactories:
        """Return the factory of the hotspots view, whose background is the heatmap's levels in gray."""
        return {
            "hotspots": lambda _, **settings: self._render_hotspots(
                self._create_heatmap_renderer(None).levels, **settings
            )
        }
