"""User options that override input format inference."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from fusion.errors import InputError
from fusion.ops.exposure import ENCODINGS
from fusion.parameters import parse_number

MOSAIC_KINDS = ("auto", "mono", "colour", "tiled")
BAYER_PATTERNS = ("RGGB", "BGGR", "GRBG", "GBRG")
_NUMBER_LIMITS = {"emissivity": (0.01, 1), "reflected_temperature": (-200, 3000)}

Gains = tuple[float, float, float]
"""The multipliers of linear R, G and B. The smallest is 1, so that a pixel that saturated the sensor stays white."""
UNIT_GAINS: Gains = (1.0, 1.0, 1.0)
WhiteBalance = str | Sequence[float] | None
"""Either "auto" or None, "off", or the gains of R, G and B as numbers or as comma-separated text."""
_MAX_GAIN_RATIO = 100


def check_thermal_range(thermal_range: Sequence[float | str] | None) -> tuple[float, float] | None:
    """Return `thermal_range` as two finite floats in ascending order."""
    if thermal_range is None:
        return None
    try:
        low, high = map(float, [] if isinstance(thermal_range, str) else thermal_range)
    except (TypeError, ValueError, OverflowError):
        low = high = math.nan
    if not -1e38 < low < high < 1e38:
        raise InputError(f"the thermal range must be two finite numbers with low < high; got {thermal_range!r:.60}")
    return low, high


def _parse_numbers(numbers: str | Sequence[float]) -> tuple[float, ...]:
    """Return a sequence, or comma-separated text, as floats. The result is empty unless all are finite numbers."""
    try:
        values = tuple(map(float, numbers.replace(",", " ").split() if isinstance(numbers, str) else numbers))
    except (TypeError, ValueError, OverflowError):
        return ()
    return values if all(map(math.isfinite, values)) else ()


def parse_white_balance(white_balance: WhiteBalance) -> Gains | None:
    """Return the gains that `white_balance` states, divided by the smallest, or None if they are automatic."""
    if white_balance is None or (isinstance(white_balance, str) and white_balance in ("auto", "off")):
        return UNIT_GAINS if white_balance == "off" else None
    gains = _parse_numbers(white_balance)
    if len(gains) != 3 or min(gains) <= 0:
        raise InputError(
            "--white-balance must be auto, off, or three positive gains for R, G and B such as 1.8,1,1.5;"
            f" got {white_balance!r:.60}"
        )
    red, green, blue = (gain / min(gains) for gain in gains)
    if max(red, green, blue) > _MAX_GAIN_RATIO:
        raise InputError(
            f"--white-balance gains must be within a factor of {_MAX_GAIN_RATIO}, got {white_balance!r:.60}"
        )
    return red, green, blue


def _parse_angles(angles: str | Sequence[float] | None, flag: str) -> tuple[float, ...] | None:
    if angles is None:
        return None
    if not (degrees := _parse_numbers(angles)):
        raise InputError(f"{flag} must be angles in degrees, such as 0,45,90,135; got {angles!r:.60}")
    return degrees


def _check_choice(value: object, choices: Sequence[str], description: str) -> None:
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"unknown {description} {value!r:.60}; choose from {', '.join(choices)}")


def check_encoding(encoding: str | None) -> None:
    """Raise `InputError` unless `encoding` is None or one of ENCODINGS."""
    if encoding is not None:
        _check_choice(encoding, ENCODINGS, "encoding")


@dataclass(frozen=True)
class InputOptions:
    """The input options of both tasks, validated. `prepare_night` and `prepare_polarization` describe them."""

    encoding: str | None = None
    black_hot: bool = False
    thermal_range: Any = None
    """None, or two floats."""
    emissivity: float | None = field(default=None, kw_only=True)
    reflected_temperature: float | None = field(default=None, kw_only=True)
    mosaic: str = "auto"
    mosaic_layout: Any = None
    """None, or a tuple of four angles in degrees. It may be passed as text."""
    bayer_pattern: str | None = None
    angles: Any = None
    """None, or a tuple of angles in degrees. It may be passed as text."""
    white_balance: Any = None
    """None for automatic, or `Gains`. It may be passed as any `WhiteBalance`."""

    def __post_init__(self) -> None:
        vars(self).update(
            thermal_range=check_thermal_range(self.thermal_range),
            mosaic_layout=_parse_angles(self.mosaic_layout, "--mosaic-layout"),
            bayer_pattern=self.bayer_pattern.upper() if isinstance(self.bayer_pattern, str) else self.bayer_pattern,
            angles=_parse_angles(self.angles, "--angles"),
            white_balance=parse_white_balance(self.white_balance),
        )
        for name, limits in _NUMBER_LIMITS.items():
            if (value := getattr(self, name)) is not None:
                vars(self)[name] = parse_number(name, value, *limits)
        _check_choice(self.mosaic, MOSAIC_KINDS, "mosaic type")
        check_encoding(self.encoding)
        if self.bayer_pattern is not None:
            _check_choice(self.bayer_pattern, BAYER_PATTERNS, "Bayer pattern")
        if self.mosaic_layout is not None and len(self.mosaic_layout) != 4:
            raise InputError(f"--mosaic-layout must be four angles, got {len(self.mosaic_layout)}")
