"""The result of a detection evaluation, and its formatting as a text table, JSON or CSV."""

import json
from dataclasses import asdict, dataclass

from fusion.evaluation.formatting import render_csv, render_table
from fusion.evaluation.results import ScoreRows

_DECIMAL_PLACES = 3


@dataclass(frozen=True)
class DetectionReport:
    """The average precision of one detector on each directory of images."""

    directories: ScoreRows
    """By directory: "AP" and "AP50", which are means over the classes, then "<class>_AP" and "<class>_AP50"."""
    image_count: int
    """The number of scored images per directory."""
    box_counts: dict[str, int]
    """The number of labeled boxes of each scored class, by the detector's name for it."""
    unsupported_classes: dict[str, int]
    """The number of labeled boxes of each class that the detector lacks. These classes are not in the means."""
    notes: tuple[str, ...]
    """Messages on the classes, boxes and images that were not scored, or were converted."""


def format_table(report: DetectionReport, *, is_terminal: bool = False) -> str:
    """Return a text table with a row per directory. If `is_terminal`, the header is styled with ANSI escape codes."""
    decimal_places = dict.fromkeys(next(iter(report.directories.values())), _DECIMAL_PLACES)
    rows = [(name, scores, None) for name, scores in report.directories.items()]
    return render_table("directory", decimal_places, rows, is_terminal)


def format_json(report: DetectionReport) -> str:
    """Return a JSON object with the fields of `report`."""
    return json.dumps(asdict(report), indent=2) + "\n"


def format_csv(report: DetectionReport) -> str:
    """Return CSV with a header row, and a row per directory."""
    return render_csv("directory", list(report.directories.items()))
