"""Process-wide settings, and the detection of failed allocations."""

import subprocess
import sys

import cv2
import numpy as np
import pytest
import torch

from fusion import InputError
from fusion.runtime import is_out_of_memory

LOGGING_SCRIPT = """
import logging, cv2
from fusion.runtime import configure_process
{}
cv2.imread("missing.png")
logging.getLogger("tifffile").warning("invalid tag")
"""


@pytest.mark.parametrize(
    ("operation", "expected"),
    [
        (lambda: np.empty(2**60, np.uint8), True),
        (lambda: torch.empty(2**60, dtype=torch.uint8), True),
        (lambda: cv2.resize(np.zeros((4, 4), np.uint8), (2**30, 2**30)), True),
        (lambda: torch.zeros(2) @ torch.zeros(3), False),
        (lambda: cv2.resize(np.zeros((4, 4), np.uint8), (0, 0)), False),
    ],
)
def test_failed_allocations_are_distinguished_from_other_errors(operation, expected):
    with pytest.raises((MemoryError, RuntimeError, cv2.error)) as raised:
        operation()
    assert is_out_of_memory(raised.value) == expected


def test_file_name_does_not_imply_out_of_memory():
    assert not is_out_of_memory(InputError("std::bad_alloc.png: no such file"))


@pytest.mark.slow
def test_configure_process_silences_decoder_logs():
    def capture_stderr(statement):
        command = [sys.executable, "-c", LOGGING_SCRIPT.format(statement)]
        return subprocess.run(command, capture_output=True, text=True, check=True).stderr

    default_log = capture_stderr("")
    assert "missing.png" in default_log
    assert "invalid tag" in default_log
    assert capture_stderr("configure_process()") == ""
