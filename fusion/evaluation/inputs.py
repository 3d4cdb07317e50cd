"""Read fused images and their sources, with the fusion functions' input formats."""

import os
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from fusion.evaluation.result_grid import ScoredImages, SourcePair, combine_images, extract_detail, is_slightly_smaller
from fusion.io.color_profiles import convert_to_srgb
from fusion.io.decoded import DecodedImage
from fusion.io.file_names import check_modality_order
from fusion.io.image import ImageSource, get_source_name, get_source_path, read_image
from fusion.metrics.statistics import compute_pearson_correlation
from fusion.metrics.tensors import convert_tensor_to_image, is_tensor
from fusion.ops.exposure import convert_to_uint8, recover_8_bit_image, rescale_to_uint8
from fusion.ops.masks import combine_masks, fill_invalid_pixels, resize_mask
from fusion.ops.resize import check_sizes, has_same_aspect_ratio, resize_image
from fusion.parameters import TaskSpec
from fusion.registration.alignment import Alignment
from fusion.registration.selection import Align
from fusion.registry import NIGHT, POLARIZATION
from fusion.sensors.input_format import load_input
from fusion.sensors.input_options import InputOptions
from fusion.sensors.normalization import SensorLevels, normalize_dolp, read_scalar_values
from fusion.sensors.white_balance import normalize_s0
from fusion.tasks.night.inputs import AlignedPair, UnalignedPair, read_sources
from fusion.tasks.result import Result

if TYPE_CHECKING:
    from torch import Tensor

_MIN_CORRELATION_MARGIN = 0.02
"""The margin by which a fused image must correlate better with the aligned thermal image than with the resized one."""
ScoredSource: TypeAlias = "ImageSource | Result | Tensor"
"""The image argument types of the scoring functions."""
ResultReader = Callable[[ImageSource], ScoredImages]
"""Reads a fused image of one scene, whose sources have been read."""


def convert_to_image_source(source: ScoredSource, role: str) -> ImageSource:
    """Return the pixels of a `Result` or a tensor, and any other `source` unchanged. `role` names it in errors."""
    if isinstance(source, Result):
        return DecodedImage(source.image, name=f"the {role} image", valid_mask=source.scene.valid_mask)
    return convert_tensor_to_image(source, f"the {role} tensor") if is_tensor(source) else source


def _restore_8_bits(image: DecodedImage) -> DecodedImage:
    """Return `image` as uint8 if it is an 8-bit image converted to floats or to 16 bits, and otherwise unchanged."""
    pixels = recover_8_bit_image(image.pixels)
    if pixels is None and image.pixels.dtype == np.float32:
        pixels = recover_8_bit_image(image.pixels / np.float32(255))
    return image if pixels is None else replace(image, pixels=pixels)


def _convert_array_to_uint8(source: ImageSource, role: str) -> ImageSource:
    """Apply `_restore_8_bits` if `source` is an array, since other methods often store floats or wide integers."""
    if not isinstance(source, np.ndarray) or source.dtype == np.uint8:
        return source
    image = _restore_8_bits(read_image(source, "visible"))
    return replace(image, name=get_source_name(source, role)) if image.pixels.dtype == np.uint8 else source


def read_fused_image(source: ImageSource) -> DecodedImage:
    """Return the fused image with uint8 sRGB pixels. For uint16 input, 65535 maps to 255."""
    image = _restore_8_bits(convert_to_srgb(read_image(source, "fused")))
    is_16_bit = image.pixels.dtype == np.uint16
    return replace(
        image, pixels=rescale_to_uint8(image.pixels, 0, 65535) if is_16_bit else convert_to_uint8(image.pixels)
    )


def _correlate_thermal_detail(fused: np.ndarray, pair: AlignedPair) -> float:
    """Return the high-pass correlation of the thermal image with `fused`, after regressing out the visible image."""
    fused_detail, visible_detail, thermal_detail = map(extract_detail, (fused, pair.visible, pair.thermal))
    gain = np.vdot(fused_detail, visible_detail) / max(np.vdot(visible_detail, visible_detail), 1)
    return compute_pearson_correlation(fused_detail - gain * visible_detail, thermal_detail)


