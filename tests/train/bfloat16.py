"""Fast bfloat16 kernels for CPUs without bfloat16 instructions, on which PyTorch's are 7 to 20 times slower."""

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_all_only, tree_map_only

_OPERATORS = [
    getattr(torch.ops.aten, name).default
    for name in ("convolution", "convolution_backward", "mm", "addmm", "bmm", "baddbmm")
]


class Float32Accumulation(TorchDispatchMode):
    """Computes bfloat16 convolutions and matrix products in float32 and rounds their results, as a GPU does."""

    def __torch_dispatch__(self, operator, types, arguments=(), keywords=None):
        keywords = keywords or {}
        if operator in _OPERATORS and tree_all_only(torch.Tensor, lambda each: each.dtype == torch.bfloat16, arguments):
            result = operator(*tree_map_only(torch.Tensor, torch.Tensor.float, arguments), **keywords)
            return tree_map_only(torch.Tensor, torch.Tensor.bfloat16, result)
        return operator(*arguments, **keywords)
