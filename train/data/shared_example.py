"""Pass an example between processes in anonymous shared memory, on Linux."""

import mmap
import os
import pickle
from collections import deque
from multiprocessing.reduction import DupFd
from typing import BinaryIO

from train.data.crops import Example

IS_SHARING_SUPPORTED = hasattr(os, "memfd_create")


def _map_file(file: BinaryIO) -> mmap.mmap:
    return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)


class SharedExample:
    """A small picklable handle to an example, which one other process may map once, while the creator is alive.

    Unlike the shared memory of tensors, a memfd does not count toward /dev/shm, which has 64 MB in Docker. The kernel
    frees it with its last user, even after a kill.
    """

    def __init__(self, example: Example, references: deque[mmap.mmap]) -> None:
        """Copy `example` to shared memory, and append the creator's reference to that memory to `references`."""
        buffers: list[pickle.PickleBuffer] = []
        self._pickled_example = pickle.dumps(example, protocol=5, buffer_callback=buffers.append)
        self._buffer_slices = []
        with open(os.memfd_create("example"), "wb") as file:
            for buffer in buffers:
                start = file.seek(-file.tell() % mmap.PAGESIZE, os.SEEK_CUR)
                self._buffer_slices.append(slice(start, start + file.write(buffer.raw())))
            file.truncate(file.tell() + 1)  # An empty file cannot be mapped.
            self._descriptor = DupFd(file.fileno())
            references.append(_map_file(file))

    def map_example(self) -> Example:
        """Return the example, with read-only arrays that are views of the shared memory."""
        with open(self._descriptor.detach(), "rb") as file:
            memory = memoryview(_map_file(file))
        return pickle.loads(self._pickled_example, buffers=[memory[each] for each in self._buffer_slices])
