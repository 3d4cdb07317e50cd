"""The modules that compiled batch functions use. Importing this loads the compiler, which takes over a second.

`torch.compile` cannot trace file access, and a module cannot be a constant of its graph. So a module is loaded during
compilation, and the graph refers to it as a global.
"""

from collections.abc import Callable
from typing import Any

import torch

from fusion.tasks.module import FusionModule

MODULES: dict[int, FusionModule] = {}


@torch.compiler.assume_constant_result
def register_module(load: Callable[..., FusionModule], *arguments: Any) -> int:
    """Store `load(*arguments)` in MODULES, and return its key."""
    module = load(*arguments)
    MODULES.setdefault(id(module.network), module)
    return id(module.network)
