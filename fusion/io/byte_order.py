"""Detect 16-bit counts that were stored in the wrong byte order, as FLIR cameras do in PNG."""

import numpy as np

_MIN_STEP_RATIO = 4
"""The minimum ratio of the median neighbor difference as stored to that with the bytes swapped."""
_SAMPLE_ROWS = 64


def is_byte_swapped(counts: np.ndarray, default: bool = False) -> bool:
    """Return whether H x W uint16 `counts` are much smoother when byte-swapped, or `default` if neither is.

    With the wrong byte order, a step of one count becomes a step of 256.
    """
    stored = counts[:: max(1, len(counts) // _SAMPLE_ROWS)]
    low_bytes = np.flatnonzero(np.bincount(stored.ravel() & 0xFF))
    # A low bit depth that was rescaled to 16 bits has few distinct low bytes.
    if low_bytes[-1] == 0 or (len(low_bytes) <= 8 and np.ptp(low_bytes) > 127):
        return False
    stored_steps, swapped_steps = (np.abs(np.diff(values.astype(np.int32))) for values in (stored, stored.byteswap()))
    if not (changed := stored_steps > 0).any():
        return default
    # A median, unlike a mean, ignores stuck pixels and borders.
    ratio = np.median(stored_steps[changed]) / np.median(swapped_steps[changed])
    return bool(ratio > _MIN_STEP_RATIO or (default and ratio > 1 / _MIN_STEP_RATIO))