def _select_pair(
    sources: UnalignedPair, pair: AlignedPair, align: Align, fused: DecodedImage
) -> tuple[AlignedPair, DecodedImage]:
    """Return the pair on the grid that `fused` was computed on, and `fused` cropped to it.

    Lumifuse's output has the size of `pair`, which is `sources` after `align`. Another method's often has the visible
    image's size, or slightly less, and was fused without alignment.
    """
    size = fused.pixels.shape[:2]
    has_visible_size = size == sources.visible.shape[:2]
    has_pair_size = size == pair.visible.shape[:2]
    is_cropped_by_method = not has_pair_size and is_slightly_smaller(fused.pixels, sources.visible)
    if pair.alignment.only_resizes or not (has_visible_size or is_cropped_by_method):
        return pair, fused
    if not isinstance(align, str | os.PathLike | Alignment) and has_same_aspect_ratio(
        sources.visible.shape, sources.thermal.shape
    ):
        resized_pair = sources.register_pair("resize")
        if not has_pair_size or (
            _correlate_thermal_detail(fused.pixels, pair)
            < _correlate_thermal_detail(fused.pixels, resized_pair) + _MIN_CORRELATION_MARGIN
        ):
            note = f"{fused.name}: was fused without alignment, and is scored against the unaligned pair"
            return resized_pair._replace(notes=(*resized_pair.notes, note)), fused
    if not has_visible_size:
        return pair, fused
    overlap = pair.alignment.compute_overlap()
    mask = None if fused.valid_mask is None else fused.valid_mask[overlap]
    return pair, replace(fused, pixels=np.ascontiguousarray(fused.pixels[overlap]), valid_mask=mask)


def create_night_reader(
    visible: ImageSource, infrared: ImageSource | None = None, *, align: Align = None, **options: Any
) -> ResultReader:
    """Read and register a night pair, and return the reader of its results. Arguments are as for `prepare_night`."""
    if infrared is not None and options.get("thermal_range") is None:
        infrared = _convert_array_to_uint8(infrared, "infrared")
    sources = read_sources(_convert_array_to_uint8(visible, "visible"), infrared, **options)
    aligned_pair = sources.register_pair(align)

    def read_result(fused: ImageSource) -> ScoredImages:
        pair, fused_image = _select_pair(sources, aligned_pair, align, read_fused_image(fused))
        name = sources.names[0] + ("" if pair.alignment.only_resizes else ", once aligned,")
        rows, columns = pair.alignment.compute_overlap()
        origin = (columns.start, rows.start)
        return combine_images(
            fused_image, SourcePair(name, pair.visible, pair.thermal, pair.valid_mask, pair.notes, origin)
        )

    return read_result


def _read_s0_and_dolp(
    s0_source: ImageSource, dolp_source: ImageSource, align: str | None, options: InputOptions
) -> SourcePair:
    """Read an S0 and DoLP pair without the content checks of fusion, so that any two planes can be scored."""
    check_modality_order((get_source_path(s0_source), get_source_path(dolp_source)), POLARIZATION.roles)
    s0 = load_input(s0_source, "s0", options, read_image(_convert_array_to_uint8(s0_source, "S0"), "S0"))
    dolp = load_input(dolp_source, "dolp", options, read_image(_convert_array_to_uint8(dolp_source, "DoLP"), "DoLP"))
    notes = check_sizes(s0.image.pixels, dolp.image.pixels, (s0.image.name, dolp.image.name), align)
    size = s0.image.pixels.shape[:2]
    # Published scores use an 8-bit DoLP as it is stored, without fusion's contrast stretch.
    plane = read_scalar_values(dolp) if dolp.image.pixels.dtype == np.uint8 else normalize_dolp(dolp)
    intensity = normalize_s0(s0, SensorLevels(white_balance=options.white_balance))
    pair = intensity, resize_image(fill_invalid_pixels(plane, dolp.image.valid_mask), *size)
    mask = combine_masks(s0.image.valid_mask, resize_mask(dolp.image.valid_mask, *size))
    return SourcePair(s0.image.name, *pair, mask, notes)


def create_polarization_reader(*sources: ImageSource, align: str | None = None, **options: Any) -> ResultReader:
    """Read a polarization scene, and return the reader of its results. Arguments are as for `prepare_polarization`."""
    if len(sources) == 2 and options.get("angles") is None:
        pair = _read_s0_and_dolp(sources[0], sources[1], align, InputOptions(**options))
    else:
        from fusion.tasks.polarization.inputs import read_scene  # Imports Numba.

        scene = read_scene(*sources, align=align, **options)
        pair = SourcePair(scene.input_formats[0][0], scene.s0, scene.dolp, scene.valid_mask, scene.notes)
    return lambda fused: combine_images(read_fused_image(fused), pair)


READER_FACTORIES: dict[TaskSpec, Callable[..., ResultReader]] = {
    NIGHT: create_night_reader,
    POLARIZATION: create_polarization_reader,
}
"""The function that reads a scene's sources, for each task."""
