"""PyTorch calls that neither depend on the host program's PyTorch state nor change it."""

import contextlib
import pickle
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import wraps
from multiprocessing.reduction import ForkingPickler
from typing import Any, ParamSpec, TypeVar

import numpy as np
import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from fusion.runtime import is_forked

P = ParamSpec("P")
R = TypeVar("R")
M = TypeVar("M", bound=nn.Module)

_RANDOM_INITIALIZERS = {"uniform_", "normal_", "kaiming_uniform_", "kaiming_normal_"}


@contextlib.contextmanager
def _disable_autocast() -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        for device_type in filter(torch.is_autocast_enabled, ("cpu", "cuda")):
            stack.enter_context(torch.autocast(device_type, enabled=False))
        yield


def isolate_inference(function: Callable[P, R]) -> Callable[P, R]:
    """Decorate `function` to run in inference mode, without the caller's autocast, and safely after a fork.

    GNU OpenMP keeps a pool of workers for each calling thread. A forked process inherits its main thread's pool
    without the workers, and would deadlock on it, so there `function` runs on a new thread.
    """

    @wraps(function)
    def run_in_isolation(*args: P.args, **kwargs: P.kwargs) -> R:
        def run_inference() -> R:
            with torch.inference_mode(), _disable_autocast():
                return function(*args, **kwargs)

        if threading.current_thread() is not threading.main_thread() or not is_forked():
            return run_inference()
        stream = torch.cuda.current_stream() if torch.cuda.is_initialized() else None
        with ThreadPoolExecutor(1, initializer=lambda: stream and torch.cuda.set_stream(stream)) as executor:
            return executor.submit(run_inference).result()

    return run_in_isolation


class _SkipRandomInitialization(TorchFunctionMode):
    """A mode that leaves new parameters uninitialized, on this thread only.

    Restoring the random state afterwards would rewind other threads' draws, and the meta device takes 1.5 s to import.
    """

    def __torch_function__(
        self, func: Any, types: Any, args: Sequence[Any] = (), kwargs: Mapping[str, Any] | None = None
    ) -> Any:
        kwargs = kwargs or {}
        if func.__name__ in _RANDOM_INITIALIZERS:
            return args[0] if args else kwargs["tensor"]
        return func(*args, **kwargs)


@isolate_inference
def load_network(create_network: Callable[[], M], tensors: Mapping[str, np.ndarray], device: torch.device) -> M:
    """Return a frozen float32 network of ordinary (not inference) tensors, without drawing random numbers.

    Args:
        create_network: constructs the network.
        tensors: its complete state dict.
        device: the device that it is moved to.
    """
    with torch.inference_mode(False):
        with torch.device("cpu"), _SkipRandomInitialization():
            network = create_network().float()
        network.load_state_dict({name: torch.from_numpy(tensor) for name, tensor in tensors.items()})
        return network.eval().requires_grad_(False).to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]


def pickle_by_value(network_class: type[M]) -> type[M]:
    """Decorate a network class so that `multiprocessing` sends copies of its tensors.

    PyTorch would move them to shared memory, with a file descriptor each, which expires when the sender exits.
    """
    ForkingPickler.register(network_class, lambda network: (pickle.loads, (pickle.dumps(network),)))
    return network_class


@isolate_inference
def compute_loss_terms(
    loss_function: Callable[..., dict[str, Tensor]], planes: Sequence[np.ndarray]
) -> dict[str, float]:
    """Return the terms of `loss_function` for H x W uint8 `planes`, passed to it as 1 x H x W float32 in [0, 1]."""
    tensors = (torch.from_numpy(plane)[None].float() / 255 for plane in planes)
    return {name: term.item() for name, term in loss_function(*tensors).items()}
