"""Time the app's controls in Chromium, against a Gradio app that only echoes a number: python -m benchmarks.browser"""

import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import median
from typing import Annotated

import typer
from playwright.sync_api import Locator, Page

from benchmarks.arguments import parse_size
from benchmarks.commands import write_pairs
from benchmarks.examples import generate_distinct_pairs, synthesize_mosaic
from benchmarks.processes import Cost, Size, read_peak_memory
from benchmarks.serving import open_page, serve_app
from benchmarks.tables import format_duration, print_table
from fusion.io.writing import write_image
from fusion.parameters import ModelSpec, TaskSpec
from fusion.registry import NIGHT, POLARIZATION

_ECHO_APP = """
import sys, gradio as gr
with gr.Blocks(analytics_enabled=False) as app:
    slider = gr.Slider(-4, 4, 0, step=0.25)
    text = gr.HTML("0", elem_id="echo")
    slider.change(str, slider, text, show_progress="hidden")
app.launch(server_name=sys.argv[2], server_port=int(sys.argv[4]), share=False)
"""
_LATENCY_SCRIPT = Path(__file__).with_name("input_latency.js").read_text()
_EVENT_INTERVAL_MS = 700
_VIEWS = {NIGHT: ("heatmap", "hotspots"), POLARIZATION: ("diffuse", "specular", "polarizer")}


def _time_input(control: Locator, output_selector: str, value: float | None = None) -> float:
    """Return the seconds from setting a slider to `value`, or with None from a click, to the decoded output."""
    control.page.wait_for_timeout(_EVENT_INTERVAL_MS)
    return control.evaluate(_LATENCY_SCRIPT, [output_selector, value])


def _list_positions(count: int) -> list[float]:
    """Return distinct slider positions: one for a warm-up event, and `count` more."""
    return [0.25 * (1 + index) for index in range(count + 1)]


class _Tab:
    def __init__(self, page: Page, task: TaskSpec, paths: Sequence[Path]) -> None:
        """Open the tab of `task`, and upload `paths` to its slots."""
        self._task = task
        self._root = page.locator(f"#{task.name}")
        self._image_selector = f"#{task.name} .picture img"
        page.locator(f"[role=tab][data-tab-id={task.name}]").click()
        self._root.locator(".picture img").last.wait_for()
        for slot, path in zip(self._root.locator(".slot").all(), paths, strict=False):
            slot.locator("input").set_input_files(path)
            slot.get_by_text(path.name, exact=True).wait_for()
        self.select_view("fused")

    def wait_until_idle(self) -> None:
        self._root.page.locator(f"#{self._task.name}:not([data-fusing])").wait_for()

    def select_model(self, model: ModelSpec) -> None:
        self._root.get_by_role("radio", name=model.title).check()
        self.wait_until_idle()

    def select_view(self, view: str) -> None:
        self._root.locator(f".views [value={view}]").check()
        self.wait_until_idle()

    def time_view_switch(self, view: str) -> float:
        return _time_input(self._root.locator(f".views [value={view}]"), self._image_selector)

    def time_slider(self, value: float, container: str = ".parameter") -> float:
        """Return the seconds to the first image, which is a draft for a paper model. Then wait for the last one."""
        seconds = _time_input(
            self._root.locator(f"{container} [type=range]:visible").first, self._image_selector, value
        )
        self.wait_until_idle()
        return seconds

    def time_loss_weight(self, event_count: int) -> float:
        """Return the median of `time_slider` for the first loss weight."""
        return median(list(map(self.time_slider, _list_positions(event_count)))[1:])


def time_echo_app(directory: Path) -> float:
    """Return the slider latency in seconds of a text-only Gradio app that runs in `directory`."""
    program = [sys.executable, "-c", _ECHO_APP]
    with serve_app(directory, program=program) as (url, _), open_page(url, "#echo .prose") as page:
        slider = page.locator("[type=range]")
        return median([_time_input(slider, "#echo .prose", value) for value in _list_positions(11)][1:])


def time_app_sliders(
    task: TaskSpec, paths: Sequence[Path], models: Sequence[ModelSpec], directory: Path
) -> dict[str, Cost]:
    """Return, by model key, the latency of a slider's first image and the server's peak memory up to that model.

    Args:
        task: selects the app's tab.
        paths: the two files to upload.
        models: the models of `task` to time, in order.
        directory: the server's working directory.
    """
    costs = {}
    with serve_app(directory) as (url, server_pid), open_page(url) as page:
        tab = _Tab(page, task, paths)
        for model in models:
            tab.select_model(model)
            costs[model.key] = Cost(tab.time_loss_weight(7 if model.is_real_time else 2), read_peak_memory(server_pid))
    return costs


def _write_inputs(task: TaskSpec, size: Size, directory: Path) -> list[Path]:
    """Write a scene that has all of the task's views: a night pair, or a color mosaic."""
    if not task.has_multiplexed_files:
        return write_pairs(task, size, 1, directory)[0]
    s0, dolp = next(generate_distinct_pairs(task, *size))
    write_image(directory / "mosaic.png", synthesize_mosaic(s0, dolp, is_color=True))
    return [directory / "mosaic.png"]


def _time_controls(tab: _Tab, task: TaskSpec, event_count: int) -> Iterator[tuple[str, float]]:
    """Yield the name and the median latency of each view switch, the polarizer slider, and a paper model's slider."""
    rounds = []
    for position in _list_positions(event_count)[1:]:
        tab.select_view("fused")
        tab.time_slider(position)  # A new result has no cached view.
        rounds.append(list(map(tab.time_view_switch, _VIEWS[task])))
    for view, latencies in zip(_VIEWS[task], zip(*rounds, strict=True), strict=True):
        yield f"switch to {view}", median(latencies)
    if "polarizer" in _VIEWS[task]:
        yield (
            "polarizer slider",
            median(tab.time_slider(10 + 11 * index, ".view-setting") for index in range(event_count)),
        )
    tab.select_view("fused")
    for model in task.models:
        if not model.is_real_time:
            tab.select_model(model)
            yield f"{model.title} slider, first preview", tab.time_loss_weight(event_count)


def main(
    size: Annotated[str, typer.Argument(metavar="WIDTHxHEIGHT")] = "1280x1024",
    events: Annotated[int, typer.Option(min=1, max=15, help="The number of timed events per control.")] = 7,
) -> None:
    """Print a Markdown table of the median latencies from an input event to the decoded image."""
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        echo_seconds = time_echo_app(directory)
        latencies = {"text-only Gradio": echo_seconds}
        with serve_app(directory) as (url, _), open_page(url) as page:
            for task in _VIEWS:
                tab = _Tab(page, task, _write_inputs(task, parse_size(size), directory))
                latencies.update(_time_controls(tab, task, events))
    rows = ([label, format_duration(seconds), f"{seconds / echo_seconds:.3g}x"] for label, seconds in latencies.items())
    print_table(["Control", "Latency", "Ratio"], rows, f"Browser: input event to decoded image, at {size}")


if __name__ == "__main__":
    typer.run(main)
