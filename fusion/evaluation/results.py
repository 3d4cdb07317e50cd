"""Score `Result` objects and scenes, and average scores."""

from collections.abc import Iterable
from statistics import fmean
from typing import TYPE_CHECKING

from fusion.evaluation.result_grid import ScoredImages
from fusion.evaluation.scoring import Scores, compute_scores, select_metrics

if TYPE_CHECKING:
    from fusion.tasks.result import Result
    from fusion.tasks.scene import Scene

ScoreRows = dict[str, Scores]
"""Scores by scene name."""
MethodScores = dict[str, ScoreRows]
"""The scores of the same scenes, by method name."""


def score_result(result: "Result") -> Scores:
    """Return the task's default metrics (`TaskSpec.metric_names`) of `result`, against its scene's normalized pair."""
    scene = result.scene
    images = ScoredImages("the result", result.image, scene.first, scene.second, scene.valid_mask)
    return compute_scores(images, select_metrics(scene.task, scene.task.metric_names))[0]


def score_scenes(scenes: Iterable["Scene"]) -> Scores:
    """Fuse one or more `scenes` at the default settings. Return the means of `score_result`, to 4 decimal places."""
    rows = {str(index): score_result(scene.fuse()) for index, scene in enumerate(scenes)}
    return {name: round(value, 4) for name, value in compute_means(rows).items()}


def compute_means(rows: ScoreRows) -> Scores:
    """Return the mean of each metric over `rows`, which must be non-empty and have the same metrics."""
    return {name: fmean(row[name] for row in rows.values()) for name in next(iter(rows.values()))}
