"""Input files for the tests of directories. Paths are relative to the working directory."""

from pathlib import Path

import numpy as np
import tifffile

from fusion.io.image import read_image
from fusion.io.writing import write_image
from fusion.registry import NIGHT
from tests.images import load_small_pair


def write_pairs(pattern, *names, task=NIGHT, images=None):
    """Write a pair for each of `names`. `pattern` has the fields `role` and `name`."""
    images = images or load_small_pair(task, 96, 64)
    for name in names:
        for role, image in zip(task.roles, images, strict=True):
            write_image(Path(pattern.format(role=role, name=name)), image)


def write_geotiff(path, pixels):
    geo_keys = (1, 1, 0, 1, 3072, 0, 1, 32633)
    tags = [(33550, "d", 3, (0.1, 0.1, 0)), (33922, "d", 6, (0, 0, 0, 5e5, 6e6, 0)), (34735, "H", 8, geo_keys)]
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    tifffile.imwrite(path, pixels, extratags=tags)


def write_temperatures(path, thermal):
    np.savetxt(path, 15 + thermal[..., 0] / 10 if thermal.ndim == 3 else 15 + thermal / 10, "%.1f", ";")


def read_pixels(path):
    return read_image(path, "fused").pixels


def list_files(directory):
    return sorted(path.relative_to(directory).as_posix() for path in Path(directory).rglob("*") if path.is_file())


def read_files(directory):
    return {name: Path(directory, name).read_bytes() for name in list_files(directory)}
