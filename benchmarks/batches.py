"""Time the compiled fast batch against the baseline network on one device: python -m benchmarks.batches --help"""

import time
from collections.abc import Callable
from functools import partial
from itertools import islice
from typing import Annotated

import numpy as np
import torch
import typer
from torch import Tensor, nn

import fusion
from benchmarks.arguments import parse_size
from benchmarks.baseline import build_network
from benchmarks.examples import generate_distinct_pairs
from benchmarks.processes import Cost, interleave_runs
from benchmarks.tables import print_table
from fusion.cli.flags import exit_on_input_error
from fusion.models.devices import resolve_device
from fusion.ops.torch_ops import rgb_to_gray
from fusion.registry import NIGHT

_WARM_UP_CALL_COUNT = 3
_CALLS_PER_ROUND = 5


def _fuse_baseline_batch(network: nn.Module, visible: Tensor, thermal: Tensor) -> Tensor:
    """Return `baseline.fuse_pair` of uint8 batches with the shapes that `fuse_night_batch` takes."""
    rgb = visible.permute(0, 3, 1, 2).float()
    luma = rgb_to_gray(rgb)
    fused_luma = 255 * network(torch.cat([luma, thermal[:, None].float()], 1) / 255)
    return (rgb + (fused_luma - luma)).clamp(0, 255).byte().permute(0, 2, 3, 1)


def _time_calls(fuse_batch: Callable[..., Tensor], batches: list[Tensor], call_count: int) -> Cost:
    """Return the mean time of a call, including the work that it queues on the device."""
    start_time = time.perf_counter()
    for _ in range(call_count):
        fused = fuse_batch(*batches)
    fused[0, 0, 0, 0].item()  # Reading a value waits for the device.
    return Cost((time.perf_counter() - start_time) / call_count, 0)


def main(
    size: Annotated[str, typer.Argument(metavar="WIDTHxHEIGHT")] = "1280x1024",
    device: Annotated[str, typer.Option(help="cuda, cuda:N or cpu.")] = "cuda",
    batch_size: Annotated[int, typer.Option(min=1)] = 32,
    rounds: Annotated[int, typer.Option(min=1, help="The number of interleaved runs of each subject.")] = 5,
    backend: Annotated[str, typer.Option(help="The backend of torch.compile.")] = "inductor",
) -> None:
    """Print the median throughput of each subject, from uint8 tensors on the device to the uint8 color result."""
    with exit_on_input_error():
        torch_device = resolve_device(device)
    pairs = islice(generate_distinct_pairs(NIGHT, *parse_size(size)), batch_size)
    batches = [torch.from_numpy(np.stack(images)).to(torch_device) for images in zip(*pairs, strict=True)]
    subjects: dict[str, Callable[..., Tensor]] = {
        "baseline": partial(_fuse_baseline_batch, build_network().requires_grad_(False).to(torch_device)),
        "night-fast": fusion.fuse_night_batch,
    }
    subjects |= {
        f"{name}, compiled": torch.compile(subject, fullgraph=True, backend=backend)
        for name, subject in subjects.items()
    }
    for subject in subjects.values():
        _time_calls(subject, batches, _WARM_UP_CALL_COUNT)
    timers = {name: partial(_time_calls, subject, batches, _CALLS_PER_ROUND) for name, subject in subjects.items()}
    costs = interleave_runs(timers, rounds, max_repeated_seconds=np.inf)
    device_name = torch.cuda.get_device_name(torch_device) if torch_device.type == "cuda" else "CPU"
    print_table(
        ["", "Pairs per second", "Speed / baseline", "Speed / compiled baseline"],
        (
            [
                name,
                f"{batch_size / cost.seconds:.1f}",
                *(
                    f"{costs[reference].seconds / cost.seconds:.2f}x"
                    for reference in ("baseline", "baseline, compiled")
                ),
            ]
            for name, cost in costs.items()
        ),
        f"Batches of {batch_size} at {size} on {device_name}",
    )


if __name__ == "__main__":
    typer.run(main)
