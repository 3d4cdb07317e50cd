"""The raw counts that a DJI camera stores in a thermal JPEG's application segments."""

from collections.abc import Sequence

import numpy as np

_MARKERS = ("APP3", "APP4")
"""The XT S uses APP4; later cameras use APP3."""
_SENSOR_SIZES = ((640, 512), (1280, 1024))


def read_dji_counts(segments: Sequence[tuple[str, bytes]], rendering_size: tuple[int, int]) -> np.ndarray | None:
    """Return the H x W uint16 counts in a JPEG's application `segments`, or None if there are none.

    The sensor has the aspect ratio of `rendering_size` (width, height); super-resolution enlarges only the rendering.
    """
    for marker in _MARKERS:
        data = b"".join(content for name, content in segments if name == marker)
        for width, height in (rendering_size, *_SENSOR_SIZES):
            if len(data) == 2 * width * height and width * rendering_size[1] == height * rendering_size[0]:
                return np.frombuffer(data, "<u2").reshape(height, width).copy()
    return None
