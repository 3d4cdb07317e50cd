"""The map coordinates of a GeoTIFF: reading, comparing and writing them."""

import contextlib
import os
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

_PIXEL_SCALE_TAG = 33550
_TIE_POINT_TAG = 33922
_TRANSFORMATION_TAG = 34264
_KEY_DIRECTORY_TAG = 34735
_KEY_TAG_TYPES = {_KEY_DIRECTORY_TAG: "H", 34736: "d", 34737: "s"}
"""The tags that define the coordinate reference system, and their TIFF data types."""
_RASTER_TYPE_KEY = 1025
_PIXEL_IS_POINT = 2
_CRS_KEYS = (3072, 2048)
"""The keys of the projected and of the geographic system's EPSG code."""
_USER_DEFINED = 32767


@dataclass(frozen=True, eq=False)
class Georeference:
    """An affine map from pixels to map coordinates, and the coordinate reference system (CRS) of those."""

    matrix: np.ndarray
    """3 x 3. It maps (x, y, 1), with the first pixel's center at (0, 0), to map coordinates."""
    key_tags: dict[int, Any]
    """The values of the GeoKey tags, by tag code."""

    @classmethod
    def from_tags(cls, tags: Any) -> Self | None:
        """Return the georeference in a `tifffile.TiffTags`, or None if there is none."""
        tie_points = np.reshape(tags.valueof(_TIE_POINT_TAG, ()), (-1, 6))
        if _TRANSFORMATION_TAG in tags:
            matrix = np.reshape(tags.valueof(_TRANSFORMATION_TAG), (4, 4))[:2, [0, 1, 3]]
        elif _PIXEL_SCALE_TAG in tags and len(tie_points):
            linear = np.diag(np.multiply(tags.valueof(_PIXEL_SCALE_TAG)[:2], (1, -1)))
            matrix = np.column_stack([linear, tie_points[0, 3:5] - linear @ tie_points[0, :2]])
        elif len(tie_points) >= 3:
            raster_points = np.column_stack([tie_points[:, :2], np.ones(len(tie_points))])
            matrix = np.linalg.lstsq(raster_points, tie_points[:, 3:5])[0].T
        else:
            return None
        if not np.isfinite(matrix).all() or np.linalg.det(matrix[:, :2]) == 0:
            return None
        key_tags = {code: tags.valueof(code) for code in _KEY_TAG_TYPES if code in tags}
        raster = cls(np.vstack([matrix, (0, 0, 1)]), key_tags)
        return raster.translate_origin(raster._center_offset, raster._center_offset)

    @property
    def _inline_keys(self) -> dict[int, int]:
        entries = np.reshape(self.key_tags.get(_KEY_DIRECTORY_TAG, ()), (-1, 4))[1:].tolist()
        return {key: value for key, location, _, value in entries if location == 0}

    @property
    def _center_offset(self) -> float:
        """The raster coordinate of the first pixel's center."""
        return 0 if self._inline_keys.get(_RASTER_TYPE_KEY) == _PIXEL_IS_POINT else 0.5

    @property
    def crs(self) -> object:
        """The EPSG code, or the numeric parameters of a user-defined system."""
        keys = self._inline_keys
        code = next((keys[key] for key in _CRS_KEYS if key in keys), _USER_DEFINED)
        return self.key_tags.get(34736) if code == _USER_DEFINED else code

    def compose_pixel_map(self, pixel_map: np.ndarray) -> Self:
        """Return the georeference of an image whose pixels the 3 x 3 `pixel_map` maps to this one's."""
        return replace(self, matrix=self.matrix @ pixel_map)

    def translate_origin(self, x: float, y: float) -> Self:
        """Return the georeference of a crop whose first pixel is at (`x`, `y`)."""
        return self.compose_pixel_map(np.array([[1, 0, x], [0, 1, y], [0, 0, 1]]))

    def to_tags(self) -> list[tuple[int, str, int, Any, bool]]:
        """Return the `extratags` argument of `tifffile.imwrite`."""
        (xx, xy, x), (yx, yy, y), _ = self.translate_origin(-self._center_offset, -self._center_offset).matrix
        values: dict[int, Any]
        if xy == yx == 0 and xx > 0 > yy:
            values = {_PIXEL_SCALE_TAG: (xx, -yy, 0), _TIE_POINT_TAG: (0, 0, 0, x, y, 0)}
        else:
            values = {_TRANSFORMATION_TAG: (xx, xy, 0, x, yx, yy, 0, y, 0, 0, 0, 0, 0, 0, 0, 1)}
        # tifffile returns a single number as a scalar, and writes only ASCII from a str.
        for code, value in self.key_tags.items():
            values[code] = value.encode() if isinstance(value, str) else np.ravel(value).tolist()
        return [(code, _KEY_TAG_TYPES.get(code, "d"), len(value), value, True) for code, value in values.items()]


def has_georeference(path: str | os.PathLike[str]) -> bool:
    """Return whether `path` is a GeoTIFF, from its header. An unreadable file returns False."""
    with contextlib.suppress(Exception), open(path, "rb") as file:
        if file.read(2) in (b"II", b"MM"):
            import tifffile

            file.seek(0)
            with tifffile.TiffFile(file) as tiff:
                return Georeference.from_tags(tiff.pages.first.tags) is not None
    return False
