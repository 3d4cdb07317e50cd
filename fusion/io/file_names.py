"""Parse a file's name: its modality tag, and the scene that it belongs to."""

import os
import re
import unicodedata
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from fusion.errors import SwappedInputsError

Roles = tuple[str, str]
"""The names of a task's two modalities: visible and infrared, or s0 and dolp."""

_MODALITY_TAGS = {
    "visible": r"visible|vis|vi|rgb|colou?r|photo|wide|(?<=[-_ ])[wv]$|(?<=\d{4}_)[wv](?=_)",
    "infrared": r"infrared|thermal|lwir|tir|ir|(?<=[-_ ])t$|(?<=\d{4}_)t(?=_)",
    "s0": r"s0(?!\d)|intensity",
    "dolp": "dolp|dop",
}
"""DJI's stems end in _W or _V for visible images, and in _T for thermal images."""
_LETTER = "[a-zà-öø-ž]"
_MODALITY_TAG = re.compile(
    "|".join(f"(?<!{_LETTER})(?P<{role}>{tags})(?!{_LETTER})" for role, tags in _MODALITY_TAGS.items()), re.IGNORECASE
)
_ZOOM_TAG = re.compile(r"(?<=[-_ ])z$|(?<=\d{4}_)z(?=_)", re.IGNORECASE)
"""DJI's zoom camera. It applies only to a name with no other tag."""
_SEPARATORS = "-_. "


def normalize_name(name: str) -> str:
    """Return a key that is equal for names that a case-insensitive, normalizing file system treats as one."""
    return unicodedata.normalize("NFC", name).casefold()


def get_file_identity(path: Path) -> object:
    """Return a value that is equal for two paths of one file or directory."""
    try:
        stat_result = path.stat()
    except OSError:
        return normalize_name(os.path.realpath(path))
    return stat_result.st_dev, stat_result.st_ino


def remove_word(prefix: str, suffix: str) -> str:
    """Join the text before and after a removed word with one underscore."""
    return (prefix.rstrip(_SEPARATORS) + "_" + suffix.lstrip(_SEPARATORS)).strip(_SEPARATORS)


def split_modality_tag(stem: str) -> tuple[str, str | None]:
    """Return `stem` without its last modality tag, and the role that the tag names; or `stem` and None."""
    if tags := list(_MODALITY_TAG.finditer(stem)):
        return remove_word(stem[: tags[-1].start()], stem[tags[-1].end() :]), tags[-1].lastgroup
    if tag := _ZOOM_TAG.search(stem):
        return remove_word(stem[: tag.start()], stem[tag.end() :]), "visible"
    return stem, None


def has_zoom_tag(stem: str) -> bool:
    """Return whether `stem` names an image from a DJI zoom camera."""
    return bool(_ZOOM_TAG.search(stem)) and not _MODALITY_TAG.search(stem)


def _get_plain_key(stem: str) -> str:
    return re.sub(f"[{_SEPARATORS}]+", "_", normalize_name(stem))


def _get_untagged_key(stem: str) -> str:
    return _get_plain_key(split_modality_tag(stem)[0])


def _get_coarse_timestamp_key(stem: str, digit_count: int) -> str:
    """Keep only `digit_count` digits of a DJI timestamp: the timestamps of one capture's images differ slightly."""
    return re.sub(rf"^(dji_\d{{{digit_count}}})\d{{{14 - digit_count}}}_", r"\1_", _get_untagged_key(stem))


PAIRING_KEYS: tuple[tuple[Callable[[str], str], ...], ...] = (
    (normalize_name, normalize_name),
    (_get_plain_key, _get_untagged_key),
    (_get_untagged_key, _get_plain_key),
    (_get_untagged_key, _get_untagged_key),
    (partial(_get_coarse_timestamp_key, digit_count=12),) * 2,
    (partial(_get_coarse_timestamp_key, digit_count=8),) * 2,
)
"""Key functions for the first and the second stem of a pair, from the strictest to the loosest."""


def get_pair_name(first_stem: str, second_stem: str) -> str:
    """Return the stem that a pair shares, without modality tags. A zoom tag is kept, so that the name is unique."""
    is_shared = _get_plain_key(first_stem) in (_get_plain_key(second_stem), _get_untagged_key(second_stem))
    return first_stem if is_shared or has_zoom_tag(first_stem) else split_modality_tag(first_stem)[0]


def check_modality_order(paths: Sequence[Path | None], roles: Roles) -> None:
    """Raise `SwappedInputsError` if the names of both `paths`, or of both their directories, reverse `roles`."""
    first, second = paths
    if first and second:
        for names in (first.stem, second.stem), (first.parent.name, second.parent.name):
            tagged_roles = tuple(split_modality_tag(name)[1] for name in names)
            if tagged_roles == roles:
                return
            if tagged_roles == roles[::-1]:
                raise SwappedInputsError(
                    f"{first} and {second}: the modality tags in the paths are swapped; expected {roles[0]} first"
                )
