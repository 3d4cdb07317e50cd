"""The temperatures, visible image and alignment that a FLIR camera stores in a JPEG's metadata."""

from dataclasses import replace

import cv2
import numpy as np
from PIL import ExifTags, Image

from fusion.errors import InputError
from fusion.io import flir_records
from fusion.io.decoded import (
    CELSIUS,
    COUNTS,
    FLIR_FORMAT,
    DecodedImage,
    Radiometry,
    apply_orientation,
    compute_orientation_matrix,
)

_ZERO_CELSIUS = 273.15
_BORDER_LEVEL = 6
"""The maximum level of the black border of an embedded visible image."""
_THUMBNAIL_SIZE = (48, 48)
_QUANTILE_COUNT = 16
_MIN_EXPLAINED_VARIANCE = 0.5
"""The fraction of the rendering's variance that a rotation must explain, if the aspect ratio does not imply it."""


def read_flir(records: dict[int, memoryview], rendering: np.ndarray, exif: Image.Exif, name: str) -> DecodedImage:
    """Return the content of FLIR `records`, oriented as viewers show `rendering`, the JPEG's own upright pixels."""
    counts = flir_records.parse_counts(records[flir_records.RAW_DATA], name)
    visible = None
    if flir_records.EMBEDDED_IMAGE in records:
        visible = flir_records.parse_visible_image(records[flir_records.EMBEDDED_IMAGE], name)
    orientation = exif.get(ExifTags.Base.Orientation, 1)
    if orientation == 1:
        orientation = _infer_orientation(counts, visible, rendering)
    alignment = None
    if visible is not None:
        zoom = max(1, float(exif.get_ifd(ExifTags.IFD.Exif).get(ExifTags.Base.DigitalZoomRatio, 1)))
        visible, alignment = _locate_thermal_view(visible, counts.shape, records, zoom)
        visible = np.ascontiguousarray(apply_orientation(visible, orientation))
        rotation = compute_orientation_matrix(orientation)
        alignment = rotation @ alignment @ np.linalg.inv(rotation)
    counts = apply_orientation(counts, orientation)
    radiometry = temperatures = None
    if flir_records.CAMERA_INFO in records:
        radiometry = Radiometry(counts, flir_records.parse_calibration(records[flir_records.CAMERA_INFO]))
        temperatures = _convert_to_celsius(*radiometry)
    return DecodedImage(
        counts if temperatures is None else temperatures,
        FLIR_FORMAT,
        unit=COUNTS if temperatures is None else CELSIUS,
        embedded_visible=visible,
        embedded_alignment=alignment,
        radiometry=None if temperatures is None else radiometry,
    )


def apply_object_parameters(
    image: DecodedImage, emissivity: float | None, reflected_temperature: float | None
) -> DecodedImage:
    """Return `image` with the temperatures for an `emissivity`, and a `reflected_temperature` in °C.

    None keeps the file's own value. Otherwise, an image that is not a calibrated FLIR file raises `InputError`.
    """
    reflected_kelvin = None if reflected_temperature is None else reflected_temperature + _ZERO_CELSIUS
    values = {"emissivity": emissivity, "reflected_apparent_temperature": reflected_kelvin}
    overrides = {name: value for name, value in values.items() if value is not None}
    if not overrides:
        return image
    if image.radiometry is None:
        flag = "--reflected-temperature" if emissivity is None else "--emissivity"
        raise InputError(f"{image.name}: has no FLIR calibration; {flag} requires a FLIR radiometric JPEG")
    calibration = image.radiometry.calibration | overrides
    temperatures = _convert_to_celsius(image.radiometry.counts, calibration)
    if temperatures is None:
        raise InputError(
            f"{image.name}: at emissivity {calibration['emissivity']:.3g} and reflected temperature"
            f" {calibration['reflected_apparent_temperature'] - _ZERO_CELSIUS:.1f} °C, the reflection exceeds the"
            " measured radiance in most pixels; raise --emissivity or lower --reflected-temperature"
        )
    return replace(image, pixels=np.ascontiguousarray(temperatures, np.float32))


