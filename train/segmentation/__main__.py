"""Train and score a segmentation network on each source and fusion: accelerate launch -m train.segmentation"""

import sys

from accelerate import Accelerator

from fusion.io.writing import write_bytes, write_image
from fusion.text import escape_control_characters
from fusion.visualization.fonts import find_font
from train.engine.distributed import print_on_main_rank, run_on_main_rank
from train.engine.options import run_command
from train.segmentation.experiment import Experiment
from train.segmentation.figure import render_figure
from train.segmentation.options import SegmentationOptions
from train.segmentation.report import format_json, format_table


def _write_report(experiment: Experiment) -> None:
    output = experiment.options.output
    results = {name: [run.read_result() for run in runs] for name, runs in experiment.runs.items()}
    print(format_table(experiment.class_names, results, is_terminal=sys.stdout.isatty()), end="")
    write_bytes(output / "report.json", format_json(experiment.class_names, results).encode())
    examples = {name: runs[0].read_examples() for name, runs in experiment.runs.items()}
    write_image(output / "predictions.png", render_figure(experiment.class_names, examples))


def main(options: SegmentationOptions) -> None:
    """Train the same DeepLabv3+ network on each source and on each model's fusion, and report the IoU on --test."""
    accelerator = Accelerator()
    experiment = Experiment(options, accelerator)
    for class_name in experiment.class_names:
        find_font(escape_control_characters(class_name))  # The legend needs one, so fail before training.
    with experiment.open_output():
        for network_input in experiment.inputs:
            experiment.complete_runs(network_input)
        run_on_main_rank(accelerator, lambda: _write_report(experiment))
    print_on_main_rank(accelerator, f"report.json and predictions.png are in {options.output}")
    accelerator.end_training()


if __name__ == "__main__":
    run_command(main)
