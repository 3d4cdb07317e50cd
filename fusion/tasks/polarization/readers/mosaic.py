"""Read a polarization sensor's raw frame, and diagnose images that are not mosaics."""

from itertools import product

import numpy as np

from fusion.errors import InputError
from fusion.io.decoded import DecodedImage, is_gray
from fusion.io.image import ImageSource
from fusion.ops.masks import fill_invalid_pixels
from fusion.sensors.capture import MosaicCapture
from fusion.sensors.input_format import InputImage, load_input
from fusion.sensors.input_options import InputOptions
from fusion.sensors.mosaic_detection import is_certain_mosaic
from fusion.sensors.mosaic_geometry import MosaicGeometry
from fusion.sensors.normalization import SensorLevels
from fusion.tasks.polarization.readers.angles import read_tiles, split_quadrants
from fusion.tasks.polarization.readers.similarity import is_same_intensity
from fusion.tasks.polarization.readers.sources import PolarizationSources, is_named_as_dolp

_ADVICE = "Pass a raw frame, three or more angle images, or S0 with its DoLP"
_PATTERN_PERIOD = 4


def _describe_non_mosaic(image: DecodedImage) -> str:
    first, *others = split_quadrants(image.pixels)
    # One angle may be nearly black, where the scene is strongly polarized.
    if sum(is_same_intensity(first, other) for other in others) >= 2:
        return "is not a polarization mosaic, but its quadrants correlate as four angle images; use --mosaic tiled"
    if not is_gray(image.pixels):
        return f"is an RGB image, not a polarization mosaic. {_ADVICE}"
    return (
        f"is not a polarization mosaic: no polarizer pattern was detected. {_ADVICE}."
        " If it is one, use --mosaic mono or --mosaic colour; for four angles in quadrants, use --mosaic tiled"
    )


def _fill_invalid_cells(frame: np.ndarray, valid_mask: np.ndarray | None) -> np.ndarray:
    """Extrapolate each polarizer and color separately, so that the mask's border is not read as polarization."""
    if valid_mask is None:
        return frame
    filled = np.empty_like(frame)
    for row, column in product(range(_PATTERN_PERIOD), repeat=2):
        phase = np.s_[row::_PATTERN_PERIOD, column::_PATTERN_PERIOD]
        filled[phase] = fill_invalid_pixels(frame[phase].copy(), valid_mask[phase].copy())
    return filled


def build_mosaic_capture(source: InputImage, geometry: MosaicGeometry) -> MosaicCapture:
    """Return the capture of a gray raw frame, which may be stored as RGB."""
    image, input_format = source
    frame = np.ascontiguousarray(np.atleast_3d(image.pixels)[..., 0])
    return MosaicCapture([_fill_invalid_cells(frame, image.valid_mask)], [input_format], image.valid_mask, geometry)


def read_mosaic(source: ImageSource, decoded: DecodedImage, options: InputOptions) -> PolarizationSources:
    """Read a raw frame, or four tiles. `decoded` is the content of `source`, which may be a `FormattedPath`."""
    image, input_format = load_input(source, "mosaic", options, decoded)
    mosaic = input_format.mosaic
    if mosaic is None:
        raise InputError(f"{image.name}: {_describe_non_mosaic(image)}")
    if mosaic.is_tiled:
        return read_tiles(decoded, mosaic, options)
    frame = np.atleast_3d(image.pixels)[..., 0]
    if options.mosaic == "auto" and is_named_as_dolp(image) and not is_certain_mosaic(frame):
        raise InputError(f"{image.name}: has a DoLP modality tag, and is not a polarization mosaic. {_ADVICE}")
    capture = build_mosaic_capture(InputImage(image, input_format), mosaic.geometry)
    return PolarizationSources.from_capture(
        capture,
        SensorLevels(white_balance=options.white_balance),
        ((image.name, input_format),),
        image.georeference,
        mosaic.get_color_notes(),
        mosaic.get_aolp_notes(),
    )
