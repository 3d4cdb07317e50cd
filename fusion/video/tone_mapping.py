"""Map HDR video, HLG or PQ with BT.2020 primaries, to 8-bit BT.709."""

from functools import cache

import cv2
import numpy as np

PQ = 16
HLG = 18
"""The transfer characteristics' codes in ITU-T H.273."""
_BT2020_TO_BT709 = np.array([[1.6605, -0.5876, -0.0728], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1187]])
_REFERENCE_WHITE_NITS = 203
_DISPLAY_GAMMA = 2.4
_KNEE = 0.5
"""The luminance, relative to reference white, above which highlights are compressed."""


@cache
def _build_linear_table(transfer: int) -> np.ndarray:
    """Return the display luminance of each 16-bit code by ITU-R BT.2100, relative to reference white."""
    signal = np.linspace(0, 1, 2**16)
    if transfer == PQ:
        power = signal ** (1 / 78.84375)
        nits = 10_000 * (np.maximum(power - 0.8359375, 0) / (18.8515625 - 18.6875 * power)) ** (1 / 0.1593017578125)
    else:
        logarithmic = (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12
        nits = 1000 * np.where(signal <= 0.5, signal**2 / 3, logarithmic) ** 1.2
    return (nits / _REFERENCE_WHITE_NITS).astype(np.float32)


def map_hdr_to_sdr(pixels: np.ndarray, transfer: int) -> np.ndarray:
    """Return uint16 RGB `pixels`, encoded with `transfer` (`PQ` or `HLG`), as uint8. The curve is fixed."""
    linear = cv2.transform(_build_linear_table(transfer)[pixels], _BT2020_TO_BT709)
    excess = np.maximum(linear - _KNEE, 0)
    compressed = linear.clip(0, _KNEE) + excess / (1 + excess / (1 - _KNEE))
    return cv2.convertScaleAbs(cv2.pow(compressed, 1 / _DISPLAY_GAMMA), alpha=255)
