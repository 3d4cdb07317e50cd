"""Numba compilation of per-pixel loops. One kernel replaces up to twenty OpenCV calls and their temporary arrays.

A cached kernel is compiled again when its file changes, or a private module from which that file imports functions.
Settings from other modules are passed as arguments. Kernels release the GIL. Numba is slow to import, so the modules
that scoring needs import kernels inside the functions that use them.
"""

import contextlib
import hashlib
import re
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys
from numba.extending import register_jitable
from numpy import float32

_OPTIONS: dict[str, Any] = {"no_cfunc_wrapper": True, "error_model": "numpy", "fastmath": {"contract", "arcp", "nsz"}}

ZERO, EPSILON, HALF, ONE, MAX_LEVEL = map(float32, (0, 1e-20, 0.5, 1, 255))
"""float32 constants: a Python float would promote a kernel's arithmetic to float64."""


def _find_kernel_modules(namespace: Mapping[str, Any]) -> set[str]:
    """Return the names of the private modules of this package from which `namespace` has functions, transitively."""
    names = {getattr(value, "__module__", "") for value in namespace.values()} - {namespace["__name__"]}
    names = {name for name in names if re.fullmatch(r"fusion\..*\._\w+", name or "")}
    return names.union(*(_find_kernel_modules(vars(sys.modules[name])) for name in names))


class _OptionalCache(FunctionCache):
    """Numba's disk cache, in which an unreadable entry is a miss and a failed write is skipped.

    Unpickling a truncated file can raise nearly any exception type.
    """

    def _index_key(self, sig: Any, codegen: Any) -> tuple[Any, ...]:
        key: tuple[Any, ...] = super()._index_key(sig, codegen)
        names = sorted(_find_kernel_modules(self._py_func.__globals__))
        sources = b"".join(Path(sys.modules[name].__file__ or "").read_bytes() for name in names)
        return (*key, hashlib.sha256(sources).digest()) if names else key

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        # The base method first imports Numba's whole compiler, and SciPy if it is installed, which takes a fifth of
        # a command's time. Cached machine code needs only the runtime's symbols.
        rtsys.initialize(target_context)
        with contextlib.suppress(Exception):
            return self._load_overload(sig, target_context)
        return None

    def save_overload(self, sig: Any, data: Any) -> None:
        with contextlib.suppress(Exception):
            return super().save_overload(sig, data)
        with contextlib.suppress(Exception):
            self.flush()  # Saving reads the index first, so a corrupt one has to be replaced.
            super().save_overload(sig, data)


def compile_kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile `function` on its first call, and cache the machine code on disk where that is possible."""
    dispatcher: Any = numba.njit(function, nogil=True, **_OPTIONS)
    with contextlib.suppress(RuntimeError):  # Numba finds no writable cache directory.
        dispatcher._cache = _OptionalCache(function)  # `cache=True` sets this attribute to a FunctionCache.
    return dispatcher


def compile_helper(function: Callable[..., Any]) -> Callable[..., Any]:
    """Make `function` callable from kernels, which inline it: a call would reference-count its array arguments."""
    return register_jitable(forceinline=True, **_OPTIONS)(function)
