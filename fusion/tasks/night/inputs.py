"""Read a night pair: decode, infer formats, normalize and register."""

import math
import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import cv2
import numpy as np

from fusion.errors import InputError, SwappedInputsError
from fusion.io.decoded import DecodedImage
from fusion.io.file_names import check_modality_order, split_modality_tag
from fusion.io.geotiff import Georeference
from fusion.io.image import ImageSource, get_source_path, read_image
from fusion.ops.masks import combine_masks, fill_invalid_pixels
from fusion.ops.resize import resize_image
from fusion.registration.alignment import Alignment
from fusion.registration.selection import Align, select_alignment
from fusion.sensors.colormaps import LUMINANCE, compute_mean_chroma, infer_colormap
from fusion.sensors.input_format import InputFormat, InputImage, load_input
from fusion.sensors.input_options import InputOptions
from fusion.sensors.normalization import normalize_intensity
from fusion.sensors.thermal import ThermalImage, normalize_thermal_image
from fusion.tasks.night.spec import NIGHT

_MIN_VISIBLE_CHROMA = 2
"""The minimum mean chroma of a color image, in 8-bit levels."""
_MAX_GRAY_CHROMA = 0.5
_MIN_FALSE_COLOR_CHROMA = 70
"""The mean chroma above which the visible image is tested for a colormap."""
_MIN_THERMAL_ONLY_SIDE = 640
"""A thermal image alone is enlarged by an integer factor to at least this longer side, so that labels are legible."""


class AlignedPair(NamedTuple):
    """The visible image and the white-hot plane as uint8, cropped to their overlap."""

    visible: np.ndarray
    thermal: np.ndarray
    notes: tuple[str, ...]
    alignment: Alignment
    valid_mask: np.ndarray | None
    georeference: Georeference | None


@dataclass(frozen=True, eq=False)
class UnalignedPair:
    """A normalized night pair, with each image at its own size."""

    visible: np.ndarray
    """uint8, display-encoded."""
    thermal_image: ThermalImage
    visible_mask: np.ndarray | None
    georeferences: tuple[Georeference | None, Georeference | None]
    input_formats: tuple[tuple[str, InputFormat], tuple[str, InputFormat]]
    camera: np.ndarray | None
    """The alignment that the camera recorded, in normalized coordinates."""
    notes: tuple[str, ...]

    @property
    def thermal(self) -> np.ndarray:
        return self.thermal_image.plane

    @property
    def registration_thermal(self) -> np.ndarray:
        """The white-hot plane that does not depend on the thermal range."""
        return self.thermal_image.auto_range_plane

    @property
    def names(self) -> tuple[str, str]:
        return self.input_formats[0][0], self.input_formats[1][0]

    def resolve_alignment(self, align: Align) -> tuple[Alignment, tuple[str, ...]]:
        """Return the alignment that `align` selects, and any notes. Georeferences take precedence by default."""
        visible_reference, thermal_reference = self.georeferences
        notes: tuple[str, ...] = ()
        if visible_reference and thermal_reference and not isinstance(align, str | os.PathLike | Alignment):
            if visible_reference.crs == thermal_reference.crs:
                matrix = np.linalg.solve(visible_reference.matrix, thermal_reference.matrix).round(8) + 0.0
                alignment = Alignment(matrix, self.visible.shape[1::-1], self.thermal.shape[::-1])
                alignment.compute_overlap(f"{' and '.join(self.names)}: their georeference")
                return alignment, ()
            notes = (
                f"{' and '.join(self.names)}: have different coordinate systems, and were aligned by image content",
            )
        alignment, more_notes = select_alignment(
            self.visible, self.registration_thermal, self.names, align, self.camera
        )
        return alignment, notes + more_notes

    def register_pair(self, align: Align) -> AlignedPair:
        """Return both images on the result's grid."""
        alignment, notes = self.resolve_alignment(align)
        visible, thermal = alignment.apply_to_pair(self.visible, self.thermal)
        mask = warp_masks(alignment, self.visible_mask, self.thermal_image.valid_mask, self.names)
        return AlignedPair(visible, thermal, self.notes + notes, alignment, mask, self._crop_georeference(alignment))

    def _crop_georeference(self, alignment: Alignment) -> Georeference | None:
        reference, thermal_reference = self.georeferences
        if not reference and thermal_reference:
            # A georeference is affine, so lens distortion can only be approximated.
            points = np.indices((5, 5)).reshape(2, -1).T / 4 * alignment.infrared_size
            visible_points = np.column_stack([alignment.map_points(points), np.ones(len(points))])
            affine = np.linalg.lstsq(visible_points, points)[0].T.round(10)
            reference = thermal_reference.compose_pixel_map(np.vstack([affine, (0, 0, 1)]))
        if not reference:
            return None
        rows, columns = alignment.compute_overlap()
        return reference.translate_origin(columns.start, rows.start)