def _convert_to_celsius(counts: np.ndarray, calibration: dict[str, float]) -> np.ndarray | None:
    """Return temperatures, or None if `calibration` gives none for most `counts`."""
    from flyr.thermogram import FlyrThermogram

    with np.errstate(all="ignore"):  # Counts outside the calibration give NaN.
        constants: dict[str, float] = {key: np.float64(value) for key, value in calibration.items()}
        celsius = FlyrThermogram(counts.astype(np.float64), constants).celsius
        return celsius if (np.isfinite(celsius) & (celsius > -273)).mean() > 0.5 else None


def _compute_explained_variance(plane: np.ndarray, rendering: np.ndarray) -> float:
    """Return the fraction of the color variance of `rendering` that is a function of `plane`, in any colormap."""
    values, colors = (cv2.resize(image, _THUMBNAIL_SIZE, interpolation=cv2.INTER_AREA) for image in (plane, rendering))
    sorted_colors = colors.reshape(values.size, -1)[values.ravel().argsort()].astype(float)
    residual = sorted_colors.reshape(_QUANTILE_COUNT, -1, sorted_colors.shape[1]).var(axis=1).mean(axis=0).sum()
    return float(1 - (residual + 1e-6) / (sorted_colors.var(axis=0).sum() + 1e-6))


def _infer_orientation(counts: np.ndarray, visible: np.ndarray | None, rendering: np.ndarray) -> int:
    """Return the EXIF orientation that matches the rendering, which cameras rotate without rotating their records."""
    planes = [counts] if visible is None else [counts, visible[::4, ::4, 1]]
    is_transposed = np.diff(counts.shape) * np.diff(rendering.shape[:2]) < 0
    scores = {
        orientation: max(
            _compute_explained_variance(np.ascontiguousarray(apply_orientation(plane, orientation)), rendering)
            for plane in planes
        )
        for orientation in ((6, 8) if is_transposed else (1, 3))
    }
    if is_transposed:
        return max(scores, key=scores.__getitem__)
    return 3 if scores[3] > _MIN_EXPLAINED_VARIANCE and 1 - scores[3] < (1 - scores[1]) / 2 else 1


def _locate_thermal_view(
    visible: np.ndarray, thermal_shape: tuple[int, ...], records: dict[int, memoryview], zoom: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return `visible` without its black border, and the camera's alignment in normalized coordinates."""
    visible_size = np.array(visible.shape[1::-1])
    ratio, *offset = flir_records.parse_picture_in_picture(records)
    # The ratio refers to the rendering, which a digital zoom crops. The counts cover the whole sensor.
    extent = np.array([1, thermal_shape[0] / thermal_shape[1]]) * visible_size[0] / ratio * zoom
    corner = (visible_size - extent) / 2 + offset
    left, top, width, height = _find_content_box(visible)
    x, y = (corner - (left, top)) / (width, height)
    x_scale, y_scale = extent / (width, height)
    return visible[top : top + height, left : left + width], np.array([[x_scale, 0, x], [0, y_scale, y], [0, 0, 1]])


def _find_content_box(visible: np.ndarray) -> tuple[int, int, int, int]:
    """Return the left, top, width and height inside any black border. A uniformly dark image has no border."""
    is_content = visible.max(axis=2) >= _BORDER_LEVEL
    left, top, width, height = cv2.boundingRect(cv2.medianBlur(is_content.astype(np.uint8), 9))
    if (
        not is_content.size / 4 <= width * height < is_content.size
        or is_content[top:, left:][:height, :width].mean() < 0.97
    ):
        return 0, 0, is_content.shape[1], is_content.shape[0]
    return left + 2, top + 2, width - 4, height - 4
