"""Wall time and peak memory of a subprocess, or of the calls in one. Requires Linux."""

import json
import math
import os
import signal
import socket
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from statistics import median
from typing import NamedTuple, TypeVar

_Key = TypeVar("_Key")
Size = tuple[int, int]
"""(width, height) in pixels."""

TUNED_ALLOCATOR = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(2**33)}
"""Makes glibc keep freed memory, which speeds up the baseline and the peers by up to 4x. Our models run without it."""


class Cost(NamedTuple):
    """Wall time and peak resident memory."""

    seconds: float
    gigabytes: float


def aggregate_costs(costs: Sequence[Cost]) -> Cost:
    """Return the median time and the maximum memory of `costs`."""
    return Cost(median(cost.seconds for cost in costs), max(cost.gigabytes for cost in costs))


def interleave_runs(
    timers: Mapping[_Key, Callable[[], Cost]], round_count: int, max_repeated_seconds: float
) -> dict[_Key, Cost]:
    """Run `timers` round-robin and aggregate their costs. One that takes `max_repeated_seconds` runs only once."""
    samples: dict[_Key, list[Cost]] = defaultdict(list)
    for _ in range(round_count):
        for key, timer in timers.items():
            if not samples[key] or samples[key][0].seconds < max_repeated_seconds:
                samples[key].append(timer())
    return {key: aggregate_costs(costs) for key, costs in samples.items()}


def read_peak_memory(pid: int) -> float:
    """Return the peak resident memory of process `pid` in GB. Unlike `ru_maxrss`, it excludes the parent's peak."""
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return next((int(line.split()[1]) * 1024 / 1e9 for line in lines if line.startswith("VmHWM")), 0)


def time_process(*arguments: object, working_directory: Path | None = None) -> Cost:
    """Return the cost of running `python` with `arguments`, from start to exit."""
    return time_program(sys.executable, *arguments, working_directory=working_directory)


def time_program(*arguments: object, working_directory: Path | None = None) -> Cost:
    """Return the cost of running the program `arguments[0]` with the other `arguments`, from start to exit."""
    command = list(map(str, arguments))
    peak_memory = 0.0
    start = time.perf_counter()
    with subprocess.Popen(command, cwd=working_directory, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            peak_memory = max(peak_memory, read_peak_memory(process.pid))
            time.sleep(0.005)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, process.args)
    return Cost(time.perf_counter() - start, peak_memory)


def measure_call_cost(subject: str, size: Size, environment: Mapping[str, str] | None = None) -> Cost:
    """Return the cost of one warm call in a new process, or NaN if the process runs out of memory.

    Args:
        subject: a name that `benchmarks.calls` accepts.
        size: the size of the input images.
        environment: additional environment variables for the process.
    """
    command = [sys.executable, "-m", "benchmarks.calls", subject, *map(str, size)]
    process = subprocess.run(command, env=os.environ | dict(environment or {}), stdout=subprocess.PIPE)
    if process.returncode == -signal.SIGKILL:  # The kernel's OOM killer stops some peers on large images.
        return Cost(math.nan, math.nan)
    process.check_returncode()
    return Cost(*json.loads(process.stdout.splitlines()[-1]))


def find_free_port() -> int:
    """Return a TCP port that is unused on loopback."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]
