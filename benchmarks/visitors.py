"""Load-test the app with concurrent users, on a server that this starts on loopback: python -m benchmarks.visitors"""

import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Annotated

import numpy as np
import psutil
import typer
from gradio_client import handle_file

from benchmarks.examples import load_example_pairs
from benchmarks.processes import Size
from benchmarks.serving import connect_client, serve_app
from fusion.io.image import read_image
from fusion.io.writing import write_image
from fusion.registry import NIGHT, TASKS


def run_user_session(url: str, directory: Path, shifts: range, size: Size) -> Iterator[bool]:
    """Send one request for each shift, alternating tasks, and yield whether its result equals the Python API's.

    Args:
        url: the app's URL.
        directory: receives this user's uploads and downloads. All users upload under the same file names.
        shifts: horizontal shifts of the example in pixels, which make each request unique.
        size: the size of the uploads.
    """
    client = connect_client(url, directory)
    examples = {task: load_example_pairs(task, *size)[0] for task in TASKS}
    paths = [directory / "first.png", directory / "second.png"]
    for index, shift in enumerate(shifts):
        task = TASKS[index % len(TASKS)]
        for path, image in zip(paths, examples[task], strict=True):
            write_image(path, np.roll(image, shift, axis=1))
        files = list(map(handle_file, paths))
        result_path, _ = client.predict(*(files if task is NIGHT else [files]), api_name=f"/{task.name}")
        yield np.array_equal(read_image(result_path, "fused").pixels, task.prepare_scene(*paths).fuse().image)


def main(
    user_count: Annotated[int, typer.Option("--visitors", min=1, help="The number of concurrent users.")] = 8,
    request_count: Annotated[int, typer.Option("--fusions", min=5, help="The total number of requests.")] = 500,
    width: int = 640,
    height: int = 480,
) -> None:
    """Print the number of correct results, and the server's median memory during each fifth of the run."""
    memory_samples = []
    with tempfile.TemporaryDirectory() as directory, serve_app(Path(directory)) as (url, server_pid):

        def count_correct_results(user_index: int) -> int:
            correct_count = 0
            shifts = range(user_index, request_count, user_count)
            for is_correct in run_user_session(url, Path(directory, str(user_index)), shifts, (width, height)):
                correct_count += is_correct
                memory_samples.append(psutil.Process(server_pid).memory_info().rss / 1e6)
            return correct_count

        with ThreadPoolExecutor(user_count) as executor:
            print(
                f"{sum(executor.map(count_correct_results, range(user_count)))} of {request_count} results are correct"
            )
    print("Memory in MB, by fifths:", *(f"{np.median(samples):.0f}" for samples in np.array_split(memory_samples, 5)))


if __name__ == "__main__":
    typer.run(main)
