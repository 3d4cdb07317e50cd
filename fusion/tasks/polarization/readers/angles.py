"""Read images that were taken through a polarizer at three or more angles: files, a stack, or four tiles."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from fusion.errors import InputError
from fusion.io.angle_names import STANDARD_ANGLES, parse_polarizer_angles, parse_tagged_angle
from fusion.io.decoded import SRGB, DecodedImage
from fusion.io.image import ImageSource, format_size, get_source_path, read_image
from fusion.io.limits import MAX_PIXELS, MAX_STACK_LENGTH, MIN_SIDE
from fusion.ops.masks import clear_invalid_pixels
from fusion.sensors.capture import AngleCapture
from fusion.sensors.input_format import InputFormat, InputImage, load_input
from fusion.sensors.input_options import InputOptions
from fusion.sensors.mosaic_format import MosaicFormat, format_angles
from fusion.sensors.normalization import SensorLevels
from fusion.tasks.polarization.readers.angle_checks import (
    check_angles,
    check_exposures,
    check_same_format,
    find_crossed_index,
    fits_standard_angles_better,
)
from fusion.tasks.polarization.readers.sources import PolarizationSources, check_same_footprint, intersect_masks

_MAX_TOTAL_PIXELS = 4 * MAX_PIXELS
_ASSUMED_ANGLES_NOTE = (
    "AoLP, S1 and S2 assume the polarizer angles 0,45,90,135, in that order. For others, use --angles"
)
_UNTAGGED_JPEG_NOTE = (
    "The angle images are JPEG files with no color profile, and are assumed to be linear, as machine-vision cameras"
    " write them. If they are photographs, use --encoding display"
)


@dataclass(frozen=True)
class AngleFormat(InputFormat):
    """The format of an angle image, or of a stack of them, with the polarizer angles."""

    angles: tuple[float, ...] = ()
    are_angles_assumed: bool = False

    def describe(self) -> str:
        angles = ", ".join(f"{angle:g}°" for angle in self.angles)
        return f"{super().describe()}, polarizer at {angles}" + " (assumed)" * self.are_angles_assumed


def _load_angle_image(image: DecodedImage, options: InputOptions) -> InputImage:
    """Infer an angle image's format, and choose between the exact sRGB curve and gamma 2.2.

    A JPEG is a camera's rendering for an sRGB display, which has gamma 2.2. The two differ only in the shadows.
    """
    loaded = load_input(image, "angle", options)
    is_rendering = image.color_profile == SRGB and (image.file_format == "JPEG" or options.encoding is not None)
    if is_rendering and loaded.input_format.encoding == "srgb":
        return InputImage(loaded.image, replace(loaded.input_format, encoding="display"))
    return loaded


def _resolve_angles(known_angles: tuple[float, ...] | None, image_count: int, scene_name: str) -> tuple[float, ...]:
    if known_angles is None and image_count != len(STANDARD_ANGLES):
        raise InputError(
            f"{scene_name}: got {image_count} images whose polarizer angles are unknown."
            " Add the angles to their file names, or use --angles"
        )
    angles = known_angles or STANDARD_ANGLES
    if len(angles) != image_count:
        raise InputError(f"{scene_name}: got {image_count} images, but --angles lists {len(angles)} angles")
    check_angles(angles, scene_name)
    return angles


def build_angle_capture(inputs: Sequence[InputImage], angles: tuple[float, ...], scene_name: str) -> AngleCapture:
    """Return the capture of one image for each of `angles`, without checking their content."""
    valid_mask = intersect_masks(scene_name, *(each.image.valid_mask for each in inputs))
    frames = [clear_invalid_pixels(each.image.pixels, valid_mask) for each in inputs]
    return AngleCapture(frames, [each.input_format for each in inputs], valid_mask, angles)


def _build_capture(
    inputs: Sequence[InputImage], angles: tuple[float, ...], scene_name: str, order_advice: str | None
) -> AngleCapture:
    """Validate angle images. `order_advice` is appended to an angle order error; None if `angles` are known."""
    check_same_format(inputs)
    images = [each.image for each in inputs]
    capture = build_angle_capture(inputs, angles, scene_name)
    if order_advice and (crossed_index := find_crossed_index(capture.frames)) != 2:
        raise InputError(
            f"{images[crossed_index].name}: appears orthogonal to {images[0].name}, so the angle order is not"
            f" {format_angles(angles)}. {order_advice}"
        )
    check_exposures(capture, scene_name)
    return capture


def _get_encoding_notes(input_format: InputFormat, options: InputOptions) -> tuple[str, ...]:
    """Return a note if an untagged JPEG is assumed to be linear. Consumer cameras always tag their JPEG files."""
    is_assumed = input_format.file_format == "JPEG" and input_format.encoding == "linear" and not options.encoding
    return (_UNTAGGED_JPEG_NOTE,) * is_assumed


def _read_images(sources: Sequence[ImageSource], angles: Sequence[float], scene_name: str) -> list[DecodedImage]:
    """Decode `sources`. Raise `InputError` once an image's pixel count times their number exceeds the limit."""
    images = []
    for angle, source in zip(angles, sources, strict=True):
        images.append(read_image(source, f"{angle:g}°"))
        if math.prod(images[-1].pixels.shape[:2]) * len(sources) > _MAX_TOTAL_PIXELS:
            raise InputError(
                f"{scene_name}: scene size must be at most {_MAX_TOTAL_PIXELS // 10**6} megapixels,"
                f" got {len(sources)} images of {format_size(images[-1].pixels)}"
            )
    return images


