"""Tileable procedural textures. Each is a linear RGB multiplier on a material's color."""

from functools import cache

import numpy as np
from scipy.ndimage import map_coordinates

from .meshes import Array

_TEXTURE_SIZE = 1024
_V, _U = np.mgrid[:_TEXTURE_SIZE, :_TEXTURE_SIZE] / _TEXTURE_SIZE
_LATTICE = np.random.default_rng(0).standard_normal((32, 32, 32))


def sample_solid_noise(positions: Array, frequency: float) -> Array:
    """Return N values of trilinear value noise at the N x 3 `positions`, with `frequency` lattice cells per meter."""
    return map_coordinates(_LATTICE, (positions * frequency % 32).T, order=1, mode="grid-wrap")


def generate_fractal_noise(seed: int, exponent: float, anisotropy: float = 1) -> Array:
    """Return a tile of unit-variance 1/f^`exponent` noise from `seed`, elongated along u by `anisotropy`."""
    frequency = (
        np.hypot(np.fft.fftfreq(_TEXTURE_SIZE)[:, None], np.fft.rfftfreq(_TEXTURE_SIZE) * anisotropy) * _TEXTURE_SIZE
    )
    spectrum = np.fft.rfft2(np.random.default_rng(seed).standard_normal((_TEXTURE_SIZE, _TEXTURE_SIZE)))
    field = np.fft.irfft2(spectrum / np.hypot(frequency, 2) ** exponent)
    return (field - field.mean()) / field.std()


def _generate_masonry(
    column_count: int, row_count: int, joint_width: float, shade_deviation: float, mortar_shade: float
) -> Array:
    """Return a running bond pattern. `joint_width` is a fraction of the row height."""
    row, v = np.divmod(_V * row_count, 1)
    column, u = np.divmod((_U * column_count + row / 2) % column_count, 1)
    rng = np.random.default_rng(row_count)
    shades = 1 + shade_deviation * (
        rng.standard_normal((row_count, column_count, 1)) + 0.2 * rng.standard_normal((row_count, column_count, 3))
    )
    edge_distance = np.minimum(np.minimum(u, 1 - u) * row_count / column_count, np.minimum(v, 1 - v))
    block_mask = np.clip(edge_distance / joint_width * 2 - 0.5, 0, 1)[..., None]
    dirt = 1 + 0.11 * generate_fractal_noise(row_count, 1.1)[..., None]
    return (shades[row.astype(int), column.astype(int)] * block_mask + mortar_shade * (1 - block_mask)) * dirt


def _generate_wood() -> Array:
    plank, plank_v = np.divmod(_V * 6, 1)
    shift = (np.arange(_TEXTURE_SIZE) + plank.astype(int) * 377) % _TEXTURE_SIZE
    warp, fiber = (
        np.take_along_axis(n, shift, 1)
        for n in (generate_fractal_noise(1, 2.6, 3.5), generate_fractal_noise(2, 0.7, 30))
    )
    rings = ((_V * 70 + 2.6 * warp) % 1) ** 2
    shade = (1.12 - 0.36 * rings + 0.12 * fiber + 0.1 * np.sin(plank * 2.4)) * np.clip(plank_v * 60, 0.2, 1)
    return np.maximum(shade, 0.05)[..., None] ** np.array([0.9, 1.1, 1.25])


def _generate_asphalt() -> Array:
    cracks = np.exp(-((generate_fractal_noise(5, 2.1) / 0.014) ** 2)) * (generate_fractal_noise(6, 2.5) > 0.3)
    return (1 + 0.15 * generate_fractal_noise(3, 0.2) + 0.17 * generate_fractal_noise(4, 1.35)) * (1 - 0.6 * cracks)


_TEXTURE_GENERATORS = {
    "asphalt": (9.0, _generate_asphalt),
    "worn": (
        4.0,
        lambda: 1 - 0.75 * np.clip(generate_fractal_noise(7, 0.85) - 0.7, 0, 1) + 0.07 * generate_fractal_noise(8, 1.4),
    ),
    "paving": (4.8, lambda: _generate_masonry(8, 12, 0.045, 0.13, 0.35)),
    "cobblestone": (3.0, lambda: _generate_masonry(15, 24, 0.1, 0.2, 0.35)),
    "brick": (3.2, lambda: _generate_masonry(14, 40, 0.13, 0.2, 1.5)),
    "stone": (4.8, lambda: _generate_masonry(6, 14, 0.04, 0.08, 0.5)),
    "plaster": (5.0, lambda: 1 + 0.06 * generate_fractal_noise(9, 1.1) + 0.05 * generate_fractal_noise(10, 1.3, 8).T),
    "limewash": (1.3, lambda: 1 + 0.05 * generate_fractal_noise(11, 1.05)),
    "wood": (0.95, _generate_wood),
}


@cache
def get_texture(name: str) -> tuple[float, Array]:
    """Return the tile size in meters and the H x W x 3 float32 pixels of the texture `name`."""
    tile_size, generate = _TEXTURE_GENERATORS[name]
    return tile_size, np.maximum(np.atleast_3d(generate()) * np.ones(3), 0.02).astype(np.float32)
