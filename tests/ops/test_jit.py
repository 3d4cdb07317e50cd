"""Kernel compilation with a corrupt or unwritable Numba disk cache."""

import errno
import runpy
import sys
import types

import numba
import pytest

KERNEL_SOURCE = """
from fusion.ops.jit import compile_kernel

@compile_kernel
def add_one(value):
    return value + 1
"""


@pytest.fixture
def cache_directory(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def run_kernel(tmp_path, cache_directory):
    """Return a function that redefines the kernel, checks its result, and returns whether it was a cache hit."""
    (tmp_path / "example.py").write_text(KERNEL_SOURCE)

    def load_and_run_kernel():
        add_one = runpy.run_path(str(tmp_path / "example.py"), run_name=__name__)["add_one"]
        assert add_one(1) == 2
        return bool(add_one.stats.cache_hits)

    return load_and_run_kernel


def test_change_of_an_imported_kernel_module_invalidates_the_cache(run_kernel, tmp_path, monkeypatch):
    module = types.ModuleType("fusion.ops._example")
    module.__file__ = str(tmp_path / "_example.py")
    exec("def helper(): pass", vars(module))
    monkeypatch.setitem(sys.modules, module.__name__, module)
    (tmp_path / "example.py").write_text(f"from {module.__name__} import helper\n{KERNEL_SOURCE}")
    hits = []
    for source in ("# old", "# old", "# new"):
        (tmp_path / "_example.py").write_text(source)
        hits.append(run_kernel())
    assert hits == [False, True, False]


@pytest.mark.parametrize("pattern", ["*.nbi", "*.nbc"])
@pytest.mark.parametrize("kept_fraction", [0, 0.5])
def test_truncated_cache_file_is_replaced(run_kernel, cache_directory, pattern, kept_fraction):
    run_kernel()
    (path,) = cache_directory.rglob(pattern)
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * kept_fraction)])
    assert not run_kernel()
    assert run_kernel()


@pytest.mark.parametrize("pattern", ["*.nbi", "*.nbc"])
def test_unwritable_cache_file_is_skipped(run_kernel, cache_directory, pattern):
    run_kernel()
    (path,) = cache_directory.rglob(pattern)
    path.unlink()
    path.mkdir()  # Permissions would not stop root.
    assert not run_kernel()


@pytest.mark.parametrize("function", ["os.makedirs", "os.replace"])
def test_full_disk_disables_caching(run_kernel, monkeypatch, function):
    def raise_disk_full(*arguments, **keywords):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(function, raise_disk_full)
    assert not run_kernel()
    assert not run_kernel()
