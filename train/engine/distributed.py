"""Propagate an `InputError` to all ranks, so that none blocks in a collective operation."""

import errno
import os
import sys
from collections.abc import Callable
from typing import TypeVar

from accelerate import Accelerator
from accelerate.utils import broadcast_object_list, gather_object
from tqdm import tqdm

from fusion.errors import InputError
from fusion.text import escape_control_characters

T = TypeVar("T")
_MAX_ERROR_LINES = 50
_DISK_FULL_CAUSES = tuple(f"({os.strerror(code)})" for code in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG))


def get_local_rank_count() -> int:
    """Return the number of ranks on this machine."""
    return int(os.environ.get("LOCAL_WORLD_SIZE", 1))


def print_on_main_rank(accelerator: Accelerator, message: str) -> None:
    """Print `message` on the standard error of rank 0, above any progress bar."""
    if accelerator.is_main_process:
        tqdm.write(escape_control_characters(message), sys.stderr)


def _merge_disk_full_errors(lines: list[str]) -> list[str]:
    """Return `lines` with one message in place of all writes that failed for lack of disk space."""
    failed_writes = [line for line in lines if line.endswith(_DISK_FULL_CAUSES)]
    if not failed_writes:
        return lines
    hint = "Free some disk space, then add --resume to continue from the last checkpoint, if any"
    return [f"{failed_writes[0]}. {hint}", *(line for line in lines if not line.endswith(_DISK_FULL_CAUSES))]


def run_on_all_ranks(accelerator: Accelerator, function: Callable[[], T]) -> T:
    """Call `function` on every rank, and return this rank's result.

    If it raises `InputError` on any rank, each machine prints the messages once and all ranks exit with status 2.
    A single process raises the error instead.
    """
    results = []
    error_lines = []
    try:
        results.append(function())
    except InputError as error:
        error_lines = str(error).splitlines()
    error_lines = _merge_disk_full_errors(list(dict.fromkeys(gather_object(error_lines))))
    if not error_lines:
        return results[0]
    if len(error_lines) > _MAX_ERROR_LINES:
        error_lines[_MAX_ERROR_LINES:] = [f"… and {len(error_lines) - _MAX_ERROR_LINES} more"]
    combined_error = InputError(*error_lines)
    if accelerator.num_processes == 1:
        raise combined_error
    if accelerator.is_local_main_process:
        tqdm.write(str(combined_error), sys.stderr)  # `print` would continue the line of an open progress bar.
    accelerator.wait_for_everyone()  # The launcher kills the other ranks as soon as one exits.
    accelerator.end_training()
    sys.exit(2)


def run_on_main_rank(accelerator: Accelerator, function: Callable[[], T]) -> T:
    """Call `function` on rank 0 only, and return its result on every rank. No shared file system is needed."""
    result = run_on_all_ranks(accelerator, lambda: function() if accelerator.is_main_process else None)
    return broadcast_object_list([result])[0]
