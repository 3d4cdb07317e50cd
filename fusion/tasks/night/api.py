"""The public functions of night fusion."""

from collections.abc import Mapping, Sequence
from pkgutil import resolve_name
from typing import Any, Never

from fusion import hub
from fusion.errors import reject_unknown_keywords
from fusion.io.image import ImageSource, read_image
from fusion.registration.selection import Align
from fusion.sensors.input_options import InputOptions
from fusion.tasks.night.inputs import is_thermal_only, read_sources, read_thermal_source
from fusion.tasks.night.scenes import NightScene
from fusion.tasks.night.spec import BRIGHTNESS, NIGHT
from fusion.tasks.night.thermal_only_scene import ThermalOnlyScene
from fusion.tasks.result import Result


def prepare_night(
    visible: ImageSource,
    infrared: ImageSource | None = None,
    *,
    model: str = "fast",
    weights: hub.WeightsSource = None,
    device: str | None = None,
    align: Align = None,
    black_hot: bool = False,
    thermal_range: Sequence[float] | None = None,
    encoding: str | None = None,
    emissivity: float | None = None,
    reflected_temperature: float | None = None,
    **unknown: Never,
) -> NightScene:
    """Decode and register a pair, and return a scene for repeated fusion.

    Args:
        visible: a path, a PIL image, or an H x W or H x W x 3 RGB array. Alone, it is a FLIR radiometric JPEG that
            contains both images, or a thermal file of counts or temperatures, whose result is its heatmap.
        infrared: the thermal image: gray, false color, counts or temperatures.
        model: "fast", "quality", which denoises the visible image first, or "paper" for CDFFusion.
        weights: a directory of weights, or a Hub repository as "OWNER/NAME" or "OWNER/NAME@REVISION".
            The default is FUSION_WEIGHTS, or else the bundled ones.
        device: "cpu" (the default), "cuda" or "cuda:N".
        align: "auto", "resize", an `Alignment` or a saved one's path. By default, GeoTIFFs are aligned by their map
            coordinates, images of one size only if they are clearly misregistered, and others automatically.
        black_hot: whether warm objects are dark in the thermal image.
        thermal_range: the values that become black and white, in the thermal image's unit; °C for FLIR.
        encoding: "linear" gives the visible image a white point and gamma; a value such as "12-bit" sets its bit depth.
            By default it is display-encoded.
        emissivity: 0.01 to 1, in place of a FLIR file's own value.
        reflected_temperature: in °C, in place of a FLIR file's own value.
        unknown: any other keyword raises `InputError`.
    """
    reject_unknown_keywords(prepare_night, unknown)
    options: dict[str, Any] = {
        "black_hot": black_hot,
        "thermal_range": thermal_range,
        "encoding": encoding,
        "emissivity": emissivity,
        "reflected_temperature": reflected_temperature,
    }
    model_spec = NIGHT.get_model(model)
    scene_class: type[NightScene]
    image = read_image(visible, "visible") if infrared is None else None
    if image and is_thermal_only(image):
        sources = read_thermal_source(image, InputOptions(**options))
        pair = sources.register_pair("resize")
        scene_class = ThermalOnlyScene
    else:
        sources = read_sources(image or visible, infrared, **options)
        pair = sources.register_pair(align)
        scene_class = resolve_name(model_spec.scene_path)
    network = hub.load_inference_network(model_spec, weights, device)
    return scene_class(
        pair.visible,
        pair.thermal,
        network,
        pair.notes,
        pair.alignment,
        fixed_range=sources.thermal_image.fixed_range,
        model_spec=model_spec,
        input_formats=sources.input_formats,
        valid_mask=pair.valid_mask,
        georeference=pair.georeference,
        sensor_values=sources.thermal_image.mask_values(),
        thermal_unit=sources.input_formats[1][1].unit,
    )


def fuse_night(
    visible: ImageSource,
    infrared: ImageSource | None = None,
    *,
    loss_weights: Mapping[str, float] | None = None,
    brightness: float = BRIGHTNESS.default,
    remove_cast: bool = False,
    denoise: float | None = None,
    colormap: str | None = None,
    hotspot_threshold: float | None = None,
    model: str = "fast",
    weights: hub.WeightsSource = None,
    device: str | None = None,
    align: Align = None,
    black_hot: bool = False,
    thermal_range: Sequence[float] | None = None,
    encoding: str | None = None,
    emissivity: float | None = None,
    reflected_temperature: float | None = None,
    **unknown: Never,
) -> Result:
    """Fuse a dark visible image and a thermal image: `prepare_night`, then `Scene.fuse`.

    Args:
        loss_weights: by name, each from 1/16 to 16 times its default.
        brightness: 0.5 to 2; its square multiplies the automatic gain of the visible image.
        remove_cast: whether to remove the color cast of street lighting.
        denoise: 0 to 2, by default 1; how strongly the quality model denoises the visible image.
        colormap: of the heatmap: "ironbow" (the default), "inferno", "rainbow", "turbo", "viridis" or "gray".
        hotspot_threshold: the hotspots view colors hotter values; in the thermal file's unit, and by default automatic.

    The other parameters are those of `prepare_night`.
    """
    reject_unknown_keywords(fuse_night, unknown)
    scene = prepare_night(
        visible,
        infrared,
        model=model,
        weights=weights,
        device=device,
        align=align,
        black_hot=black_hot,
        thermal_range=thermal_range,
        encoding=encoding,
        emissivity=emissivity,
        reflected_temperature=reflected_temperature,
    )
    options = {} if denoise is None else {"denoise": denoise}
    return scene.fuse(
        loss_weights,
        brightness=brightness,
        remove_cast=remove_cast,
        colormap=colormap,
        hotspot_threshold=hotspot_threshold,
        **options,
    )
