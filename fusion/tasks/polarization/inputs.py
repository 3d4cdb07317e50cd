"""Read a polarization scene from S0 and DoLP, angle images, a stack or a mosaic."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from fusion.errors import InputError
from fusion.io.decoded import DecodedImage
from fusion.io.discovery import find_scenes, select_only_scene
from fusion.io.image import ImageSource, get_source_name, read_image_stack
from fusion.sensors.input_options import InputOptions, WhiteBalance
from fusion.tasks.polarization.readers.angles import read_angle_images, read_angle_stack, split_channels
from fusion.tasks.polarization.readers.mosaic import read_mosaic
from fusion.tasks.polarization.readers.pair import read_pair
from fusion.tasks.polarization.readers.sources import PolarizationSources
from fusion.tasks.polarization.spec import POLARIZATION

Angles = str | Sequence[float] | None
"""Degrees, as numbers or as comma-separated text."""

_FORMS = "S0 and DoLP, three or more angle images, a stack of those, or one mosaic"


def expand_sources(sources: Sequence[Any]) -> Sequence[ImageSource]:
    """Replace a single list by its items, and a single directory by the files of its scene."""
    if len(sources) != 1:
        return sources
    [source] = sources
    if isinstance(source, list | tuple):
        return source
    if not isinstance(source, str | os.PathLike) or not os.path.isdir(source):
        return sources
    scene = select_only_scene(find_scenes([Path(source)], POLARIZATION.roles).scenes)
    if scene is None:
        raise InputError(f"{source}: the directory must contain exactly one scene: {_FORMS}")
    return scene.files


def decode_single_source(source: ImageSource, options: InputOptions) -> list[DecodedImage]:
    """Return the angle images of a stack, or else the one image of `source`."""
    angle_count = len(options.angles) if options.angles and options.mosaic != "tiled" else None
    images = read_image_stack(source, "input", angle_count)
    if len(images) == 1 and angle_count == 3 and images[0].pixels.ndim == 3:
        images = split_channels(images[0])
    if len(images) == 1 and angle_count:
        raise InputError(
            f"{images[0].name}: is 1 image, but --angles lists {angle_count}. For a mosaic, use --mosaic-layout"
        )
    return images


def _read_single_source(source: ImageSource, options: InputOptions) -> PolarizationSources:
    images = decode_single_source(source, options)
    return read_angle_stack(images, options) if len(images) > 1 else read_mosaic(source, images[0], options)


def read_scene(
    *sources: ImageSource | Sequence[ImageSource],
    align: str | None = None,
    mosaic: str = "auto",
    mosaic_layout: Angles = None,
    bayer_pattern: str | None = None,
    angles: Angles = None,
    encoding: str | None = None,
    white_balance: WhiteBalance = "auto",
) -> PolarizationSources:
    """Decode and normalize a scene, without loading a model. The parameters are those of `prepare_polarization`.

    Returns:
        S0 and DoLP as uint8, with the format of each input.
    """
    options = InputOptions(
        encoding,
        mosaic=mosaic,
        mosaic_layout=mosaic_layout,
        bayer_pattern=bayer_pattern,
        angles=angles,
        white_balance=white_balance,
    )
    images = expand_sources(sources)
    if not images:
        raise InputError(f"got no images; expected {_FORMS}")
    if len(images) == 1:
        return _read_single_source(images[0], options)
    if len(images) > 2:
        return read_angle_images(images, options)
    if options.angles:
        names = " and ".join(get_source_name(image, role) for image, role in zip(images, ("S0", "DoLP"), strict=True))
        raise InputError(f"{names}: --angles requires at least 3 images to determine DoLP, got 2")
    return read_pair(images[0], images[1], align, options)
