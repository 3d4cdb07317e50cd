"""The JSON file of a saved alignment. Version 2 adds the key "distortion" to version 1."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from fusion.errors import InputError
from fusion.io.limits import read_bytes
from fusion.registration.geometry import MAX_DISTORTION, Size

FORMAT_VERSION = 2
_MAX_MAGNITUDE = 1e15
"""The maximum magnitude of a number in a file. Larger values would overflow in products."""
_HINT = "Save one with --save-transform"


def encode_alignment(matrix: np.ndarray, visible_size: Size, infrared_size: Size, distortion: float) -> bytes:
    """Return the JSON file for an `Alignment`'s fields, in the lowest format version that supports them."""
    document: dict[str, Any] = {
        "format_version": FORMAT_VERSION if distortion else 1,
        "visible_size": [int(side) for side in visible_size],
        "infrared_size": [int(side) for side in infrared_size],
        "matrix": matrix.tolist(),
    }
    if distortion:
        document["distortion"] = float(distortion)
    lines = ",\n".join(f'  "{key}": {json.dumps(value)}' for key, value in document.items())
    return f"{{\n{lines}\n}}\n".encode()


def read_alignment_fields(path: Path) -> dict[str, Any]:
    """Return the keyword arguments of the `Alignment` saved at `path`.

    Raises:
        InputError: the file is invalid. The message names the line or the key, and the cause is chained.
    """
    data = read_bytes(path)
    try:
        document = json.loads(data, object_pairs_hook=_build_object)
        if not isinstance(document, dict):
            raise ValueError(f"expected a JSON object, got {json.dumps(document):.40}")
        version = _parse_numbers(document, "format_version", "a positive integer", [()], positive_integers=True)
        if version > FORMAT_VERSION:
            raise InputError(
                f'{path}: "format_version" must be at most {FORMAT_VERSION}, got {version:g}; upgrade Lumifuse'
            )
        return _parse_fields(document, int(version))
    except InputError:
        raise
    except json.JSONDecodeError as error:
        cause = f"invalid JSON at line {error.lineno}, column {error.colno}: {error.msg}"
        raise InputError(f"{path}: is not a saved alignment: {cause}") from error
    except UnicodeDecodeError as error:
        line_number = error.object.count(b"\n", 0, error.start) + 1
        cause = f"line {line_number} is not {error.encoding.upper()} text"
        raise InputError(f"{path}: is not a saved alignment: {cause}. {_HINT}") from error
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: is not a saved alignment: {error}") from error


def _build_object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    document: dict[str, Any] = {}
    for key, value in pairs:
        if key in document and document[key] != value:
            raise ValueError(f'the key "{key:.40}" occurs twice, with different values')
        document[key] = value
    return document


def _parse_fields(document: dict[str, Any], version: int) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    for key in "visible_size", "infrared_size":
        size = _parse_numbers(document, key, "[width, height] as positive integers", [(2,)], positive_integers=True)
        fields[key] = int(size[0]), int(size[1])
    fields["matrix"] = _parse_numbers(document, "matrix", "3 rows of 3 finite numbers", [(3, 3), (9,)]).reshape(3, 3)
    if version >= 2:
        expected = f"a number from {-MAX_DISTORTION} to {MAX_DISTORTION}"
        fields["distortion"] = float(_parse_numbers(document, "distortion", expected, [()], limit=MAX_DISTORTION))
    elif document.get("distortion"):
        raise ValueError('"distortion" requires "format_version" 2, got 1')
    return fields


def _parse_numbers(
    document: dict[str, Any],
    key: str,
    expected: str,
    shapes: list[tuple[int, ...]],
    positive_integers: bool = False,
    limit: float = _MAX_MAGNITUDE,
) -> np.ndarray:
    """Return `document[key]` as a float array with one of `shapes`. `expected` describes a valid value."""
    if key not in document:
        raise ValueError(f'the key "{key}" is missing')
    message = f'"{key}" must be {expected}, got {json.dumps(document[key]):.120}'
    try:
        values = np.array(document[key], float)
    except (TypeError, ValueError, OverflowError) as error:
        raise ValueError(message) from error
    if values.shape not in shapes or not (np.abs(values) <= limit).all():
        raise ValueError(message)
    if positive_integers and ((values < 1) | (values % 1 != 0)).any():
        raise ValueError(message)
    return values
