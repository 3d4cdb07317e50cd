"""Find the operations that would stall or fail on a GPU, with the meta device in its role."""

import contextlib

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves


@contextlib.contextmanager
def record_host_transfers():
    """Yield a list of each operation that mixes the CPU and the meta device, or fills a meta tensor with host data.

    CUDA accepts a CPU tensor with no dimensions as a scalar. Reading a meta tensor's values raises, so a run that
    records nothing has no copy from the host, no tensor on the wrong device and no synchronization.
    """
    transfers = []

    class MixedDeviceRecorder(TorchDispatchMode):
        def __torch_dispatch__(self, function, types, arguments=(), keywords=None):
            result = function(*arguments, **keywords or {})
            tensors = [each for each in tree_leaves((arguments, keywords, result)) if isinstance(each, torch.Tensor)]
            if any(tensor.is_meta for tensor in tensors) and any(tensor.is_cpu and tensor.ndim for tensor in tensors):
                transfers.append(str(function))
            return result

    class HostDataRecorder(TorchFunctionMode):
        def __torch_function__(self, function, types, arguments=(), keywords=None):
            result = function(*arguments, **keywords or {})
            is_constructor = function in (torch.tensor, torch.as_tensor, torch.Tensor.new_tensor)
            if is_constructor and result.is_meta and not isinstance(arguments[-1], torch.Tensor):
                transfers.append(function.__name__)
            return result

    with MixedDeviceRecorder(), HostDataRecorder():
        yield transfers