def warp_masks(
    alignment: Alignment, visible_mask: np.ndarray | None, thermal_mask: np.ndarray | None, names: Sequence[str]
) -> np.ndarray | None:
    """Return the mask of the pixels that are valid in both images, on the result's grid. Errors start with `names`."""
    mask = combine_masks(
        None if visible_mask is None else np.ascontiguousarray(visible_mask[alignment.compute_overlap()]),
        None if thermal_mask is None else alignment.warp(thermal_mask * np.uint8(255)) > 127,
    )
    if mask is not None and not mask.any():
        raise InputError(f"{' and '.join(names)}: their valid pixels do not overlap; expected at least 1 shared pixel")
    return mask


def extract_visible_image(image: DecodedImage) -> DecodedImage:
    """Return the visible image that a radiometric JPEG contains, or `image` itself if it contains none."""
    if image.embedded_visible is None:
        return image
    return DecodedImage(image.embedded_visible, f"image in a {image.file_format}", image.name)


def _check_content_order(first: DecodedImage, visible_chroma: float, thermal: InputImage) -> None:
    """Raise `SwappedInputsError` if the content shows that the thermal image was passed first."""
    second, thermal_format = thermal
    if second is first:
        return
    thermal_chroma = compute_mean_chroma(second.pixels) if first.unit or visible_chroma < _MAX_GRAY_CHROMA else 0
    is_photograph = thermal_chroma > _MIN_VISIBLE_CHROMA and not (
        thermal_format.colormap or thermal_format.has_isotherm
    )
    if (first.unit or first.file_format == "CSV") and (first.embedded_visible is None or is_photograph):
        raise SwappedInputsError(
            f"{first.name} is thermal, but was passed as the visible image: it and {second.name} appear swapped"
        )
    if is_photograph:
        raise SwappedInputsError(
            f"the visible image {first.name} is gray, and the infrared image {second.name} is in color:"
            " they appear swapped"
        )


def rectify_thermal_image(
    thermal: ThermalImage, reference: Georeference | None, visible: DecodedImage
) -> tuple[ThermalImage, Georeference | None]:
    """Resample a GeoTIFF that is rotated against `visible` onto its grid, so that the overlap is rectangular."""
    if not (reference and visible.georeference and reference.crs == visible.georeference.crs):
        return thermal, reference
    matrix = np.linalg.solve(visible.georeference.matrix, reference.matrix)[:2]
    if np.allclose(matrix[[0, 1], [1, 0]], 0, atol=1e-6):
        return thermal, reference
    size = visible.pixels.shape[1::-1]
    source_mask = np.ones(thermal.plane.shape, bool) if thermal.valid_mask is None else thermal.valid_mask
    mask = cv2.warpAffine(source_mask.view(np.uint8), matrix, size, flags=cv2.INTER_NEAREST).view(bool)
    planes = (thermal.values, thermal.plane, thermal.auto_range_plane)
    values, plane, auto_plane = (
        cv2.warpAffine(each, matrix, size, None, interpolation, cv2.BORDER_REPLICATE)
        for each, interpolation in zip(planes, (cv2.INTER_NEAREST, cv2.INTER_LINEAR, cv2.INTER_LINEAR), strict=True)
    )
    rectified = thermal._replace(
        values=values, plane=plane, auto_range_plane=auto_plane, valid_mask=combine_masks(mask)
    )
    return rectified, visible.georeference


