"""Infer the mosaic format of a raw frame from the options, the pixel values and its directory's format."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from fusion.errors import InputError
from fusion.io.angle_names import STANDARD_ANGLES
from fusion.io.decoded import is_gray
from fusion.sensors.input_options import InputOptions
from fusion.sensors.mosaic_detection import detect_mosaic
from fusion.sensors.mosaic_geometry import SONY_LAYOUT, Layout, MosaicGeometry

_MIN_MOSAIC_FRACTION = 1 / 3
"""The minimum fraction of detected mosaics in a directory for its other frames to inherit their format."""
_SWAP_RED_AND_BLUE = str.maketrans("RB", "BR")


def format_angles(angles: Sequence[float]) -> str:
    """Return `angles`, in degrees, as --angles and --mosaic-layout take them."""
    return ",".join(f"{angle:g}" for angle in angles)


@dataclass(frozen=True)
class MosaicFormat:
    """A frame that contains four polarizer angles: interleaved in 2x2 cells, or tiled as quadrants."""

    geometry: MosaicGeometry
    """If `is_tiled`, only its layout applies, to the quadrants."""
    is_tiled: bool = False
    is_layout_assumed: bool = True
    is_bayer_pattern_assumed: bool = True
    is_bayer_pattern_contradicted: bool = False
    """Whether the pixels have green on the other diagonal than the stated pattern."""
    is_inherited: bool = field(default=False, compare=False)
    """Whether the directory's format replaced another kind, or no mosaic, that the frame's own pixels suggest."""

    def describe(self) -> str:
        """Return a description of the format, with assumed values marked."""
        geometry = self.geometry
        parts = ["four tiles" if self.is_tiled else "color mosaic" if geometry.bayer_pattern else "mono mosaic"]
        parts.append(f"layout {format_angles(geometry.layout)}" + " (assumed)" * self.is_layout_assumed)
        if geometry.bayer_pattern:
            parts.append(geometry.bayer_pattern + " (red and blue assumed)" * self.is_bayer_pattern_assumed)
        if any(geometry.cell_offset):
            parts.append("cells offset by x={1}, y={0}".format(*geometry.cell_offset))
        return ", ".join(parts)

    def get_color_notes(self) -> tuple[str, ...]:
        """Return the assumptions that affect the colors of the result."""
        pattern = self.geometry.bayer_pattern
        if self.is_inherited:
            kind = "color" if pattern else "mono"
            return (f"A frame without a detected {kind} mosaic was read as one, to match its directory",)
        if self.is_bayer_pattern_contradicted:
            return (f"--bayer-pattern {pattern} was applied, but the mosaic's green cells are on the other diagonal",)
        if not pattern or not self.is_bayer_pattern_assumed:
            return ()
        return (
            f"The color mosaic's Bayer pattern is assumed to be {pattern}."
            f" If red and blue are swapped, use --bayer-pattern {pattern.translate(_SWAP_RED_AND_BLUE)}",
        )

    def get_aolp_notes(self) -> tuple[str, ...]:
        """Return the assumptions that affect AoLP, S1 and S2, but not the fused image."""
        if not self.is_layout_assumed:
            return ()
        return (
            f"AoLP, S1 and S2 assume the layout {format_angles(self.geometry.layout)}: the polarizer angles of"
            f" {'the four tiles' if self.is_tiled else 'each 2x2 cell'}, row by row."
            " For another camera, or a mirrored or rotated frame, use --mosaic-layout",
        )


def _get_explicit_cell_layout(options: InputOptions) -> Layout | None:
    if options.mosaic_layout is None:
        return None
    layout = tuple(angle % 180 for angle in options.mosaic_layout)
    if tuple(sorted(layout)) != STANDARD_ANGLES:
        raise InputError(
            "--mosaic-layout must list 0, 45, 90 and 135 in the row-major order of a 2x2 cell;"
            f" got {format_angles(options.mosaic_layout)}"
        )
    return layout


def _apply_geometry_options(inferred: MosaicGeometry | None, options: InputOptions) -> MosaicGeometry | None:
    """Return `inferred` with the kind of sensor and the Bayer pattern that `options` state."""
    geometry = inferred or MosaicGeometry(_get_explicit_cell_layout(options) or SONY_LAYOUT)
    if options.mosaic == "mono":
        return MosaicGeometry(geometry.layout)
    if options.mosaic == "colour" or options.bayer_pattern:
        return replace(geometry, bayer_pattern=options.bayer_pattern or geometry.bayer_pattern or "RGGB")
    return inferred


def infer_mosaic_format(
    pixels: np.ndarray, options: InputOptions, shared: MosaicFormat | None = None
) -> MosaicFormat | None:
    """Infer the format of an image that was passed as a complete scene.

    Args:
        pixels: H x W, or H x W x 3.
        options: the user's input options.
        shared: the format of the directory's frames of this size. Only a distinct color pattern overrides it.

    Returns:
        The format, or None if the image is not a mosaic.
    """
    if options.bayer_pattern and options.mosaic in ("mono", "tiled"):
        raise InputError(
            f"--bayer-pattern applies to a color mosaic, and cannot be used with --mosaic {options.mosaic}"
        )
    if options.mosaic == "tiled":
        tile_layout = options.mosaic_layout or options.angles
        return MosaicFormat(MosaicGeometry(tile_layout or STANDARD_ANGLES), True, tile_layout is None)
    layout = _get_explicit_cell_layout(options)
    if not is_gray(pixels):
        return None
    detection = detect_mosaic(np.atleast_3d(pixels)[..., 0], layout or (shared.geometry.layout if shared else None))
    inferred = detection.geometry if detection else None
    is_inherited = False
    if shared and not (detection and detection.is_certainly_color):
        is_other_kind = inferred is None or bool(inferred.bayer_pattern) != bool(shared.geometry.bayer_pattern)
        is_inherited = is_other_kind and options.mosaic == "auto" and not options.bayer_pattern
        inferred = shared.geometry
    geometry = _apply_geometry_options(inferred, options)
    if geometry is None:
        return None
    patterns = [each.bayer_pattern for each in (geometry, inferred) if each and each.bayer_pattern]
    is_contradicted = len({pattern.startswith("G") for pattern in patterns}) == 2
    return MosaicFormat(geometry, False, layout is None, options.bayer_pattern is None, is_contradicted, is_inherited)


def merge_mosaic_formats(formats: Sequence[MosaicFormat | None]) -> MosaicFormat | None:
    """Return the one format of a directory, from a sample of its frames of one size; or None if few are mosaics.

    The most frequent format is chosen. Ties resolve to color, since a color frame of a gray scene is detected as mono.
    """
    mosaics = [each for each in formats if each]
    if len(mosaics) < _MIN_MOSAIC_FRACTION * len(formats):
        return None
    return max(mosaics, key=lambda each: (mosaics.count(each), bool(each.geometry.bayer_pattern)), default=None)
