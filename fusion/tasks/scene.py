"""A prepared pair, with a cache of intermediate results."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields, replace
from functools import cache
from pkgutil import resolve_name
from typing import Any, ClassVar, Self, TypeVar

import numpy as np

from fusion.caching import cached_property
from fusion.errors import InputError
from fusion.io.geotiff import Georeference
from fusion.io.limits import MIN_SIDE
from fusion.io.writing import write_image
from fusion.ops.masks import resize_mask
from fusion.ops.resize import limit_size
from fusion.parameters import ModelSpec, TaskSpec, resolve_settings
from fusion.registration.alignment import Alignment
from fusion.sensors.input_format import InputFormat
from fusion.sensors.stokes import Stokes
from fusion.tasks.result import ModelOutput, Result, ViewFactories
from fusion.text import escape_control_characters

PREVIEW_SIDE = 1280

Settings = dict[str, float]
Statistics = Mapping[str, Any]
"""Values that depend on a whole frame, by name. Each is a number, a sequence, or None if it does not apply."""
RemoteExecutor = Callable[..., Any]
"""`executor(function, *arguments)` returns `function(network, *arguments)` from another process, by pickling."""
K = TypeVar("K")
T = TypeVar("T")
_resolve_class = cache(resolve_name)


@dataclass(eq=False)
class Scene(ABC):
    """Two registered images and the network that fuses them. A `ModelSpec` names the subclass."""

    task: ClassVar[TaskSpec]
    geometry_views: ClassVar[tuple[str, ...]] = ()
    """The views whose factories take a `DisplayGeometry` as `geometry`, so that their legends stay upright."""

    first: np.ndarray = field(repr=False)
    """The visible image or S0: H x W or H x W x 3 uint8."""
    second: np.ndarray = field(repr=False)
    """The white-hot thermal image or the stretched DoLP: H x W uint8."""
    model: Any = field(repr=False)
    notes: tuple[str, ...] = ()
    alignment: Alignment | None = field(default=None, repr=False)
    """The map from a night pair's infrared file to its visible file."""
    model_spec: ModelSpec = field(repr=False, kw_only=True)
    remote_executor: RemoteExecutor | None = field(default=None, repr=False, kw_only=True)
    """Runs the network in another process, if that process has the GPU."""
    input_formats: tuple[tuple[str, InputFormat], ...] = field(default=(), repr=False, kw_only=True)
    """The name of each input, and its format."""
    valid_mask: np.ndarray | None = field(default=None, repr=False, kw_only=True)
    """H x W bool, False where an input is transparent or has no data. `first` and `second` are extrapolated there."""
    georeference: Georeference | None = field(default=None, repr=False, kw_only=True)
    _cache: dict[str, tuple[Any, Any]] = field(default_factory=dict, init=False, repr=False)

    def __post_init__(self) -> None:
        self.notes = tuple(map(escape_control_characters, self.notes))

    def __getstate__(self) -> dict[str, Any]:
        """Pickle the fields, without cached intermediate results."""
        return {each.name: getattr(self, each.name) for each in fields(self)} | {"_cache": {}, "remote_executor": None}

    @cached_property
    def stokes(self) -> Stokes | None:
        """The Stokes values, if the scene came from angles or a mosaic and is not a preview."""
        return None

    @property
    def has_cpu_backend(self) -> bool:
        """Whether `model` is the network that runs without PyTorch."""
        path = self.model_spec.cpu_network_path
        return path is not None and isinstance(self.model, _resolve_class(path))

    def save_pair(self, folder: str | os.PathLike[str], name: str = "pair") -> None:
        """Write `first` and `second` as `<folder>/<role>/<name>.png`, the input layout of scoring and training."""
        for path, image in zip(self.task.get_pair_paths(folder, name), (self.first, self.second), strict=True):
            write_image(path, image, valid_mask=self.valid_mask)

    def save_stokes(self, folder: str | os.PathLike[str], name: str = "stokes") -> None:
        """Write `stokes` as `Stokes.save` does, or raise `InputError` if the scene has none."""
        if not self.stokes:
            raise InputError(
                f"{self.input_formats[0][0]}: Stokes values require angle images or a mosaic, got S0 and DoLP"
            )
        self.stokes.save(folder, name)

    @abstractmethod
    def estimate_statistics(self, settings: Settings) -> Statistics:
        """Return the values through which a pixel's result with `settings` depends on the whole frame."""

    @abstractmethod
    def run_model(self, loss_weights: list[float], settings: Settings) -> ModelOutput:
        """Fuse with validated `settings`, which include `loss_weights`, and cache intermediate results."""

    @property
    def stateful_views(self) -> tuple[str, ...]:
        """The names of the views that depend on the earlier frames of a stream."""
        return ()

    def get_overlay_views(self) -> ViewFactories:
        """Return the factories of the views that are drawn over the fused image, which is their first argument."""
        return {}

    def fuse(self, loss_weights: Mapping[str, float] | None = None, **options: float | str | None) -> Result[Self]:
        """Fuse the pair.

        Args:
            loss_weights: values by name, each within the range that the network was trained on.
            options: the model's options, such as `brightness` or `denoise`, and view settings, such as `colormap`.

        Returns:
            The result. Omitted settings have their defaults.

        Raises:
            InputError: for an unknown name, or a value outside its range.
        """
        settings = resolve_settings(self.model.parameter_specs, loss_weights)
        return Result(self, settings | resolve_settings((*self.model_spec.options, *self.task.view_settings), options))

    def preview(self, longest: int = PREVIEW_SIDE) -> Self:
        """Return this scene downscaled to at most `longest` pixels per side, or itself if it is not larger."""
        if max(self.first.shape[:2]) <= longest:
            return self
        first, second = (limit_size(image, longest, MIN_SIDE) for image in (self.first, self.second))
        valid_mask = resize_mask(self.valid_mask, *second.shape)
        return replace(self, first=first, second=second, valid_mask=valid_mask, georeference=None)

    def get_or_compute(self, name: str, key: K, compute: Callable[[K], T]) -> T:
        """Return `compute(key)`, which is cached under `name` until `key` changes."""
        entry = self._cache.get(name)
        if entry is None or entry[0] != key:
            entry = None
            self._cache.pop(name, None)  # The stale value's memory is released before the new one is allocated.
            entry = (key, compute(key))
            self._cache[name] = entry
        return entry[1]
