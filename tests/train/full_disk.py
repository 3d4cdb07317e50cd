"""Run a script while one output directory has no disk space: -m tests.train.full_disk SCRIPT DIRECTORY FLAGS..."""

import errno
import os
import runpy
import sys
from pathlib import Path
from unittest import mock


def simulate_full_disk(directory):
    """Return a context in which writes below `directory` fail with ENOSPC, after creating their file."""
    original_open = Path.open

    def open_file(path, mode="r", *arguments, **keywords):
        if "r" not in mode and path.is_relative_to(directory):
            original_open(path, mode).close()
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        return original_open(path, mode, *arguments, **keywords)

    return mock.patch.object(Path, "open", open_file)


if __name__ == "__main__":
    script = sys.argv.pop(1)
    with simulate_full_disk(sys.argv.pop(1)):
        runpy.run_module(f"train.{script}", run_name="__main__")
