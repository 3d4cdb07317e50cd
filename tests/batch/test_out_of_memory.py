import json
import threading
from pathlib import Path

import cv2
import numpy as np
import pytest

from fusion.batch.executor import process_items, wrap_memory_errors
from fusion.io import image
from fusion.parallel import limit_thread_count
from tests.batch.files import list_files, write_pairs

EXPECTED_MESSAGE = "a/visible/big.png, a/infrared/big.png: out of memory; free some memory, or use smaller images\n"
ALLOCATORS = {
    "numpy": lambda: np.ones(2**60, np.uint8),
    "opencv": lambda: cv2.resize(np.ones((2, 2), np.uint8), (2**30, 2**30)),
}


@pytest.fixture(params=ALLOCATORS)
def pairs_with_allocation_failure(request, run_fusion, monkeypatch):
    """Write three pairs to a/, and make reading a file named big.png fail with an allocation error."""
    write_pairs("a/{role}/{name}.png", "a", "big", "c")
    read_bytes = image.read_bytes
    allocate = ALLOCATORS[request.param]
    monkeypatch.setattr(image, "read_bytes", lambda path: allocate() if path.stem == "big" else read_bytes(path))


@pytest.mark.usefixtures("pairs_with_allocation_failure")
def test_out_of_memory_fails_only_its_own_pair(run_fusion):
    assert run_fusion("night a -o out") == (2, EXPECTED_MESSAGE)
    assert list_files("out") == ["a.png", "c.png"]
    assert run_fusion("night a/visible/big.png a/infrared/big.png -o big.png") == (2, EXPECTED_MESSAGE)

    Path("out/big.png").touch()
    status, output = run_fusion("score night a out --measures mean --json")
    assert status == 2
    assert output.endswith(EXPECTED_MESSAGE)
    assert list(json.loads(output.removesuffix(EXPECTED_MESSAGE))["pairs"]) == ["a", "c"]


def test_concurrent_out_of_memory_item_is_retried_serially():
    completed = []

    def process_item(item):
        with wrap_memory_errors([item]):
            if item == "large" and threading.current_thread() is not threading.main_thread():
                raise MemoryError
        completed.append(item)

    with limit_thread_count(2):
        assert process_items(process_item, ["large", "small"]) == []
    assert completed == ["small", "large"]


def test_other_errors_are_not_reported_as_out_of_memory():
    with pytest.raises(RuntimeError, match="injected error"), wrap_memory_errors(["a.png"]):
        raise RuntimeError("injected error")
