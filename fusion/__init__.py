"""Lumifuse: two views of one scene, fused into one image.

`__init__.pyi` lists the public names. They load on first use, so that importing the package loads no PyTorch.
"""

import lazy_loader

__version__ = "0.10.1"
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
