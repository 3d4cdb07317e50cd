"""Load examples in `DataLoader` worker processes, and collate their crops into batches in a thread."""

import math
import mmap
import multiprocessing
import os
import signal
import threading
from collections import deque
from collections.abc import Generator, Iterator
from multiprocessing.process import BaseProcess

import cv2
import numpy as np
import torch
from torch.utils.data import DataLoader, Dataset

from fusion.errors import InputError
from fusion.parallel import map_in_parallel
from fusion.runtime import configure_process
from fusion.video.background import prefetch_items
from train.data.crops import Batch, CropDataset, Example
from train.data.shared_example import IS_SHARING_SUPPORTED, SharedExample

CROPS_PER_EXAMPLE = 32
"""Approximately the number of crops that tile a large scene."""
_POOL_SIZE = 16
"""Crops are taken round-robin from this many examples, of which one is replaced every `CROPS_PER_EXAMPLE` crops."""
_QUEUED_BATCH_COUNT = 4
_PREFETCH_FACTOR = 2
"""The number of examples that each worker loads ahead."""

_Item = tuple[int, SharedExample | Example | InputError]


class _ExampleDataset(Dataset[_Item]):
    """Each index with its example, or with its `InputError`, to which `DataLoader` would prepend a traceback.

    Where an example cannot be shared, it is copied through a pipe.
    """

    def __init__(self, dataset: CropDataset, worker_count: int) -> None:
        self._dataset = dataset
        # Each worker's references outlive the prefetch queue and the pool, so that it frees the memory, not its parent.
        self._references: deque[mmap.mmap] = deque(maxlen=_PREFETCH_FACTOR + math.ceil(_POOL_SIZE / worker_count) + 1)

    def __getitem__(self, index: int) -> _Item:
        try:
            example = self._dataset.load_example(index)
        except InputError as error:
            return index, error
        return index, SharedExample(example, self._references) if IS_SHARING_SUPPORTED else example


def _pass_item(item: _Item) -> _Item:
    """Return `item` unchanged. The default `collate_fn` converts arrays to tensors."""
    return item


def _exit_with_process(process: BaseProcess) -> None:
    process.join()
    os._exit(1)


def _initialize_worker(worker_id: int) -> None:
    """Limit this worker to one thread, and make it exit with its parent, which alone handles Ctrl-C."""
    configure_process()
    cv2.setNumThreads(0)  # After a fork, 1 would join threads that do not exist.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    # `DataLoader` detects a killed parent too, but then blocks on writing prefetched examples to a full pipe.
    threading.Thread(target=_exit_with_process, args=[multiprocessing.parent_process()], daemon=True).start()


def _get_example_index(crop_index: int) -> int:
    return crop_index // CROPS_PER_EXAMPLE + crop_index % _POOL_SIZE


def list_example_indices(crop_indices: range) -> range:
    """Return the indices of the examples that are loaded for the non-empty, consecutive `crop_indices`."""
    first_index = min(map(_get_example_index, crop_indices[:CROPS_PER_EXAMPLE]))
    last_index = max(map(_get_example_index, crop_indices[-CROPS_PER_EXAMPLE:]))
    return range(first_index, last_index + 1)


def _collate_batches(
    dataset: CropDataset, items: Iterator[_Item], crop_indices: range, batch_size: int
) -> Generator[Batch, None, None]:
    """Yield the batches of `crop_indices`, from a pool of the examples in `items`."""
    examples: dict[int, Example] = {}

    def get_example(index: int) -> Example:
        while index not in examples:
            loaded_index, example = next(items)
            if isinstance(example, InputError):
                raise example
            examples[loaded_index] = example.map_example() if isinstance(example, SharedExample) else example
            examples.pop(loaded_index - _POOL_SIZE, None)
        return examples[index]

    for start in crop_indices[::batch_size]:
        batch_range = range(start, start + batch_size)
        crops = [dataset.sample_crop(get_example(_get_example_index(index)), index) for index in batch_range]
        # The strided copies are the main cost in this process, and release the GIL.
        arrays = map_in_parallel(np.stack, [[crop[name] for crop in crops] for name in crops[0]])
        yield dict(zip(crops[0], map(torch.from_numpy, arrays), strict=True))


def load_compact_batches(
    dataset: CropDataset, batch_size: int, batch_indices: range, worker_count: int
) -> Iterator[Batch]:
    """Yield batches in their examples' dtypes, without using the global random state. Memory use is bounded.

    Args:
        dataset: The source of the crops. It must be picklable where processes are spawned.
        batch_size: The number of crops per batch.
        batch_indices: The consecutive batches to yield. A resumed run starts above 0.
        worker_count: The number of processes that load examples, at least 1. It does not affect the result.
    """
    crop_indices = range(batch_indices.start * batch_size, batch_indices.stop * batch_size)
    if not crop_indices:
        return
    example_indices = list_example_indices(crop_indices)
    dataset.load_example(example_indices[0])  # Forked workers inherit the compiled kernels, instead of loading them.
    loader = DataLoader(
        _ExampleDataset(dataset, worker_count),
        batch_size=None,
        sampler=example_indices,
        num_workers=worker_count,
        prefetch_factor=_PREFETCH_FACTOR,
        collate_fn=_pass_item,  # type: ignore[arg-type]
        worker_init_fn=_initialize_worker,
        generator=torch.Generator(),
    )
    yield from prefetch_items(_collate_batches(dataset, iter(loader), crop_indices, batch_size), _QUEUED_BATCH_COUNT)


def convert_batch_to_float(batch: Batch, device: torch.device | str = "cpu") -> Batch:
    """Return a compact `batch` on `device` as float32, with `planes` in [0, 1]. It is converted after the transfer."""
    converted = {name: tensor.to(device).float() for name, tensor in batch.items()}
    return converted | {"planes": converted["planes"] / 255}


def load_batches(
    dataset: CropDataset, batch_size: int, batch_indices: range, worker_count: int, device: torch.device | str = "cpu"
) -> Iterator[Batch]:
    """Yield the batches of `load_compact_batches` as float32 on `device`."""
    for batch in load_compact_batches(dataset, batch_size, batch_indices, worker_count):
        yield convert_batch_to_float(batch, device)
