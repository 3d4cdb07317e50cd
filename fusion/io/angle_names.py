"""Parse polarizer angles from file and directory names, and distinguish them from frame numbers."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from fusion.io.file_names import normalize_name, remove_word

STANDARD_ANGLES = 0, 45, 90, 135

_MIN_ANGLE_STEP = 5
_MIN_ANGLE_SPAN = 45
_COMMON_ANGLE_DIVISOR = 7.5
"""Divides every standard step between polarizer angles: 15, 22.5, 30, 45 and 60 degrees."""
_MAX_ANGLE_DIGITS = 3

_POSITIVE_SIGNS = {"", "+", "p"}
_SIGN = r"(?P<sign>--|[-+\u2212]|(?<![a-z])(?:minus|neg|m|p))?"
_NUMBER_PATTERNS = (
    re.compile(_SIGN + r"(?P<digits>\d{1,9})(?:[.,p](?P<decimals>\d{1,3})(?!\d))?", re.IGNORECASE),
    re.compile(_SIGN + r"(?P<digits>\d{1,9})(?P<decimals>)", re.IGNORECASE),
)
"""Integers are tried too, since the dot in scene1.45 is a separator."""
_UNIT_SUFFIX = re.compile(r"[-_ ]?(°|º|deg(rees?)?(?![a-z]))", re.IGNORECASE)
_ANGLE_PREFIX = re.compile(r"(?<![a-z])(i|pol|polari[sz]er|analy[sz]er|ang|angle|theta|deg)[-_ =]?$", re.IGNORECASE)
_FRAME_PREFIX = re.compile(r"(?<![a-z])(frames?|frm|index|idx|seq|step|time|t)[-_ =]?$", re.IGNORECASE)


class _Number(NamedTuple):
    """A number in a name, with the text around it."""

    prefix: str
    sign: str
    magnitude: float
    digit_count: int
    suffix: str


def _find_numbers(name: str, pattern: re.Pattern[str]) -> list[_Number]:
    return [
        _Number(
            prefix=name[: match.start()],
            sign=(match["sign"] or "").lower(),
            magnitude=float(f"{match['digits']}.{match['decimals'] or 0}"),
            digit_count=len(match["digits"]),
            suffix=name[match.end() :],
        )
        for match in pattern.finditer(name)
    ]


def _get_signed_values(numbers: Sequence[_Number]) -> tuple[float, ...]:
    """Return the values of `numbers`. A hyphen before all of them, as in cup-0 and cup-45, is a separator."""
    signs = {number.sign for number in numbers}
    negative_signs = set() if len(signs) == 1 else {"--"} if "--" in signs else signs - _POSITIVE_SIGNS
    return tuple(0.0 - number.magnitude if number.sign in negative_signs else number.magnitude for number in numbers)


def _get_context(number: _Number) -> tuple[str, str]:
    return normalize_name(number.prefix), normalize_name(number.suffix)


def _has_angle_tag(numbers: Sequence[_Number]) -> bool:
    return all(_UNIT_SUFFIX.match(number.suffix) or _ANGLE_PREFIX.search(number.prefix) for number in numbers)


def _is_standard_angle_set(values: Sequence[float]) -> bool:
    return tuple(sorted(values)) in (STANDARD_ANGLES, (*STANDARD_ANGLES, 180))


def _are_angles(numbers: Sequence[_Number], is_explicit: bool) -> bool:
    """Return whether `numbers` are angles. `is_explicit` means that the caller passed their files as one scene."""
    values = sorted(_get_signed_values(numbers))
    if _is_standard_angle_set(values):
        return True
    steps = [high - low for low, high in pairwise(values)]
    span = values[-1] - values[0]
    if min(steps) == 0 or max(map(abs, values)) > 360:
        return False
    if all(_UNIT_SUFFIX.match(number.suffix) for number in numbers):
        return True
    if min(steps) < _MIN_ANGLE_STEP or span < _MIN_ANGLE_SPAN:
        return False
    if _has_angle_tag(numbers):
        return True
    if any(number.digit_count > _MAX_ANGLE_DIGITS or _FRAME_PREFIX.search(number.prefix) for number in numbers):
        return False
    has_common_steps = all(value % _COMMON_ANGLE_DIVISOR == 0 for value in values)
    if len(values) == 2:
        return is_explicit and has_common_steps and span < 180 and len(set(map(_get_context, numbers))) == 1
    is_uniform = len(set(steps)) == 1
    if is_explicit:
        return is_uniform or values[0] == 0 or all(value % 2.5 == 0 for value in values)
    covers_period = is_uniform and not {180, 360}.isdisjoint((span, span + steps[0]))
    return covers_period or (has_common_steps and 60 <= span <= 180 and values[-1] <= 180)


def _iterate_columns(names: Sequence[str]) -> Iterator[tuple[_Number, ...]]:
    """Yield the numeric token at each index of every name, indexing from the left and then from the right."""
    for pattern in _NUMBER_PATTERNS:
        rows = [_find_numbers(name, pattern) for name in names]
        yield from zip(*rows, strict=False)
        yield from zip(*map(reversed, rows), strict=False)


def parse_polarizer_angles(paths: Sequence[Path]) -> tuple[float, ...] | None:
    """Parse the polarizer angles of files that were passed as one scene.

    Args:
        paths: two or more files. Their stems are tried first, and then the names of their directories.

    Returns:
        The angle of each file in degrees, in the order of `paths`; or None if the names contain no angles.
        Frame numbers, such as 1, 2, 3 and 4, are not angles.
    """
    if len(paths) < 2:
        return None
    candidates = [
        column
        for names in ([path.stem for path in paths], [path.absolute().parent.name for path in paths])
        for column in _iterate_columns(names)
        if _are_angles(column, is_explicit=True)
    ]
    candidates.sort(
        key=lambda column: (not _is_standard_angle_set(_get_signed_values(column)), not _has_angle_tag(column))
    )
    return _get_signed_values(candidates[0]) if candidates else None


def parse_tagged_angle(path: Path) -> float | None:
    """Return the standard polarizer angle that the stem of one file tags as such (a_I90, pol_45, 22.5deg), or None."""
    for number in _find_numbers(path.stem, _NUMBER_PATTERNS[0]):
        is_standard = number.magnitude <= 180 and number.magnitude % _COMMON_ANGLE_DIVISOR == 0
        if is_standard and number.digit_count <= _MAX_ANGLE_DIGITS and _has_angle_tag([number]):
            is_separator = number.sign == "-" and number.prefix[-1:].isalnum()
            return number.magnitude if is_separator or number.sign in _POSITIVE_SIGNS else 0.0 - number.magnitude
    return None


def find_angle_sets(
    paths: Sequence[Path], *, are_directories: bool = False, standard_only: bool = False
) -> dict[tuple[Path, ...], str]:
    """Find the sets of sibling paths whose names differ only in a polarizer angle.

    Args:
        paths: files, or directories, that may belong to several scenes.
        are_directories: whether whole names are parsed, and not stems.
        standard_only: whether to return only sets of STANDARD_ANGLES.

    Returns:
        Each set's paths by increasing angle, mapped to their name without the angle. No path is in two sets.
        A 180° file in addition to STANDARD_ANGLES is excluded.
    """
    series: dict[tuple[int, str, str], list[tuple[_Number, Path]]] = defaultdict(list)
    for pattern_index, pattern in enumerate(_NUMBER_PATTERNS):
        for path in paths:
            for number in _find_numbers(path.name if are_directories else path.stem, pattern):
                series[pattern_index, *_get_context(number)].append((number, path))
    candidates = []
    for members in series.values():
        numbers = [number for number, _ in members]
        if len(numbers) < 2 or not _are_angles(numbers, is_explicit=False):
            continue
        values = _get_signed_values(numbers)
        ordered_paths = tuple(path for _, (_, path) in sorted(zip(values, members, strict=True)))
        name = remove_word(numbers[0].prefix, numbers[0].suffix)
        if _is_standard_angle_set(values):
            candidates.append((0, ordered_paths[: len(STANDARD_ANGLES)], name))
        else:
            candidates.append((1 if _has_angle_tag(numbers) else 2, ordered_paths, name))
    # Among 0, 22.5, 45 and so on, the integers alone would match a standard set.
    larger_sets = {
        path: set(paths) for _, paths, _ in candidates if len(paths) > len(STANDARD_ANGLES) for path in paths
    }
    angle_sets = {}
    used_paths: set[Path] = set()
    for rank, ordered_paths, name in sorted(candidates, key=lambda candidate: (candidate[0], -len(candidate[1]))):
        is_subset = set(ordered_paths) < larger_sets.get(ordered_paths[0], set())
        if used_paths.isdisjoint(ordered_paths) and not is_subset and not (standard_only and rank):
            angle_sets[ordered_paths] = name
            used_paths.update(ordered_paths)
    if not (standard_only or are_directories):
        angle_sets |= _find_counted_sets(sorted(set(paths) - used_paths))
    return angle_sets


def _find_counted_sets(paths: Sequence[Path]) -> dict[tuple[Path, ...], str]:
    """Find runs of tagged angles in names that also differ in a counter: IMG_1001_0deg, IMG_1002_45deg and so on."""
    runs: dict[str, list[dict[float, Path]]] = defaultdict(lambda: [{}])
    for path in paths:
        if (angle := parse_tagged_angle(path)) is not None:
            series = runs[re.sub(r"[\d.]+", "", normalize_name(path.stem))]
            if angle in series[-1]:
                series.append({})
            series[-1][angle] = path
    complete_runs = (run for series in runs.values() for run in series if len(run) >= 3)
    return {tuple(run[angle] for angle in sorted(run)): min(run.values()).stem for run in complete_runs}
