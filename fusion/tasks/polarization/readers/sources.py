"""The normalized sources that all polarization readers return."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from fusion.errors import InputError
from fusion.io.decoded import DecodedImage
from fusion.io.file_names import split_modality_tag
from fusion.io.geotiff import Georeference
from fusion.ops.masks import combine_masks, fill_invalid_pixels
from fusion.sensors.capture import DOLP_FULL_SCALE, Capture
from fusion.sensors.input_format import InputFormat
from fusion.sensors.normalization import SensorLevels, stretch_dolp
from fusion.visualization.dolp import DolpValues


@dataclass(frozen=True, eq=False)
class PolarizationSources:
    """S0 and DoLP as uint8 at S0's size, extrapolated outside `valid_mask`. `PolarizationScene` describes the rest."""

    s0: np.ndarray
    dolp: np.ndarray
    input_formats: tuple[tuple[str, InputFormat], ...]
    valid_mask: np.ndarray | None
    georeference: Georeference | None
    levels: SensorLevels
    dolp_values: DolpValues
    notes: tuple[str, ...] = ()
    aolp_notes: tuple[str, ...] = ()
    vectors: np.ndarray | None = None
    capture: Capture | None = None

    @classmethod
    def from_capture(
        cls,
        capture: Capture,
        levels: SensorLevels,
        input_formats: tuple[tuple[str, InputFormat], ...],
        georeference: Georeference | None,
        notes: tuple[str, ...],
        aolp_notes: tuple[str, ...],
    ) -> Self:
        """Compute S0 and DoLP from `capture`. The fields of `levels` that are None are estimated, in place."""
        mask = capture.valid_mask
        s0, values, vectors = capture.compute_display_images(levels)
        dolp, dolp_values = stretch_dolp_values(values, DOLP_FULL_SCALE, mask, levels, is_measured=True)
        s0 = fill_invalid_pixels(s0, mask)
        return cls(
            s0, dolp, input_formats, mask, georeference, levels, dolp_values, notes, aolp_notes, vectors, capture
        )

    def get_scene_fields(self) -> dict[str, Any]:
        """Return these sources as keyword arguments of `PolarizationScene`."""
        scene_fields = dict(vars(self))
        scene_fields["first"] = scene_fields.pop("s0")
        scene_fields["second"] = scene_fields.pop("dolp")
        return scene_fields


def stretch_dolp_values(
    values: np.ndarray, full_scale: float, valid_mask: np.ndarray | None, levels: SensorLevels, is_measured: bool
) -> tuple[np.ndarray, DolpValues]:
    """Return `stretch_dolp` of `values`, extrapolated outside `valid_mask`, and the values with their scale."""
    stretched = fill_invalid_pixels(stretch_dolp(values, full_scale, valid_mask, levels), valid_mask)
    return stretched, DolpValues(values, full_scale, (levels.dolp_range or full_scale) / full_scale, is_measured)


def is_named_as_dolp(image: DecodedImage) -> bool:
    """Return whether the name of the file, or else of its directory, has a modality tag of DoLP."""
    if image.path is None:
        return False
    return (split_modality_tag(image.path.stem)[1] or split_modality_tag(image.path.parent.name)[1]) == "dolp"


def intersect_masks(names: str, *masks: np.ndarray | None) -> np.ndarray | None:
    """Return the mask of the pixels that are valid in all inputs. If it is empty, raise an error with `names`."""
    valid_mask = combine_masks(*masks)
    if valid_mask is not None and not valid_mask.any():
        raise InputError(f"{names}: the images' valid pixels do not overlap; expected at least 1 shared pixel")
    return valid_mask


def get_resized_georeference(image: DecodedImage, height: int, width: int) -> Georeference | None:
    """Return the georeference that `image` has after it is resized to `height` x `width`."""
    if image.georeference is None:
        return None
    y_scale, x_scale = np.divide(image.pixels.shape[:2], (height, width))
    pixel_map = np.array([[x_scale, 0, (x_scale - 1) / 2], [0, y_scale, (y_scale - 1) / 2], [0, 0, 1]])
    return image.georeference.compose_pixel_map(pixel_map)


def check_same_footprint(first: DecodedImage, second: DecodedImage) -> None:
    """Raise `InputError` if both images are georeferenced, and their corners are more than a pixel apart."""
    height, width = first.pixels.shape[:2]
    resized = get_resized_georeference(second, height, width)
    if not first.georeference or not resized or first.georeference.crs != resized.crs:
        return
    corners = np.array([[0, width, 0], [0, 0, height], [1, 1, 1]])
    offset = np.abs(np.linalg.solve(first.georeference.matrix, resized.matrix) @ corners - corners).max()
    if offset > max(1, width / second.pixels.shape[1]):
        raise InputError(
            f"{first.name} and {second.name}: their georeferences are {offset:.0f} pixels apart."
            " Crop them to one extent"
        )
