"""The text and the controls of a tab."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from fusion.parameters import TaskSpec
from fusion.ui.option_controls import OptionControl
from fusion.ui.views import View


@dataclass(frozen=True)
class Page:
    task: TaskSpec
    title: str
    slot_labels: tuple[str, str]
    slot_hint: str
    """Help text that lists the other accepted input formats."""
    max_scene_files: int
    options: tuple[OptionControl, ...]
    downloads: Mapping[str, str]
    """The label of each additional download, by its kind."""
    batch_labels: tuple[str, str]
    batch_hint: str
    views: Mapping[str, View]
    """The views that the tab offers, in order, by their names in `Result.views`."""
    has_thermal_values: bool = False
    """Whether a click on the result reads a value."""
    glossary: Mapping[str, str] = field(default_factory=dict)
    """One line of explanation for each term."""
    single_file_hint: str = ""
    """Shown when one file is not recognized as a complete scene."""

    @property
    def has_label_maps(self) -> bool:
        return any(model.accepts_label_maps for model in self.task.models)
