"""Process-wide settings, which only entry points change, and detection of forks and failed allocations."""

import contextlib
import errno
import gc
import logging
import os
import warnings
from collections.abc import Iterator

_IMPORT_PID = os.getpid()
_MMAP_THRESHOLD_BYTES = 31 * 2**20
"""Just below the largest value to which glibc adjusts the threshold."""
_OUT_OF_MEMORY_MESSAGES = (
    "DefaultCPUAllocator",  # PyTorch on a CPU
    "CUDA out of memory",
    "CUDA error: out of memory",
    "(-4:Insufficient memory)",  # OpenCV
    "std::bad_alloc",
    "could not create a primitive",  # oneDNN, when it cannot allocate a convolution's buffers
    "can't start new thread",  # No address space is left for its stack.
)


def configure_process() -> None:
    """Make glibc retain freed memory, and disable the decoders' logs, which would repeat `InputError` messages.

    The settings apply to the whole process, so only entry points call this, and never library code. It imports OpenCV.
    """
    import cv2
    import numpy as np

    # Freeing a block raises glibc's mmap threshold to its size, and the trim threshold to twice that. Arrays that
    # decoders and encoders allocate then reuse memory without page faults. The block is never written.
    np.empty(_MMAP_THRESHOLD_BYTES, np.uint8)
    cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)
    logging.getLogger("tifffile").disabled = True
    warnings.filterwarnings("ignore", "Image size")  # Pillow warns from 89 megapixels; the reader has its own limit.


@contextlib.contextmanager
def pause_garbage_collection() -> Iterator[None]:
    """Disable garbage collection in a block of imports, and exempt all objects that exist at its end for good.

    Modules are never garbage, and traversing them takes a tenth of a command's start-up. Only entry points call this.
    """
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def is_forked() -> bool:
    """Return whether this process was forked after this module's import, or at any time by `multiprocessing`."""
    if os.getpid() != _IMPORT_PID:
        return True
    import multiprocessing  # Its import would add 5% to the time of `fusion --help`.

    return multiprocessing.parent_process() is not None and multiprocessing.get_start_method(True) != "spawn"


def is_out_of_memory(error: BaseException) -> bool:
    """Return whether `error` reports a failed allocation. PyTorch and OpenCV do not raise `MemoryError` for one."""
    if isinstance(error, MemoryError):
        return True
    if isinstance(error, OSError):
        return error.errno == errno.ENOMEM
    is_native_error = isinstance(error, RuntimeError) or type(error).__module__ == "cv2"
    return is_native_error and any(message in str(error) for message in _OUT_OF_MEMORY_MESSAGES)
