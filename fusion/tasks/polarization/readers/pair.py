"""Read an S0 and DoLP pair, and reject angle images, mosaics and swapped inputs."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from fusion.errors import InputError, SwappedInputsError
from fusion.io.angle_names import parse_polarizer_angles, parse_tagged_angle
from fusion.io.decoded import DecodedImage, is_gray
from fusion.io.file_names import check_modality_order, split_modality_tag
from fusion.io.image import ImageSource, get_source_path, read_image
from fusion.ops.color import rgb_to_gray
from fusion.ops.exposure import subsample_image
from fusion.ops.masks import combine_masks, fill_invalid_pixels, resize_mask
from fusion.ops.resize import check_sizes, resize_image
from fusion.sensors.colormaps import LUMINANCE, MAX_GRAY_CHROMA, compute_mean_chroma, infer_colormap
from fusion.sensors.input_format import InputImage, load_input
from fusion.sensors.input_options import InputOptions
from fusion.sensors.mosaic_detection import is_certain_mosaic
from fusion.sensors.normalization import SensorLevels, read_scalar_values
from fusion.sensors.white_balance import normalize_s0
from fusion.tasks.polarization.readers.similarity import is_dolp_then_s0, is_same_intensity
from fusion.tasks.polarization.readers.sources import (
    PolarizationSources,
    check_same_footprint,
    get_resized_georeference,
    intersect_masks,
    is_named_as_dolp,
    stretch_dolp_values,
)
from fusion.tasks.polarization.spec import POLARIZATION

_ANGLE_ADVICE = "Pass three or more angle images, or S0 and DoLP"
_OVERRIDE_ADVICE = "To override this check, add dolp to the second file's name"
_MIN_FALSE_COLOR_CHROMA = 50
_NAMED_DOLP_MARGIN = 1.7


def _check_angle_names(s0: DecodedImage, dolp: DecodedImage) -> None:
    if is_named_as_dolp(dolp):
        return
    paths: list[Path] = [image.path for image in (s0, dolp) if image.path]
    if angles := parse_polarizer_angles(paths):
        raise InputError(
            f"{s0.name} and {dolp.name}: the file names specify the polarizer angles {angles[0]:g}° and"
            f" {angles[1]:g}°. Two angles do not determine DoLP. {_ANGLE_ADVICE}"
        )
    angle = parse_tagged_angle(dolp.path) if dolp.path else None
    s0_stem = split_modality_tag(s0.path.stem)[0] if s0.path else ""
    s0_numbers = [float(digits) for digits in re.findall(r"\d+", s0_stem)]
    if angle is not None and angle not in s0_numbers:  # A number that both names have is a frame number.
        raise InputError(
            f"{dolp.name}: the file name specifies the polarizer angle {angle:g}°; expected DoLP. {_ANGLE_ADVICE}"
        )


def _check_angle_content(names: tuple[str, str], s0: np.ndarray, dolp: np.ndarray) -> None:
    if is_same_intensity(s0, dolp):
        raise InputError(
            f"{names[1]}: correlates with {names[0]} as a polarizer angle image does; expected DoLP. {_ANGLE_ADVICE}"
        )


def _is_mosaic(image: DecodedImage) -> bool:
    margin = _NAMED_DOLP_MARGIN if is_named_as_dolp(image) else 1
    return is_gray(subsample_image(image.pixels, 20)) and is_certain_mosaic(np.atleast_3d(image.pixels)[..., 0], margin)


def _check_for_mosaics(s0: DecodedImage, dolp: DecodedImage) -> None:
    mosaics = [(image.name, role) for image, role in ((s0, "S0"), (dolp, "DoLP")) if _is_mosaic(image)]
    advice = "A mosaic is a complete scene: pass it as the only input"
    if len(mosaics) == 2:
        raise InputError(f"{s0.name} and {dolp.name}: are two raw polarization mosaics, not S0 and DoLP. {advice}")
    for name, role in mosaics:
        raise InputError(f"{name}: is a raw polarization mosaic, not {role}. {advice}")


def _check_content_order(s0: InputImage, dolp: InputImage, planes: tuple[np.ndarray, np.ndarray]) -> tuple[str, ...]:
    """Raise `SwappedInputsError` if the normalized `planes` show that DoLP was passed first, or return notes."""
    s0_pixels, dolp_pixels = planes
    s0_name = s0.image.name
    prefix = f"{s0_name}, passed as S0, and {dolp.image.name}, passed as DoLP, appear swapped"
    is_dolp_photograph = dolp.input_format.is_unknown_color
    s0_chroma = compute_mean_chroma(s0_pixels)
    if s0_chroma <= MAX_GRAY_CHROMA:
        if is_dolp_photograph:
            raise SwappedInputsError(f"{prefix}: the first is gray, and the second is in color. {_OVERRIDE_ADVICE}")
        is_same_size = s0_pixels.shape[:2] == dolp.image.pixels.shape[:2]  # Resizing changes the noise.
        if is_same_size and is_dolp_then_s0(rgb_to_gray(s0_pixels), dolp_pixels):
            raise SwappedInputsError(f"{prefix}: the first has a lower mean and more noise. {_OVERRIDE_ADVICE}")
    if dolp.input_format.colormap or s0_chroma < _MIN_FALSE_COLOR_CHROMA:
        return ()
    if infer_colormap(s0_pixels) in (None, LUMINANCE):
        return ()
    if is_dolp_photograph:
        raise SwappedInputsError(f"{prefix}: the first is in false color, and the second is not")
    return (f"{s0_name}: appears to be false color. If it is DoLP, the inputs are swapped",)


def _restrict_to_mask(source: InputImage, valid_mask: np.ndarray | None) -> InputImage:
    """Return `source` with only those pixels valid that are also in `valid_mask`, which may have another size."""
    image = source.image
    mask = combine_masks(image.valid_mask, resize_mask(valid_mask, *image.pixels.shape[:2]))
    return source._replace(image=replace(image, valid_mask=mask))


def normalize_pair(s0: InputImage, dolp: InputImage, levels: SensorLevels) -> PolarizationSources:
    """Return the sources of a pair, without checking its content. Fields of `levels` that are None are estimated."""
    height, width = s0.image.pixels.shape[:2]
    dolp_mask = resize_mask(dolp.image.valid_mask, height, width)
    valid_mask = intersect_masks(f"{s0.image.name} and {dolp.image.name}", s0.image.valid_mask, dolp_mask)
    s0_pixels = fill_invalid_pixels(normalize_s0(_restrict_to_mask(s0, valid_mask), levels), valid_mask)
    dolp = _restrict_to_mask(dolp, valid_mask)
    dolp_pixels, dolp_values = stretch_dolp_values(
        read_scalar_values(dolp), dolp.input_format.white_level or 1, dolp.image.valid_mask, levels, is_measured=False
    )
    return PolarizationSources(
        s0_pixels,
        resize_image(dolp_pixels, height, width),
        ((s0.image.name, s0.input_format), (dolp.image.name, dolp.input_format)),
        valid_mask,
        s0.image.georeference or get_resized_georeference(dolp.image, height, width),
        levels,
        dolp_values,
    )


def read_pair(
    s0_source: ImageSource, dolp_source: ImageSource, align: str | None, options: InputOptions
) -> PolarizationSources:
    """Read S0 and DoLP, and resize DoLP to S0. `prepare_polarization` describes `align` and `options`."""
    check_modality_order((get_source_path(s0_source), get_source_path(dolp_source)), POLARIZATION.roles)
    s0 = load_input(s0_source, "s0", options, read_image(s0_source, "S0"))
    dolp = load_input(dolp_source, "dolp", options, read_image(dolp_source, "DoLP"))
    names = s0.image.name, dolp.image.name
    _check_angle_names(s0.image, dolp.image)
    _check_for_mosaics(s0.image, dolp.image)
    notes = check_sizes(s0.image.pixels, dolp.image.pixels, names, align)
    if align is None:
        check_same_footprint(s0.image, dolp.image)

    sources = normalize_pair(s0, dolp, SensorLevels(white_balance=options.white_balance))
    if not is_named_as_dolp(dolp.image):
        _check_angle_content(names, sources.s0, sources.dolp)
        notes += _check_content_order(s0, dolp, (sources.s0, sources.dolp))
    if colormap := dolp.input_format.colormap:
        reading = "by its luminance" if colormap == LUMINANCE else f"in the {colormap} colormap"
        notes += (f"{names[1]}: was read as false color, {reading}",)
    return replace(sources, notes=notes)
