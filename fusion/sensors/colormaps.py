"""Recognize the colormap of a false-color image, and recover the order of its values."""

from functools import cache
from typing import NamedTuple

import cv2
import numpy as np

from fusion.ops.color import LUMA_WEIGHTS, rgb_to_gray
from fusion.ops.exposure import LEVELS, stretch_to_uint8, subsample_image

LUMINANCE = "luminance"
"""The name for any unlisted colormap whose luminance increases monotonically."""
CYCLIC = "cyclic"
"""The name for a colormap whose colors do not determine the order of the values."""
MAX_GRAY_CHROMA = 6
"""The `compute_mean_chroma` up to which an image is classified as gray."""
_MAX_CLOSE_ERROR = 0.13
_MAX_LOOSE_ERROR = 0.3
"""Mean distances from a known colormap, as fractions of the mean distance from gray. A photograph has about 1."""
_MAX_TAIL_ERROR = 0.35
"""The 85th percentile of that distance. An unknown colormap can match a known one in all but some of its range."""
_MAX_LUMINANCE_ERROR = 0.09
"""The distance from the image's own curve of color over luminance. Streets under sodium lamps have 0.12 or more."""
_JPEG_ERROR = 8
"""The color error of JPEG compression in smooth areas, in 8-bit levels."""
_OUTLIER_ERROR = 0.8
_LUMINANCE_BIN_WIDTH = 8
_SPECK_CONTRAST = 32
"""The difference of a position from its local mean at which its color's distance from the colormap counts double."""
_SPECK_CHUNK_SIZE = 4096
_OPENCV_COLORMAPS = {
    "inferno": cv2.COLORMAP_INFERNO,
    "magma": cv2.COLORMAP_MAGMA,
    "plasma": cv2.COLORMAP_PLASMA,
    "hot": cv2.COLORMAP_HOT,
    "viridis": cv2.COLORMAP_VIRIDIS,
    "jet": cv2.COLORMAP_JET,
    "turbo": cv2.COLORMAP_TURBO,
    "OpenCV's rainbow": cv2.COLORMAP_RAINBOW,
    "OpenCV's hsv": cv2.COLORMAP_HSV,
}
_PLOTTING_COLORMAPS = {
    name: f"{collection}:{name}"
    for collection, names in {
        "matplotlib": "coolwarm bwr seismic nipy_spectral terrain twilight gist_rainbow",
        "matlab": "bone cool copper summer winter hsv",
        "colorbrewer": "RdBu_r RdYlBu_r RdYlGn_r Spectral_r YlOrRd OrRd Reds",
        "gnuplot": "gnuplot gnuplot2 ocean",
        "cividis": "cividis",
        "cubehelix": "cubehelix",
        "yorick": "ncar",
    }.items()
    for name in names.split()
}
"""Matplotlib's colormaps that are common in figures. Diverging ones are read with red as hot."""
_CYCLIC_COLORMAPS = ("twilight",)
"""The coldest and hottest values have one color, so these are recognized only to be rejected."""
EXACT_COLORMAPS = ("hsv", "OpenCV's hsv", "gist_rainbow")
"""These have the hues of "spectrum" in the opposite order, so only their exact 8-bit colors identify them."""
_MIN_EXACT_COLOR_COUNT = 12
_MIN_HSV_CHROMA = 230
_SPECTRUM_COLD_HUES = (285, 330)
_GIST_RAINBOW_END_HUES = (312, 317)
_SPECTRUM_END_HUES = (317, 330)
_SPECTRUM_MISSING_HUES = (330, 355)
"""In degrees. "spectrum" omits the hues between its cold end, 319°, and its hot end, red. gist_rainbow ends at 315°."""
_COLORMAP_STOPS = {
    "iron": "000000 16006b 4e0097 7d00a8 a40aa0 c51e88 dd3763 f05440 fe731c ff9303 ffb200 ffcf0c ffe73b fcf98d ffffff",
    "ironbow": "00000a 0d0075 3e0095 6d009c 96009b b50293 ca1281 db2e4e"
    " e7490e ef6201 f57d00 fb9c00 febe00 fedb0a ffef63 fffff6",
    "iron red": "0f102e 320f64 701080 9e1289 c22169 dc3c2c eb6b0d eb960c ebc40e eaea3b ebebeb",
    "rainbow": "000000 01024b 003a96 0060cd 0685de 2aa676 8ac81c d3d904 f8cd0e fe9418 f82a4a ff626c ffebd0",
    "high-contrast rainbow": "000000 89018a bc01d9 3301aa 0155b6 00dde1 009366 206500"
    " 9eb800 cbaf00 8f3100 9c1012 d22b2d e99191 ffffff",
    "matplotlib's rainbow": "8000ff 4062fa 00b4ec 40ecd4 80ffb4 c0ec8e ffb462 ff6232 ff0000",
    "spectrum": "ff00b0 ff00ff 8000ff 0000ff 0080ff 00ffff 00ff80 00ff00 80ff00 ffff00 ff8000 ff0000",
}
"""Evenly spaced colors, from cold to hot."""
_GRAY_STOPS = "000000 ffffff"
_YUV_MATRIX = np.array([2 * LUMA_WEIGHTS, (1, 0, 0) - LUMA_WEIGHTS, (0, 0, 1) - LUMA_WEIGHTS], np.float32).T
"""Luma and two color differences. Luma has weight 2, since JPEG preserves it best."""