def read_angle_images(sources: Sequence[ImageSource], options: InputOptions) -> PolarizationSources:
    """Read one image for each angle. The angles come from `options`, from the file names, or else from the order."""
    if len(sources) > MAX_STACK_LENGTH:
        raise InputError(f"got {len(sources)} images; one scene may have at most {MAX_STACK_LENGTH} angle images")
    paths = list(filter(None, map(get_source_path, sources)))
    has_paths = len(paths) == len(sources)
    scene_name = ", ".join(map(str, paths)) if has_paths else "the angle images"
    named_angles = parse_polarizer_angles(paths) if has_paths and not options.angles else None
    unsorted_angles = _resolve_angles(options.angles or named_angles, len(sources), scene_name)
    images = _read_images(sources, unsorted_angles, scene_name)
    inputs = [_load_angle_image(image, options) for image in images]
    notes = _get_encoding_notes(inputs[0].input_format, options)
    has_other_numbers = named_angles and len(named_angles) == 4 and tuple(sorted(named_angles)) != STANDARD_ANGLES
    if named_angles and has_other_numbers and None in map(parse_tagged_angle, paths):
        check_same_format(inputs)
        if fits_standard_angles_better(inputs, named_angles):  # The numbers are times or counters.
            named_angles = None
            unsorted_angles = STANDARD_ANGLES
        else:
            notes += (
                f"The angles {format_angles(named_angles)} were read from the file names. For others, use --angles",
            )
    # Sorting makes the floating-point sums independent of the order in which the files were passed.
    inputs = [inputs[index] for index in np.argsort(unsorted_angles)]
    angles = tuple(sorted(unsorted_angles))
    for image, _ in inputs[1:]:
        check_same_footprint(inputs[0].image, image)
    is_assumed = not (options.angles or named_angles)
    advice = "Pass them in that order, add the angles to their file names, or use --angles"
    return PolarizationSources.from_capture(
        _build_capture(inputs, angles, scene_name, advice if is_assumed else None),
        SensorLevels(white_balance=options.white_balance),
        tuple(
            (image.name, AngleFormat(**vars(input_format), angles=(angle,), are_angles_assumed=is_assumed))
            for angle, (image, input_format) in zip(angles, inputs, strict=True)
        ),
        inputs[0].image.georeference,
        notes,
        (_ASSUMED_ANGLES_NOTE,) * is_assumed,
    )


def split_channels(image: DecodedImage) -> list[DecodedImage]:
    """Return the three channels of an RGB `image` as a stack of gray images."""
    return [replace(image, pixels=np.ascontiguousarray(channel)) for channel in np.moveaxis(image.pixels, 2, 0)]


def read_angle_stack(pages: Sequence[DecodedImage], options: InputOptions) -> PolarizationSources:
    """Read the images of one multi-page file or array. The angles come from `options`, or else from the order."""
    name = pages[0].name
    if len(pages) == 2:
        raise InputError(f"{name}: contains two images; expected three or more angles. Pass S0 and DoLP separately")
    angles = _resolve_angles(options.angles, len(pages), name)
    numbered_pages = [replace(page, name=f"image {index + 1} of {name}") for index, page in enumerate(pages)]
    inputs = [_load_angle_image(page, options) for page in numbered_pages]
    is_assumed = options.angles is None
    input_format = AngleFormat(**vars(inputs[0].input_format), angles=angles, are_angles_assumed=is_assumed)
    return PolarizationSources.from_capture(
        _build_capture(inputs, angles, name, "Use --angles" if is_assumed else None),
        SensorLevels(white_balance=options.white_balance),
        ((name, input_format),),
        pages[0].georeference,
        _get_encoding_notes(input_format, options),
        (_ASSUMED_ANGLES_NOTE,) * is_assumed,
    )


def split_quadrants(image: np.ndarray) -> list[np.ndarray]:
    """Return views of the four equal quadrants of `image`, in row-major order."""
    height, width = (length // 2 for length in image.shape[:2])
    return [image[top : top + height, left : left + width] for top in (0, height) for left in (0, width)]


def split_tiles(source: InputImage) -> list[InputImage]:
    """Return copies of the four quadrants of `source`, in row-major order."""
    image, input_format = source
    masks = [None] * 4 if image.valid_mask is None else split_quadrants(image.valid_mask)
    tiles = [
        replace(image, pixels=pixels.copy(), name=f"tile {index + 1} of {image.name}", valid_mask=mask)
        for index, (pixels, mask) in enumerate(zip(split_quadrants(image.pixels), masks, strict=True))
    ]
    return [InputImage(tile, input_format) for tile in tiles]


def read_tiles(decoded: DecodedImage, mosaic: MosaicFormat, options: InputOptions) -> PolarizationSources:
    """Read an image whose quadrants are four angles, in the layout of `mosaic`."""
    image, input_format = _load_angle_image(decoded, options)
    if any(length % 2 or length < 2 * MIN_SIDE for length in image.pixels.shape[:2]):
        raise InputError(
            f"{image.name}: is {format_size(image.pixels)}, but --mosaic tiled requires an even width and height"
            f" of at least {2 * MIN_SIDE} pixels"
        )
    angles = _resolve_angles(mosaic.geometry.layout, 4, image.name)
    advice = "Use --mosaic-layout" if mosaic.is_layout_assumed else None
    return PolarizationSources.from_capture(
        _build_capture(split_tiles(InputImage(image, input_format)), angles, image.name, advice),
        SensorLevels(white_balance=options.white_balance),
        ((image.name, replace(input_format, mosaic=mosaic)),),
        image.georeference,
        _get_encoding_notes(input_format, options),
        mosaic.get_aolp_notes(),
    )
