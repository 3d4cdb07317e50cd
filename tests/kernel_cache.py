"""Reuse of the clone's compiled kernels in a copy of the package."""

import shutil

from tests.images import ROOT


def copy_kernel_cache(parent_directory):
    """Copy Numba's cache into the `fusion` package in `parent_directory`, which saves 25 s of compilation.

    Numba validates each entry against the content of its source file, so a missing or changed module is still detected.
    """
    for path in (ROOT / "fusion").rglob("*.nb[ic]"):
        cache_directory = parent_directory / path.parent.relative_to(ROOT)
        if cache_directory.parent.exists():
            cache_directory.mkdir(exist_ok=True)
            shutil.copy(path, cache_directory)