def read_sources(
    visible: ImageSource,
    infrared: ImageSource | None = None,
    *,
    black_hot: bool = False,
    thermal_range: Sequence[float] | None = None,
    encoding: str | None = None,
    emissivity: float | None = None,
    reflected_temperature: float | None = None,
) -> UnalignedPair:
    """Decode and normalize a pair. The parameters are those of `prepare_night`."""
    options = InputOptions(
        encoding, black_hot, thermal_range, emissivity=emissivity, reflected_temperature=reflected_temperature
    )
    check_modality_order((get_source_path(visible), get_source_path(infrared)), NIGHT.roles)
    first = read_image(visible, "visible")
    if infrared is None and first.embedded_visible is None:
        raise InputError(
            f"{first.name}: contains no embedded visible image; pass a visible image and an infrared image"
        )
    thermal = load_input(first if infrared is None else infrared, "infrared", options)
    visible_image = extract_visible_image(first)
    visible_chroma = compute_mean_chroma(visible_image.pixels)
    _check_content_order(first, visible_chroma, thermal)

    thermal_image = normalize_thermal_image(thermal, options.thermal_range)
    visible_input = load_input(visible, "visible", options, visible_image)
    pixels = fill_invalid_pixels(normalize_intensity(visible_input), visible_image.valid_mask)
    notes = thermal_image.notes
    if visible_chroma > _MIN_FALSE_COLOR_CHROMA and infer_colormap(pixels) not in (None, LUMINANCE):
        notes += (f"{first.name}: appears to be false color. If it is the thermal image, the inputs are swapped",)
    if visible_chroma < _MAX_GRAY_CHROMA:
        notes += ("The visible image is gray, so the result is gray. If it is thermal, the inputs are swapped",)
    thermal_image, thermal_reference = rectify_thermal_image(thermal_image, thermal.image.georeference, first)
    embedded = thermal.image.embedded_visible
    is_own_image = embedded is not None and np.array_equal(visible_image.pixels, embedded)
    return UnalignedPair(
        pixels,
        thermal_image,
        visible_image.valid_mask,
        (first.georeference, thermal_reference),
        ((first.name, visible_input.input_format), (thermal.image.name, thermal.input_format)),
        thermal.image.embedded_alignment if is_own_image else None,
        notes,
    )


def is_thermal_only(image: DecodedImage) -> bool:
    """Return whether `image` is a whole scene with no visible image: one channel of counts or temperatures."""
    is_measured = image.pixels.ndim == 2 and image.pixels.dtype != np.uint8
    is_tagged_visible = image.path and not image.unit and split_modality_tag(image.path.stem)[1] == NIGHT.roles[0]
    return image.embedded_visible is None and is_measured and not is_tagged_visible


def read_thermal_source(image: DecodedImage, options: InputOptions) -> UnalignedPair:
    """Normalize an `image` that `is_thermal_only`. Its own plane, enlarged, stands for the visible image."""
    thermal = load_input(image, "infrared", options)
    thermal_image = normalize_thermal_image(thermal, options.thermal_range)
    factor = math.ceil(_MIN_THERMAL_ONLY_SIDE / max(thermal_image.plane.shape))
    enlarged = resize_image(thermal_image.plane, *(factor * side for side in thermal_image.plane.shape))
    named_format = image.name, thermal.input_format
    note = f"{image.name}: contains no embedded visible image, so the result is its heatmap"
    georeferences = None, image.georeference
    return UnalignedPair(
        enlarged, thermal_image, None, georeferences, (named_format, named_format), None, (*thermal_image.notes, note)
    )


def read_pair(
    visible: ImageSource, infrared: ImageSource | None = None, *, align: Align = None, **options: Any
) -> AlignedPair:
    """Decode, normalize and register a pair. `options` are those of `read_sources`."""
    return read_sources(visible, infrared, **options).register_pair(align)
