"""Format the IoU of each input, with its mean and standard deviation over the seeds, as a text table or JSON."""

import json
import statistics
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from fusion.evaluation.formatting import render_text_table
from train.segmentation.runs import RunResult
from train.segmentation.scoring import compute_class_ious

Results = Mapping[str, Sequence[RunResult]]
"""The result of each seed, by the input's name."""


def _summarize_values(values: Sequence[float]) -> dict[str, Any]:
    deviation = statistics.stdev(values) if len(values) > 1 else None
    return {"mean": statistics.fmean(values), "std": deviation, "values": values}


def _summarize_runs(class_names: Sequence[str], results: Sequence[RunResult]) -> dict[str, Any]:
    ious = [compute_class_ious(np.array(result.confusion_matrix)) for result in results]
    return {
        "seeds": [result.settings["seed"] for result in results],
        "miou": _summarize_values([statistics.fmean(each.values()) for each in ious]),
        "iou": {class_names[index]: _summarize_values([each[index] for each in ious]) for index in ious[0]},
        "settings": {name: value for name, value in results[0].settings.items() if name != "seed"},
    }


def _format_cell(summary: Mapping[str, Any]) -> str:
    return " ± ".join(f"{100 * summary[name]:.1f}" for name in ("mean", "std") if summary[name] is not None)


def format_table(class_names: Sequence[str], results: Results, *, is_terminal: bool = False) -> str:
    """Return a table in percent, with a row per input, and columns for mIoU and each class of the test labels."""
    summaries = {name: _summarize_runs(class_names, runs) for name, runs in results.items()}
    headers = ["input", "mIoU", *next(iter(summaries.values()))["iou"]]
    rows = [
        ([name, *map(_format_cell, [summary["miou"], *summary["iou"].values()])], None)
        for name, summary in summaries.items()
    ]
    return render_text_table(headers, rows, is_terminal)


def format_json(class_names: Sequence[str], results: Results) -> str:
    """Return a JSON object that has the "seeds", "miou", "iou" and "settings" of each input under "inputs"."""
    summaries = {name: _summarize_runs(class_names, runs) for name, runs in results.items()}
    return json.dumps({"inputs": summaries}, indent=2) + "\n"
