"""The fusion result and its views."""

import os
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Generic, Protocol, Self, TypeVar

import numpy as np
from numpy.typing import DTypeLike

from fusion.caching import cached_property
from fusion.errors import InputError
from fusion.io.geotiff import Georeference
from fusion.io.writing import check_output_suffix, encode_image, write_bytes
from fusion.ops.display_geometry import IDENTITY_GEOMETRY, DisplayGeometry
from fusion.ops.masks import clear_invalid_pixels
from fusion.parameters import TaskSpec, resolve_settings
from fusion.visualization.contribution import render_contribution

if TYPE_CHECKING:
    from torch import Tensor

ViewFactories = dict[str, Callable[..., np.ndarray]]
"""By view name. Each takes, as keywords, the view settings that list its name."""


@dataclass(frozen=True)
class ModelOutput:
    """The output of one forward pass."""

    image: np.ndarray
    """H x W or H x W x 3 uint8."""
    planes: tuple[np.ndarray, np.ndarray, np.ndarray]
    """The fused luma, and the two sources as passed to the loss: H x W uint8."""
    terms: Callable[..., dict[str, "Tensor"]]
    """Returns each loss weight's term, given `planes` as 1 x H x W tensors on 0..1."""
    views: ViewFactories
    get_background: Callable[[], np.ndarray] | None = None
    """Returns `image` for the overlay views, without any changes that the caller has made to it."""
    substitute_view: str | None = None
    """The view that is the result's image, if the scene has only one source, and so nothing to fuse."""


class _FusedScene(Protocol):
    """The part of `Scene` that a result uses."""

    task: ClassVar[TaskSpec]
    geometry_views: ClassVar[tuple[str, ...]]
    model: Any
    notes: tuple[str, ...]
    valid_mask: np.ndarray | None
    georeference: Georeference | None

    def run_model(self, loss_weights: list[float], settings: dict[str, float]) -> ModelOutput: ...

    @property
    def stateful_views(self) -> tuple[str, ...]: ...

    def get_overlay_views(self) -> ViewFactories: ...


SceneT = TypeVar("SceneT", bound=_FusedScene)


class Views(Mapping[str, np.ndarray]):
    """A result's images by name, each computed on first access."""

    def __init__(self, result: "Result") -> None:
        self._result = result

    def __getitem__(self, name: str) -> np.ndarray:
        if name not in self:
            raise KeyError(name)
        return self._result.get_view(name)

    def __contains__(self, name: object) -> bool:
        return name in self._result._view_names

    def __iter__(self) -> Iterator[str]:
        return iter(self._result._view_names)

    def __len__(self) -> int:
        return len(self._result._view_names)

    def __repr__(self) -> str:
        return f"Views({', '.join(self)})"


