"""How the app presents each view."""

from dataclasses import dataclass
from typing import Literal

from fusion.parameters import TaskSpec
from fusion.visualization.contribution import FIRST_COLOR, SECOND_COLOR


@dataclass(frozen=True)
class View:
    """A view's text, and its side of the wipe."""

    label: str
    caption: str
    """One line of HTML under the image."""
    comparison: Literal["source", "fused"] | None = "fused"
    """The wipe's other side: the first source on the left, or the fused image on the right. None has no wipe."""
    is_optional: bool = False
    """Whether only some scenes or models have this view."""

    def get_sides(self, name: str, source_name: str) -> tuple[str, str]:
        """Return the names of the views on the left and the right of the wipe. `name` is this view's."""
        return {"source": (source_name, name), "fused": (name, "fused"), None: (name, name)}[self.comparison]


def define_contribution_view(first_label: str, second_label: str) -> View:
    """Return the contribution view, whose caption is the legend of the two sources' colors."""
    keys = (FIRST_COLOR, first_label), (SECOND_COLOR, second_label)
    return View("Contribution", "".join(f'<i style="background: rgb{rgb}"></i>from {text}' for rgb, text in keys))


def define_model_views(task: TaskSpec, **captions: str) -> dict[str, View]:
    """Return the views that only some of the task's models have. `captions` has the caption of each by name."""
    labels = {name: label for model in task.models for name, label in model.views.items()}
    return {name: View(label, captions[name], is_optional=True) for name, label in labels.items()}