class _Match(NamedTuple):
    """The fit of a color sample to a known colormap. Errors are fractions of the mean distance from gray."""

    error: float
    name: str
    errors: np.ndarray
    indices: np.ndarray


def build_colormap(name: str) -> np.ndarray:
    """Return 256 x 3 float32 RGB from cold to hot, for "gray", one of OpenCV's colormaps or a thermal camera's."""
    ramp = np.arange(256, dtype=np.uint8)
    if name in _OPENCV_COLORMAPS:
        return cv2.applyColorMap(ramp[:, None], _OPENCV_COLORMAPS[name])[:, 0, ::-1].astype(np.float32)
    stops = np.frombuffer(bytes.fromhex(_GRAY_STOPS if name == "gray" else _COLORMAP_STOPS[name]), np.uint8)
    positions = np.linspace(0, 255, len(stops) // 3)
    return np.stack([np.interp(ramp, positions, stops[channel::3]) for channel in range(3)], 1).astype(np.float32)


@cache
def get_colormaps() -> dict[str, np.ndarray]:
    """Return the known colormaps by name, each as 256 x 3 float32 RGB from cold to hot."""
    from cmap import Colormap

    tables = {name: build_colormap(name) for name in _OPENCV_COLORMAPS}
    tables |= {name: Colormap(key)(np.arange(256) / 255)[:, :3] * 255 for name, key in _PLOTTING_COLORMAPS.items()}
    tables |= {name: build_colormap(name) for name in _COLORMAP_STOPS}
    return {name: colors.astype(np.float32) for name, colors in tables.items()}


def compute_mean_chroma(pixels: np.ndarray) -> float:
    """Return the mean difference between a pixel's largest and smallest channel, in 8-bit levels."""
    if pixels.ndim == 2:
        return 0
    red, green, blue = cv2.split(stretch_to_uint8(subsample_image(pixels, 50)))
    return cv2.mean(cv2.max(cv2.max(red, green), blue) - cv2.min(cv2.min(red, green), blue))[0]


def is_color(pixels: np.ndarray) -> bool:
    """Return whether `pixels` has more color than compression adds to a gray image."""
    return compute_mean_chroma(pixels) > MAX_GRAY_CHROMA


def _find_nearest_entries(colors: np.ndarray, colormap: str) -> tuple[np.ndarray, np.ndarray]:
    """Return the distance from each of N x 3 `colors` to the nearest entry of `colormap`, and that entry's index."""
    entries = get_colormaps()[colormap] @ _YUV_MATRIX
    distances, indices = cv2.batchDistance(colors.astype(np.float32) @ _YUV_MATRIX, entries, cv2.CV_32F, K=1)
    return distances[:, 0], indices[:, 0]


def _sample_colors(pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return N x 3 colors, and a mask of the half in smooth areas, where JPEG does not mix colors.

    White or black margins are excluded, since they match most colormaps.
    """
    colors, neighbors = (
        subsample_image(each, 60).reshape(-1, 3).astype(int) for each in (pixels, np.roll(pixels, 2, axis=0))
    )
    is_content = np.ones(len(colors), bool)
    for margin_level in (255, 0):
        is_margin = np.abs(colors - margin_level).max(axis=1) < 4
        if 0.1 < is_margin[is_content].mean() < 0.95:
            is_content &= ~is_margin
    steps = np.abs(colors - neighbors).max(axis=1)[is_content]
    return colors[is_content].astype(np.float32), steps <= np.median(steps)


def _compute_trimmed_mean(distances: np.ndarray) -> float:
    """Return the mean of the smallest 90% of `distances`, which excludes text and other overlays."""
    return float(np.sort(distances)[: -(-len(distances) * 9 // 10)].mean())


def _compute_luminance_residuals(yuv: np.ndarray) -> np.ndarray:
    """Return the distance of each of N x 3 colors from the median color of its luminance."""
    bins = yuv[:, 0] // (2 * _LUMINANCE_BIN_WIDTH)
    curve = np.array([np.median(yuv[bins == index], axis=0) for index in np.unique(bins)])
    return np.hypot(*(yuv[:, axis] - np.interp(yuv[:, 0], curve[:, 0], curve[:, axis]) for axis in (1, 2)))


def _select_candidates(colors: np.ndarray) -> list[str]:
    """Return the 5 known colormaps that are nearest to a subsample of N x 3 `colors`."""
    subsample = colors[:: len(colors) // 150 | 1]
    names = [name for name in get_colormaps() if name not in EXACT_COLORMAPS]
    return sorted(names, key=lambda name: _compute_trimmed_mean(_find_nearest_entries(subsample, name)[0]))[:5]


def _find_exact_colormap(colors: np.ndarray) -> str | None:
    """Return "spectrum" or the one of `EXACT_COLORMAPS` that contains the fully saturated N x 3 `colors`, if any."""
    is_saturated = np.ptp(colors, axis=1) == 255
    if is_saturated.mean() < 0.5:
        return None
    distinct = np.unique(colors[is_saturated], axis=0)
    if len(distinct) < _MIN_EXACT_COLOR_COUNT:
        return None
    # Programs either round or truncate a colormap's entries.
    fractions = {
        name: (np.abs(distinct[:, None] - get_colormaps()[name]).max(axis=2).min(axis=1) < 1).mean()
        for name in (*EXACT_COLORMAPS, "spectrum")
    }
    return next((name for name, fraction in fractions.items() if fraction > 0.95), None)


def _is_nearer_to_hsv(colors: np.ndarray, colormap: str | None) -> bool:
    """Return whether N x 3 `colors` are saturated hues that fit hsv better than the result `colormap`."""
    if colormap in EXACT_COLORMAPS or np.median(np.ptp(colors, axis=1)) < _MIN_HSV_CHROMA:
        return False
    distances, indices = _find_nearest_entries(colors, "hsv")
    if colormap in get_colormaps():
        # Many colormaps share a range of hues with hsv, and "ncar" is as near as hsv to any mixture of them.
        max_ratio = 1.2 if colormap == "ncar" else 0.8
        return bool(distances.mean() < max_ratio * _find_nearest_entries(colors, str(colormap))[0].mean())
    # From red to yellow, the luminance of hsv increases.
    return bool(np.ptp(np.percentile(indices, [0.2, 99.8])) > 256 / 4)


def _is_spectrum(pixels: np.ndarray, is_preferred: bool) -> bool:
    """Return whether the hues of `pixels` end where "spectrum" ends, unlike a compressed hsv or gist_rainbow.

    If the directory's colormap is "spectrum" (`is_preferred`), the image need not contain the cold end.
    """
    hsv = cv2.cvtColor(subsample_image(pixels, 400).astype(np.float32), cv2.COLOR_RGB2HSV)

    def count_pixels(hues: tuple[int, int], side: int = 2) -> int:
        """Return the number of saturated `side` x `side` blocks within `hues`. JPEG artifacts are smaller."""
        is_inside = cv2.inRange(hsv, np.array([hues[0], 0.8, 200]), np.array([hues[1], 1, 255.0]))
        return cv2.countNonZero(cv2.erode(is_inside, np.ones((side, side), np.uint8)))

    cold_count = count_pixels(_SPECTRUM_COLD_HUES)
    missing_count = count_pixels(_SPECTRUM_MISSING_HUES)
    # A few magenta pixels among red to green ones are as likely the hot objects of an hsv image.
    is_mostly_cold = cold_count > hsv[..., 0].size / 50 and np.median(hsv[..., 0]) > 150
    # Without these hues, the image is equally a warm scene in gist_rainbow.
    min_end_count = max(cold_count / 500, count_pixels(_GIST_RAINBOW_END_HUES, 3) / 8)
    has_cold_end = is_mostly_cold and count_pixels(_SPECTRUM_END_HUES, 3) > min_end_count
    return missing_count <= cold_count / 1000 and bool(is_preferred or has_cold_end)


def _find_nearest_colormap(colors: np.ndarray, is_smooth: np.ndarray, preferred: str | None) -> str | None:
    """Return the name of the colormap nearest to `colors`, `LUMINANCE`, `CYCLIC`, or None if none fits.

    `colors` and `is_smooth` come from `_sample_colors`, and `preferred` is as in `infer_colormap`.
    """
    yuv = colors @ _YUV_MATRIX
    pixel_chroma = np.linalg.norm(yuv[:, 1:], axis=1)
    chroma = pixel_chroma.mean() + 1e-3

    def compute_outlier_fraction(errors: np.ndarray) -> float:
        """Return the fraction of colors with `errors` above `_OUTLIER_ERROR`, excluding gray text overlays."""
        return float(((errors > _OUTLIER_ERROR) & (pixel_chroma > chroma / 4)).mean())

    matches = []
    for name in dict.fromkeys([*_select_candidates(colors), *(get_colormaps().keys() & {preferred or ""})]):
        distances, indices = _find_nearest_entries(colors, name)
        match = _Match(_compute_trimmed_mean(distances) / chroma, name, distances / chroma, indices)
        # A camera's colormap is known only approximately, and a plotting library's exactly.
        is_exact = _compute_trimmed_mean(match.errors[is_smooth]) < max(_MAX_CLOSE_ERROR, _JPEG_ERROR / chroma)
        if match.error < _MAX_LOOSE_ERROR and (is_exact or name not in _PLOTTING_COLORMAPS):
            matches.append(match)
    # The few hot pixels, which the trimmed error excludes, distinguish colormaps with the same cold colors.
    scores = {match.name: match.errors[pixel_chroma >= chroma / 4].clip(max=1).mean() for match in matches}
    best = min(matches, key=lambda match: scores[match.name], default=None)
    if best and any(match.name == preferred and match.error < best.error + _MAX_CLOSE_ERROR for match in matches):
        return preferred
    # A few colors may lie on two colormaps that run in opposite directions.
    if best and any(
        scores[match.name] < 1.1 * scores[best.name] and np.cov(best.indices, match.indices)[0, 1] < 0
        for match in matches
    ):
        best = None
    is_close = best is not None and best.error < _MAX_CLOSE_ERROR
    if best and best.name in _CYCLIC_COLORMAPS:
        return CYCLIC if is_close else None
    contradicts_luminance = best is not None and np.cov(best.indices, yuv[:, 0])[0, 1] < 0
    if (not is_close or preferred == LUMINANCE) and not contradicts_luminance:
        residuals = _compute_luminance_residuals(yuv) / chroma
        if _compute_trimmed_mean(residuals) < _MAX_LUMINANCE_ERROR and compute_outlier_fraction(residuals) < 0.02:
            return LUMINANCE
    if best is None:
        return None
    is_loose = (
        np.percentile(best.errors[is_smooth], 85) < _MAX_TAIL_ERROR and compute_outlier_fraction(best.errors) < 0.03
    )
    return best.name if is_close or is_loose else None


def infer_colormap(pixels: np.ndarray, preferred: str | None = None, is_from_dji: bool = False) -> str | None:
    """Return the colormap of H x W x 3 uint8 `pixels`: a known one, `LUMINANCE`, `CYCLIC`, or None if there is none.

    `preferred`, the colormap of other images in the directory, is returned if its error is near the minimum.
    `is_from_dji` excludes hsv and gist_rainbow, which a DJI camera does not have.
    """
    colors, is_smooth = _sample_colors(pixels)
    if colormap := _find_exact_colormap(colors):
        return colormap
    colormap = _find_nearest_colormap(colors, is_smooth, preferred)
    if colormap != "spectrum" and not _is_nearer_to_hsv(colors, colormap):
        return colormap
    is_spectrum = is_from_dji or (preferred != CYCLIC and _is_spectrum(pixels, preferred == "spectrum"))
    return "spectrum" if is_spectrum else CYCLIC


def _resolve_specks(pixels: np.ndarray, positions: np.ndarray, colormap: str) -> None:
    """Match again those `positions` that differ from their neighbors, with a preference for the local mean.

    At an edge, chroma subsampling gives colors that are not in `colormap`, and are about as near to a cold entry as to
    a hot one. A color that is in `colormap` keeps its position.
    """
    entries = get_colormaps()[colormap] @ _YUV_MATRIX
    local_means = cv2.blur(positions, (3, 3))
    ys, xs = np.nonzero(cv2.absdiff(positions, local_means) > _SPECK_CONTRAST)
    colors = pixels[ys, xs] @ _YUV_MATRIX
    inexact = np.flatnonzero(np.linalg.norm(colors - entries[positions[ys, xs]], axis=1) > _JPEG_ERROR)
    for start in range(0, len(inexact), _SPECK_CHUNK_SIZE):
        chunk = inexact[start : start + _SPECK_CHUNK_SIZE]
        distances = np.linalg.norm(colors[chunk, None] - entries, axis=2)
        contrasts = (LEVELS - local_means[ys[chunk], xs[chunk], None]) / _SPECK_CONTRAST
        positions[ys[chunk], xs[chunk]] = (distances * (1 + contrasts**2)).argmin(axis=1)


def invert_colormap(pixels: np.ndarray, colormap: str) -> np.ndarray:
    """Return H x W uint8: the position of each of H x W x 3 uint8 `pixels` in `colormap`."""
    if colormap == LUMINANCE:
        return rgb_to_gray(pixels)
    packed = cv2.cvtColor(pixels, cv2.COLOR_RGB2RGBA).view("<u4")[..., 0] & 0xFFFFFF
    table = np.zeros(2**24, np.uint8)
    table[packed] = 1
    used = np.flatnonzero(table).astype("<u4")
    table[used] = _find_nearest_entries(used.view(np.uint8).reshape(-1, 4)[:, :3], colormap)[1]
    positions = table[packed]
    _resolve_specks(pixels, positions, colormap)
    return positions
