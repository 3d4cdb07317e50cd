"""Infer one input format per directory, so that it is constant across frames."""

import os
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from statistics import mode

import numpy as np

from fusion.errors import InputError
from fusion.io.headers import ImageHeader, read_header
from fusion.parallel import map_in_parallel
from fusion.runtime import is_out_of_memory
from fusion.sensors.input_format import FormattedPath, InputFormat, load_input
from fusion.sensors.input_options import InputOptions
from fusion.sensors.mosaic_format import merge_mosaic_formats

_SAMPLE_SIZE = 12
"""The number of files sampled for the colormap, byte order and mosaic layout. Bit depth is inferred from all files."""


def _infer_formats(paths: Sequence[Path], role: str, options: InputOptions) -> list[InputFormat]:
    """Return the formats of the readable files. The others report their errors when they are fused."""

    def infer_format(path: Path) -> InputFormat | None:
        try:
            return load_input(path, role, options).input_format
        except Exception as error:
            if isinstance(error, InputError) or is_out_of_memory(error):
                return None
            raise

    return [each for each in map_in_parallel(infer_format, paths) if each]


def _merge_formats(formats: Sequence[InputFormat]) -> InputFormat:
    dtype = mode(each.dtype for each in formats)
    formats = [each for each in formats if each.dtype == dtype]
    return replace(
        formats[0],
        white_level=max(filter(None, (each.white_level for each in formats if not each.color_profile)), default=None),
        colormap=mode([each.colormap for each in formats if each.colormap] or [None]),
        is_byte_swapped=mode(each.is_byte_swapped for each in formats),
        is_widened=all(each.is_widened for each in formats),
        mosaic=merge_mosaic_formats([each.mosaic for each in formats]),
    )


def _infer_shared_format(
    paths: list[Path], header: ImageHeader, role: str, options: InputOptions
) -> InputFormat | None:
    """Return the one format of files with the same `header`, or None if it does not depend on pixel values."""
    may_be_false_color = role in ("infrared", "dolp") and header.is_color
    if len(paths) < 2 or role == "angle" or (header.is_8_bit and role != "mosaic" and not may_be_false_color):
        return None
    sampled = [paths[index] for index in np.unique(np.linspace(0, len(paths) - 1, _SAMPLE_SIZE).astype(int))]
    formats = _infer_formats(sampled[:1], role, options)
    if formats and header.is_8_bit and role != "mosaic" and not (formats[0].colormap or formats[0].is_unknown_color):
        return None  # Gray images, saved as RGB.
    formats += _infer_formats(sampled[1:], role, options)
    if formats and not header.is_8_bit and 0 < (_merge_formats(formats).white_level or 0) < 65535:
        formats += _infer_formats(sorted(set(paths) - set(sampled)), role, options)
    return _merge_formats(formats) if formats else None


def share_input_formats(paths: Sequence[Path], role: str, options: InputOptions) -> list[os.PathLike[str]]:
    """Return `paths`, with a `FormattedPath` for each file whose format is inferred from pixel values.

    Files share a format if they have the same directory, file format and bit depth; mosaics also need the same size.
    """
    groups: dict[tuple[Path, ImageHeader], list[Path]] = defaultdict(list)
    for path in dict.fromkeys(paths):
        if header := read_header(path):
            groups[path.parent, header if role == "mosaic" else header._replace(size=None)].append(path)
    formatted: dict[Path, os.PathLike[str]] = {}
    for (_, header), members in groups.items():
        if shared := _infer_shared_format(members, header, role, options):
            formatted |= {path: FormattedPath(path, shared) for path in members}
    return [formatted.get(path, path) for path in paths]
