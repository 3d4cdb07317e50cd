"""Estimate one white balance for a sequence of numbered frames, so that their colors do not flicker."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from fusion.batch.executor import wrap_memory_errors
from fusion.errors import InputError

_SAMPLE_SIZE = 7


def estimate_sequence_gains(
    frames: Sequence[Sequence[os.PathLike[str]]], options: Mapping[str, Any]
) -> list[float] | None:
    """Return the median automatic gains of evenly spaced `frames`, or None if they are gray or display-encoded.

    Args:
        frames: the files of each frame. Unreadable ones are skipped, and report their errors when they are fused.
        options: the keywords of `read_scene`.
    """
    from fusion.tasks.polarization.inputs import read_scene  # Imports Numba, which scoring 8-bit pairs must not.

    estimates = []
    for index in np.unique(np.linspace(0, len(frames) - 1, _SAMPLE_SIZE).round().astype(int)):
        try:
            with wrap_memory_errors(frames[index]):
                gains = read_scene(*frames[index], **options).levels.white_balance
        except InputError:
            continue
        if gains is None:
            return None
        estimates.append(gains)
    return np.median(estimates, axis=0).tolist() if estimates else None