class Result(Generic[SceneT]):
    """A fused image with its settings and scene. After unpickling, views are recomputed on first access.

    Attributes:
        image: uint8; H x W x 3 RGB, or H x W if the visible image or S0 was gray. Zero outside `scene.valid_mask`.
        settings: every loss weight and option, as used.
        view_settings: every view setting of the task. None is automatic.
        scene: the prepared pair, with its `alignment` or `stokes`.
    """

    def __init__(self, scene: SceneT, settings: Mapping[str, Any]) -> None:
        self.scene = scene
        self.settings: dict[str, float] = dict(settings)
        self.view_settings: dict[str, Any] = {
            each.name: self.settings.pop(each.name, each.default) for each in scene.task.view_settings
        }
        self._view_names = ("fused", *self._output.views, *scene.get_overlay_views())
        self._view_names += () if self._output.substitute_view else ("contribution",)
        self._computed_views: dict[str, np.ndarray] = {}
        self._is_filtered = False
        self._set_image(self._output.image)

    def __repr__(self) -> str:
        return f"Result(views={self.views!r}, settings={self.settings!r})"

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> np.ndarray:
        """Return `image`, for `np.asarray`."""
        return np.array(self.image, dtype, copy=copy)

    def _repr_png_(self) -> bytes:
        """Return `image` as PNG, which notebooks display."""
        return self.encode(".png")

    def __getstate__(self) -> dict[str, Any]:
        for name in self.scene.stateful_views:  # A copy could not follow the stream's state.
            self.get_view(name)
        return {name: value for name, value in vars(self).items() if name != "_output"}

    @cached_property
    def _output(self) -> ModelOutput:
        return self.scene.run_model(
            [self.settings[parameter.name] for parameter in self.scene.model.parameter_specs], self.settings
        )

    @property
    def views(self) -> Views:
        """Images by name, computed on first access."""
        return Views(self)

    @property
    def notes(self) -> tuple[str, ...]:
        """Messages for the user about the assumed input format and alignment."""
        return self.scene.notes

    @cached_property
    def losses(self) -> dict[str, float]:
        """Each loss weight's term, unweighted, on this result."""
        from fusion.models.isolation import compute_loss_terms  # It imports PyTorch.

        return compute_loss_terms(self._output.terms, self._output.planes)

    def replace_image(self, image: np.ndarray) -> None:
        """Make `image`, the fused image after a filter, this result's `image` and "fused" view."""
        self._is_filtered = True
        self._set_image(image)

    def _set_image(self, image: np.ndarray) -> None:
        substitute = self._output.substitute_view
        image = self.get_view(substitute) if substitute else clear_invalid_pixels(image, self.scene.valid_mask)
        self.image = self._computed_views["fused"] = image

    def replace_view_settings(self, **changes: float | str | None) -> Self:
        """Return a copy with other view settings, such as `colormap`. The model does not run again.

        Raises:
            InputError: for an unknown name or an invalid value.
        """
        specs = self.scene.task.view_settings
        result = object.__new__(type(self))
        vars(result).update(vars(self), _output=self._output)
        result.view_settings = resolve_settings(specs, self.view_settings | changes)
        result._computed_views = self._computed_views.copy()
        for spec in specs:
            if result.view_settings[spec.name] != self.view_settings[spec.name]:
                for name in spec.views:
                    result._computed_views.pop(name, None)
        if self._output.substitute_view:
            result._set_image(self.image)
        return result

    def _render_view(self, name: str, **keywords: Any) -> np.ndarray:
        if name == "contribution":
            return render_contribution(*self._output.planes)
        specs = self.scene.task.view_settings
        keywords |= {each.name: self.view_settings[each.name] for each in specs if name in each.views}
        if name in self._output.views:
            return self._output.views[name](**keywords)
        get_background = None if self._is_filtered else self._output.get_background
        return self.scene.get_overlay_views()[name](get_background() if get_background else self.image, **keywords)

    def _check_view_name(self, name: str) -> None:
        if name not in self._view_names:
            raise InputError(f"unknown view {name!r}; choose from {', '.join(self._view_names)}")

    def get_view(self, name: str) -> np.ndarray:
        """Return `views[name]`. An unknown name raises `InputError`."""
        self._check_view_name(name)
        if name not in self._computed_views:
            self._computed_views[name] = clear_invalid_pixels(self._render_view(name), self.scene.valid_mask)
        return self._computed_views[name]

    def get_displayed_view(self, name: str, geometry: DisplayGeometry) -> np.ndarray:
        """Return `get_view(name)` of a video frame, transformed by `geometry` before any legend is drawn."""
        if geometry == IDENTITY_GEOMETRY or name not in self.scene.geometry_views:
            return geometry.transform_image(self.get_view(name))
        self._check_view_name(name)
        return self._render_view(name, geometry=geometry)

    def encode(self, suffix: str, view: str = "fused") -> bytes:
        """Return a view as the content of a file with this `suffix`, such as ".png".

        PNG, WebP and TIFF keep the inputs' transparency, and TIFF keeps their georeference.
        """
        check_output_suffix(Path(f"{view}{suffix}"))
        return encode_image(
            self.get_view(view), suffix, valid_mask=self.scene.valid_mask, georeference=self.scene.georeference
        )

    def save(self, path: str | os.PathLike[str], view: str = "fused") -> None:
        """Write a view atomically, in the format of the suffix of `path`."""
        check_output_suffix(Path(path))
        write_bytes(Path(path), self.encode(Path(path).suffix, view))
